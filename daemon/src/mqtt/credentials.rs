//! Credentials and certificates, read from environment variables, which other users cannot list.

use super::Address;
use anyhow::{Context, Result, bail, ensure};
use rumqttc::{MqttOptions, TlsConfiguration, Transport};
use std::collections::BTreeSet;
use std::{env, fs};

const VARIABLE_PREFIX: &str = "DENSIGHT_MQTT_";

/// Rejects a run that would send the credentials of one broker to another.
pub fn check_credentials<'a>(addresses: impl Iterator<Item = &'a Address>) -> Result<()> {
    let hosts: BTreeSet<_> = addresses.map(|address| address.host.as_str()).collect();
    let unscoped_setting = ["USERNAME", "PASSWORD", "PASSWORD_FILE"]
        .into_iter()
        .find(|setting| get_variable(&format!("{VARIABLE_PREFIX}{setting}")).is_some());
    if let Some(setting) = unscoped_setting.filter(|_| hosts.len() > 1) {
        let names: Vec<_> = hosts
            .iter()
            .map(|host| format_host_variable(setting, host))
            .collect();
        bail!(
            "{VARIABLE_PREFIX}{setting} would be sent to several hosts; select one with {}",
            names.join(" or ")
        );
    }
    Ok(())
}

/// Adds the credentials and TLS configuration for `address` to `options`.
pub fn apply_credentials(options: &mut MqttOptions, address: &Address) -> Result<()> {
    let settings = Environment(&address.host);
    let from_file = settings.read_file("PASSWORD_FILE")?.map(get_first_line);
    let password = settings.get_text("PASSWORD").map(String::into_bytes);
    match (settings.get_text("USERNAME"), password.or(from_file)) {
        (Some(user), Some(password)) => options.set_credentials(user, password),
        (Some(user), None) => options.set_username(user),
        (None, Some(_)) => bail!("a password requires a user name; set {VARIABLE_PREFIX}USERNAME"),
        (None, None) => options,
    };
    if address.tls {
        options.set_transport(Transport::tls_with_config(
            settings.build_tls_configuration()?,
        ));
    }
    Ok(())
}

/// The settings for one host.
struct Environment<'a>(&'a str);

impl Environment<'_> {
    fn get_text(&self, setting: &str) -> Option<String> {
        get_variable(&format_host_variable(setting, self.0))
            .or_else(|| get_variable(&format!("{VARIABLE_PREFIX}{setting}")))
    }

    /// The error omits the path, since the variable may contain the secret by mistake.
    fn read_file(&self, setting: &str) -> Result<Option<Vec<u8>>> {
        (self.get_text(setting).map(fs::read).transpose())
            .with_context(|| format!("cannot read the file that {VARIABLE_PREFIX}{setting} names"))
    }

    fn build_tls_configuration(&self) -> Result<TlsConfiguration> {
        let (certificate, key) = (self.read_file("CERT_FILE")?, self.read_file("KEY_FILE")?);
        ensure!(
            certificate.is_some() == key.is_some(),
            "{VARIABLE_PREFIX}CERT_FILE and {VARIABLE_PREFIX}KEY_FILE must be set together"
        );
        match (self.read_file("CA_FILE")?, certificate.zip(key)) {
            (Some(ca), client_auth) => Ok(TlsConfiguration::Simple {
                ca,
                alpn: None,
                client_auth,
            }),
            (None, Some(_)) => bail!("a client certificate requires {VARIABLE_PREFIX}CA_FILE"),
            (None, None) => TlsConfiguration::try_default_rustls().with_context(|| {
                format!("cannot load the system's certificates; set {VARIABLE_PREFIX}CA_FILE")
            }),
        }
    }
}

/// Strips the line terminator and the byte-order mark that editors add.
fn get_first_line(bytes: Vec<u8>) -> Vec<u8> {
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    text.lines().next().unwrap_or_default().into()
}

fn get_variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn format_host_variable(setting: &str, host: &str) -> String {
    let host = host.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{VARIABLE_PREFIX}{setting}__{}", host.to_ascii_uppercase())
}
