//! Integration tests with Mosquitto, Prometheus and Spark.
//!
//! Each test starts its servers on loopback. They need `mosquitto`, `mosquitto_pub`, `mosquitto_sub`,
//! `openssl`, `prometheus`, `promtool`, `ps` and `spark-submit` on the path.

mod credentials;
mod histogram;
mod history;
mod inputs;
mod limits;
mod merge;
mod metrics;
mod publish;
mod servers;
mod spark;
#[path = "../../end_to_end/support.rs"]
mod support;
