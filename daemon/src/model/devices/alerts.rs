//! The state of a device's own alerts, and the events that follow from its frames.

use crate::report::{self, DeviationReport, MonitorStatus};
use crate::state::v2::devices::ChannelAlerts;
use densight_core::change::{Alert, Deviation};
use densight_core::wire::{AlertStatus, Change, KindStatus};

/// The boot rank and sequence number of a frame.
type FrameOrder = (u32, u64);

impl ChannelAlerts {
    /// Applies a status, and returns the changes that it implies. One that is out of date has none.
    pub(super) fn apply_status(&mut self, order: FrameOrder, status: AlertStatus) -> Vec<Change> {
        let mut changes = Vec::new();
        if !self.advance_to(order) {
            return changes;
        }
        for (index, new) in status.kinds.into_iter().enumerate() {
            let old = self.kinds[index];
            let mut push_change = |raised, row, deviation: Option<_>| {
                changes.extend(deviation.map(|deviation| Change {
                    row,
                    alert: Alert { raised, deviation },
                }));
            };
            let new_count = new
                .raised_count
                .saturating_sub(old.raised_count)
                .max((new.is_open && !old.is_open).into());
            if old.is_open && new_count > 0 {
                push_change(false, new.raised_row, old.deviation);
            }
            if new_count > 0 {
                push_change(true, new.raised_row, new.deviation);
                self.count_raised(index, new_count);
            }
            if !new.is_open && (old.is_open || new_count > 0) {
                push_change(false, status.row, new.deviation.or(old.deviation));
            }
            self.kinds[index] = new;
        }
        (self.has_status, self.row, self.remaining_baseline_count) =
            (true, status.row, status.remaining_baseline_count);
        changes
    }

    /// Applies a single change, and returns it unless a later status has already implied it.
    pub(super) fn apply_change(&mut self, order: FrameOrder, change: Change) -> Vec<Change> {
        if !self.advance_to(order) {
            return Vec::from_iter((!self.has_status).then_some(change));
        }
        let Alert { raised, deviation } = change.alert;
        let index = AlertStatus::get_kind_index(deviation.get_kind());
        self.count_raised(index, raised.into());
        let raised_count = self.kinds[index].raised_count.saturating_add(raised.into());
        self.kinds[index] = KindStatus {
            raised_count,
            is_open: raised,
            raised_row: change.row,
            deviation: Some(deviation),
        };
        (self.row, self.remaining_baseline_count) = (change.row, 0);
        vec![change]
    }

    /// Clears the alerts of an earlier boot. A device that sends statuses may have restored them instead.
    pub(super) fn clear_after_reboot(&mut self, order: FrameOrder) -> Vec<Change> {
        if self.has_status || order.0 <= self.order.0 {
            return Vec::new();
        }
        self.advance_to(order);
        let open_kinds = std::mem::take(&mut self.kinds)
            .into_iter()
            .filter(|kind| kind.is_open);
        open_kinds
            .filter_map(|kind| kind.deviation)
            .map(|deviation| Change {
                row: 0,
                alert: Alert {
                    raised: false,
                    deviation,
                },
            })
            .collect()
    }

    /// Describes the open alerts, each with `prefix` before its message.
    pub(super) fn describe_open_alerts(
        &self,
        prefix: &str,
    ) -> impl Iterator<Item = DeviationReport> {
        self.kinds
            .iter()
            .filter(|kind| kind.is_open)
            .filter_map(move |kind| {
                let mut report = DeviationReport::new(
                    widen_deviation(kind.deviation?),
                    true,
                    &report::Wording::default(),
                );
                report.message.insert_str(0, prefix);
                Some(report)
            })
    }

    /// Adds the alerts of `device` to a series' report.
    pub(super) fn add_to_report(&self, device: &str, change: &mut Option<report::Change>) {
        let change = change.get_or_insert_with(|| {
            let is_learning = self.remaining_baseline_count > 0;
            let baseline_count = self.row as f64 + self.remaining_baseline_count as f64;
            report::Change {
                status: if is_learning {
                    MonitorStatus::Learning
                } else {
                    MonitorStatus::Normal
                },
                progress: is_learning.then(|| self.row as f64 / baseline_count),
                ..report::Change::default()
            }
        });
        change
            .alerts
            .extend(self.describe_open_alerts(&format!("on {device}: ")));
        if !change.alerts.is_empty() {
            (change.status, change.progress) = (MonitorStatus::Alerting, None);
        }
        let history = &mut change.history;
        history.shifts = history.shifts.saturating_add(self.raised_counts[0]);
        history.spikes = history.spikes.saturating_add(self.raised_counts[1]);
        history.pages = history.pages.saturating_add(self.page_count);
    }

    /// Returns false if a later frame has been applied.
    fn advance_to(&mut self, order: FrameOrder) -> bool {
        if order < self.order {
            return false;
        } else if order.0 > self.order.0 {
            self.kinds.iter_mut().for_each(|kind| kind.raised_count = 0);
        }
        (self.order, self.version) = (order, self.version.saturating_add(1));
        true
    }

    fn count_raised(&mut self, kind_index: usize, count: u32) {
        self.raised_counts[kind_index] =
            self.raised_counts[kind_index].saturating_add(count.into());
        let is_new_page = count > 0 && !self.kinds.iter().any(|kind| kind.is_open);
        self.page_count = self.page_count.saturating_add(is_new_page.into());
    }
}

pub(super) fn widen_deviation(deviation: Deviation<f32>) -> Deviation<f64> {
    Deviation {
        aspect: deviation.aspect,
        normal: deviation.normal.into(),
        now: deviation.now.into(),
        distance: deviation.distance.into(),
        limit: deviation.limit.into(),
        rows: deviation.rows,
        range: deviation.range.map(Into::into),
    }
}
