//! The metrics derived from reports. `docs/metrics.md` lists them.

use super::SampleRecorder;
use crate::report::{Change, Gauge, InputReport, Metric, Report};

pub const VALUES: Metric = ("values", "The distribution of all values so far.");
const ROWS: Metric = ("rows", "Rows that are remembered.");
const OUTSIDE: Metric = ("rows_outside_bounds", "Rows left out as beyond the bounds.");
const STALE: Metric = ("stale", "1 if silent for a whole window or half-life.");
const UNIT: Metric = ("unit_info", "The unit that the values carried.");

const LEARNING: Metric = ("learning", "1 while the baseline is being learned.");
const PROGRESS: Metric = ("learning_progress_ratio", "How far along learning is.");
const ALERT: Metric = ("alert", "1 while an alert of this kind is raised.");
const RAISED: Metric = ("alerts_raised", "Alerts that have been raised.");
const DISTANCE: Metric = ("distance", "The latest rows' distance from the baseline.");
const SHIFT: Metric = ("shift_ratio", "The evidence of a shift over its limit.");
const NORMAL_LOW: Metric = ("normal_low", "The least value that is no spike.");
const NORMAL_HIGH: Metric = ("normal_high", "The greatest value that is no spike.");

const LINES: Metric = ("input_lines", "Lines, frames or states that were read.");
const USED: Metric = ("input_used", "Those that gave a value.");
const SKIPPED: Metric = ("input_skipped", "Those that should have and did not.");
const REASONS: Metric = ("input_skipped_by_reason", "The skipped ones, by reason.");
const BAD: Metric = (
    "input_bad_values",
    "Unusable values in lines that had others.",
);
const FRAMES: Metric = ("device_frames", "Distinct frames heard from a device.");
const LOST: Metric = (
    "device_frames_missing",
    "Frames it sent that have not come.",
);
const LOST_READINGS: Metric = (
    "device_readings_missing",
    "Readings in the interval and row frames that are missing.",
);
const REPEATED: Metric = ("device_frames_repeated", "Frames that came again.");
const BOOTS: Metric = ("device_boots", "How often it was heard to start.");
const WORKER: Metric = (
    "worker_state_timestamp_seconds",
    "When a worker made its latest state.",
);

pub fn record_series(report: &Report, recorder: &mut SampleRecorder) {
    recorder.record_gauge(
        ROWS,
        Some(report.estimate.get_content().get_row_count() as f64),
    );
    recorder.record_gauge(STALE, report.stale);
    if let Some(outside) = report.outside_bounds {
        recorder.record_counter(OUTSIDE, outside);
    }
    if let Some(unit) = &report.unit {
        recorder
            .with_label("unit", unit)
            .record_gauge(UNIT, Some(1));
    }
    for Gauge {
        metric,
        label,
        value,
    } in report.estimate.get_content().list_gauges()
    {
        match label {
            Some((name, text)) => recorder.with_label(name, text).record_gauge(metric, value),
            None => recorder.record_gauge(metric, value),
        }
    }
    if let Some(change) = &report.change {
        record_change(change, recorder);
    }
}

fn record_change(change: &Change, recorder: &mut SampleRecorder) {
    recorder.record_gauge(LEARNING, Some(change.progress.is_some()));
    recorder.record_gauge(PROGRESS, change.progress);
    let history = &change.history;
    let rules = change.rules_raised.map(|count| ("rule", count));
    for (kind, raised) in [("shift", history.shifts), ("spike", history.spikes)]
        .into_iter()
        .chain(rules)
    {
        let is_raised = change
            .alerts
            .iter()
            .any(|alert| alert.get_kind_name() == kind);
        let mut recorder = recorder.with_label("kind", kind);
        recorder.record_gauge(ALERT, Some(is_raised));
        recorder.record_counter(RAISED, raised);
    }
    for (kind, distance) in [
        ("wasserstein", change.wasserstein),
        (
            "kolmogorov_smirnov",
            change.kolmogorov_smirnov.map(f64::from),
        ),
        ("hellinger", change.hellinger.map(f64::from)),
    ] {
        recorder
            .with_label("kind", kind)
            .record_gauge(DISTANCE, distance);
    }
    recorder.record_gauge(SHIFT, change.shift_evidence);
    recorder.record_gauge(NORMAL_LOW, change.normal_range.map(|[low, _]| low));
    recorder.record_gauge(NORMAL_HIGH, change.normal_range.map(|[_, high]| high));
}

pub fn record_input(input: &InputReport, recorder: &mut SampleRecorder) {
    recorder.record_counter(LINES, input.lines);
    recorder.record_counter(USED, input.used);
    recorder.record_counter(SKIPPED, input.skipped);
    for (metric, by_reason) in [(REASONS, &input.reasons), (BAD, &input.bad_values)] {
        for (reason, &count) in by_reason {
            recorder
                .with_label("reason", reason)
                .record_counter(metric, count);
        }
    }
    // Several inputs can report the same device, and duplicate samples are invalid.
    let mut seen = foldhash::HashSet::default();
    for device in (input.devices.iter()).filter(|device| seen.insert(&device.device)) {
        let mut recorder = recorder.with_label("device", &device.device);
        recorder.record_counter(FRAMES, device.frames);
        recorder.record_gauge(LOST, Some(device.lost as f64));
        recorder.record_gauge(LOST_READINGS, Some(device.lost_readings as f64));
        recorder.record_counter(REPEATED, device.repeated);
        recorder.record_counter(BOOTS, device.boots);
    }
    for (worker, &time) in &input.workers {
        recorder
            .with_label("worker", worker)
            .record_gauge(WORKER, Some(time));
    }
}
