//! The model's types and values. A value is JSON, and knows nothing of files, ids or physical names.

use rand::prelude::*;
use serde_json::{Map, Value, json};

/// Few, so that a name which was dropped or renamed away soon returns.
pub(super) const NAMES: [&str; 5] = ["a", "B", "c", "dD", "e"];
/// Each struct keeps this field for life: delta_kernel reads a struct as NULL from a file that has none of its fields.
pub(super) const LASTING: &str = "z";
const LEAVES: [&str; 6] = ["TINYINT", "INT", "DECIMAL(6,2)", "FLOAT", "STRING", "DATE"];

pub(super) type Fields = Vec<(String, Type)>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    Leaf(&'static str),
    Struct(Fields),
    Array(Box<Type>),
    /// With string keys.
    Map(Box<Type>),
}

/// What a leaf may become by evolution, and what else by ALTER.
pub(super) fn wider(leaf: &str) -> (&'static [&'static str], &'static [&'static str]) {
    match leaf {
        "TINYINT" => (&["INT", "BIGINT"], &["DOUBLE"]),
        "INT" => (&["BIGINT"], &["DOUBLE", "DECIMAL(24,4)"]),
        "BIGINT" => (&[], &["DECIMAL(24,4)"]),
        "DECIMAL(6,2)" => (&["DECIMAL(24,4)"], &[]),
        "FLOAT" => (&["DOUBLE"], &[]),
        "DATE" => (&["TIMESTAMP_NTZ"], &[]),
        _ => (&[], &[]),
    }
}

pub(super) fn free_name(fields: &Fields, random: &mut StdRng) -> Option<String> {
    NAMES.into_iter().filter(|name| fields.iter().all(|(taken, _)| taken != name)).choose(random).map(str::to_owned)
}

impl Type {
    pub(super) fn random(random: &mut StdRng, depth: u32) -> Self {
        match if depth == 0 { 0 } else { random.random_range(0..7) } {
            0..3 => Self::Leaf(LEAVES.choose(random).unwrap()),
            3 => Self::Array(Box::new(Self::random(random, depth - 1))),
            4 => Self::Map(Box::new(Self::random(random, depth - 1))),
            _ => {
                let names = [NAMES.choose(random).unwrap(), &LASTING];
                Self::Struct(
                    names.into_iter().map(|name| ((*name).to_owned(), Self::random(random, depth - 1))).collect(),
                )
            }
        }
    }

    pub(super) fn sql(&self) -> String {
        match self {
            Self::Leaf(name) => (*name).to_owned(),
            Self::Array(element) => format!("ARRAY<{}>", element.sql()),
            Self::Map(value) => format!("MAP<STRING,{}>", value.sql()),
            Self::Struct(fields) => format!(
                "STRUCT<{}>",
                fields.iter().map(|(n, t)| format!("{n}:{}", t.sql())).collect::<Vec<_>>().join(",")
            ),
        }
    }

    pub(super) fn parts(&mut self) -> Vec<(String, &mut Self)> {
        match self {
            Self::Leaf(_) => Vec::new(),
            Self::Array(element) => vec![("element".to_owned(), element)],
            Self::Map(value) => vec![("value".to_owned(), value)],
            Self::Struct(fields) => fields.iter_mut().map(|(name, part)| (name.clone(), part)).collect(),
        }
    }

    pub(super) fn at(&mut self, path: &[String]) -> &mut Self {
        path.iter().fold(self, |parent, name| parent.parts().into_iter().find(|(part, _)| part == name).unwrap().1)
    }

    /// The path to this type and to everything in it.
    pub(super) fn paths(&mut self) -> Vec<Vec<String>> {
        let inside = self
            .parts()
            .into_iter()
            .flat_map(|(name, part)| part.paths().into_iter().map(move |path| [vec![name.clone()], path].concat()));
        inside.chain([Vec::new()]).collect()
    }

    /// A type as a drifting source might have it: fields shuffled, missing or new, and leaves wider.
    pub(super) fn drifted(&self, random: &mut StdRng) -> Self {
        let mut drifted = self.clone();
        drifted.parts().into_iter().for_each(|(_, part)| *part = part.drifted(random));
        match &mut drifted {
            Self::Leaf(leaf) if random.random_bool(0.1) => *leaf = wider(leaf).0.choose(random).unwrap_or(leaf),
            Self::Struct(fields) => {
                let new = free_name(fields, random).filter(|_| random.random_bool(0.2));
                fields.shuffle(random);
                fields.truncate((fields.len() - usize::from(random.random_bool(0.3))).max(1));
                fields.extend(new.map(|name| (name, Self::random(random, 1))));
            }
            _ => {}
        }
        drifted
    }

