//! The binary format of frames and state files, specified in `docs/wire-format.md`.
//!
//! An [`Envelope`] has a version, a [`Kind`] and a CRC, and is COBS-framed so that a receiver
//! resynchronizes after noise. A device's [`Frame`] contains a [`Header`] and a [`Message`].
//!
//! ```
//! use densight_core::sketch::{Binned, Cell, Sketch, Totals};
//! use densight_core::wire::{Cumulative, Frame, Sender};
//!
//! let mut sketch = Sketch::<f32, 32>::new();
//! sketch.insert(21.5)?;
//! let (mut sender, mut buffer) = (Sender::new("boiler", 7), [0; 1024]);
//! let message = Cumulative { sketch: sketch.view(), outside: [0; 2] };
//! let mut bytes = sender.frame("temperature", &message, &mut buffer)?.to_vec();
//!
//! let frame = Frame::open(&mut bytes)?;
//! assert_eq!(frame.header.channel, "temperature");
//! let received: Cumulative<(Totals<f32>, Vec<Cell<f32>>)> = frame.message()?;
//! assert_eq!(received.sketch.totals().max, 21.5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod alert_status;
mod envelope;
mod frame;
mod messages;
mod stream;

pub use alert_status::{AlertLog, AlertStatus, KindStatus};
pub(crate) use envelope::CRC;
pub use envelope::{
    Envelope, Error, FRAME_PREFIX_BYTES, Kind, MAGIC, STATE_VERSION, VERSION, compute_frame_size,
    compute_max_encoded_size, encode_frame, has_frame_prefix, has_partial_frame_prefix,
};
pub use frame::{
    Frame, Header, MAX_FRAME_BYTES, MAX_NAME_BYTES, Sender, compute_pair_frame_size,
    sketch_frame_size,
};
pub use messages::{
    Change, Cumulative, Estimates, Forecast, Message, Point, Samples, SplineSums, Validate,
};
pub use stream::{
    Interval, Lineage, MAX_ROW_FIELDS, MIN_UNIX_TIME_MS, PairInterval, Position, Rows, Stream,
    TrackedCumulative,
};
