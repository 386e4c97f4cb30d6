//! `mqtt://host:port/topic`.

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use std::fmt;

/// Characters that are reserved in a topic, and so are percent-encoded within a level.
const RESERVED: &AsciiSet = &CONTROLS.add(b'/').add(b'+').add(b'#').add(b'%').add(b'$');
/// Longer levels are truncated, since topic length is limited and label length is not.
const MAX_LEVEL_BYTES: usize = 200;

/// A topic on a broker. It contains no credentials, and so may be displayed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// Whether the connection is encrypted.
    pub tls: bool,
    /// The broker's name in lower case, or its IP address.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// A topic or a topic filter, verbatim.
    pub topic: String,
}

impl Address {
    /// Whether `name` has an MQTT scheme.
    pub fn has_mqtt_scheme(name: &str) -> bool {
        split_scheme(name).is_some()
    }

    /// Parses an address whose topic is a subscription filter.
    pub fn parse_filter(text: &str) -> Result<Self> {
        let address = Self::parse(text)?;
        ensure!(
            rumqttc::valid_filter(&address.topic),
            "in {address}, + and # must each be a whole level, and # the last"
        );
        Ok(address)
    }

    /// Parses an address whose topic is a publishing prefix.
    pub fn parse_prefix(text: &str) -> Result<Self> {
        let address = Self::parse(text.trim_end_matches('/'))?;
        ensure!(
            rumqttc::valid_topic(&address.topic) && !address.topic.starts_with("$share/"),
            "cannot publish to {address}: +, # and $share are for subscribing"
        );
        Ok(address)
    }

    /// Errors do not quote `text`, which may contain a password.
    fn parse(text: &str) -> Result<Self> {
        let (tls, rest) =
            split_scheme(text).context("an MQTT address begins with mqtt:// or mqtts://")?;
        let (authority, topic) = rest.split_once('/').unwrap_or((rest, ""));
        let endpoint = parse_endpoint(authority, if tls { 8883 } else { 1883 });
        ensure!(
            endpoint.is_some() || !rest.contains('@'),
            "an MQTT address cannot contain credentials, which other users could see; \
             set DENSIGHT_MQTT_USERNAME and DENSIGHT_MQTT_PASSWORD"
        );
        let (host, port) =
            endpoint.context("an MQTT address is mqtt://HOST/TOPIC or mqtt://HOST:PORT/TOPIC")?;
        let address = Self {
            tls,
            host: host.to_lowercase(),
            port,
            topic: topic.into(),
        };
        ensure!(
            !topic.is_empty(),
            "{address} needs a topic, as in {address}sensors"
        );
        Ok(address)
    }

    /// `host:port`.
    pub fn format_broker(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    /// Appends `levels` to this topic, percent-encoding each as one level.
    pub fn build_subtopic<'a>(&self, levels: impl IntoIterator<Item = &'a str>) -> String {
        let mut topic = self.topic.clone();
        for level in levels {
            topic.push('/');
            let level = &level[..level.floor_char_boundary(MAX_LEVEL_BYTES)];
            topic.extend(utf8_percent_encode(level, RESERVED));
        }
        topic
    }

    /// Whether this filter matches `topic` on the broker of `other`.
    pub fn matches_topic(&self, other: &Self, topic: &str) -> bool {
        let shared = self.topic.strip_prefix("$share/");
        let filter = shared.and_then(|rest| Some(rest.split_once('/')?.1));
        self.format_broker() == other.format_broker()
            && rumqttc::matches(topic, filter.unwrap_or(&self.topic))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "mqtts" } else { "mqtt" };
        write!(f, "{scheme}://{}/{}", self.format_broker(), self.topic)
    }
}

/// Returns whether the scheme is `mqtts`, and the text after it.
fn split_scheme(text: &str) -> Option<(bool, &str)> {
    let (scheme, rest) = text.split_once("://")?;
    let tls = scheme.eq_ignore_ascii_case("mqtts");
    (tls || scheme.eq_ignore_ascii_case("mqtt")).then_some((tls, rest))
}

fn parse_endpoint(authority: &str, default_port: u16) -> Option<(&str, u16)> {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()?),
        _ => (authority, default_port),
    };
    if let Some(ipv6) = host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        return (ipv6.parse::<std::net::Ipv6Addr>().is_ok()).then_some((ipv6, port));
    }
    let is_name = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_');
    (!host.is_empty() && host.chars().all(is_name)).then_some((host, port))
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn port_defaults_by_scheme_and_topic_is_verbatim() {
        for (typed, read) in [
            ("mqtt://Hub/a/+/#", "mqtt://hub:1883/a/+/#"),
            ("MQTTS://hub/a b?c", "mqtts://hub:8883/a b?c"),
            ("mqtt://[::1]//a", "mqtt://[::1]:1883//a"),
            ("mqtt://[::1]:9/me@home", "mqtt://[::1]:9/me@home"),
        ] {
            assert_eq!(Address::parse_filter(typed).unwrap().to_string(), read);
        }
    }

    #[test]
    fn password_is_rejected_and_not_echoed() {
        for typed in ["mqtt://me:secret@hub/a", "mqtt://me:secret/1@hub:1883/a"] {
            let error = Address::parse_filter(typed).unwrap_err().to_string();
            assert!(error.contains("DENSIGHT_MQTT_PASSWORD") && !error.contains("secret"));
        }
    }

    #[test]
    fn reserved_characters_are_encoded_within_a_level() {
        let prefix = Address::parse_prefix("mqtt://hub/out/").unwrap();
        assert_eq!(
            prefix.build_subtopic(["/a/#", "+\0", "50%"]),
            "out/%2Fa%2F%23/%2B%00/50%25"
        );
    }

    #[test]
    fn shared_subscription_matches_its_filter() {
        let filter = Address::parse_filter("mqtt://hub/$share/group/a/#").unwrap();
        assert!(
            filter.matches_topic(&filter, "a/b") && !filter.matches_topic(&filter, "group/a/b")
        );
    }
}
