//! The whole alert state of a channel, which a device repeats so that a lost frame loses no alert.

use super::{Kind, Message, Validate};
use crate::change::{AlertKind, Detector, Deviation};
use serde::{Deserialize, Serialize};

/// The state of a detector's alerts. It replaces the previous one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct AlertStatus {
    /// The number of readings since the boot.
    pub row: u64,
    /// The number of readings that the baseline still needs; 0 once the detector can alert.
    pub remaining_baseline_count: u64,
    /// Shifts, then spikes.
    pub kinds: [KindStatus; 2],
}

/// The alerts of one [`AlertKind`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct KindStatus {
    /// The number raised since the boot, by which a receiver notices one that it has missed entirely.
    pub raised_count: u32,
    /// Whether one is open.
    pub is_open: bool,
    /// The reading that raised the latest, from 1.
    pub raised_row: u64,
    /// The evidence for the open alert, or else for the latest.
    pub deviation: Option<Deviation<f32>>,
}

impl AlertStatus {
    /// Returns the index of `kind` in [`Self::kinds`].
    pub const fn get_kind_index(kind: AlertKind) -> usize {
        matches!(kind, AlertKind::Spike) as usize
    }
}

impl Message for AlertStatus {
    const KIND: Kind = Kind::ALERT_STATUS;
}

impl Validate for AlertStatus {
    fn is_valid(&self) -> bool {
        self.kinds
            .iter()
            .enumerate()
            .all(|(index, status)| match &status.deviation {
                Some(deviation) => {
                    super::messages::is_valid_deviation(deviation)
                        && Self::get_kind_index(deviation.get_kind()) == index
                }
                None => !status.is_open && status.raised_count == 0,
            })
    }
}

/// Counts the alerts of one detector in one boot.
///
/// ```
/// use densight_core::change::Detector;
/// use densight_core::wire::AlertLog;
///
/// let (mut detector, mut log) = (Detector::new(480), AlertLog::new());
/// (0..500).for_each(|row| _ = log.push_sample(&mut detector, (row * 7 % 20) as f32));
/// assert!(log.push_sample(&mut detector, 1000.0), "send the status at once");
/// assert!(log.create_status(&detector).kinds[1].is_open);
/// ```
#[derive(Clone, Debug, Default)]
pub struct AlertLog {
    row: u64,
    kinds: [KindStatus; 2],
}

impl AlertLog {
    /// Creates an empty log.
    pub const fn new() -> Self {
        let status = KindStatus {
            raised_count: 0,
            is_open: false,
            raised_row: 0,
            deviation: None,
        };
        Self {
            row: 0,
            kinds: [status; 2],
        }
    }

    /// Pushes `x` into `detector`, and returns whether that raised or cleared an alert.
    pub fn push_sample(&mut self, detector: &mut Detector<f32>, x: f32) -> bool {
        let mut has_changed = false;
        self.row += 1;
        detector.push(x, |alert| {
            has_changed = true;
            if alert.raised {
                let status =
                    &mut self.kinds[AlertStatus::get_kind_index(alert.deviation.get_kind())];
                status.raised_count = status.raised_count.saturating_add(1);
                (status.raised_row, status.deviation) = (self.row, Some(alert.deviation));
            }
        });
        has_changed
    }

    /// Creates the message. Send it after each change, and with every periodic report.
    pub fn create_status(&self, detector: &Detector<f32>) -> AlertStatus {
        let mut kinds = self.kinds;
        for deviation in detector.iter_open_alerts() {
            let status = &mut kinds[AlertStatus::get_kind_index(deviation.get_kind())];
            (status.is_open, status.deviation) = (true, Some(deviation));
        }
        AlertStatus {
            row: self.row,
            remaining_baseline_count: detector.get_remaining_baseline_samples(),
            kinds,
        }
    }
}
