//! The device's models and reports. This module has no hardware dependency, so it also runs on a host.

use densight_core::change::Detector;
use densight_core::density::{Kernel, Ranks, kernel_density_at, rule_of_thumb_bandwidth};
use densight_core::predict::{FixedPredictor, count_columns};
use densight_core::sketch::{Binned, Sketch};
use densight_core::spline::{Basis, GramInverse, SplineDensity, SplineMoments};
use densight_core::wire::{
    self, AlertLog, Estimates, Forecast, Message, Point, Sender, SplineSums, Stream,
};
use serde::Serialize;

const CHANNEL: &str = "adc";
const READING_PERIOD_MS: u64 = 1;
const READINGS_PER_REPORT: u64 = 500;
/// The number of readings after a start that form the detector's baseline.
const BASELINE_READINGS: u64 = 4000;
const PROBABILITIES: [f32; 7] = [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99];

const CELLS: usize = 64;
const SPLINES: usize = 11;
/// The number of previous readings used as features.
const LAGS: usize = 2;
/// The predictor holds 16 recent rows in each tile.
const TILES: usize = 4;

// Computed at compile time and stored in flash.
static BASIS: Basis<f32, SPLINES> = Basis::fixed(&[
    0.0, 512.0, 1024.0, 1536.0, 2048.0, 2560.0, 3072.0, 3584.0, 4096.0,
]);
static GRAM: GramInverse<SPLINES> = GramInverse::new(&BASIS);

/// The models of one channel.
pub struct Monitor {
    /// Every reading of this boot, for the device's own estimates.
    sketch: Sketch<f32, CELLS>,
    /// The readings since the last report, for the host.
    interval: Sketch<f32, CELLS>,
    stream: Stream,
    moments: SplineMoments<SPLINES>,
    predictor: FixedPredictor<{ count_columns(LAGS) }, TILES>,
    detector: Detector<f32>,
    alert_log: AlertLog,
    /// The latest readings, newest first; NaN until there are enough.
    recent_readings: [f32; LAGS],
    reading_count: u64,
    writer: FrameWriter,
}

impl Monitor {
    /// Creates a monitor with empty models.
    pub const fn new(device: &'static str, boot: u64) -> Self {
        Self {
            sketch: Sketch::new(),
            interval: Sketch::new(),
            stream: Stream::new(boot),
            moments: SplineMoments::new(),
            predictor: FixedPredictor::new_fixed(),
            detector: Detector::new(BASELINE_READINGS),
            alert_log: AlertLog::new(),
            recent_readings: [f32::NAN; LAGS],
            reading_count: 0,
            writer: FrameWriter {
                sender: Sender::new(device, boot),
                buffer: [0; _],
            },
        }
    }

    /// Inserts `reading` into every model, and passes any frames that are due to `transmit`.
    pub fn process_reading(&mut self, reading: f32, transmit: &mut dyn FnMut(&[u8])) {
        if self
            .sketch
            .insert(reading)
            .and(self.interval.insert(reading))
            .is_err()
        {
            return;
        }
        self.reading_count += 1;
        self.moments.insert(&BASIS, reading);
        let forecast = self
            .predictor
            .predict_then_learn(&self.recent_readings, reading);
        self.recent_readings.copy_within(..LAGS - 1, 1);
        self.recent_readings[0] = reading;

        let is_report_due = self.reading_count.is_multiple_of(READINGS_PER_REPORT);
        // The status is repeated in every report, so a lost frame only delays an alert.
        if self.alert_log.push_sample(&mut self.detector, reading) || is_report_due {
            self.writer
                .send_message(&self.alert_log.create_status(&self.detector), transmit);
        }
        if is_report_due {
            self.send_report(transmit);
            if let Ok(Some(forecast)) = forecast {
                let message = Forecast {
                    row: self.reading_count,
                    y: reading,
                    prediction: forecast.into(),
                };
                self.writer.send_message(&message, transmit);
            }
        }
    }

    fn send_report(&mut self, transmit: &mut dyn FnMut(&[u8])) {
        if let Some(points) = compute_estimates(&self.sketch.view(), &self.moments) {
            let (count, points) = (self.reading_count, points.as_slice());
            self.writer
                .send_message(&Estimates { count, points }, transmit);
        }
        let (knots, moments) = (BASIS.knots(), &self.moments);
        self.writer
            .send_message(&SplineSums { knots, moments }, transmit);

        let (view, uptime_ms) = (self.interval.view(), self.reading_count * READING_PERIOD_MS);
        self.writer.send_message(
            &self.stream.create_interval(&view, [0; 2], uptime_ms),
            transmit,
        );
        self.interval.clear();
    }
}

/// Computes the quantiles and both densities at each, without a host.
fn compute_estimates(
    sketch: &dyn Binned<f32>,
    moments: &SplineMoments<SPLINES>,
) -> Option<[Point; PROBABILITIES.len()]> {
    let mut ranks = Ranks::new(sketch)?;
    let spline = SplineDensity::new(GRAM.solve(&BASIS, &moments.means()?))?;
    // A constant reading has no spread, so the bandwidth defaults to one ADC code.
    let bandwidth = rule_of_thumb_bandwidth(sketch, Kernel::Gaussian).unwrap_or(1.0);
    let mut points = [Point::default(); _];
    for (point, p) in points.iter_mut().zip(PROBABILITIES) {
        let x = ranks.quantile(p)?;
        let kernel_pdf = kernel_density_at(sketch, Kernel::Gaussian, bandwidth, x)?;
        *point = Point {
            p,
            x,
            kernel_pdf,
            spline_pdf: spline.pdf(x),
        };
    }
    Some(points)
}

struct FrameWriter {
    sender: Sender<'static>,
    buffer: [u8; wire::sketch_frame_size(CELLS)],
}

impl FrameWriter {
    fn send_message(
        &mut self,
        message: &(impl Message + Serialize),
        transmit: &mut dyn FnMut(&[u8]),
    ) {
        if let Ok(frame) = self.sender.frame(CHANNEL, message, &mut self.buffer) {
            transmit(frame);
        }
    }
}
