//! The flags of `densight knn`, and the settings that they resolve to.

use super::adaptive::{InputLayout, MAX_INPUTS};
use crate::model::options::SeriesArgs;
use crate::model::options::curve::parse_positive_number;
use crate::transform::TIME_FIELDS;
use crate::types::RowsOrDuration;
use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum, value_parser};
use densight_core::neighbours::{Age, MAX_FEATURES, MAX_NEIGHBOURS, MAX_ROWS, Settings, Weights};
use densight_core::predict::Retention;

/// The adaptive predictor reads its whole window for each row, so it keeps at most this many.
pub const MAX_ADAPTIVE_ROWS: u32 = 16_384;
const DEFAULT_FORECAST_LAGS: u8 = 8;
const DEGREES_PER_TURN: f64 = 360.0;

/// The flags of `densight knn`.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Prediction")]
pub struct KnnArgs {
    /// The features, up to 32, by name or by column number from 1; if rows have timestamps, also time.hour and time.weekday
    #[arg(short, value_name = "FIELD,FIELD...", value_delimiter = ',')]
    pub x: Vec<String>,

    /// The field to predict; a row without it is predicted and not learned
    #[arg(short, value_name = "FIELD")]
    pub y: String,

    /// Forecast y this many rows ahead, up to 10000
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=10_000))]
    horizon: Option<u16>,

    /// Use the latest N values of y as features, up to 32 [default: 8 with --horizon, else 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=32))]
    lags: Option<u8>,

    /// Features that wrap around, with their periods [default period: 360]
    #[arg(long, value_name = "FIELD[:PERIOD]", value_delimiter = ',')]
    circular: Vec<String>,

    /// Write a record for each row
    #[arg(long)]
    pub predictions: bool,

    /// Use plain exact k-NN with this many neighbours, up to 256
    #[arg(short, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_NEIGHBOURS as i64))]
    #[arg(help_heading = "Plain k-NN")]
    k: Option<u16>,

    /// Use plain exact k-NN, with features scaled this way [default: standard]
    #[arg(long, value_enum, help_heading = "Plain k-NN")]
    scale: Option<Scale>,

    /// Use plain exact k-NN, with neighbours weighted this way [default: uniform]
    #[arg(long, value_enum, help_heading = "Plain k-NN")]
    weights: Option<Weighting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Scale {
    /// Divide each by its standard deviation among the earlier rows
    Standard,
    /// No scaling
    None,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Weighting {
    /// Equal weights
    Uniform,
    /// Inverse distance weights
    Distance,
}

/// Which algorithm predicts, and its settings.
#[derive(Clone, Debug)]
pub enum EngineSettings {
    Exact {
        feature_count: usize,
        settings: Settings,
    },
    Adaptive {
        layout: InputLayout,
        retention: Retention,
    },
}

impl KnnArgs {
    pub fn resolve_settings(&self, series: &SeriesArgs) -> Result<EngineSettings> {
        let feature_count = self.x.len();
        ensure!(
            feature_count <= MAX_FEATURES,
            "-x names {feature_count} features; the maximum is {MAX_FEATURES}"
        );
        ensure!(
            !self.x.contains(&self.y),
            "`{}` is in both -x and -y: the target cannot be a feature; --lags gives its earlier values",
            self.y
        );
        let uses_lags = self.horizon.is_some() || self.lags.is_some();
        ensure!(
            feature_count > 0 || uses_lags,
            "knn needs features: give -x, or --horizon or --lags to predict y from its own past"
        );

        let half_life = series.half_life.map(|half_life| match half_life {
            RowsOrDuration::Rows(rows) => Age::Rows(rows as f32),
            RowsOrDuration::Time(time) => Age::Time(time.as_secs_f32()),
        });
        let (max_rows, span) = match series.window {
            Some(RowsOrDuration::Rows(rows)) => {
                ensure!(
                    rows <= MAX_ROWS.into(),
                    "--window can be at most {MAX_ROWS} rows for knn"
                );
                (Some(rows as u32), None)
            }
            Some(RowsOrDuration::Time(time)) => (Some(MAX_ROWS), Some(time.as_secs_f32())),
            None => (half_life.and(Some(MAX_ROWS)), None),
        };
        if self.k.is_none() && self.scale.is_none() && self.weights.is_none() {
            let rows = max_rows
                .unwrap_or(Retention::DEFAULT.rows)
                .min(MAX_ADAPTIVE_ROWS);
            return Ok(EngineSettings::Adaptive {
                layout: self.resolve_layout()?,
                retention: Retention {
                    rows,
                    span,
                    half_life,
                },
            });
        }
        ensure!(
            !uses_lags && self.circular.is_empty(),
            "-k, --scale and --weights select plain k-NN, which has no --horizon, --lags or --circular"
        );
        let settings = Settings {
            k: self.k,
            weights: match self.weights {
                Some(Weighting::Distance) => Weights::Distance,
                Some(Weighting::Uniform) | None => Weights::Uniform,
            },
            standardise: self.scale != Some(Scale::None),
            rows: max_rows.unwrap_or(Settings::default().rows),
            span,
            half_life,
        };
        Ok(EngineSettings::Exact {
            feature_count,
            settings,
        })
    }

    fn resolve_layout(&self) -> Result<InputLayout> {
        let find_feature = |name: &str| {
            self.x
                .iter()
                .position(|feature| feature.eq_ignore_ascii_case(name))
        };
        let mut periods = vec![None; self.x.len()];
        for (name, period) in TIME_FIELDS {
            find_feature(name)
                .into_iter()
                .for_each(|index| periods[index] = Some(period));
        }
        for flag in &self.circular {
            let with_period = flag
                .rsplit_once(':')
                .and_then(|(name, period)| Some((find_feature(name)?, period)));
            match (find_feature(flag), with_period) {
                (Some(index), _) => periods[index] = periods[index].or(Some(DEGREES_PER_TURN)),
                (None, Some((index, period))) => match parse_positive_number(period) {
                    Ok(period) => periods[index] = Some(period),
                    Err(error) => bail!("--circular {flag}: the period is invalid: {error}"),
                },
                (None, None) => bail!("--circular {flag}: the field is not in -x"),
            }
        }
        let default_lags = if self.horizon.is_some() {
            DEFAULT_FORECAST_LAGS
        } else {
            1
        };
        let layout = InputLayout {
            periods,
            lag_count: self.lags.unwrap_or(default_lags).into(),
            horizon: self.horizon.unwrap_or(0).into(),
        };
        ensure!(
            layout.count_inputs() <= MAX_INPUTS,
            "the features and lags are {} inputs, with each circular feature as two; the maximum is {MAX_INPUTS}",
            layout.count_inputs()
        );
        Ok(layout)
    }
}
