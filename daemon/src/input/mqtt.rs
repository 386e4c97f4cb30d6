//! MQTT topics as an input.

use std::time::Duration;

use anyhow::Result;
use densight_core::wire::{self, Envelope, Kind};

use super::registry::InputType;
use super::source::{Input, MessageEvent, MessageInput, MessageSource, OpenContext, PayloadKind};
use crate::mqtt::{Address, Message, Subscription, SubscriptionEvent};

const MAX_TOPIC_BYTES: usize = 1024;

pub const INPUT_TYPE: InputType = InputType {
    matches_name: Address::has_mqtt_scheme,
    open_inputs: open_subscription,
};

fn open_subscription(names: &[&str], context: &OpenContext) -> Result<Vec<Input>> {
    let filters = names.iter().map(|name| Address::parse_filter(name));
    let source = MqttSource {
        subscription: Subscription::open(&filters.collect::<Result<Vec<_>>>()?)?,
        message: None,
    };
    Ok(vec![Input::Messages(MessageInput {
        name: None,
        source: Box::new(source),
        pools_topics: Some(context.options.pool_topics),
    })])
}

struct MqttSource {
    subscription: Subscription,
    /// The message that the last event borrows.
    message: Option<Message>,
}

impl MessageSource for MqttSource {
    fn receive_event(&mut self, timeout: Duration) -> Result<Option<MessageEvent<'_>>> {
        let message = match self.subscription.receive_event(timeout)? {
            Some(SubscriptionEvent::Message(message)) => self.message.insert(message),
            Some(SubscriptionEvent::Notice(notice)) => {
                return Ok(Some(MessageEvent::Notice(notice)));
            }
            Some(SubscriptionEvent::Completeness { .. }) | None => return Ok(None),
        };
        let (stream, payload) = (message.get_topic(), message.get_payload());
        let (reason, notice) = if stream.len() > MAX_TOPIC_BYTES {
            ("topic longer than 1 KiB", None)
        } else if message.is_retained() && !is_cumulative(payload) {
            let notice = "retained messages are old readings, and are skipped";
            ("retained message", Some(notice))
        } else {
            return Ok(Some(MessageEvent::Message {
                stream,
                kind: PayloadKind::Message,
                payload,
            }));
        };
        Ok(Some(MessageEvent::Skipped {
            stream,
            reason,
            count: 1,
            notice,
        }))
    }

    fn close(&mut self) {
        self.subscription.close();
    }
}

/// Whether a payload starts with a device sketch, which is cumulative and so valid when retained.
fn is_cumulative(payload: &[u8]) -> bool {
    let first = payload.split(|&byte| byte == 0).nth(1);
    wire::has_frame_prefix(payload)
        && first.is_some_and(|frame| {
            Envelope::decode_frame(&mut frame.to_vec())
                .is_ok_and(|envelope| envelope.kind == Kind::SKETCH)
        })
}
