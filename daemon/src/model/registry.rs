//! The list of models.

use super::estimators::{DensityModel, KnnModel, RegressionModel};
use super::series::{TypedSeriesSet, build_flags};
use super::steps::create_step_model;
use super::{Model, SeriesSet, StepModel};
use crate::types::Settings;
use anyhow::Result;
use clap::Command;

/// Every model, in the order of the help text.
pub const MODEL_REGISTRY: &[ModelDescriptor] = &[
    ModelDescriptor::of::<DensityModel>(),
    ModelDescriptor::of::<RegressionModel>(),
    ModelDescriptor::of::<KnnModel>(),
];

/// The command-line description and constructor of a model.
#[derive(Debug)]
pub struct ModelDescriptor {
    /// The command name.
    pub name: &'static str,
    /// One line for the help text.
    pub about: &'static str,
    /// Builds the model's flags and those of `SeriesArgs`.
    pub build_flags: fn() -> Command,
    /// Validates settings and creates an empty series set.
    pub create_series_set: fn(Settings) -> Result<Box<dyn SeriesSet>>,
    /// Validates settings and creates the model of the steps.
    pub create_step_model: fn(Settings) -> Result<Box<dyn StepModel>>,
}

impl ModelDescriptor {
    /// Returns the descriptor of `M`.
    pub const fn of<M: Model>() -> Self {
        Self {
            name: M::NAME,
            about: M::ABOUT,
            build_flags: build_flags::<M>,
            create_step_model: create_step_model::<M>,
            create_series_set: |settings| Ok(Box::new(TypedSeriesSet::<M>::new(settings)?)),
        }
    }

    /// Finds the descriptor with the command `name`.
    pub fn find_by_name(name: &str) -> Option<&'static Self> {
        MODEL_REGISTRY
            .iter()
            .find(|descriptor| descriptor.name == name)
    }
}
