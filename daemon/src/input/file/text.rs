//! Decompresses bytes and transcodes them to UTF-8.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use anyhow::{Result, bail};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

/// The memory limit of the xz decoder. `xz -9` needs 65 MiB, and zstd's own limit is the same.
const MAX_XZ_MEMORY_BYTES: u64 = 128 << 20;

/// Magic numbers of unsupported binary formats, each with its error message.
const BINARY_FORMATS: [(&[u8], &str); 5] = [
    (
        b"PK\x03\x04",
        "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    ),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (b"PAR1\x15", "a Parquet file; export it as CSV"),
    (b"BZh91AY", "compressed with bzip2; pipe it through bzcat"),
    (
        b"SQLite format 3\0",
        "an SQLite database; `densight query` reads a history file",
    ),
];

pub type ByteReader = Box<dyn Read + Send>;

pub enum Compression {
    Gzip,
    Zstd,
    Xz,
}

/// Detects compression from the first bytes of an input. A pipe may deliver only a few.
pub fn detect_compression(start: &[u8]) -> Option<Compression> {
    match start {
        [0x1f] | [0x1f, 0x8b, ..] => Some(Compression::Gzip),
        // pzstd starts with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Some(Compression::Zstd)
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Compression::Xz),
        _ => None,
    }
}

/// Whether an input that begins with `start` is UTF-16.
pub fn is_utf16(start: &[u8]) -> bool {
    Encoding::for_bom(start).is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8)
}

/// Fails if an input that begins with `start` has an unsupported binary format.
pub fn reject_binary_format(start: &[u8]) -> Result<()> {
    match BINARY_FORMATS
        .iter()
        .find(|(magic, _)| start.starts_with(magic))
    {
        Some((_, advice)) => bail!("this is {advice}"),
        None => Ok(()),
    }
}

/// Returns a reader of the text in `bytes`.
pub fn open_text(
    bytes: impl Read + Send + 'static,
    encoding: Option<&'static Encoding>,
) -> Result<ByteReader> {
    let mut bytes = BufReader::new(Box::new(bytes) as ByteReader);
    if let Some(compression) = detect_compression(bytes.fill_buf()?) {
        bytes = BufReader::new(match compression {
            Compression::Gzip => Box::new(MultiGzDecoder::new(bytes)),
            Compression::Zstd => Box::new(zstd::Decoder::with_buffer(bytes)?),
            Compression::Xz => {
                let stream = Stream::new_stream_decoder(MAX_XZ_MEMORY_BYTES, CONCATENATED)?;
                Box::new(XzDecoder::new_stream(bytes, stream))
            }
        });
    }
    let start = bytes.fill_buf().map_err(convert_read_error)?;
    reject_binary_format(start)?;
    // The transcoder blocks until three bytes arrive, and a slow stream may start with "1\n".
    if encoding.is_none() && !is_utf16(start) && !matches!(start, [0xfe | 0xff]) {
        return Ok(Box::new(bytes));
    }
    let mut builder = DecodeReaderBytesBuilder::new();
    builder
        .encoding(encoding)
        .utf8_passthru(true)
        .bom_override(true);
    Ok(Box::new(builder.strip_bom(true).build(bytes)))
}

/// Names the cause of an error from a reader of [`open_text`].
pub fn convert_read_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => anyhow::anyhow!("the compressed data is truncated"),
        _ => error.into(),
    }
}
