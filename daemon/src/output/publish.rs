//! Publishes reports, alerts and states to an MQTT broker.
//!
//! While the broker is unreachable, only the latest snapshot and a bounded number of alerts are kept.

use super::{NoticeCallback, OpenOutput, Output, OutputContext, Record, Selection};
use crate::mqtt::{Address, Connection, StatePublisher};
use crate::report::{Event, Snapshot, text};
use anyhow::{Context, Result, anyhow, bail};
use rumqttc::{AsyncClient, PublishOptions};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tokio::sync::Notify;

/// Beyond this many unsent alerts, the oldest are dropped.
const MAX_QUEUED_ALERTS: usize = 10_000;
/// Timeout for an unresponsive broker at the end of a run.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// MQTT publishing flags.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct PublishArgs {
    /// Publish reports, alerts and states under this topic
    // A string, because clap would quote a password in its parse error.
    #[arg(long, value_name = "mqtt://HOST/TOPIC")]
    publish: Option<String>,

    /// Publish only these
    #[arg(long, value_name = "KIND,KIND...", value_delimiter = ',')]
    #[arg(requires = "publish")]
    publish_only: Vec<MessageKind>,

    /// This process's name in topics and in the fleet [default: the host's name]
    #[arg(long, value_name = "NAME", requires = "publish")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    worker: Option<String>,
}

/// A kind of message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum MessageKind {
    /// A JSON record for each series, and one for the input
    Reports,
    /// A JSON record when an alert is raised or cleared
    Alerts,
    /// All that has been learned, for `densight merge mqtt://...`
    States,
}

impl MessageKind {
    /// The topic level that follows the user's prefix.
    pub fn get_topic_level(self) -> &'static str {
        match self {
            Self::Reports => "report",
            Self::Alerts => "alert",
            Self::States => "state",
        }
    }
}

/// Validated [`PublishArgs`].
#[derive(Clone, Debug)]
pub struct Destination {
    /// The broker and the topic prefix.
    pub prefix: Address,
    /// This process's name.
    pub worker: String,
    /// The message kinds to publish.
    pub message_kinds: Vec<MessageKind>,
}

impl PublishArgs {
    /// Validates the flags; `None` without `--publish`.
    pub fn resolve_destination(&self) -> Result<Option<Destination>> {
        let Some(prefix) = &self.publish else {
            return Ok(None);
        };
        Ok(Some(Destination {
            prefix: Address::parse_prefix(prefix).context("--publish")?,
            worker: match &self.worker {
                Some(name) => name.clone(),
                None => hostname::get()?.to_string_lossy().into(),
            },
            message_kinds: match &self.publish_only[..] {
                [] => vec![
                    MessageKind::Reports,
                    MessageKind::Alerts,
                    MessageKind::States,
                ],
                chosen => chosen.into(),
            },
        }))
    }
}

impl OpenOutput for PublishArgs {
    fn open_output(
        &self,
        context: &OutputContext,
        selection: Selection,
    ) -> Result<Option<Box<dyn Output>>> {
        let Some(destination) = self.resolve_destination()? else {
            return Ok(None);
        };
        Ok(Some(Box::new(Publisher::start(
            destination,
            selection,
            context.stop.clone(),
        )?)))
    }
}

impl Destination {
    /// Whether messages of `kind` are published.
    pub fn is_enabled(&self, kind: MessageKind) -> bool {
        self.message_kinds.contains(&kind)
    }

    /// The topic for `kind`, with `levels` after the worker's name.
    pub fn build_topic<'a>(
        &'a self,
        kind: MessageKind,
        levels: impl IntoIterator<Item = &'a str>,
    ) -> String {
        let start = [kind.get_topic_level(), &self.worker];
        self.prefix.build_subtopic(start.into_iter().chain(levels))
    }
}

#[derive(Default)]
struct PendingMessages {
    /// Kept after sending, because a restarted broker may have lost the retained message.
    snapshot: Option<Arc<Snapshot>>,
    /// Each is kept until the broker acknowledges it.
    alerts: VecDeque<Arc<Event>>,
    dropped_count: u64,
}

