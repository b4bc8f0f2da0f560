//! Between values and JSON or CSV, where the binder has to know a type or an option.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Volatility;
use levee_error::{Result, refuse};
use levee_query::functions::{Call, Operation, closure};
use levee_schema::{DataType, Field, same_name};
use levee_values::{DatePattern, SparkSpelling, to_json};

use super::forms::{constant_text, pairs};
use crate::binder::Binder;
use crate::expression::{closure_name, when};
use crate::typed::Typed;

const PATTERNS: [(&str, &str); 3] = [
    ("dateFormat", "yyyy-MM-dd"),
    ("timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX"),
    ("timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSS"),
];

/// A function's constant map of options.
struct Options(Vec<(String, String)>);

impl Options {
    /// Refuses any but the patterns of dates and the `others`.
    fn of(map: Option<&Typed>, others: &[&str]) -> Result<Self> {
        let Some(map) = map else { return Ok(Self(Vec::new())) };
        let Some(ScalarValue::Map(map)) = map.constant() else {
            refuse!(TypeMismatch, "The options must be a constant map.")
        };
        let pairs = map.value(0);
        let texts = |side: usize| {
            pairs
                .column(side)
                .as_string_opt::<i32>()
                .into_iter()
                .flatten()
                .map(|text| text.unwrap_or_default().to_owned())
        };
        let given: Vec<_> = texts(0).zip(texts(1)).collect();
        let is_known = |key: &str| PATTERNS.iter().map(|(name, _)| name).chain(others).any(|name| same_name(name, key));
        match given.iter().find(|(key, _)| !is_known(key)) {
            Some((key, _)) => refuse!(Unsupported, "Levee does not support the option `{key}` here."),
            None if given.len() < pairs.len() => refuse!(TypeMismatch, "The options must be strings."),
            None => Ok(Self(given)),
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| same_name(key, name)).map(|(_, value)| value.as_str())
    }

    fn separator(&self) -> Typed {
        Typed::text(self.get("sep").or(self.get("delimiter")).unwrap_or(","))
    }

    fn spelling(&self) -> Result<SparkSpelling> {
        let [date, instant, wall] =
            PATTERNS.map(|(name, default)| DatePattern::java(self.get(name).unwrap_or(default)));
        let keeps_nulls = self.get("ignoreNullFields").is_some_and(|value| same_name(value, "false"));
        Ok(SparkSpelling { keeps_nulls, patterns: [date?, instant?, wall?] })
    }
}

/// A list of columns, or a struct, array or map type.
fn schema_of(written: &Typed) -> Result<DataType> {
    let schema = constant_text(written, "The schema")?;
    let result = match levee_sql::parse_type(schema) {
        Ok(nested) if nested.is_nested() => nested.plain(),
        _ => DataType::Struct(levee_sql::parse_columns(schema).map_err(|cause| cause.without_position())?),
    };
    levee_values::check_storable(&result).map(|()| result)
}

