//! Pairs each raised alert with the alert that clears it.

use super::figure::time::{format_instant, to_time_position};
use crate::report::text::{escape_control_characters, format_count};
use crate::report::{Alert, AlertState};
use crate::types::{SeriesId, TimeRange};
use std::sync::Arc;

/// Beyond this many incidents, the oldest cleared one is discarded.
const MAX_INCIDENTS: usize = 2000;

/// An alert, from when it was raised until it was cleared.
#[derive(Clone)]
pub struct Incident {
    pub raised: Arc<Alert>,
    pub cleared: Option<Arc<Alert>>,
}

/// The open incidents and the latest cleared ones, oldest first.
#[derive(Clone, Default)]
pub struct IncidentLog {
    incidents: Arc<Vec<Incident>>,
    /// Counts the changes.
    pub version: u64,
}

impl IncidentLog {
    pub fn record_alert(&mut self, alert: Alert) {
        let incidents = Arc::make_mut(&mut self.incidents);
        self.version += 1;
        if alert.state == AlertState::Raised {
            if incidents.len() >= MAX_INCIDENTS {
                let oldest_cleared = incidents
                    .iter()
                    .position(|incident| incident.cleared.is_some());
                incidents.remove(oldest_cleared.unwrap_or(0));
            }
            incidents.push(Incident {
                raised: Arc::new(alert),
                cleared: None,
            });
        } else if let Some(incident) = incidents
            .iter_mut()
            .rfind(|incident| incident.is_cleared_by(&alert))
        {
            incident.cleared = Some(Arc::new(alert));
        }
    }

    /// Returns the open incidents and then the cleared ones, each newest first.
    pub fn list_by_priority(&self) -> Vec<&Incident> {
        let mut incidents: Vec<_> = self.incidents.iter().rev().collect();
        incidents.sort_by_key(|incident| incident.cleared.is_some());
        incidents
    }

    /// Returns the part of each incident of series `id` that is in `period`, as axis positions.
    pub fn list_marks(&self, id: &SeriesId, period: TimeRange) -> Vec<AlertMark> {
        let to_position = |time| to_time_position(period, time);
        let build_mark = |incident: &Incident| {
            let left = to_position(incident.raised.time?);
            let right = (incident.cleared.as_ref())
                .and_then(|alert| alert.time)
                .map_or(1.0, to_position);
            (left <= 1.0 && right >= 0.0).then(|| AlertMark {
                left: left.max(0.0),
                right: right.min(1.0),
                label: incident.describe_cause(),
            })
        };
        let incidents = self
            .incidents
            .iter()
            .filter(|incident| *incident.raised.id == *id);
        incidents.filter_map(build_mark).collect()
    }
}

/// An incident on a time axis.
#[derive(serde::Serialize)]
pub struct AlertMark {
    pub left: f64,
    pub right: f64,
    pub label: String,
}

impl Incident {
    fn is_cleared_by(&self, alert: &Alert) -> bool {
        self.cleared.is_none()
            && self.raised.id == alert.id
            && self.raised.evidence.kind == alert.evidence.kind
    }

    /// `shift raised: median 82.6 → 51.8`, with control characters escaped.
    pub fn describe_cause(&self) -> String {
        let evidence = &self.raised.evidence;
        escape_control_characters(&format!(
            "{} raised: {}",
            evidence.get_kind_name(),
            evidence.message
        ))
    }
}

/// The time of `alert` if it has one, and its row.
pub fn format_alert_time(alert: &Alert) -> String {
    let time = alert.time.map(|time| format_instant(time) + ", ");
    format!(
        "{}row {}",
        time.unwrap_or_default(),
        format_count(alert.row)
    )
}
