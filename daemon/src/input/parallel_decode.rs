//! Decodes an input in parallel, with the same result as sequential decoding.
//!
//! Workers read chunks sequentially, decode them in parallel, and deliver them in order. The decoder
//! state (layout, header, units) rarely changes, so each worker decodes speculatively from the
//! latest state, and decodes again if an earlier chunk changed it.

use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::InputEvent;
use super::chunks::{ChunkEvent, ChunkReader};
use super::coordinator::IngestCoordinator;
use super::source::{ByteInput, InputKind};
use crate::decode::{DecodedChunk, DecoderState};
use crate::types::{Batch, Chunk};

/// Small, so that a small file touches little memory and the format is known early.
const INITIAL_CHUNK_BYTES: usize = 32 << 10;
/// Large enough to amortize synchronization, and the lookup of each series in a batch.
const MAX_CHUNK_BYTES: usize = 1 << 20;
/// Every field has a value for every row of a batch, so a burst of new fields multiplies its size.
const MAX_DYNAMIC_FIELDS_CHUNK_BYTES: usize = 64 << 10;
/// Chunks shrink when they give more values than this, as short lines with many fields do.
const VALUES_PER_BATCH: usize = 96 << 10;
/// Reading is sequential, so more workers would only wait for it.
const MAX_WORKERS: usize = 6;
/// How long a live input may lack a requested field before a warning is shown.
const WARNING_DELAY: Duration = Duration::from_secs(1);

/// Why the decoding of text has stopped.
#[derive(Clone, Copy)]
pub enum StopReason {
    /// The source has no more bytes until it is polled again.
    Suspended,
    /// The source has ended, or an error has been sent.
    Ended,
    /// The rest of the source is frames.
    FrameStart,
}

/// Decodes the text of one input. Its workers share it.
pub struct ParallelDecoder<'a> {
    pub name: String,
    /// The value of [`Batch::is_recorded`].
    pub is_recorded: bool,
    coordinator: &'a IngestCoordinator,
    is_finite: bool,
    /// The reader and the number of chunks read.
    reader: Mutex<(ChunkReader, u64)>,
    sequencer: Mutex<DeliverySequencer>,
    sequence_advanced: Condvar,
    /// The decoder state after the last delivered chunk.
    decoder_state: Mutex<DecoderState>,
    chunk_size: AtomicUsize,
    stop_reason: Mutex<Option<StopReason>>,
}

#[derive(Default)]
struct DeliverySequencer {
    /// The sequence number of the next chunk to deliver.
    next_sequence: u64,
    first_line_time: Option<Instant>,
    has_warned: bool,
}

impl<'a> ParallelDecoder<'a> {
    pub fn new(input: ByteInput, coordinator: &'a IngestCoordinator) -> Self {
        let is_finite = matches!(input.kind, InputKind::Finite(_));
        let mut decoder_state = coordinator.decoder.create_state(is_finite);
        if matches!(input.kind, InputKind::Finite(_) | InputKind::Followed) {
            decoder_state.enable_time_detection();
        }
        Self {
            name: input.name,
            is_recorded: is_finite,
            coordinator,
            is_finite,
            reader: Mutex::new((ChunkReader::new(input.source), 0)),
            sequencer: Mutex::default(),
            sequence_advanced: Condvar::new(),
            decoder_state: Mutex::new(decoder_state),
            chunk_size: AtomicUsize::default(),
            stop_reason: Mutex::default(),
        }
    }

    /// Sends batches until the source stops or a chunk fails.
    pub fn decode_until_stop(&mut self) -> StopReason {
        *self.chunk_size.get_mut() = INITIAL_CHUNK_BYTES;
        self.run_workers();
        lock_mutex(&self.stop_reason)
            .take()
            .unwrap_or(StopReason::Ended)
    }

