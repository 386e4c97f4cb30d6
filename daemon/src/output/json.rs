//! JSON Lines on stdout.

use super::{Output, Selection};
use crate::report::{Event, Report, Snapshot, SnapshotTrigger};
use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::Serialize;
use std::io::{Write, stdout};
use std::sync::Arc;

/// Complete records are buffered up to about this size for each write.
const WRITE_BUFFER_BYTES: usize = 64 * 1024;

/// Formatting curves is slow enough to divide among threads. A group bounds their memory.
const PARALLEL_REPORT_COUNT: usize = 64;
const MIN_REPORTS_PER_TASK: usize = 4;
const TYPICAL_RECORD_BYTES: usize = 32 * 1024;

/// A report with its snapshot's row number, time and finality.
#[derive(Serialize)]
pub struct Record<'a, T> {
    #[serde(flatten)]
    report: &'a T,
    row: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<f64>,
    #[serde(rename = "final")]
    is_final: bool,
}

impl<'a, T> Record<'a, T> {
    /// Wraps a series report or the input report of `snapshot` for serialization.
    pub fn new(report: &'a T, snapshot: &Snapshot) -> Self {
        Self {
            report,
            row: snapshot.row,
            time: snapshot.time,
            is_final: snapshot.is_final(),
        }
    }
}

/// Writes a line for each report and event.
pub struct JsonLines {
    buffer: Vec<u8>,
    selection: Selection,
    /// The reports in the last snapshot, after `--top`.
    previous_reports: Vec<Arc<Report>>,
}

impl JsonLines {
    pub fn new(selection: Selection) -> Self {
        Self {
            buffer: Vec::new(),
            selection,
            previous_reports: Vec::new(),
        }
    }

    fn write_record(&mut self, record: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.buffer, record)?;
        self.end_record()
    }

    fn end_record(&mut self) -> Result<()> {
        self.buffer.push(b'\n');
        if self.buffer.len() >= WRITE_BUFFER_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        stdout()
            .write_all(&self.buffer)
            .context("cannot write to stdout")?;
        self.buffer.clear();
        Ok(())
    }
}

impl Output for JsonLines {
    fn write_snapshot(&mut self, snapshot: &Arc<Snapshot>) -> Result<()> {
        let series = self.selection.rank_series(&snapshot.reports);
        let reports: Vec<_> = series.iter().map(|entry| entry.report.clone()).collect();
        let is_due = self
            .selection
            .build_change_filter(snapshot, &self.previous_reports);
        let due_reports: Vec<_> = reports.iter().filter(|report| is_due(report)).collect();
        for group in due_reports.chunks(PARALLEL_REPORT_COUNT) {
            let serialize_report = |report: &&Arc<Report>| {
                let mut line = Vec::with_capacity(TYPICAL_RECORD_BYTES);
                let report = self.selection.trim_report(report);
                serde_json::to_writer(&mut line, &Record::new(&report, snapshot)).map(|()| line)
            };
            let reports = group.par_iter().with_min_len(MIN_REPORTS_PER_TASK);
            for line in reports.map(serialize_report).collect::<Vec<_>>() {
                self.buffer.extend_from_slice(&line?);
                self.end_record()?;
            }
        }
        self.previous_reports = reports;
        // Lines are counted per batch, so a mid-batch count would depend on the batch size.
        if snapshot.trigger != SnapshotTrigger::Data {
            self.write_record(&Record::new(&snapshot.input, snapshot))?;
        }
        self.flush()
    }

    fn write_events(&mut self, events: &[Event]) -> Result<()> {
        for event in events {
            match event {
                Event::Step(report) => self.write_record(&self.selection.trim_report(report))?,
                _ => self.write_record(event)?,
            }
        }
        self.flush()
    }

    fn needs_details(&self) -> bool {
        self.selection.get_sort_key().is_some()
    }

    fn applies_backpressure(&self) -> bool {
        true
    }
}
