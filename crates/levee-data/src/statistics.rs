//! Collecting a file's statistics as its rows are written.
//!
//! Readers skip a file by these, so a bound that cannot be written safely is left out:
//!
//! ```text
//! {"numRecords":3,"minValues":{"id":1},"maxValues":{"id":9},"nullCount":{"id":0,"ratio":1}}
//! ```
//!
//! Here `ratio` has no bounds because it holds a NaN. A long string's minimum is cut to a prefix, and its maximum is
//! that prefix with the greatest character after it.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{max, max_string, min, min_string};
use arrow::datatypes::*;
use chrono::{DateTime, Datelike};
use levee_error::{Result, error};
use levee_schema::{ColumnPath, DataType as Type, Definition, Field as Column};
use levee_sql::stored_paths;
use levee_values::field_of;
use parquet::data_type::ByteArray;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use serde_json::Value;

/// Longer strings are cut, so that the log stays small.
const PREFIX_CHARS: usize = 32;

#[derive(Clone, Debug, PartialEq, PartialOrd)]
enum Bound {
    /// An integer, an unscaled decimal, days or microseconds.
    Integer(i128),
    Float(f64),
    Text(String),
}

/// The statistics of one column or field.
#[derive(Clone, Debug)]
struct Node {
    /// Its position in the batch or in its struct.
    index: usize,
    name: String,
    data_type: Type,
    fields: Vec<Node>,
    nulls: usize,
    range: Option<(Bound, Bound)>,
}

#[derive(Clone, Debug)]
pub(crate) struct StatisticsCollector {
    rows: usize,
    columns: Vec<Node>,
}

impl StatisticsCollector {
    pub(crate) fn new(definition: &Definition) -> Self {
        let measured: HashSet<_> = definition.measured_paths().into_iter().map(|path| path.0).collect();
        // A condition on what a partition column is generated from then skips the other partitions, in any time zone.
        let partitions = definition.partition_indices().into_iter().map(|index| &definition.columns[index]);
        let sources = partitions.filter_map(|column| stored_paths(column.generation()?).ok()).flatten();
        let sources: Vec<_> = sources.filter(|source| !definition.is_partition_column(&source.0[0])).collect();
        let mut wanted =
            |path: &ColumnPath| measured.contains(&path.0) || sources.iter().any(|source| source.overlaps(path));
        Self { rows: 0, columns: nodes(&definition.columns, &ColumnPath::default(), &mut wanted) }
    }

    pub(crate) fn observe(&mut self, columns: &[ArrayRef], rows: usize) -> Result<()> {
        self.rows += rows;
        self.columns.iter_mut().try_for_each(|node| match &columns[node.index] {
            texts if *texts.data_type() == DataType::Utf8 => {
                node.include(texts.logical_null_count(), None);
                Ok(())
            }
            other => node.observe(other),
        })
    }

    /// The same for rows that no Parquet writer sees.
    pub(crate) fn observe_with_texts(&mut self, columns: &[ArrayRef], rows: usize) -> Result<()> {
        self.rows += rows;
        self.columns.iter_mut().try_for_each(|node| node.observe(&columns[node.index]))
    }

    /// Comparing strings is slow, so a text column's bounds are those that Parquet has found for the observed rows.
    pub(crate) fn observe_chunk(&mut self, chunk: &ColumnChunkMetaData) -> Result<()> {
        let (Some(Statistics::ByteArray(bounds)), [name]) = (chunk.statistics(), chunk.column_path().parts()) else {
            return Ok(());
        };
        let is_ordered = |node: &Node| node.data_type.is_text() || node.data_type == Type::Uuid;
        let node = self.columns.iter_mut().find(|node| node.name == *name && is_ordered(node));
        if let (Some(node), Some(low), Some(high)) = (node, bounds.min_opt(), bounds.max_opt()) {
            let text = |bound: &ByteArray| {
                bound.as_utf8().map(|text| Bound::Text(text.to_owned())).map_err(|cause| error!(Internal, "{cause}"))
            };
            node.include(0, Some((text(low)?, text(high)?)));
        }
        Ok(())
    }

    /// Adds what another collector for the same definition has seen.
    pub(crate) fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.columns.iter_mut().zip(other.columns).for_each(|(node, other)| node.merge(other));
    }

    /// Written by hand, since a JSON value cannot hold all of a decimal's digits.
    pub(crate) fn to_json(&self) -> String {
        let section =
            |leaf: &dyn Fn(&Node) -> Option<String>| object(&self.columns, leaf).unwrap_or_else(|| "{}".into());
        format!(
            r#"{{"numRecords":{},"minValues":{},"maxValues":{},"nullCount":{}}}"#,
            self.rows,
            section(&|node| node.bounds()?.0),
            section(&|node| node.bounds()?.1),
            section(&|node| Some(node.nulls.to_string())),
        )
    }
}

fn nodes(fields: &[Column], parent: &ColumnPath, wanted: &mut dyn FnMut(&ColumnPath) -> bool) -> Vec<Node> {
    let node = |(index, field): (usize, &Column)| {
        let path = parent.child(&field.name);
        let fields = match &field.data_type {
            Type::Struct(fields) => Some(nodes(fields, &path, wanted)).filter(|fields| !fields.is_empty())?,
            other => (*other != Type::Void && wanted(&path)).then(Vec::new)?,
        };
        let name = field.physical_name().to_owned();
        let data_type = field.data_type.clone();
        Some(Node { index, name, data_type, fields, nulls: 0, range: None })
    };
    fields.iter().enumerate().filter(|(_, field)| !field.is_hidden()).filter_map(node).collect()
}

