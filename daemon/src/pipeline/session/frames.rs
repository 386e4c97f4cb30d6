//! Dispatches device frames to the models.

use super::Session;
use crate::model::BatchSlice;
use crate::model::devices::{FrameClock, FramePayload, FrameRejection};
use crate::report::Event;
use crate::report::text::escape_control_characters;
use crate::types::{Batch, Frame, get_unix_time};

const UNREQUESTED_CHANNEL: &str = "frame of a channel that no model reads";

/// What remains to be done for a frame.
#[derive(Default)]
pub struct FrameOutcome {
    /// Rows to insert.
    pub rows: Option<Batch>,
    pub events: Vec<Event>,
    pub notice: Option<String>,
    pub is_report_due: bool,
}

impl Session {
    /// Processes one frame of a job. It counts as one line in the input statistics.
    pub fn process_frame(&mut self, job: usize, frame: Frame, is_recorded: bool) -> FrameOutcome {
        let job_state = &mut self.jobs[job];
        let clock = match job_state.transform.input_request.time {
            Some(_) => FrameClock::Recording,
            None if !job_state.uses_wall_clock => FrameClock::Unused,
            None if is_recorded && !frame.message.has_untimed_readings() => FrameClock::Recording,
            None => FrameClock::Arrival(get_unix_time()),
        };
        self.stats.lines += 1;
        let mut outcome = FrameOutcome::default();
        let result =
            match job_state
                .devices
                .receive_frame(&frame, &job_state.transform.input_request, clock)
            {
                Ok(mut payload) => {
                    for batch in payload
                        .rows
                        .iter_mut()
                        .chain(payload.updates.iter_mut().map(|(batch, _)| batch))
                    {
                        batch.has_wall_clock_times = clock != FrameClock::Recording;
                        batch.is_recorded = is_recorded && clock == FrameClock::Recording;
                    }
                    self.apply_payload(job, payload, &mut outcome)
                }
                Err(FrameRejection::Duplicate) => return outcome,
                Err(FrameRejection::NotRequested) if self.stats.used > 0 => return outcome,
                Err(FrameRejection::NotRequested) => Err(UNREQUESTED_CHANNEL),
                Err(FrameRejection::Skipped(reason)) => Err(reason),
            };
        match result {
            Ok(()) => self.count_used_frame(),
            Err(reason) => {
                let name = format!("{} of {}", frame.channel, frame.device);
                if !self.stats.skipped.contains_key(reason) {
                    outcome.notice = Some(format!(
                        "skipping {}: {reason}",
                        escape_control_characters(&name)
                    ));
                }
                self.stats.skip_frame(reason, &name);
            }
        }
        outcome
    }

    /// Succeeds if any model accepts any update of `payload`.
    fn apply_payload(
        &mut self,
        job: usize,
        payload: FramePayload,
        outcome: &mut FrameOutcome,
    ) -> Result<(), &'static str> {
        if !payload.updates.is_empty() || !payload.alerts.is_empty() {
            outcome.events = self.flush_backlog();
        }
        outcome.events.extend(
            payload
                .alerts
                .into_iter()
                .map(|alert| Event::Alert(alert.into())),
        );
        outcome.rows = payload.rows;
        let previous_row_count = self.count_rows();
        let job_state = &mut self.jobs[job];
        job_state.row_count = job_state.row_count.saturating_add(payload.new_row_count);
        outcome.is_report_due = job_state
            .schedule
            .is_due_within(previous_row_count, payload.new_row_count);
        let mut results = Vec::new();
        for (mut batch, update) in payload.updates {
            let transform = &mut job_state.transform;
            if transform.reads_row_values() || transform.transform_batch(&mut batch).is_err() {
                return Err("a device's sketch has no rows for --derive or for a filter on values");
            } else if batch.stats.filtered > 0 {
                self.stats.filtered += 1;
                continue;
            }
            let slice = BatchSlice {
                batch: &batch,
                request: &transform.model_request,
                rows: 0..1,
                first_row_number: job_state.row_count,
            };
            for set in &mut job_state.series_sets {
                results.push(
                    set.apply_device_update(&slice, &update)
                        .map(|events| outcome.events.extend(events)),
                );
            }
        }
        results.into_iter().reduce(Result::or).unwrap_or(Ok(()))
    }

    /// After the first used frame, unrequested channels are ignored, like unrequested columns.
    fn count_used_frame(&mut self) {
        self.stats.used += 1;
        self.stats.skipped.remove(UNREQUESTED_CHANNEL);
    }
}