    /// Schema evolution.
    pub(super) fn take_in(&mut self, source: &Self) {
        match (self, source) {
            (Self::Leaf(leaf), Self::Leaf(given)) => *leaf = given,
            (Self::Array(part), Self::Array(given)) | (Self::Map(part), Self::Map(given)) => part.take_in(given),
            (Self::Struct(fields), Self::Struct(given)) => {
                for (name, given) in given {
                    match fields.iter_mut().find(|(known, _)| known == name) {
                        Some((_, field)) => field.take_in(given),
                        None => fields.push((name.clone(), given.clone())),
                    }
                }
            }
            mismatch => panic!("{mismatch:?}"),
        }
    }

    pub(super) fn value(&self, random: &mut StdRng) -> Value {
        let (n, count) = (random.random_range(-4..5), random.random_range(0..3));
        match self {
            _ if random.random_bool(0.15) => Value::Null,
            Self::Leaf("TINYINT" | "INT") => json!(n),
            Self::Leaf("BIGINT") => json!(i64::from(n) * 3_000_000_000),
            Self::Leaf("STRING") => {
                json!(format!("{}{n}", "long enough for its statistics to be cut ".repeat(count % 2)))
            }
            Self::Leaf("DATE") => json!(format!("2026-01-{}", n + 15)),
            Self::Leaf("TIMESTAMP_NTZ") => json!(format!("2026-01-{}T01:02:03.000456", n + 15)),
            Self::Leaf(_) => json!(f64::from(n) / 4.0),
            Self::Array(element) => (0..count).map(|_| element.value(random)).collect(),
            Self::Map(value) => (0..=count).map(|key| (format!("k{key}"), value.value(random))).collect(),
            Self::Struct(fields) => fields.iter().map(|(name, field)| (name.clone(), field.value(random))).collect(),
        }
    }

    pub(super) fn literal(&self, value: &Value) -> String {
        let pairs = |part: &dyn Fn(&String, &Value) -> String| {
            value
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, value)| format!("'{key}', {}", part(key, value)))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let written = match (self, value) {
            (_, Value::Null) => "NULL".to_owned(),
            (Self::Array(element), Value::Array(items)) => {
                format!("array({})", items.iter().map(|item| element.literal(item)).collect::<Vec<_>>().join(", "))
            }
            (Self::Map(part), _) => format!("map({})", pairs(&|_, value| part.literal(value))),
            (Self::Struct(fields), _) => {
                format!(
                    "named_struct({})",
                    pairs(&|name, value| fields.iter().find(|(known, _)| known == name).unwrap().1.literal(value))
                )
            }
            (_, Value::String(text)) => format!("'{text}'"),
            (_, number) => number.to_string(),
        };
        format!("CAST({written} AS {})", self.sql())
    }

    /// A value with exactly this type's fields, and one spelling for each number and time.
    pub(super) fn conform(&self, value: &Value) -> Value {
        match (self, value) {
            (_, Value::Null) => Value::Null,
            (Self::Array(element), Value::Array(items)) => items.iter().map(|item| element.conform(item)).collect(),
            (Self::Map(part), Value::Object(pairs)) => {
                pairs.iter().map(|(key, value)| (key.clone(), part.conform(value))).collect()
            }
            (Self::Struct(fields), _) => {
                fields.iter().map(|(name, field)| (name.clone(), field.conform(&value[name]))).collect()
            }
            (_, Value::String(text)) => json!(text.trim_end_matches("T00:00:00")),
            (_, number) => json!(number.as_f64().unwrap() + 0.0),
        }
    }

    /// `UPDATE SET *`: what the source's structs lack is kept.
    pub(super) fn overlay(&self, source: &Self, old: &Value, new: &Value) -> Value {
        let (Self::Struct(fields), Self::Struct(given)) = (self, source) else { return new.clone() };
        if new.is_null() && (old.is_null() || !self.has_more_than(source)) {
            return Value::Null;
        }
        let field = |(name, field): &(String, Self)| match given.iter().find(|(known, _)| known == name) {
            Some((_, given)) => (name.clone(), field.overlay(given, &old[name], &new[name])),
            None => (name.clone(), old[name].clone()),
        };
        fields.iter().map(field).collect()
    }

    fn has_more_than(&self, source: &Self) -> bool {
        let (Self::Struct(fields), Self::Struct(given)) = (self, source) else { return false };
        fields.iter().any(|(name, field)| {
            given.iter().find(|(known, _)| known == name).is_none_or(|(_, given)| field.has_more_than(given))
        })
    }
}

/// Changes every struct at a path.
pub(super) fn each_struct(value: &mut Value, path: &[String], change: &impl Fn(&mut Map<String, Value>)) {
    match (value, path.split_first()) {
        (Value::Object(fields), None) => change(fields),
        (Value::Array(items), Some((_, rest))) => items.iter_mut().for_each(|item| each_struct(item, rest, change)),
        (Value::Object(pairs), Some((name, rest))) if name == "value" => {
            pairs.values_mut().for_each(|value| each_struct(value, rest, change))
        }
        (Value::Object(fields), Some((name, rest))) => each_struct(&mut fields[name], rest, change),
        _ => {}
    }
}
