//! A file's statistics, held in a fraction of the room that their JSON takes.
//!
//! Most of that text is names, which are the same for all files of a table. So it is cut in two, and files share the
//! first part:
//!
//! ```text
//! text      {"numRecords":3,"minValues":{"id":1,"name":"ada"}}
//! layout    {"numRecords":·,"minValues":{"id":·,"name":·}}
//! values    3·1·"ada"·
//! ```
//!
//! Values stay text, since a decimal may have more digits than a float holds. Together the parts give the text back,
//! byte for byte. What does not parse is unknown.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Stands for a value in a layout, and ends each one in a file's values. No JSON text has it.
const MARK: char = '\0';
const CACHED_LAYOUT_BYTES: u64 = 2 << 20;

/// The layouts that were met lately, by their text.
static LAYOUTS: LazyLock<Cache<Arc<str>, Arc<Layout>, TextSize>> =
    LazyLock::new(|| Cache::with_weighter(256, CACHED_LAYOUT_BYTES, TextSize));

#[derive(Clone)]
struct TextSize;

impl<V> quick_cache::Weighter<Arc<str>, V> for TextSize {
    fn weight(&self, text: &Arc<str>, _: &V) -> u64 {
        (text.len() + size_of::<Layout>()) as u64
    }
}

#[derive(Debug)]
struct Layout {
    text: Arc<str>,
    /// For each path that was asked for, which of the values is there.
    positions: Mutex<HashMap<Vec<String>, Option<usize>>>,
}

impl Layout {
    fn position(&self, path: &[String]) -> Option<usize> {
        let mut positions = self.positions.lock();
        if let Some(known) = positions.get(path) {
            return *known;
        }
        let pieces = self.text.split(MARK).enumerate();
        let numbered: String =
            pieces.map(|(at, piece)| if at == 0 { piece.to_owned() } else { format!("{at}{piece}") }).collect();
        let tree: Value = serde_json::from_str(&numbered).unwrap_or_default();
        let number = path.iter().fold(&tree, |node, name| &node[name]).as_u64();
        *positions.entry(path.to_vec()).or_insert(number.map(|number| number as usize - 1))
    }
}

/// The `stats` of an `add` action: the row count, and the columns' bounds and null counts. It displays as its JSON.
#[derive(Clone, Debug)]
pub struct Statistics {
    layout: Arc<Layout>,
    values: Box<str>,
    /// Whether the layout was new, so that its size counts as this file's.
    brought_layout: bool,
}

impl Statistics {
    /// Takes the JSON text.
    pub fn new(json: &str) -> Self {
        let (text, values) = split(if json.contains(MARK) { "{}" } else { json });
        let known = LAYOUTS.get(text.as_str());
        let brought_layout = known.is_none();
        let layout = known.unwrap_or_else(|| {
            let layout = Arc::new(Layout { text: text.into(), positions: Mutex::default() });
            LAYOUTS.insert(layout.text.clone(), layout.clone());
            layout
        });
        Self { layout, values: values.as_str().into(), brought_layout }
    }

    /// A value as text, by its path in the JSON: `["minValues", "s", "a"]`.
    pub fn get(&self, path: &[String]) -> Option<Cow<'_, str>> {
        let value = self.values.split(MARK).nth(self.layout.position(path)?).filter(|value| *value != "null")?;
        match value.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
            None => Some(value.into()),
            Some(text) if !text.contains('\\') => Some(text.into()),
            Some(_) => serde_json::from_str(value).ok().map(Cow::Owned),
        }
    }

    pub(crate) fn memory_size(&self) -> usize {
        self.values.len() + if self.brought_layout { 2 * self.layout.text.len() } else { 0 }
    }
}

/// A text's layout and its values.
fn split(json: &str) -> (String, String) {
    let mut layout = String::with_capacity(json.len());
    let mut values = String::with_capacity(json.len());
    let is_punctuation = |byte: u8| b"{}[]:, \t\r\n".contains(&byte);
    let mut rest = json;
    while let Some(start) = rest.bytes().position(|byte| !is_punctuation(byte)) {
        let length = match &rest[start..] {
            text if text.starts_with('"') => string_length(text.as_bytes()),
            word => word.bytes().position(is_punctuation).unwrap_or(word.len()),
        };
        let (read, after) = rest.split_at(start + length);
        if after.trim_ascii_start().starts_with(':') {
            layout.push_str(read);
        } else {
            layout.push_str(&read[..start]);
            layout.push(MARK);
            values.push_str(&read[start..]);
            values.push(MARK);
        }
        rest = after;
    }
    layout.push_str(rest);
    (layout, values)
}

/// The length, with its quotes, of the string that a text starts with.
fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    text.len()
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pairs = self.layout.text.split(MARK).zip(self.values.split(MARK));
        pairs.try_for_each(|(names, value)| f.write_str(names).and_then(|()| f.write_str(value)))
    }
}

impl Serialize for Statistics {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for Statistics {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(|json| Self::new(&json))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn get(statistics: &Statistics, path: &[&str]) -> Option<String> {
        statistics.get(&path.iter().map(ToString::to_string).collect::<Vec<_>>()).map(Cow::into_owned)
    }

    #[test]
    fn a_value_keeps_its_digits_and_only_a_scalar_is_one() {
        let statistics = Statistics::new(r#"{"min" : {"d": 1.100000000000000000001, "s": {"n": null}, "l": [1]}}"#);
        assert_eq!(get(&statistics, &["min", "d"]).unwrap(), "1.100000000000000000001");
        for path in [&["min", "s"][..], &["min", "s", "n"], &["min", "l"], &["min", "d", "x"], &["max"]] {
            assert_eq!(get(&statistics, path), None, "{path:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_comes_back(text in r#"[{}\[\]:," \\aé1]{0,20}"#) {
            prop_assert_eq!(Statistics::new(&text).to_string(), text);
        }

        #[test]
        fn each_value_is_found(values in prop::collection::btree_map(r#"[:"\\é\x00]{0,3}"#, r#"[:,"\\é\x00]{0,4}"#, 0..6)) {
            let statistics = Statistics::new(&serde_json::json!({"min": values}).to_string());
            for (name, value) in values {
                prop_assert_eq!(get(&statistics, &["min", &name]), Some(value));
            }
        }
    }
}
