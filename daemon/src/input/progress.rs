//! A progress bar for finite inputs, shown only on a terminal.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::input::source::InputKind;

/// Shorter runs show no bar.
const DISPLAY_DELAY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Progress {
    /// The total size in bytes and the time at which the bar appears. `None` if an input is live.
    total_and_start: Option<(u64, Instant)>,
    bytes_read: Arc<AtomicU64>,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(kinds: &[InputKind], bytes_read: Arc<AtomicU64>) -> Self {
        let length = |kind: &InputKind| match kind {
            InputKind::Finite(length) => Some(*length),
            _ => None,
        };
        let total: Option<u64> = kinds.iter().map(length).sum();
        Self {
            total_and_start: total.map(|total| (total, Instant::now() + DISPLAY_DELAY)),
            bytes_read,
            bar: None,
        }
    }

    pub fn update_bar(&mut self) {
        let Some((total, _)) = self
            .total_and_start
            .filter(|&(_, due)| Instant::now() >= due)
        else {
            return;
        };
        let done = self.bytes_read.load(Ordering::Relaxed);
        let bar = self.bar.get_or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{wide_bar} {percent}% of {total_bytes}, {eta} left");
            let bar = ProgressBar::new(total).with_style(style.expect("the template is valid"));
            bar.with_position(done)
                .with_finish(ProgressFinish::AndClear)
        });
        bar.set_position(done);
    }

    pub fn hide_bar(&mut self) {
        self.bar = None;
    }
}

/// Counts the bytes that are read, for the progress bar.
pub struct CountingReader<R>(pub R, pub Arc<AtomicU64>);

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}
