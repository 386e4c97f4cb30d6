//! The rules of a session, and the times of its alerts.

use super::Session;
use crate::report::Event;
use crate::types::get_unix_time;

impl Session {
    pub fn has_rules(&mut self) -> bool {
        self.iter_series_sets().any(|set| set.has_rules())
    }

    /// Returns the events of the buffered rows, and then those of the rules.
    pub fn evaluate_rules(&mut self) -> Vec<Event> {
        let mut events = self.flush_backlog();
        self.advance_to_wall_clock();
        let wall_time = self.is_live.then(get_unix_time);
        for job_state in &mut self.jobs {
            let (row, series_sets) = (job_state.row_count, job_state.series_sets.iter_mut());
            events.extend(series_sets.flat_map(|set| set.evaluate_rules(row, wall_time)));
        }
        self.stamp_alerts(events)
    }

    /// On live input, gives the wall-clock time to alerts whose rows have none.
    pub fn stamp_alerts(&self, mut events: Vec<Event>) -> Vec<Event> {
        for event in events.iter_mut().filter(|_| self.is_live) {
            if let Event::Alert(alert) = event {
                alert.time.get_or_insert_with(get_unix_time);
            }
        }
        events
    }

    /// See [`SeriesSet::enable_histograms`](crate::model::SeriesSet::enable_histograms).
    pub fn enable_histograms(&mut self) {
        self.iter_series_sets()
            .for_each(|set| set.enable_histograms());
    }

    /// See [`SeriesSet::omit_details`](crate::model::SeriesSet::omit_details).
    pub fn omit_details(&mut self) {
        self.iter_series_sets().for_each(|set| set.omit_details());
    }
}
