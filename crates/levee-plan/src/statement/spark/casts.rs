//! Casts to types that Spark names otherwise, or lacks.

use arrow::array::{Array, AsArray};
use levee_error::Result;
use levee_query::Planned;
use levee_schema::DataType;
use levee_sql::tree::{self, ExactNumberInfo, Expr as Sql, TimezoneInfo, Value};
use levee_values::{Style, parse_bytea, render};

use super::template::{as_text, call, filled, no_spelling, text};
use crate::binder::Binder;

pub(super) fn is_sparks_type(written: &tree::DataType) -> bool {
    use tree::DataType::*;
    match written {
        Numeric(digits) => *digits != ExactNumberInfo::None,
        Boolean | TinyInt(None) | SmallInt(None) | Int(None) | Integer(None) | BigInt(None) | Real | Decimal(_)
        | Dec(_) => true,
        Float(ExactNumberInfo::None) | Double(_) | String(None) | Binary(None) | Date | TimestampNtz(None) => true,
        _ => matches!(written, Timestamp(None, TimezoneInfo::None) | Interval { fields: None, precision: None }),
    }
}

fn is_only_levees(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Oid | Time | Json | Jsonb | Reg(_) | Vector(_))
}

impl Binder<'_> {
    /// A value rounded as its author's dialect rounds it for another type, if that does. Spark drops the fraction.
    pub(super) fn rounding_spelling(&mut self, value: &Sql, to: &DataType) -> Result<Option<Sql>> {
        match self.type_of(value)? {
            from if !self.rounds(&from, to) => Ok(None),
            DataType::Decimal(..) => call("round", &[value]).map(Some),
            _ => call("rint", &[value]).map(Some),
        }
    }

    pub(super) fn cast_spelling(&mut self, value: &Sql, to: &DataType, word: &str) -> Result<Sql> {
        let is_literal = as_text(value).is_some();
        match to {
            DataType::Json | DataType::Jsonb | DataType::Time if is_literal => Ok(value.clone()),
            // Spark does not read `\x01`.
            DataType::Binary if is_literal => {
                let bytes = parse_bytea(&as_text(value).unwrap_or_default())?;
                Ok(Sql::value(Value::HexStringLiteral(bytes.iter().map(|byte| format!("{byte:02X}")).collect())))
            }
            DataType::Varchar(length) if self.lexical.dialect.casts_as_postgres => {
                filled(&format!("left({word}($1 AS STRING), {length})"), &[value])
            }
            DataType::Char(length) => filled(&format!("rpad({word}($1 AS STRING), {length})"), &[value]),
            // Spark does not read `{1,2}`.
            DataType::Array(element) if is_literal && !element.data_type.is_nested() => {
                let written = self.expression(value)?;
                let array =
                    self.cast(written, to).and_then(|array| self.evaluate_now(&array))?.to_array().classified()?;
                let items = array.as_list::<i32>().value(0);
                let item = |row| {
                    if items.is_null(row) {
                        Ok(Sql::value(Value::Null))
                    } else {
                        render(&items, row, Style::Cast).map(|item| text(&item))
                    }
                };
                let items = (0..items.len()).map(item).collect::<Result<Vec<_>>>()?;
                filled(&format!("CAST($1 AS {:#})", to.plain()), &[&call("array", &items.iter().collect::<Vec<_>>())?])
            }
            _ if to.contains(&is_only_levees) => Err(no_spelling(&format_args!("a cast to {to}"))),
            _ => filled(&format!("{word}($1 AS {:#})", to.plain()), &[value]),
        }
    }
}
