//! CPU and memory usage of densight on one core, for a simulated fleet publishing through Mosquitto.
//!
//! `fleet BINARY [SECONDS]`. It needs Linux, `mosquitto` and `taskset`.

use densight_core::sketch::Sketch;
use densight_core::wire::{Cumulative, Sender};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rumqttc::{Client, MqttOptions, PublishOptions};
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// The number of message bursts per second.
const BURSTS_PER_SECOND: usize = 100;
const READINGS_PER_SKETCH: usize = 10;
const WORKER_ROWS: usize = 100_000;

/// Returns a sender's next message and the number of rows that it adds.
type MessageGenerator<'a> = &'a mut dyn FnMut(usize) -> (Vec<u8>, usize);

struct ChildGuard(Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct Bench {
    binary: String,
    seconds: usize,
}

fn main() {
    let mut args = env::args().skip(1);
    let bench = Bench {
        binary: args.next().expect("the path of a release build"),
        seconds: args.next().map_or(10, |seconds| seconds.parse().unwrap()),
    };
    println!(
        "| load | bytes a message | rows counted | share of one core | µs a message | peak memory, MiB |"
    );
    println!("|---|---|---|---|---|---|");
    let pooled = ["density", "--pool-topics"];
    let devices = "1,000 devices, 10 sketches a second";
    bench.devices::<32>(&format!("{devices} of 32 cells, as one series"), &pooled);
    bench.devices::<128>(&format!("{devices} of 128 cells, as one series"), &pooled);
    bench.devices::<32>(
        &format!("{devices} of 32 cells, a series each"),
        &["density"],
    );

    let mut rng = Pcg64::seed_from_u64(2);
    let mut json = |_| {
        (
            format!("{{\"t\":{:.3}}}", generate_reading(&mut rng)).into(),
            1,
        )
    };
    let name = "1,000 devices, 10 JSON readings a second, as one series";
    bench.run_load(name, &pooled, (1000, 10), &mut json);

    let (state, mut has_published) = (bench.build_worker_state(), [false; 100]);
    let mut workers = |worker: usize| {
        let is_new = !std::mem::replace(&mut has_published[worker], true);
        (state.clone(), if is_new { WORKER_ROWS } else { 0 })
    };
    let name = "`merge` of 100 workers, a full state a second";
    bench.run_load(name, &["merge"], (100, 1), &mut workers);
}

fn generate_reading(rng: &mut Pcg64) -> f32 {
    20.0 + rng.sample::<f32, _>(StandardNormal)
}

impl Bench {
    fn devices<const CELLS: usize>(&self, name: &str, command: &[&str]) {
        let names: Vec<_> = (0..1000).map(|i| format!("device-{i}")).collect();
        let mut devices: Vec<_> = (names.iter())
            .map(|name| (Sender::new(name, 1), Sketch::<f32, CELLS>::new()))
            .collect();
        let (mut rng, mut buffer) = (Pcg64::seed_from_u64(1), [0; 8192]);
        self.run_load(name, command, (names.len(), 10), &mut |device| {
            let (sender, sketch) = &mut devices[device];
            // The first message has 100 times as many rows, so that every sketch is full.
            let rows = READINGS_PER_SKETCH * if sketch.totals().count == 0 { 100 } else { 1 };
            (0..rows).for_each(|_| sketch.insert(generate_reading(&mut rng)).unwrap());
            let message = Cumulative {
                sketch: sketch.view(),
                outside: [0; 2],
            };
            (
                sender.frame("t", &message, &mut buffer).unwrap().into(),
                rows,
            )
        });
    }

    fn build_worker_state(&self) -> Vec<u8> {
        let mut child = (Command::new(&self.binary).args(["density", "--save", "-"]))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut rng = Pcg64::seed_from_u64(3);
        let rows: String = (0..WORKER_ROWS)
            .map(|_| format!("{}\n", generate_reading(&mut rng)))
            .collect();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(rows.as_bytes())
            .unwrap();
        child.wait_with_output().unwrap().stdout
    }

    /// Prints a table row for `senders` publishers, each sending `rate` messages per second on its own topic.
    fn run_load(
        &self,
        name: &str,
        command: &[&str],
        (senders, rate): (usize, usize),
        generate_message: MessageGenerator,
    ) {
        let (_broker, port) = start_broker();
        let mut densight = Command::new("taskset");
        densight.args(["-c", "0", &self.binary]).args(command);
        densight.arg(format!("mqtt://127.0.0.1:{port}/fleet/#"));
        let mut densight = ChildGuard(densight.stdout(Stdio::piped()).spawn().unwrap());
        let output = BufReader::new(densight.0.stdout.take().unwrap());
        let counted = thread::spawn(|| read_final_count(output));

        let (client, mut connection) = Client::builder({
            let mut options = MqttOptions::new("fleet", ("127.0.0.1", port));
            options
                .set_max_packet_size(1 << 20, 1 << 20)
                .set_max_request_batch(100);
            options
        })
        .capacity(1000)
        .build();
        thread::spawn(move || connection.iter().all(|event| event.is_ok()));
        thread::sleep(Duration::from_millis(500));

        let messages = senders * rate * self.seconds;
        let (start, mut rows, mut bytes) = (Instant::now(), 0, 0);
        for message in 0..messages {
            let burst = (message * BURSTS_PER_SECOND / (senders * rate)) as u32;
            let deadline = start + Duration::from_secs(1) * burst / BURSTS_PER_SECOND as u32;
            thread::sleep(deadline - Instant::now());
            let (payload, added) = generate_message(message % senders);
            (rows, bytes) = (rows + added, bytes + payload.len());
            let topic = format!("fleet/{}", message % senders);
            client
                .publish(topic, payload, PublishOptions::at_most_once())
                .unwrap();
        }
        let elapsed = start.elapsed().as_secs_f64();
        assert!(
            elapsed < 1.1 * self.seconds as f64,
            "the publishers did not sustain the requested rate"
        );
        thread::sleep(Duration::from_millis(500));
        let (cpu_seconds, peak) = read_resource_usage(densight.0.id());
        let stop = format!("kill {}", densight.0.id());
        Command::new("sh").args(["-c", &stop]).status().unwrap();
        println!(
            "| {name} | {} | {} of {rows} | {:.1}% | {:.1} | {peak:.0} |",
            bytes / messages,
            counted.join().unwrap(),
            100.0 * cpu_seconds / elapsed,
            1e6 * cpu_seconds / messages as f64,
        );
    }
}

fn start_broker() -> (ChildGuard, u16) {
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    // Without a config file it listens on loopback alone.
    let mut broker = Command::new("mosquitto");
    broker.args(["-p", &port.to_string()]).stderr(Stdio::null());
    let broker = ChildGuard(broker.spawn().expect("mosquitto starts"));
    thread::sleep(Duration::from_millis(300));
    (broker, port)
}

fn read_final_count(output: impl BufRead) -> u64 {
    let lines = output.lines().map(Result::unwrap);
    (lines.filter(|line| line.contains(r#""final":true"#)))
        .filter_map(|line| serde_json::from_str::<Value>(&line).unwrap()["count"].as_u64())
        .sum()
}

/// The processor time of a process in seconds, and its peak memory in MiB.
fn read_resource_usage(process: u32) -> (f64, f64) {
    let number = |token: Option<&str>| token.unwrap().parse::<f64>().unwrap();
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    // User and system time, in hundredths of a second.
    let ticks = number(stat.split(' ').nth(13)) + number(stat.split(' ').nth(14));
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1;
    (
        ticks / 100.0,
        number(peak.split_whitespace().next()) / 1024.0,
    )
}
