//! A simulated sensor: the temperature of a motor whose fan starts to cut out, and is then repaired.

use crate::input::InputEvent;
use crate::types::{Batch, Column, FieldRequest, InputStats};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use std::time::{Duration, Instant};

/// The models of `densight demo`, as in a config file.
pub const MODELS: &str = r#"
[[density]]
field = "temperature"
window = 1500
learn = 1600

[[regress]]
x = "load"
y = "temperature"
window = 1500
"#;

/// The number of readings in a run, independent of its duration.
const READING_COUNT: u32 = 8000;
const READINGS_PER_BATCH: u32 = 10;
const MAX_MERGED_BATCHES: u32 = 20;
/// The index of the first faulty reading, and the number of readings until the fault is maximal.
const FAULT_START_INDEX: u32 = 3000;
const FAULT_RAMP_READINGS: u32 = 700;
/// The index of the first reading after the repair.
const FAULT_END_INDEX: u32 = 5400;

/// Captions, each with the index of the reading after which it is shown.
const CAPTIONS: [(u32, &str); 6] = [
    (
        0,
        "A motor's temperature and load stream in. Their shapes form as they come.",
    ),
    (
        1700,
        "That is the baseline. From here on, any change is measured against it.",
    ),
    (
        FAULT_START_INDEX,
        "The fan now cuts out at times. Watch for a second mode on the right.",
    ),
    (
        4400,
        "A mean would show a few degrees more. The shape shows two states.",
    ),
    (
        FAULT_END_INDEX,
        "The fan is repaired. The alert clears, and the second mode fades.",
    ),
    (
        READING_COUNT - READINGS_PER_BATCH,
        "The simulation is over. Compare two periods on the timeline.",
    ),
];

/// Generates deterministic readings at a constant rate.
pub struct Sensor {
    fields: Vec<String>,
    start: Instant,
    duration: Duration,
    reading_count: u32,
    /// The number of captions shown.
    caption_count: usize,
    rng: Pcg64,
    /// Whether the input stays open after the last reading, so that the live view can be explored.
    pub stays_open: bool,
}

/// One reading of both quantities.
struct Reading {
    /// In percent.
    load: f64,
    /// In °C.
    temperature: f64,
}

impl Sensor {
    /// Creates a sensor with the fields `temperature` and `load`.
    pub fn new(request: &FieldRequest, duration: Duration) -> Self {
        Self {
            fields: request.values.clone(),
            start: Instant::now(),
            duration,
            reading_count: 0,
            caption_count: 0,
            rng: Pcg64::seed_from_u64(1),
            stays_open: false,
        }
    }

    /// The time until the next batch is due, or `None` at the end of the input.
    pub fn get_time_until_due(&self) -> Option<Duration> {
        let due = self.duration / READING_COUNT * (self.reading_count + READINGS_PER_BATCH);
        if self.reading_count < READING_COUNT {
            Some(due.saturating_sub(self.start.elapsed()))
        } else {
            self.stays_open.then_some(Duration::MAX)
        }
    }

    /// Returns the next caption if it is due, and otherwise the next batch.
    pub fn generate_event(&mut self) -> InputEvent {
        match CAPTIONS
            .get(self.caption_count)
            .filter(|&&(after, _)| after <= self.reading_count)
        {
            Some(&(_, line)) => {
                self.caption_count += 1;
                InputEvent::Notice(line.into())
            }
            None => InputEvent::Batch(self.generate_batch()),
        }
    }

    fn generate_batch(&mut self) -> Batch {
        // A slow consumer gets several overdue batches at once, so that the demo keeps its duration.
        let progress = self
            .start
            .elapsed()
            .div_duration_f64(self.duration)
            .min(1.0);
        let overdue_count =
            ((progress * f64::from(READING_COUNT)) as u32).saturating_sub(self.reading_count);
        let next_caption_index = CAPTIONS
            .get(self.caption_count)
            .map_or(READING_COUNT, |&(index, _)| index);
        let batch_count = (overdue_count.min(next_caption_index - self.reading_count)
            / READINGS_PER_BATCH)
            .clamp(1, MAX_MERGED_BATCHES);
        let readings: Vec<_> = (0..batch_count * READINGS_PER_BATCH)
            .map(|_| self.generate_reading())
            .collect();
        let column = |name: &String| {
            let (unit, value): (_, fn(&Reading) -> f64) = match name.as_str() {
                "load" => ("%", |reading| reading.load),
                _ => ("°C", |reading| reading.temperature),
            };
            Column {
                name: name.as_str().into(),
                unit: Some(unit.into()),
                row_units: None,
                values: readings.iter().map(value).collect(),
            }
        };
        let lines = readings.len() as u64;
        Batch {
            row_count: readings.len(),
            columns: self.fields.iter().map(column).collect(),
            stats: InputStats {
                lines,
                used: lines,
                ..InputStats::default()
            },
            ..Batch::default()
        }
    }

    fn generate_reading(&mut self) -> Reading {
        self.reading_count += 1;
        let load = 20.0 + 35.0 * (self.rng.random::<f64>() + self.rng.random::<f64>());
        let fault = (f64::from(self.reading_count.saturating_sub(FAULT_START_INDEX))
            / f64::from(FAULT_RAMP_READINGS))
        .min(1.0);
        let is_fan_off =
            self.rng.random_bool(0.4 * fault.sqrt()) && self.reading_count < FAULT_END_INDEX;
        let noise: f64 = self.rng.sample(StandardNormal);
        let heat = 8.0 * (load / 100.0).powi(2) + if is_fan_off { 2.0 + 5.0 * fault } else { 0.0 };
        Reading {
            load,
            temperature: 40.0 + heat + 0.6 * noise,
        }
    }
}