fn object(nodes: &[Node], leaf: &dyn Fn(&Node) -> Option<String>) -> Option<String> {
    let member = |node: &Node| {
        let value = if node.fields.is_empty() { leaf(node) } else { object(&node.fields, leaf) };
        Some(format!("{}:{}", Value::from(node.name.as_str()), value?))
    };
    let members: Vec<_> = nodes.iter().filter_map(member).collect();
    (!members.is_empty()).then(|| format!("{{{}}}", members.join(",")))
}

impl Node {
    fn observe(&mut self, array: &ArrayRef) -> Result<()> {
        self.fields.iter_mut().try_for_each(|field| field.observe(&field_of(array, field.index)?))?;
        self.include(array.logical_null_count(), range(array));
        Ok(())
    }

    fn merge(&mut self, other: Self) {
        self.fields.iter_mut().zip(other.fields).for_each(|(field, other)| field.merge(other));
        self.include(other.nulls, other.range);
    }

    fn include(&mut self, nulls: usize, range: Option<(Bound, Bound)>) {
        self.nulls += nulls;
        // A NaN compares with nothing, so it has to be let in by name, and then it stays.
        let is_nan = |bound: &Bound| matches!(bound, Bound::Float(value) if value.is_nan());
        self.range = match (self.range.take(), range) {
            (Some((low, high)), Some((new_low, new_high))) => Some((
                if new_low < low || is_nan(&new_low) { new_low } else { low },
                if new_high > high || is_nan(&new_high) { new_high } else { high },
            )),
            (old, new) => old.or(new),
        };
    }

    /// The two bounds as JSON, where JSON can spell them.
    fn bounds(&self) -> Option<(Option<String>, Option<String>)> {
        match self.range.as_ref()? {
            (Bound::Text(low), Bound::Text(high)) => {
                let quoted = |text: String| Value::from(text).to_string();
                Some((Some(quoted(low.chars().take(PREFIX_CHARS).collect())), upper_prefix(high).map(quoted)))
            }
            (Bound::Float(low), Bound::Float(high)) if low.is_finite() && high.is_finite() => {
                let low = if *low == 0.0 { -0.0 } else { *low };
                let high = if *high == 0.0 { 0.0 } else { *high };
                Some((Some(Value::from(low).to_string()), Some(Value::from(high).to_string())))
            }
            (Bound::Integer(low), Bound::Integer(high)) => Some((self.integer(*low), self.integer(*high))),
            _ => None,
        }
    }

    fn integer(&self, value: i128) -> Option<String> {
        let (micros, format) = match self.data_type {
            Type::Decimal(_, scale) => return Some(Decimal128Type::format_decimal(value, 39, scale.cast_signed())),
            Type::Date => (value * 86_400_000_000, "\"%Y-%m-%d\""),
            Type::Timestamp => (value, "\"%Y-%m-%dT%H:%M:%S%.3fZ\""),
            Type::TimestampNtz => (value, "\"%Y-%m-%dT%H:%M:%S%.3f\""),
            _ => return Some(value.to_string()),
        };
        let moment = DateTime::from_timestamp_micros(micros.try_into().ok()?)?;
        (1..=9999).contains(&moment.year()).then(|| moment.format(format).to_string())
    }
}

/// A short string that is no less than `text`.
fn upper_prefix(text: &str) -> Option<String> {
    match text.char_indices().nth(PREFIX_CHARS) {
        None => Some(text.to_owned()),
        Some((at, next)) => (next < char::MAX).then(|| format!("{}{}", &text[..at], char::MAX)),
    }
}

fn range(array: &ArrayRef) -> Option<(Bound, Bound)> {
    fn of<T: ArrowNumericType>(array: &ArrayRef, bound: impl Fn(T::Native) -> Bound) -> Option<(Bound, Bound)> {
        Some((bound(min(array.as_primitive::<T>())?), bound(max(array.as_primitive::<T>())?)))
    }
    fn integer(value: impl Into<i128>) -> Bound {
        Bound::Integer(value.into())
    }
    match array.data_type() {
        DataType::Int8 => of::<Int8Type>(array, integer),
        DataType::Int16 => of::<Int16Type>(array, integer),
        DataType::Int32 => of::<Int32Type>(array, integer),
        DataType::Int64 => of::<Int64Type>(array, integer),
        DataType::Decimal128(..) => of::<Decimal128Type>(array, integer),
        DataType::Date32 => of::<Date32Type>(array, integer),
        DataType::Timestamp(..) => of::<TimestampMicrosecondType>(array, integer),
        DataType::Float32 => of::<Float32Type>(array, |value| Bound::Float(value.into())),
        DataType::Float64 => of::<Float64Type>(array, Bound::Float),
        DataType::Utf8 => {
            let strings = array.as_string::<i32>();
            Some((Bound::Text(min_string(strings)?.to_owned()), Bound::Text(max_string(strings)?.to_owned())))
        }
        _ => None,
    }
}
