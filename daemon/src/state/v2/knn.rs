//! The tracker of a `knn` series.

use crate::state::v1;
use anyhow::Result;
use densight_core::forget::Clock;
use serde::Serialize;

/// The layout of a tracker that has plain k-NN.
#[derive(Serialize)]
struct Tracker {
    engine: Option<Engine>,
    recent_row_count: u32,
    recent_means: [f64; 3],
    clock: Clock,
}

/// The second variant is the adaptive predictor, which version 1 does not have.
#[derive(Serialize)]
enum Engine {
    Exact(v1::knn::Window, IntervalCalibrator),
}

#[derive(Serialize)]
struct IntervalCalibrator {
    multiplier: f32,
    mean_error: f32,
    row_count: u32,
}

/// Returns the serialized tracker. Its intervals start from the mean absolute error so far.
pub fn migrate_tracker(tracker: v1::knn::Tracker) -> Result<Vec<u8>> {
    let migrate_window = |window: v1::knn::Window| {
        let [weight, absolute_error, ..] = window.score_sums;
        let mean_error = Some(absolute_error / weight).filter(|error| error.is_finite());
        let calibrator = IntervalCalibrator {
            multiplier: 3.0,
            mean_error: mean_error.unwrap_or(0.0),
            row_count: mean_error.is_some().into(),
        };
        Engine::Exact(window, calibrator)
    };
    Ok(postcard::to_stdvec(&Tracker {
        engine: tracker.window.map(migrate_window),
        recent_row_count: 0,
        recent_means: [0.0; 3],
        clock: Clock::from_tick(tracker.clock.now, tracker.clock.offset),
    })?)
}
