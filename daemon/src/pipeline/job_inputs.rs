//! The inputs of all jobs, as one stream of events.

use crate::input::demo::Sensor;
use crate::input::{self, CancellationToken, InputEvent, Inputs, READ_TIMEOUT};
use crate::plan::{InputSpec, Job};
use crate::types::{Batch, FileOffset};
use anyhow::Result;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

enum RunningInput {
    Inputs(Inputs),
    Demo(Box<Sensor>, CancellationToken),
    /// Several jobs, each on a thread that forwards its events with the job index.
    Multiplexed(Receiver<(usize, InputEvent)>),
}

/// The running inputs of all jobs.
pub struct JobInputs {
    running: RunningInput,
    cancellations: Vec<CancellationToken>,
    /// Whether any input is not finite.
    pub is_live: bool,
    /// Whether every input supports backpressure.
    pub has_backpressure: bool,
}

impl JobInputs {
    /// Opens every job's inputs. If `is_resumable`, files resume from the job's entry in `offsets`.
    pub fn start(jobs: &[Job], offsets: &[Vec<FileOffset>], is_resumable: bool) -> Result<Self> {
        let (mut started, mut cancellations, mut is_live, mut has_backpressure) =
            (Vec::new(), Vec::new(), false, true);
        for (job, offsets) in jobs.iter().zip(offsets) {
            started.push(match &job.input {
                InputSpec::Inputs(options) => {
                    let inputs = input::start_inputs(
                        options,
                        &job.request,
                        is_resumable.then_some(offsets),
                    )?;
                    is_live |= inputs.is_live();
                    has_backpressure &= !inputs.is_lossy();
                    cancellations.push(inputs.get_cancellation_token());
                    RunningInput::Inputs(inputs)
                }
                InputSpec::Demo(duration) => {
                    let cancellation = CancellationToken::default();
                    is_live = true;
                    cancellations.push(cancellation.clone());
                    RunningInput::Demo(Box::new(Sensor::new(&job.request, *duration)), cancellation)
                }
            });
        }
        let running = match <[_; 1]>::try_from(started) {
            Ok([only]) => only,
            Err(several) => multiplex_inputs(several),
        };
        Ok(Self {
            running,
            cancellations,
            is_live,
            has_backpressure,
        })
    }

    /// Returns a function that cancels every input. Data already read is still delivered.
    pub fn get_cancel_callback(&self) -> Arc<dyn Fn() + Send + Sync> {
        let cancellations = self.cancellations.clone();
        Arc::new(move || cancellations.iter().for_each(CancellationToken::cancel))
    }

    /// Keeps the demo's input open after its last reading, until it is cancelled.
    pub fn keep_demo_open(&mut self) {
        if let RunningInput::Demo(sensor, _) = &mut self.running {
            sensor.stays_open = true;
        }
    }

    /// Whether every input ends by itself, so that its results can be served afterwards.
    pub fn is_finite(&self) -> bool {
        !self.is_live || matches!(self.running, RunningInput::Demo(..))
    }

    /// Whether the inputs were cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.cancellations
            .iter()
            .any(CancellationToken::is_cancelled)
    }

    /// Returns the next event with its job index, or `None` after `timeout`.
    pub fn receive_event(&mut self, timeout: Option<Duration>) -> Option<(usize, InputEvent)> {
        self.running.receive_event(timeout)
    }

    pub fn recycle_batch(&self, batch: Batch) {
        if let RunningInput::Inputs(inputs) = &self.running {
            inputs.recycle_batch(batch);
        }
    }

    /// Removes any progress bar permanently.
    pub fn disable_progress(&mut self) {
        self.running.disable_progress();
    }
}

impl RunningInput {
    fn receive_event(&mut self, timeout: Option<Duration>) -> Option<(usize, InputEvent)> {
        match self {
            Self::Inputs(inputs) => Some((0, inputs.receive_event(timeout)?)),
            Self::Demo(sensor, cancellation) => {
                let Some(wait) = sensor
                    .get_time_until_due()
                    .filter(|_| !cancellation.is_cancelled())
                else {
                    return Some((0, InputEvent::End));
                };
                let sleep_duration = wait.min(timeout.unwrap_or(wait)).min(READ_TIMEOUT);
                thread::sleep(sleep_duration);
                (sleep_duration == wait).then(|| (0, sensor.generate_event()))
            }
            Self::Multiplexed(events) => {
                match events.recv_timeout(timeout.unwrap_or(Duration::MAX)) {
                    Err(RecvTimeoutError::Disconnected) => Some((0, InputEvent::End)),
                    event => event.ok(),
                }
            }
        }
    }

    fn disable_progress(&mut self) {
        if let Self::Inputs(inputs) = self {
            inputs.disable_progress();
        }
    }
}

fn multiplex_inputs(inputs: Vec<RunningInput>) -> RunningInput {
    let (sender, events) = mpsc::sync_channel(inputs.len());
    for (job, mut input) in inputs.into_iter().enumerate() {
        let sender = sender.clone();
        input.disable_progress();
        thread::spawn(move || {
            loop {
                let Some((_, event)) = input.receive_event(None) else {
                    continue;
                };
                let is_last = matches!(event, InputEvent::End | InputEvent::Failed(_));
                if sender.send((job, event)).is_err() || is_last {
                    break;
                }
            }
        });
    }
    RunningInput::Multiplexed(events)
}
