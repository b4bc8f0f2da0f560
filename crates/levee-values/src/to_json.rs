//! Values as JSON, where their Levee type or a system's habits matter: `json` inside a struct is no string.

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::TimestampMicrosecondType;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use levee_error::Result;
use levee_schema::DataType;
use serde_json::Value;

use crate::{Clock, DatePattern, Style, cast, entries, field_of, render_all};

/// Databricks's habits, and the options that change them.
#[derive(Clone, Debug)]
pub struct SparkSpelling {
    /// Whether a struct's NULL fields are written.
    pub keeps_nulls: bool,
    /// The patterns of a DATE, a TIMESTAMP and a TIMESTAMP_NTZ.
    pub patterns: [DatePattern; 3],
}

impl SparkSpelling {
    /// Dates or timestamps by their pattern, and any other values as a cast to STRING has them.
    pub fn texts(&self, values: &ArrayRef, data_type: &DataType) -> Result<StringArray> {
        let kinds = [DataType::Date, DataType::Timestamp, DataType::TimestampNtz];
        let Some(kind) = kinds.iter().position(|kind| kind == data_type) else {
            return render_all(values, Style::Cast);
        };
        let wall_clock = crate::arrow_type(&DataType::TimestampNtz, &crate::Zone::utc());
        let moments = if *data_type == DataType::Date { cast(values, &wall_clock)? } else { values.clone() };
        let clock = Clock::of(moments.data_type())?;
        let print = |micros| Some(self.patterns[kind].print(clock.local(micros)?, Some((clock.offset(micros)?, None))));
        moments
            .as_primitive::<TimestampMicrosecondType>()
            .iter()
            .map(|micros| micros.and_then(print).transpose())
            .collect()
    }
}

/// Each value as JSON: as Postgres writes it, or else as Databricks does. A NULL stays NULL.
pub fn to_json(values: &ArrayRef, data_type: &DataType, spark: Option<&SparkSpelling>) -> Result<StringArray> {
    let enclosed = |[open, close]: [char; 2], parts: &dyn Fn(usize) -> Vec<String>| {
        (0..values.len())
            .map(|row| values.is_valid(row).then(|| format!("{open}{}{close}", parts(row).join(","))))
            .collect()
    };
    let or_null =
        |texts: &StringArray, at| if texts.is_valid(at) { texts.value(at).to_owned() } else { "null".to_owned() };
    let quoted = |texts: StringArray| texts.iter().map(|text| Some(Value::from(text?).to_string())).collect();
    Ok(match (data_type, spark) {
        (DataType::Json | DataType::Jsonb, _) => values.as_string().clone(),
        (DataType::Struct(fields), _) => {
            let mut members = Vec::new();
            for (at, field) in fields.iter().enumerate() {
                let name = if data_type.is_record() { format!("f{}", at + 1) } else { field.name.clone() };
                members.push((Value::from(name), to_json(&field_of(values, at)?, &field.data_type, spark)?));
            }
            enclosed(['{', '}'], &|row| {
                let shown =
                    members.iter().filter(|(_, texts)| texts.is_valid(row) || spark.is_none_or(|own| own.keeps_nulls));
                shown.map(|(name, texts)| format!("{name}:{}", or_null(texts, row))).collect()
            })
        }
        (DataType::Array(element), _) => {
            let (offsets, items) = entries(values)?;
            let items = to_json(&items, &element.data_type, spark)?;
            enclosed(['[', ']'], &|row| {
                (offsets[row]..offsets[row + 1]).map(|at| or_null(&items, at as usize)).collect()
            })
        }
        (DataType::Map(parts), _) => {
            let (offsets, pairs) = entries(values)?;
            let keys = quoted(render_all(&field_of(&pairs, 0)?, Style::Cast)?);
            let items = to_json(&field_of(&pairs, 1)?, &parts[1].data_type, spark)?;
            let member = |at: i32| format!("{}:{}", or_null(&keys, at as usize), or_null(&items, at as usize));
            enclosed(['{', '}'], &|row| (offsets[row]..offsets[row + 1]).map(member).collect())
        }
        (DataType::Binary, Some(_)) => {
            quoted(values.as_binary::<i32>().iter().map(|bytes| Some(BASE64_STANDARD.encode(bytes?))).collect())
        }
        (DataType::Float | DataType::Double, Some(_)) => {
            let spelled =
                |text: &str| if text.ends_with(char::is_numeric) { text.to_owned() } else { format!("\"{text}\"") };
            render_all(values, Style::Cast)?.iter().map(|text| text.map(spelled)).collect()
        }
        (_, Some(spelling)) if data_type.is_temporal() => quoted(spelling.texts(values, data_type)?),
        _ => render_all(values, Style::Json)?,
    })
}
