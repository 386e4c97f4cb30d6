//! Extracts fields from a line with the capture groups of a regular expression.

use regex::bytes::Regex;
use regex_automata::util::{captures::Captures, prefilter::Prefilter, syntax};
use regex_automata::{Anchored, Input, MatchKind, meta};

use super::record::{ByteRange, Record};
use super::timestamp::find_leading_timestamp;

/// A regular expression and its capture buffer. Each thread needs its own clone.
#[derive(Clone)]
pub struct Pattern {
    general: Matcher,
    /// The equivalent for ASCII lines. Without Unicode classes, captures take a single pass.
    ascii: Option<Matcher>,
    /// The groups that are fields, by index and name.
    groups: Vec<(usize, String)>,
    /// Whether a line's leading timestamp is the field `time`.
    has_leading_time: bool,
}

#[derive(Clone)]
struct Matcher {
    regex: meta::Regex,
    /// Finds the literals with which every match starts.
    prefilter: Option<Prefilter>,
    cache: meta::Cache,
    captures: Captures,
}

impl Matcher {
    fn new(regex: &Regex, is_unicode: bool) -> Option<Self> {
        let config = syntax::Config::new().utf8(false).unicode(is_unicode);
        let tree = syntax::parse_with(regex.as_str(), &config).ok()?;
        let regex = meta::Builder::new()
            .configure(meta::Config::new().utf8_empty(false))
            .build_from_hir(&tree)
            .ok()?;
        Some(Self {
            prefilter: Prefilter::from_hir_prefix(MatchKind::LeftmostFirst, &tree)
                .filter(Prefilter::is_fast),
            cache: regex.create_cache(),
            captures: regex.create_captures(),
            regex,
        })
    }

    #[inline(always)]
    fn find_first_match(&mut self, line: &[u8]) -> Option<&Captures> {
        let mut input = Input::new(line);
        // An anchored search takes one pass. Any other must first find both ends of the match.
        if let Some(prefilter) = &self.prefilter {
            input.set_start(prefilter.find(line, input.get_span())?.start);
            let anchored = input.clone().anchored(Anchored::Yes);
            (self.regex).search_captures_with(&mut self.cache, &anchored, &mut self.captures);
        }
        if self.prefilter.is_none() || !self.captures.is_match() {
            (self.regex).search_captures_with(&mut self.cache, &input, &mut self.captures);
        }
        self.captures.is_match().then_some(&self.captures)
    }
}

impl Pattern {
    /// The fields are the named groups, or else all groups by number, or else the whole match.
    pub fn new(regex: &Regex, needs_time: bool) -> Self {
        let names = regex.capture_names().enumerate();
        let mut groups: Vec<_> = names
            .filter_map(|(group_index, name)| Some((group_index, name?.to_owned())))
            .collect();
        if groups.is_empty() {
            groups = match regex.captures_len() {
                count @ ..=2 => vec![(count - 1, "value".to_owned())],
                count => (1..count)
                    .map(|group_index| (group_index, format!("group {group_index}")))
                    .collect(),
            };
        }
        Self {
            general: Matcher::new(regex, true).expect("the flag's parser has compiled the pattern"),
            ascii: Matcher::new(regex, false).filter(|_| regex.as_str().is_ascii()),
            has_leading_time: needs_time
                && groups
                    .iter()
                    .all(|(_, name)| !name.eq_ignore_ascii_case("time")),
            groups,
        }
    }

    /// The names of the fields.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.groups
            .iter()
            .map(|(_, name)| name.as_str())
            .chain(self.has_leading_time.then_some("time"))
    }

    /// Parses the first match in `line`, and returns whether there is one.
    pub fn parse(&mut self, line: &[u8], record: &mut Record) -> bool {
        record.clear();
        let matcher = self
            .ascii
            .as_mut()
            .filter(|_| line.is_ascii())
            .unwrap_or(&mut self.general);
        let Some(captures) = matcher.find_first_match(line) else {
            return false;
        };
        for (index, name) in &self.groups {
            let (start, end) =
                (captures.get_group(*index)).map_or((0, 0), |span| (span.start, span.end));
            let key = record.store_text(name.as_bytes());
            record.push_pair(key, ByteRange::new(start, end));
        }
        if self.has_leading_time
            && let Some(time) = find_leading_timestamp(line)
        {
            record.push_timestamp(ByteRange::from_subslice(time, line));
        }
        record.has_fixed_keys = true;
        true
    }
}
