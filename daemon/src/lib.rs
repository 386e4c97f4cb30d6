//! The densight daemon. A [`plan`] describes a run and [`pipeline`] executes it. Data flows one
//! way, and each stage is a module that imports only from lower layers:
//!
//! ```text
//! input ──bytes──▶ decode ──rows──▶ model ──report──▶ output
//!                                     └──▶ state
//! ```

pub mod cli;
mod config;
pub mod decode;
pub mod history;
pub mod input;
pub mod model;
pub mod mqtt;
pub mod output;
pub mod pipeline;
pub mod plan;
pub mod report;
pub mod state;
pub mod transform;
pub mod types;