    pub fn get_reader(&mut self) -> &mut ChunkReader {
        &mut self
            .reader
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    pub fn get_state_mut(&mut self) -> &mut DecoderState {
        self.decoder_state
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn run_workers(&self) {
        let mut buffer = Vec::new();
        // Small files and slow streams do not benefit from more threads.
        while self.chunk_size.load(Ordering::Relaxed) == INITIAL_CHUNK_BYTES {
            if !self.process_chunk(&mut buffer) {
                return;
            }
        }
        let core_count = thread::available_parallelism().map_or(1, NonZero::get);
        thread::scope(|scope| {
            // One more worker than cores keeps them busy while a worker waits to deliver.
            for _ in 0..core_count.min(MAX_WORKERS - 1) {
                scope.spawn(|| self.run_worker(Vec::new()));
            }
            self.run_worker(buffer);
        });
    }

    fn run_worker(&self, mut buffer: Vec<u8>) {
        while self.process_chunk(&mut buffer) {}
    }

    /// Reads, decodes and delivers one chunk. Returns `false` if the input has ended.
    fn process_chunk(&self, buffer: &mut Vec<u8>) -> bool {
        let Some((sequence, event)) = self.read_chunk(buffer) else {
            return false;
        };
        let result = event.and_then(|event| match event {
            // A worker that panicked would deadlock the workers that deliver after it.
            ChunkEvent::Lines(chunk) => panic::catch_unwind(AssertUnwindSafe(|| {
                self.decode_chunk(sequence, &chunk, buffer)
            }))
            .unwrap_or_else(|_| Err(anyhow!("the decoder panicked"))),
            ChunkEvent::Notice(notice) => {
                drop(self.wait_for_sequence(sequence));
                self.coordinator.sender.send_notice(notice);
                Ok(())
            }
            ChunkEvent::Suspended => self.warn_if_overdue(&mut self.wait_for_sequence(sequence)),
            ChunkEvent::FrameStart => Ok(()),
        });
        let mut sequencer = self.wait_for_sequence(sequence);
        if let Err(error) = result {
            *lock_mutex(&self.stop_reason) = Some(StopReason::Ended);
            (self.coordinator.sender)
                .send_event(InputEvent::Failed(error.context(self.name.clone())));
        }
        sequencer.next_sequence += 1;
        drop(sequencer);
        self.sequence_advanced.notify_all();
        true
    }

    fn read_chunk(&self, buffer: &mut Vec<u8>) -> Option<(u64, Result<ChunkEvent>)> {
        let (chunks, chunk_count) = &mut *lock_mutex(&self.reader);
        if lock_mutex(&self.stop_reason).is_some() {
            return None;
        }
        let event = chunks.read_chunk(buffer, self.chunk_size.load(Ordering::Relaxed));
        let stop_reason = match &event {
            Err(_) | Ok(ChunkEvent::Lines(Chunk { is_last: true, .. })) => Some(StopReason::Ended),
            Ok(ChunkEvent::FrameStart) => Some(StopReason::FrameStart),
            Ok(ChunkEvent::Suspended) => Some(StopReason::Suspended),
            Ok(_) => None,
        };
        if let Some(reason) = stop_reason {
            lock_mutex(&self.stop_reason).get_or_insert(reason);
        }
        *chunk_count += 1;
        Some((*chunk_count - 1, event))
    }

    fn decode_chunk(&self, sequence: u64, chunk: &Chunk, buffer: &mut [u8]) -> Result<()> {
        let IngestCoordinator {
            decoder,
            request,
            sender,
            is_resumable,
            ..
        } = self.coordinator;
        let assumed_state = lock_mutex(&self.decoder_state).clone();
        let mut decoded = decoder.decode_chunk(assumed_state.clone(), chunk, buffer);
        let mut sequencer = self.wait_for_sequence(sequence);
        let mut decoder_state = lock_mutex(&self.decoder_state);
        if *decoder_state != assumed_state {
            decoder.recycle_batch(decoded.batch);
            decoded = decoder.decode_chunk(decoder_state.clone(), chunk, buffer);
        }
        *decoder_state = decoded.state.clone();
        drop(decoder_state);
        self.resize_chunks(chunk, &decoded);
        if !chunk.range.is_empty() {
            sequencer.first_line_time.get_or_insert_with(Instant::now);
        }

        for notice in decoded.notices {
            sender.send_notice(format!("{}: {notice}", self.name));
        }
        let mut batch = decoded.batch;
        if decoded.error.is_some() && *is_resumable && batch.position.is_some() {
            // No offset separates the decoded lines from the rest, so the next run reads them all.
            batch = Batch::default();
        } else if batch.row_count == 0 && !chunk.is_last {
            // The lines may be buffered for layout detection, and so are not counted yet.
            batch.position = None;
        }
        batch.is_recorded = self.is_recorded;
        batch.set_file_label(request, &self.name);
        if batch.is_empty() {
            decoder.recycle_batch(batch);
        } else {
            sender.send_event(InputEvent::Batch(batch));
        }
        match decoded.error {
            Some(error) => Err(error),
            None if chunk.is_last => Ok(()),
            None => self.warn_if_overdue(&mut sequencer),
        }
    }

    /// Checks once that a live input has the requested fields.
    fn warn_if_overdue(&self, sequencer: &mut DeliverySequencer) -> Result<()> {
        let is_overdue =
            (sequencer.first_line_time).is_some_and(|first| first.elapsed() > WARNING_DELAY);
        if is_overdue && !self.is_finite && !std::mem::replace(&mut sequencer.has_warned, true) {
            let IngestCoordinator {
                decoder, sender, ..
            } = self.coordinator;
            let notice = decoder.check_pending_fields(&lock_mutex(&self.decoder_state))?;
            notice
                .into_iter()
                .for_each(|notice| sender.send_notice(format!("{}: {notice}", self.name)));
        }
        Ok(())
    }

    fn wait_for_sequence(&self, sequence: u64) -> MutexGuard<'_, DeliverySequencer> {
        let waited = (self.sequence_advanced)
            .wait_while(lock_mutex(&self.sequencer), |sequencer| {
                sequencer.next_sequence != sequence
            });
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    fn resize_chunks(&self, chunk: &Chunk, decoded: &DecodedChunk) {
        let byte_count = chunk.range.len();
        if byte_count > self.chunk_size.load(Ordering::Relaxed) / 2 {
            let value_count = decoded.batch.row_count * decoded.batch.columns.len();
            let size =
                (byte_count as u64 * VALUES_PER_BATCH as u64 / value_count.max(1) as u64) as usize;
            let max_size = if decoded.state.can_discover_fields() {
                MAX_DYNAMIC_FIELDS_CHUNK_BYTES
            } else {
                MAX_CHUNK_BYTES
            };
            (self.chunk_size).store(size.clamp(4 << 10, max_size), Ordering::Relaxed);
        }
    }
}

pub fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