#[derive(Default)]
struct Outbox {
    pending: Mutex<PendingMessages>,
    filled: Notify,
    ended: Notify,
    notice_callback: OnceLock<NoticeCallback>,
}

impl Outbox {
    fn lock(&self) -> MutexGuard<'_, PendingMessages> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The MQTT output. It fills an outbox that a worker thread drains.
pub struct Publisher {
    destination: Destination,
    outbox: Arc<Outbox>,
    worker: Option<JoinHandle<Result<()>>>,
}

impl Publisher {
    /// Starts connecting. Calls `stop` if the broker refuses the connection.
    pub fn start(
        destination: Destination,
        selection: Selection,
        stop: Arc<dyn Fn() + Send + Sync>,
    ) -> Result<Self> {
        let connection = Connection::new(&destination.prefix)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let outbox = Arc::<Outbox>::default();
        let worker = PublishWorker {
            selection,
            destination: destination.clone(),
            outbox: outbox.clone(),
            state_publisher: StatePublisher::default(),
            is_state_rejected: Cell::new(false),
        };
        let worker = thread::spawn(move || {
            let result = runtime.block_on(worker.run(&connection));
            stop();
            // Dropping the runtime would block on a pending DNS lookup.
            runtime.shutdown_background();
            result
        });
        Ok(Self {
            destination,
            outbox,
            worker: Some(worker),
        })
    }
}

impl Output for Publisher {
    fn write_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        self.outbox.lock().snapshot = Some(snapshot.clone());
        self.outbox.filled.notify_one();
        let Some(worker) = self
            .worker
            .take_if(|c| snapshot.is_final() || c.is_finished())
        else {
            return Ok(());
        };
        self.outbox.ended.notify_one();
        let result = worker
            .join()
            .map_err(|_| anyhow!("the MQTT publisher thread panicked"))?;
        let dropped_count = self.outbox.lock().dropped_count;
        if dropped_count > 0 {
            let alerts = text::format_count_with_noun(dropped_count, "alert");
            self.outbox.notice_callback.wait()(format!(
                "the MQTT publish queue overflowed: {alerts} dropped"
            ));
        }
        result
    }

    fn write_events(&mut self, events: &[Event]) -> Result<()> {
        if self.destination.is_enabled(MessageKind::Alerts) {
            let mut pending = self.outbox.lock();
            for alert in events
                .iter()
                .filter(|event| matches!(event, Event::Alert(_)))
            {
                if pending.alerts.len() == MAX_QUEUED_ALERTS {
                    pending.alerts.pop_front();
                    pending.dropped_count += 1;
                }
                pending.alerts.push_back(Arc::new(alert.clone()));
            }
            self.outbox.filled.notify_one();
        }
        Ok(())
    }

    fn set_notice_callback(&mut self, notice_callback: NoticeCallback) {
        self.outbox.notice_callback.get_or_init(|| notice_callback);
    }

    fn needs_state(&self) -> bool {
        self.destination.is_enabled(MessageKind::States)
    }
}

struct PublishWorker {
    selection: Selection,
    destination: Destination,
    outbox: Arc<Outbox>,
    state_publisher: StatePublisher,
    /// Whether the user has been told that the broker rejects the state.
    is_state_rejected: Cell<bool>,
}

impl PublishWorker {
    /// Publishes until the final snapshot is delivered, or `SHUTDOWN_TIMEOUT` passes without a packet.
    async fn run(&self, connection: &Connection) -> Result<()> {
        let has_activity = Cell::new(false);
        let publish = connection.run_with_reconnect(
            async |client| self.drain_outbox(client).await,
            async |_| {
                has_activity.set(true);
                Ok(())
            },
            async |notice| self.outbox.notice_callback.wait()(notice),
        );
        let shutdown_timeout = async {
            self.outbox.ended.notified().await;
            has_activity.set(true);
            while has_activity.replace(false) {
                tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
            }
            let prefix = &self.destination.prefix;
            bail!("the end of the run was not published: {prefix} does not answer")
        };
        tokio::select! {
            result = publish => result,
            result = shutdown_timeout => result,
        }
    }

