//! Tests of the real binary.

mod alerts;
mod autocorrelation;
mod compare;
mod config;
mod devices;
mod event_time;
mod files;
mod history;
mod inputs;
mod knn;
#[cfg(unix)]
mod listeners;
mod notations;
mod port;
mod prediction;
mod ranking;
mod regress;
mod released;
#[cfg(unix)]
mod resources;
mod retention;
mod rotating_log;
#[cfg(target_os = "linux")]
mod rotation;
mod row_selection;
mod rules;
mod running;
mod serial;
mod series;
mod served;
mod serving;
mod splines;
mod states;
mod support;
#[cfg(unix)]
mod terminal;
mod transform;
mod units;
mod webhook;
