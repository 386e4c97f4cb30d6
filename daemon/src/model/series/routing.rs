//! Sends the rows of a batch to the series of a set, and frees the slots of expired series.

use super::event_time::TimeMode;
use super::grouping::{BatchSlice, Route};
use super::state::Series;
use super::units::convert_units;
use super::{SeriesSet, TypedSeriesSet};
use crate::model::{Model, Rows, TrackingMode};
use crate::types::{seconds_to_ticks, ticks_to_seconds};
use std::ops::Range;

impl<M: Model> TypedSeriesSet<M> {
    /// Implements [`SeriesSet::buffer_rows`].
    pub(super) fn route_rows(&mut self, slice: &BatchSlice) {
        self.update_time_mode(slice);
        let schedule = self.time.get_schedule();
        if self.time.mode == TimeMode::Undated && self.places_rows_in_time() {
            self.time.undated_row_count += slice.rows.len() as u64;
            if schedule.is_some() {
                return;
            }
        }
        let Some((schedule, times)) = schedule.zip(slice.batch.times.as_ref()) else {
            return self.buffer_range(slice, slice.rows.clone());
        };
        let Range { mut start, end } = slice.rows;
        while start < end {
            // After a failed release, no series can expire within the same pane.
            let is_unexpired =
                |&&time: &&f64| self.unexpired_ticks.contains(&seconds_to_ticks(time));
            let unexpired_count = times[start..end].iter().take_while(is_unexpired).count();
            self.buffer_range(slice, start..start + unexpired_count);
            start += unexpired_count;

            let rest = BatchSlice {
                rows: start..end,
                ..*slice
            };
            let overflow_row = match self.find_routes(&rest, false) {
                Ok(routes) => return self.buffer_routed_rows(&rest, &routes),
                Err(row) => row,
            };
            self.buffer_range(slice, start..overflow_row);
            start = overflow_row;
            if self.release_expired_series(slice.first_row_number + start as u64) == 0 {
                let tick = seconds_to_ticks(times[start]);
                let now = self.time.get_present().map_or(tick, |present| present.now);
                self.unexpired_ticks = now.saturating_sub(schedule.get_tolerance())
                    ..now.saturating_add(schedule.get_pane_length());
                if !self.unexpired_ticks.contains(&tick) {
                    self.unexpired_ticks.start = if tick < now {
                        i64::MIN
                    } else {
                        self.unexpired_ticks.start
                    };
                    self.buffer_range(slice, start..start + 1);
                    start += 1;
                }
            }
        }
    }

    pub(super) fn update_time_mode(&mut self, slice: &BatchSlice) {
        self.time.align_wall_clock_rows(slice, &mut self.series);
        let mode = self.time.select_mode(slice.batch);
        if mode != self.time.mode {
            self.deferred_events = self.flush_rows();
            self.time.set_mode(mode, &mut self.series);
        }
    }

    /// Resolves the series of `slice`, and creates new ones. See [`Grouping::route`](super::grouping::Grouping::route).
    pub(super) fn find_routes(
        &mut self,
        slice: &BatchSlice,
        allows_overflow: bool,
    ) -> Result<Vec<Route>, usize> {
        self.grouping.route(slice, allows_overflow, |id, fields| {
            self.series.push(Series::new(
                id.clone(),
                fields,
                self.retention,
                self.alert_config.as_ref(),
            ))
        })
    }

    fn buffer_range(&mut self, slice: &BatchSlice, rows: Range<usize>) {
        if !rows.is_empty() {
            let slice = BatchSlice { rows, ..*slice };
            let routes = self.find_routes(&slice, true).unwrap_or_default();
            self.buffer_routed_rows(&slice, &routes);
        }
    }

    fn buffer_routed_rows(&mut self, slice: &BatchSlice, routes: &[Route]) {
        self.time.observe_rows(slice, routes, &mut self.series);
        let context = self.get_insert_context();
        let with_row_numbers =
            self.model.get_tracking_mode() != TrackingMode::None || self.alert_config.is_some();
        let with_times = with_row_numbers || self.requires_timestamps();
        for route in routes {
            let converted =
                convert_units(slice, route, &mut self.series, &mut self.unit_mismatches);
            let columns: Vec<&[f64]> = route
                .columns
                .iter()
                .zip(&converted)
                .map(|(&column, converted)| {
                    converted
                        .as_deref()
                        .unwrap_or(&slice.batch.columns[column].values[slice.rows.clone()])
                })
                .collect();
            let insert_rows = |index: usize, rows: &Rows| {
                let events = self.series[index].insert_rows(&self.model, rows, &context);
                self.deferred_events.extend(events);
            };
            self.backlog.add_rows(
                slice,
                route,
                &columns,
                with_row_numbers,
                with_times,
                insert_rows,
            );
        }
    }

    /// Removes the series whose rows have all expired, clears their alerts at `row`, and returns their number.
    fn release_expired_series(&mut self, row: u64) -> usize {
        self.deferred_events = self.flush_rows();
        let present = self.time.get_present().unwrap_or_default();
        let (previous_count, mut retained_count) = (self.series.len(), 0);
        let mut new_indices = Vec::with_capacity(previous_count);
        self.series.retain_mut(|series| {
            let has_expired = series.retained_rows.has_expired(present);
            new_indices.push((!has_expired).then_some(retained_count));
            if has_expired {
                self.time.record_removal(series);
                let time = ticks_to_seconds(present.now);
                self.deferred_events
                    .extend(series.clear_open_alerts(row, time));
                self.released_steps.extend(series.take_steps());
            }
            retained_count += usize::from(!has_expired);
            !has_expired
        });
        if retained_count < previous_count {
            self.grouping.reindex_series(&new_indices);
            self.unexpired_ticks = 0..0;
        }
        previous_count - retained_count
    }
}
