//! The contents of a serialized accumulator, and of a baseline.

use serde::{Deserialize, Serialize};

/// `Sums` is [`Moments`] for `density` and [`Responses`] for `regress`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sketch<Sums> {
    pub count: u64,
    pub weight: f32,
    pub squared_weight: f32,
    pub min: f64,
    pub max: f64,
    pub cells: Vec<Cell<Sums>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell<Sums> {
    pub start: f64,
    pub level: Option<i16>,
    pub sums: Sums,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moments {
    pub weight: f32,
    pub power_sums: Option<[f32; 3]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Responses {
    pub moments: Moments,
    pub reference_y: f64,
    pub response_sums: Option<[f32; 3]>,
}
