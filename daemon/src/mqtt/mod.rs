//! The MQTT client, shared by the input, the output and the live merge.

mod address;
mod connection;
mod credentials;
mod retained;
mod state_publisher;
mod subscription;

pub use address::Address;
pub use connection::Connection;
pub use credentials::check_credentials;
pub use state_publisher::StatePublisher;
pub use subscription::{Message, Subscription, SubscriptionEvent};
