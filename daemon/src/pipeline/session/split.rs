//! Divides the rows of a job between two series sets by their time, for `compare --split`.

use super::{JobState, Session};
use crate::model::{BatchSlice, SerializedSeries, SeriesSet};
use crate::types::Batch;
use anyhow::{Result, ensure};

impl JobState {
    /// With a `split` time, the first series set gets the earlier rows, and the second the others.
    pub fn with_split(self, split: Option<f64>) -> Self {
        Self { split, ..self }
    }

    /// Fails if `batch` has data that `split` cannot assign to a side.
    pub(super) fn check_split_times(&self, batch: &Batch) -> Result<()> {
        let has_times = batch.frames.is_empty() && (batch.row_count == 0 || batch.times.is_some());
        ensure!(
            self.split.is_none() || has_times,
            "--split needs the time of each row; name the field that holds it with --time"
        );
        Ok(())
    }
}

impl Session {
    /// Returns the series of each series set, in the order of the jobs.
    pub fn serialize_series_sets(&mut self) -> Vec<Vec<SerializedSeries>> {
        self.flush_backlog();
        self.iter_series_sets()
            .map(|set| set.serialize_series())
            .collect()
    }
}

/// Buffers each row of `slice` in the series set of its side.
pub(super) fn buffer_split_rows(
    series_sets: &mut [Box<dyn SeriesSet>],
    slice: &BatchSlice,
    split: f64,
) {
    let (batch, times) = (
        slice.batch,
        slice.batch.times.as_deref().unwrap_or_default(),
    );
    for (set, is_after) in series_sets.iter_mut().zip([false, true]) {
        let is_on_side = |time: &f64| (*time >= split) == is_after;
        if !times.iter().any(is_on_side) {
            continue;
        }
        if times.iter().all(is_on_side) {
            set.buffer_rows(slice);
            continue;
        }
        // As in a filter, a row without values reaches no series.
        let mut columns = batch.columns.clone();
        for (value, time) in columns
            .iter_mut()
            .flat_map(|column| column.values.iter_mut().zip(times))
        {
            *value = if is_on_side(time) { *value } else { f64::NAN };
        }
        let batch = &Batch {
            row_count: batch.row_count,
            columns,
            groups: batch.groups.clone(),
            ..Batch::default()
        };
        set.buffer_rows(&BatchSlice {
            batch,
            rows: slice.rows.clone(),
            ..*slice
        });
    }
}
