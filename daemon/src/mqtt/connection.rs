//! A broker connection with automatic reconnection.

use super::{Address, credentials};
use anyhow::{Error, Result, anyhow};
use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, MqttOptions, NetworkOptions,
    Packet, StateError, TlsError,
};
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::time::{Duration, Instant};

const MIN_RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
const KEEP_ALIVE_SECONDS: u16 = 15;
/// The timeout for connecting, and for sending one message.
const TIMEOUT_SECONDS: u64 = 20;
/// The protocol maximum. With a lower limit, one large retained message would break every connection.
const MAX_PACKET_BYTES: usize = 1 << 28;
/// The capacity of the outgoing request queue.
const REQUEST_QUEUE_CAPACITY: usize = 16;

/// The connection parameters of a broker.
pub struct Connection {
    broker: String,
    options: MqttOptions,
}

impl Connection {
    /// Reads the credentials for `address`. Nothing is sent yet.
    pub fn new(address: &Address) -> Result<Self> {
        // Brokers must accept client IDs of up to 23 alphanumeric characters, and may reject others.
        let id = format!("densight{:015x}", RandomState::new().hash_one(()) >> 4);
        let mut options = MqttOptions::new(id, (address.host.as_str(), address.port));
        options
            .set_keep_alive(KEEP_ALIVE_SECONDS)
            .set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
        credentials::apply_credentials(&mut options, address)?;
        let broker = address.format_broker();
        Ok(Self { broker, options })
    }

    /// Connects and reconnects. Each connection is a clean session that restarts `on_connect` and
    /// passes every packet to `on_packet`. Outages are reported to `on_notice`.
    ///
    /// Returns when `on_connect` returns, `on_packet` fails, or the first connection is refused.
    pub async fn run_with_reconnect(
        &self,
        on_connect: impl AsyncFn(&AsyncClient) -> Result<()>,
        on_packet: impl AsyncFn(Packet) -> Result<()>,
        on_notice: impl AsyncFn(String),
    ) -> Result<()> {
        let broker = &self.broker;
        let (mut was_connected, mut reported_outage, mut retry_delay) =
            (false, None, MIN_RETRY_DELAY);
        loop {
            let (client, mut events) = self.build_client();
            let (verb, error) = match events.poll().await {
                Err(error) if !was_connected && is_refusal(&error) => {
                    return Err(anyhow!(
                        "cannot connect to {broker}: {}",
                        describe_error(&error)
                    ));
                }
                Err(error) => ("cannot reach", error),
                Ok(_accepted) => {
                    was_connected = true;
                    if reported_outage.take().is_some() {
                        on_notice(format!("connected to {broker}")).await;
                    }
                    let connected_at = Instant::now();
                    let error = tokio::select! {
                        failure = poll_until_error(&mut events, &on_packet) => failure?,
                        done = on_connect(&client) => {
                            let _ = tokio::time::timeout(MIN_RETRY_DELAY, disconnect_client(&client, events)).await;
                            return done;
                        }
                    };
                    if connected_at.elapsed() > MAX_RETRY_DELAY {
                        retry_delay = MIN_RETRY_DELAY;
                    }
                    ("lost", error)
                }
            };
            // An outage is reported once, and again only if it becomes a refusal.
            if reported_outage.replace(is_refusal(&error)) != Some(is_refusal(&error)) {
                on_notice(format!(
                    "{verb} {broker}: {}; trying again",
                    describe_error(&error)
                ))
                .await;
            }
            tokio::time::sleep(retry_delay).await;
            retry_delay = (retry_delay * 2).min(MAX_RETRY_DELAY);
        }
    }

    fn build_client(&self) -> (AsyncClient, EventLoop) {
        let builder = AsyncClient::builder(self.options.clone());
        let (client, mut events) = builder.capacity(REQUEST_QUEUE_CAPACITY).build();
        let mut network = NetworkOptions::new();
        network.set_connection_timeout(TIMEOUT_SECONDS);
        network.set_tcp_nodelay(true);
        events.set_network_options(network);
        (client, events)
    }
}

/// Polls a connection until it fails, and returns the error.
async fn poll_until_error(
    events: &mut EventLoop,
    on_packet: impl AsyncFn(Packet) -> Result<()>,
) -> Result<ConnectionError, Error> {
    loop {
        match events.poll().await {
            Ok(Event::Incoming(packet)) => on_packet(packet).await?,
            Ok(Event::Outgoing(_)) => {}
            Err(error) => return Ok(error),
        }
    }
}

/// Sends DISCONNECT, so that the broker logs no error.
async fn disconnect_client(client: &AsyncClient, mut events: EventLoop) {
    if client.try_disconnect().is_ok() {
        while events.poll().await.is_ok() {}
    }
}

/// Whether a retry is unlikely to succeed.
fn is_refusal(error: &ConnectionError) -> bool {
    match error {
        ConnectionError::ConnectionRefused(code) => *code != ConnectReturnCode::ServiceUnavailable,
        ConnectionError::Tls(TlsError::Io(error)) => error.kind() == ErrorKind::InvalidData,
        ConnectionError::Tls(_) => true,
        _ => false,
    }
}

fn describe_error(error: &ConnectionError) -> String {
    use ConnectReturnCode::{BadUserNamePassword, NotAuthorized};
    match error {
        ConnectionError::ConnectionRefused(BadUserNamePassword | NotAuthorized) => {
            "not authorised; check DENSIGHT_MQTT_USERNAME and DENSIGHT_MQTT_PASSWORD".into()
        }
        ConnectionError::Tls(TlsError::Io(cause)) if is_refusal(error) => {
            format!("TLS failed: {cause}; DENSIGHT_MQTT_CA_FILE names the authority to trust")
        }
        ConnectionError::MqttState(StateError::ConnectionAborted) => {
            "the broker closed the connection".into()
        }
        other => anyhow::Chain::new(other)
            .last()
            .unwrap_or(other)
            .to_string(),
    }
}