impl Binder<'_> {
    pub(super) fn json_form(&mut self, name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
        match name {
            // Databricks's function takes a nested value or a VARIANT, and gives a string. Postgres's gives `json`.
            "to_json" if self.lexical.dialect.has_databricks_functions || arguments.len() > 1 => {
                let options = Options::of(arguments.get(1), &["ignoreNullFields"])?;
                self.as_json(arguments.remove(0), Some(&options), DataType::String)
            }
            "to_json" | "json" => {
                let value = arguments.remove(0);
                let is_nested = value.data_type.is_nested() || value.data_type == DataType::Variant;
                let is_text = is_nested && name == "to_json" && !self.lexical.dialect.has_postgres_functions;
                self.as_json(value, None, if is_text { DataType::String } else { DataType::Json })
            }
            "json_build_array" => self.json_list(arguments).and_then(|items| self.call("_json_array", vec![items])),
            "json_build_object" => {
                let (keys, values) = pairs(name, arguments)?;
                let sides = [self.text_list(keys)?, self.json_list(values)?];
                self.apply_named("json_object_of", sides, DataType::Json)
            }
            "json_extract_path" | "json_extract_path_text" => {
                let (path, result) = (self.text_list(arguments.split_off(1))?, arguments[0].data_type.clone());
                let part = self.apply_named("json_part", [arguments.remove(0), path], result)?;
                if name.ends_with("text") { self.apply_named("json_text", [part], DataType::String) } else { Ok(part) }
            }
            "json_tuple" => self.once(arguments, |binder, values| {
                let field = |(at, key): (usize, &Typed)| {
                    Ok((format!("c{at}"), binder.call("_json_member", vec![values[0].clone(), key.clone()])?))
                };
                let row = values[1..]
                    .iter()
                    .enumerate()
                    .map(field)
                    .collect::<Result<_>>()
                    .and_then(|fields| binder.make_struct(fields))?;
                binder.call("array", vec![row])
            }),
            "from_json" => {
                let options = Options::of(arguments.get(2), &[])?;
                let pattern = |(key, _)| {
                    options.get(key).map_or_else(|| self.null(&DataType::String), |text| Ok(Typed::text(text)))
                };
                let [date, instant, _] = PATTERNS.map(pattern);
                self.apply_named(name, [arguments[0].clone(), date?, instant?], schema_of(&arguments[1])?)
            }
            "from_csv" => self.parsed_csv(arguments),
            _ => self.csv_line(arguments),
        }
    }

    fn text_list(&mut self, values: Vec<Typed>) -> Result<Typed> {
        let texts = values.into_iter().map(|value| self.cast(value, &DataType::String)).collect::<Result<Vec<_>>>()?;
        Ok(self.apply(Operation::Array, texts, DataType::array(DataType::String)))
    }

    fn json_list(&mut self, values: Vec<Typed>) -> Result<Typed> {
        let items = values.into_iter().map(|value| self.as_json(value, None, DataType::Json)).collect::<Result<_>>()?;
        self.text_list(items)
    }

    /// A value as JSON: as Postgres writes it, or with options as Databricks does.
    fn as_json(&mut self, value: Typed, options: Option<&Options>, result: DataType) -> Result<Typed> {
        let value = if value.data_type == DataType::Void {
            self.cast(value, &DataType::String)?
        } else {
            self.presented(value)?
        };
        let data_type = value.data_type.clone();
        if data_type.is_json() {
            return Ok(Typed::new(value.expr, result));
        } else if options.is_none() && !data_type.contains(&|inner| inner.is_json() || inner.is_record()) {
            return self.apply_named("to_json", [value], result);
        }
        let name = closure_name("to_json", (format!("{data_type:?}"), options.map(|options| &options.0)));
        let spelling = options.map(Options::spelling).transpose()?;
        let body =
            move |call: &Call<'_>| Ok(Arc::new(to_json(&call.arguments[0], &data_type, spelling.as_ref())?) as _);
        let call = closure(name, self.arrow(&result), Volatility::Immutable, body).call(vec![value.expr]);
        Ok(Typed::new(self.executor.fold(call), result))
    }

    /// A field that is missing or does not fit is NULL.
    fn parsed_csv(&mut self, arguments: Vec<Typed>) -> Result<Typed> {
        let (schema, options) = (schema_of(&arguments[1])?, Options::of(arguments.get(2), &["sep", "delimiter"])?);
        let texts = self.call("_csv_fields", vec![arguments[0].clone(), options.separator()])?;
        self.once(vec![texts], |binder, texts| {
            let mut fields = Vec::new();
            for (position, Field { name, data_type, .. }) in (1..).zip(schema.parts()) {
                let mut value = binder.call("try_element_at", vec![texts[0].clone(), Typed::long(position)])?;
                let option = PATTERNS[usize::from(*data_type != DataType::Date)].0;
                if let Some(pattern) = options.get(option).filter(|_| data_type.is_temporal()) {
                    value = binder.call("try_to_timestamp", vec![value, Typed::text(pattern)])?;
                }
                fields.push((name.clone(), binder.try_cast(value, data_type)?));
            }
            let row = binder.make_struct(fields)?;
            Ok(Typed::new(when(texts[0].expr.clone().is_not_null(), row.expr), row.data_type))
        })
    }

    fn csv_line(&mut self, mut arguments: Vec<Typed>) -> Result<Typed> {
        let options = Options::of(arguments.get(1), &["sep", "delimiter"])?;
        if !arguments[0].data_type.is_struct() {
            refuse!(TypeMismatch, "`to_csv` takes a struct, not {}.", arguments[0].data_type);
        }
        self.once(vec![arguments.remove(0)], |binder, row| {
            let mut cells = Vec::new();
            for (at, field) in row[0].data_type.parts().iter().enumerate() {
                let mut value = binder.apply(Operation::Field(at), row.clone(), field.data_type.clone());
                let kinds = [DataType::Date, DataType::Timestamp, DataType::TimestampNtz];
                if let Some((option, default)) =
                    kinds.iter().position(|kind| *kind == field.data_type).map(|kind| PATTERNS[kind])
                {
                    value =
                        binder.call("date_format", vec![value, Typed::text(options.get(option).unwrap_or(default))])?;
                }
                cells.push(value);
            }
            let cells = binder.text_list(cells)?;
            let line = binder.call("_csv_line", vec![cells, options.separator()])?;
            Ok(Typed::new(when(row[0].expr.clone().is_not_null(), line.expr), DataType::String))
        })
    }

    /// A member of a JSON object as a value of a type, for `json_to_record`.
    pub(crate) fn json_member(&mut self, object: Typed, field: &Field) -> Result<Typed> {
        let name = if field.data_type.is_json() { "_json_member_value" } else { "_json_member_text" };
        let text = self.call(name, vec![object, Typed::text(&field.name)])?;
        match field.data_type {
            DataType::Binary => Ok(self.apply(Operation::Parse, [text], DataType::Binary)),
            _ => self.cast(text, &field.data_type),
        }
    }
}
