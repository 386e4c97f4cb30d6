//! The decoder, without the models. Every input is read as a file and as a pipe, whole and a byte
//! at a time.

mod harness;
mod labels;
mod logs;
mod properties;
mod sections;
mod servers;
mod tables;
mod times;
mod values;

use harness::{DecodeJob, DecodeResult};

impl DecodeJob {
    /// Decodes `text` as a file and as a pipe, and asserts that the rows are equal.
    #[track_caller]
    fn decode(&self, text: impl AsRef<[u8]>) -> DecodeResult {
        let [file, pipe] = [true, false].map(|stored| {
            Self {
                is_finite: stored,
                ..self.clone()
            }
            .decode_whole_and_chunked(text.as_ref(), 1)
        });
        let escaped_text = text.as_ref().escape_ascii();
        assert_eq!(
            (&file.rows, file.error.is_some()),
            (&pipe.rows, pipe.error.is_some()),
            "{escaped_text}"
        );
        file
    }

    /// Decodes `text` as a file, which allows lookahead.
    #[track_caller]
    fn decode_file(&self, text: impl AsRef<[u8]>) -> DecodeResult {
        Self {
            is_finite: true,
            ..self.clone()
        }
        .decode_whole_and_chunked(text.as_ref(), 1)
    }

    fn with_label(mut self, label: &str) -> Self {
        self.request.labels.push(label.into());
        self
    }

    fn with_time(mut self, field: &str) -> Self {
        self.request.time = Some(field.into());
        self
    }
}

impl DecodeResult {
    /// Returns the valid values of one field.
    #[track_caller]
    fn get_values(&self, name: &str) -> Vec<f64> {
        assert_eq!(self.error, None);
        self.rows
            .iter()
            .filter_map(|row| *row.values.get(name)?)
            .collect()
    }

    /// Formats the valid values of every field as `a=1 2; b=3`.
    fn format_summary(&self) -> String {
        if let Some(error) = &self.error {
            return error.clone();
        }
        let names: std::collections::BTreeSet<_> =
            self.rows.iter().flat_map(|row| row.values.keys()).collect();
        let describe = |name: &String| {
            let values: Vec<_> = self.get_values(name).iter().map(f64::to_string).collect();
            format!("{name}={}", values.join(" "))
        };
        names
            .into_iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join("; ")
    }

    fn get_labels(&self) -> Vec<String> {
        self.rows.iter().map(|row| row.labels.join(" ")).collect()
    }

    fn get_times(&self) -> Vec<f64> {
        self.rows.iter().filter_map(|row| row.time).collect()
    }

    fn count_skipped(&self, reason: &str) -> u64 {
        self.stats
            .skipped
            .get(reason)
            .map_or(0, |lines| lines.count)
    }

    #[track_caller]
    fn assert_fails(&self, words: &[&str]) {
        let error = self.error.as_deref().unwrap_or("no error");
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
}

/// Asserts that each text decodes to its expected summary, and lists all mismatches.
#[track_caller]
fn assert_summaries<'a>(job: &DecodeJob, cases: impl IntoIterator<Item = (&'a str, &'a str)>) {
    let outcomes = cases
        .into_iter()
        .map(|(text, expected)| (text, job.decode(text).format_summary(), expected));
    let mismatches: Vec<_> = outcomes
        .filter(|(_, actual, expected)| actual != expected)
        .collect();
    assert!(
        mismatches.is_empty(),
        "text, outcome, expected: {mismatches:#?}"
    );
}
