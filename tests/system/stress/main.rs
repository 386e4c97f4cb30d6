//! Stress tests: unbounded input, kills, disconnections and documented limits. Linux only.

mod endurance;
mod files;
mod history;
mod limits;
#[path = "../../end_to_end/port.rs"]
mod port;
mod queues;
#[path = "../../end_to_end/rotating_log.rs"]
mod rotating_log;
#[path = "../../end_to_end/served.rs"]
mod served;
mod servers;
#[path = "../../end_to_end/support.rs"]
mod support;