    async fn drain_outbox(&self, client: &AsyncClient) -> Result<()> {
        let mut sent: Option<Arc<Snapshot>> = None;
        loop {
            // Read first, so that every earlier alert is already in the outbox.
            let snapshot = self.outbox.lock().snapshot.clone();
            self.send_alerts(client).await?;
            let is_new = |new: &_| sent.as_ref().is_none_or(|old| !Arc::ptr_eq(old, new));
            if let Some(snapshot) = snapshot.filter(is_new) {
                let rejection = self.send_state(client, &snapshot, sent.is_none()).await?;
                self.send_snapshot(client, &snapshot, sent.as_deref())
                    .await?;
                if snapshot.is_final() {
                    return rejection.map_or(Ok(()), |cause| Err(anyhow!(cause)));
                }
                let was_rejected = self.is_state_rejected.replace(rejection.is_some());
                if let Some(cause) = rejection.filter(|_| !was_rejected) {
                    self.outbox.notice_callback.wait()(cause);
                }
                sent = Some(snapshot);
            }
            self.outbox.filled.notified().await;
        }
    }

    async fn send_alerts(&self, client: &AsyncClient) -> Result<()> {
        let topic = self.destination.build_topic(MessageKind::Alerts, []);
        let alerts = self.outbox.lock().alerts.clone();
        for alert in alerts {
            let payload = serde_json::to_vec(&*alert)?;
            publish_acknowledged(client, &topic, payload, PublishOptions::at_least_once()).await?;
            let mut pending = self.outbox.lock();
            pending
                .alerts
                .pop_front_if(|first| Arc::ptr_eq(first, &alert));
        }
        Ok(())
    }

    /// Returns the cause if the broker rejects the state.
    async fn send_state(
        &self,
        client: &AsyncClient,
        snapshot: &Snapshot,
        is_first_on_connection: bool,
    ) -> Result<Option<String>> {
        let Some((origin, bytes)) = snapshot.origin.as_ref().zip(snapshot.state.as_ref()) else {
            return Ok(None);
        };
        let boot = format!("{:016x}", origin.boot);
        let topic = (self.destination.prefix).build_subtopic([
            MessageKind::States.get_topic_level(),
            &origin.worker,
            &boot,
        ]);
        (self.state_publisher)
            .publish_state(
                client,
                &topic,
                bytes,
                is_first_on_connection,
                snapshot.is_final(),
            )
            .await
    }

    async fn send_snapshot(
        &self,
        client: &AsyncClient,
        snapshot: &Snapshot,
        previous: Option<&Snapshot>,
    ) -> Result<()> {
        let destination = &self.destination;
        if !destination.is_enabled(MessageKind::Reports) {
            return Ok(());
        }
        let previous_reports = previous.map_or(&[][..], |previous| &previous.reports);
        let is_due = self
            .selection
            .build_change_filter(snapshot, previous_reports);
        for report in snapshot.reports.iter().filter(|report| is_due(report)) {
            let labels = report.id.labels.values().map(String::as_str);
            let levels = [report.kind, &report.id.series].into_iter().chain(labels);
            let topic = destination.build_topic(MessageKind::Reports, levels);
            let payload =
                serde_json::to_vec(&Record::new(&self.selection.trim_report(report), snapshot))?;
            (client.publish(topic, payload, PublishOptions::at_most_once())).await?;
        }
        // The broker processes packets in order, so this acknowledgement covers the reports too.
        let topic = destination.build_topic(MessageKind::Reports, ["input"]);
        let payload = serde_json::to_vec(&Record::new(&snapshot.input, snapshot))?;
        publish_acknowledged(client, &topic, payload, PublishOptions::at_least_once()).await
    }
}

/// Publishes and awaits the acknowledgement. The connection drops this future when it fails.
async fn publish_acknowledged(
    client: &AsyncClient,
    topic: &str,
    payload: Vec<u8>,
    options: PublishOptions,
) -> Result<()> {
    let receipt = client.publish_tracked(topic, payload, options).await?;
    Ok(receipt.wait_completion_async().await?)
}
