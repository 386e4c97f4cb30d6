//! TLS and credentials.

use crate::servers::{Broker, run_tool, split_args};
use crate::support::{ProcessOutput, RunningProcess, TempDirectory, build_command, run_densight};

const PASSWORD: &str = "correct-horse";

/// Creates `NAME.pem` and `NAME.key`, signed by `ca` unless `is_authority`.
fn create_certificate(directory: &TempDirectory, name: &str, is_authority: bool) {
    let (base_path, ca) = (directory.get_path(name), directory.get_path("ca"));
    let mut args = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 \
         -subj /CN={name} -out {base_path}.pem -keyout {base_path}.key"
    );
    if !is_authority {
        args += &format!(
            " -CA {ca}.pem -CAkey {ca}.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
        );
    }
    run_tool("openssl", &split_args(&args), "");
}

/// Starts a broker that requires a password and a client certificate.
fn start_authenticated_broker() -> Broker {
    let directory = TempDirectory::new();
    for (name, is_authority) in [
        ("ca", true),
        ("untrusted_ca", true),
        ("hub", false),
        ("me", false),
    ] {
        create_certificate(&directory, name, is_authority);
    }
    let (users, ca, server_path) = (
        directory.get_path("users"),
        directory.get_path("ca"),
        directory.get_path("hub"),
    );
    run_tool(
        "mosquitto_passwd",
        &["-c", "-b", &users, "operator", PASSWORD],
        "",
    );
    let settings = format!(
        "password_file {users}\nrequire_certificate true\n\
         cafile {ca}.pem\ncertfile {server_path}.pem\nkeyfile {server_path}.key"
    );
    Broker::start_with_settings(directory, &settings)
}

fn start_client(broker: &Broker, args: &str, env_overrides: &[(&str, &str)]) -> RunningProcess {
    let mut command = build_command(&split_args(&args.replace("mqtt:", "mqtts:")));
    let path = |name| broker.files.get_path(name);
    command
        .env("DENSIGHT_MQTT_USERNAME", "operator")
        .env("DENSIGHT_MQTT_PASSWORD", PASSWORD)
        .env("DENSIGHT_MQTT_CA_FILE", path("ca.pem"))
        .env("DENSIGHT_MQTT_CERT_FILE", path("me.pem"))
        .env("DENSIGHT_MQTT_KEY_FILE", path("me.key"))
        .envs(env_overrides.iter().copied());
    RunningProcess::spawn(command)
}

#[track_caller]
fn assert_no_credentials_in_output(output: &ProcessOutput) {
    let combined_output = String::from_utf8_lossy(&output.stdout) + output.stderr.as_str();
    assert!(
        !combined_output.contains("horse") && !combined_output.contains("operator"),
        "{combined_output}"
    );
}

#[test]
fn state_is_published_over_tls_with_password_and_certificate() {
    let broker = start_authenticated_broker();
    let url = broker.format_url("fleet");
    let file = broker
        .files
        .write_file("password", format!("\u{feff}{PASSWORD}\r\n"));
    let from_file = [
        ("DENSIGHT_MQTT_PASSWORD", ""),
        ("DENSIGHT_MQTT_PASSWORD_FILE", &file),
    ];
    let mut worker = start_client(&broker, &format!("density --publish {url}"), &from_file);
    worker.write_stdin("1\n2\n3\n");
    let worker = worker.close_stdin();
    assert_eq!(worker.get_report()["count"], 3);

    let mut merge = start_client(&broker, &format!("merge {url} --every 50ms"), &[]);
    merge.wait_for_count(3);
    assert_no_credentials_in_output(&worker);
    assert_no_credentials_in_output(&merge.stop_with_signal("TERM"));
}

#[test]
fn wrong_password_or_ca_fails_with_the_cause() {
    let broker = start_authenticated_broker();
    let (url, untrusted_ca) = (
        broker.format_url("t"),
        broker.files.get_path("untrusted_ca.pem"),
    );
    for args in ["density", "merge", "demo --publish"] {
        for (change, cause) in [
            (("DENSIGHT_MQTT_PASSWORD", "wrong-horse"), "not authorised"),
            (
                ("DENSIGHT_MQTT_CA_FILE", untrusted_ca.as_str()),
                "TLS failed",
            ),
        ] {
            let output = start_client(&broker, &format!("{args} {url}"), &[change]).close_stdin();
            output.assert_rejected(&[cause]);
            assert_no_credentials_in_output(&output);
        }
    }
}

#[test]
fn password_in_url_is_rejected_and_not_echoed() {
    let broker = Broker::start();
    let url = broker
        .format_url("t")
        .replace("//", &format!("//operator:{PASSWORD}@"));
    for args in ["density", "merge", "density --publish"] {
        let output = run_densight(&split_args(&format!("{args} {url}")), "1\n");
        output.assert_rejected(&["DENSIGHT_MQTT_PASSWORD"]);
        assert_no_credentials_in_output(&output);
    }
}

#[test]
fn credentials_are_sent_only_to_their_host() {
    let (source, target) = (Broker::start(), Broker::start());
    let target_url = target.format_url("out").replace("127.0.0.1", "localhost");
    let gateway = |variable| {
        let mut command =
            build_command(&["density", &source.format_url("t"), "--publish", &target_url]);
        command.env(variable, "operator");
        RunningProcess::spawn(command)
    };
    let ambiguous_output = gateway("DENSIGHT_MQTT_USERNAME").close_stdin();
    ambiguous_output.assert_rejected(&["DENSIGHT_MQTT_USERNAME__LOCALHOST"]);

    let _running = gateway("DENSIGHT_MQTT_USERNAME__LOCALHOST");
    target.get_process().wait_for_log_text("u'operator'", 1);
    source.wait_for_subscribers("t", 1);
    assert!(!source.get_process().read_log().contains("operator"));
}
