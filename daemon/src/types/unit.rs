//! Units of measurement, and the conversions between their prefixes.

use std::sync::Arc;

/// Units that are recognised even when a space separates them from the number.
const COMMON_UNITS: &[&str] = &[
    "%", "%RH", "C", "F", "K", "*C", "*F", "deg", "degC", "degF", "rad", "V", "mV", "kV", "A",
    "mA", "uA", "µA", "W", "mW", "kW", "Wh", "kWh", "mAh", "ohm", "Ω", "Hz", "kHz", "MHz", "Pa",
    "hPa", "kPa", "bar", "mbar", "psi", "mmHg", "m", "mm", "cm", "km", "ft", "m/s", "m/s2",
    "m/s^2", "m/s²", "km/h", "mph", "rad/s", "deg/s", "g", "mg", "kg", "lb", "N", "l", "ml", "lx",
    "lux", "ppm", "ppb", "uT", "µT", "dB", "dBm", "rpm", "bpm", "fps", "B", "kB", "MB", "GB",
    "KiB", "MiB", "GiB", "bytes", "$", "€", "£", "EUR", "USD",
];

/// Units that take a prefix, each with its other spellings.
const BASE_UNITS: &[&[&str]] = &[
    &["B", "byte", "bytes", "Bytes"],
    &["B/s", "Bps", "Bytes/sec"],
    &["b", "bit", "bits"],
    &["bps", "b/s", "bit/s", "bits/sec"],
    &["W"],
    &["Wh"],
    &["VA"],
    &["var"],
    &["V"],
    &["A"],
    &["Ah"],
    &["Ω", "Ω", "ohm", "Ohm"],
    &["Hz"],
    &["Pa"],
    &["bar"],
    &["m"],
    &["g"],
    &["l", "L"],
    &["N"],
    &["J"],
    &["T"],
    &["lx", "lux"],
];
/// The number of [`BASE_UNITS`] that measure data, and so take no fractional prefix.
const DATA_UNIT_COUNT: usize = 4;
const PREFIXES: [(&str, f64); 19] = [
    ("", 1.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("µ", 1e-6),
    ("μ", 1e-6),
    ("m", 1e-3),
    ("c", 1e-2),
    ("h", 1e2),
    ("k", 1e3),
    ("K", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("Ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1_099_511_627_776.0),
    ("Pi", 1_125_899_906_842_624.0),
];
/// Spellings of units without prefixes.
const SYNONYMS: &[&[&str]] = &[
    &["°C", "C", "ºC", "℃", "*C", "degC"],
    &["°F", "F", "ºF", "℉", "*F", "degF"],
    &["%", "%RH"],
    &["°", "deg"],
    &["m/s²", "m/s2", "m/s^2"],
    &["€", "EUR"],
];

/// The skip reason for a value that cannot be converted to the unit of its series.
pub const UNIT_MISMATCH: &str = "unit differs from earlier values";

/// The unit of each row of a column.
#[derive(Clone, Debug)]
pub struct RowUnits {
    /// The distinct units. `None` is a number without one.
    pub units: Vec<Option<Arc<str>>>,
    /// For each row, an index into `units`.
    pub indices: Vec<u8>,
}

/// Whether `word` is a well-known unit.
pub fn is_common_unit(word: &[u8]) -> bool {
    word.starts_with("°".as_bytes())
        || COMMON_UNITS
            .iter()
            .any(|unit| word.eq_ignore_ascii_case(unit.as_bytes()))
        || convert_to_seconds(1.0, word).is_some()
        || (word.len() > 1 && split_prefix(word).is_some())
}

/// Converts `value` from a time unit to seconds. `m` is excluded, since it may be metres.
#[inline]
pub fn convert_to_seconds(value: f64, unit: &[u8]) -> Option<f64> {
    Some(match unit {
        b"ns" => value / 1e9,
        b"us" | b"\xc2\xb5s" | b"\xce\xbcs" | b"\xb5s" | b"usec" => value / 1e6,
        b"ms" | b"msec" => value / 1e3,
        b"s" | b"sec" | b"secs" | b"seconds" => value,
        b"min" | b"minutes" => value * 60.0,
        b"h" | b"hours" => value * 3600.0,
        _ => return None,
    })
}

/// Returns the factor that converts values in the unit `from` to the unit `to`, if there is one.
pub fn find_conversion_factor(from: &str, to: &str) -> Option<f64> {
    if from == to
        || SYNONYMS
            .iter()
            .any(|names| names.contains(&from) && names.contains(&to))
    {
        return Some(1.0);
    }
    let ((from_scale, from_base), (to_scale, to_base)) =
        (split_prefix(from.as_bytes())?, split_prefix(to.as_bytes())?);
    (from_base == to_base).then(|| from_scale / to_scale)
}

/// Returns `unit` without its prefix, if it can have one.
pub fn find_base_unit(unit: &str) -> Option<&'static str> {
    Some(split_prefix(unit.as_bytes())?.1)
}

/// Returns the scale of the unit's prefix, and its base unit.
fn split_prefix(unit: &[u8]) -> Option<(f64, &'static str)> {
    let unit = match unit {
        // Elasticsearch and Redis write bytes in lower case.
        b"kb" => b"kB",
        b"mb" => b"MB",
        b"gb" => b"GB",
        b"tb" => b"TB",
        _ => unit,
    };
    PREFIXES.iter().find_map(|&(prefix, scale)| {
        let index = match unit.strip_prefix(prefix.as_bytes())? {
            // Kubernetes writes `Mi` for `MiB`.
            [] if prefix.ends_with('i') => 0,
            base => BASE_UNITS
                .iter()
                .position(|names| names.iter().any(|name| name.as_bytes() == base))?,
        };
        // `PA` and `TV` are words.
        let is_plausible = if index < DATA_UNIT_COUNT {
            scale >= 1e3 || prefix.is_empty()
        } else {
            scale <= 1e9 && !prefix.ends_with('i')
        };
        is_plausible.then_some((scale, BASE_UNITS[index][0]))
    })
}
