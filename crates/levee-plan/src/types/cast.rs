//! Bringing a value to a type. A written cast and an implicit one do the same; they differ only in when one is allowed.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Volatility, lit};
use levee_error::{Result, refuse};
use levee_pgcatalog::IfMissing;
use levee_query::Planned;
use levee_query::functions::{Call, Operation, closure};
use levee_schema::{DataType, Object, can_cast, common_type};
use levee_sql::tree::DataType as SqlType;
use levee_values::{Fields, Unit, batch_of, parse_interval};

use crate::binder::Binder;
use crate::typed::{Origin, Typed};

/// The positions of the two faces of a `regclass`.
const NUMBER: usize = 0;
const NAME: usize = 1;

impl Binder<'_> {
    /// The value as one of a type. A string that cannot be read as such is refused at once, and not when it is reached.
    pub(crate) fn cast(&mut self, value: Typed, to: &DataType) -> Result<Typed> {
        if let Origin::Parameter(index) = value.origin {
            self.parameters.infer(index, to);
        }
        if value.data_type == *to {
            return Ok(Typed::new(value.expr, value.data_type));
        }
        let (is_text, is_literal) = (value.is_untyped_text(), value.is_untyped_text() && value.constant().is_some());
        let cast = match to {
            DataType::Binary | DataType::Struct(_) | DataType::Map(_) if is_text => {
                self.apply(Operation::Parse, [value], to.clone())
            }
            _ => self.convert(value, to)?,
        };
        if is_literal && cast.constant().is_none() {
            self.evaluate_now(&cast)?;
        }
        Ok(cast)
    }

    /// `CAST(value AS written)`, or `TRY_CAST` if it `tries`.
    pub(crate) fn written_cast(&mut self, value: Typed, written: &SqlType, tries: bool) -> Result<Typed> {
        if let Some((plain, places, last_unit)) = without_precision(written) {
            let value = match (value.constant_text(), last_unit) {
                (Some(text), Some(last)) if let Some(span) = parse_interval(text, Fields { first: None, last }) => {
                    Typed::new(lit(ScalarValue::IntervalMonthDayNano(Some(span))), DataType::Interval)
                }
                _ => self.written_cast(value, &plain, tries)?,
            };
            let value = match last_unit.filter(|unit| *unit != Unit::Second) {
                Some(unit) => self.call("date_trunc", vec![Typed::text(&format!("{unit:?}")), value])?,
                None => value,
            };
            return self.with_precision(value, places);
        }
        let notice = levee_sql::fewer_digits(written, &self.lexical.dialect).filter(|_| self.lexical.view.is_none());
        self.notices.extend(notice.filter(|notice| !self.notices.contains(notice)));
        let to = match levee_sql::cast_type(written, &self.lexical.dialect)? {
            DataType::Varchar(length) if self.lexical.dialect.casts_as_postgres && !tries => {
                let text = self.cast(value, &DataType::String)?;
                return self.call("left", vec![text, Typed::new(lit(i64::from(length)), DataType::Long)]);
            }
            DataType::Varchar(_) => DataType::String,
            DataType::Char(_) if self.lexical.dialect.keeps_padding => DataType::String,
            DataType::Array(element) if element.data_type.is_text() => DataType::array(DataType::String),
            other => other,
        };
        let value = self.rounded_for(value, &to)?;
        if tries {
            return self.try_cast(value, &to);
        } else if to == DataType::Binary && value.data_type.is_text() {
            // Postgres's name for the type reads `\x00ff` as two bytes, and Databricks's as six.
            let operation = if matches!(written, SqlType::Binary(_)) { Operation::Cast } else { Operation::Parse };
            return Ok(self.apply(operation, [value], to));
        }
        // Only a parameter is told its type. A string that does not fit fails where it is reached, as on Databricks.
        let value = if value.is_untyped_text() { Typed::new(value.expr, value.data_type) } else { value };
        self.cast(value, &to)
    }

    /// Whether a number loses its fraction by rounding, on its way to another type.
    pub(crate) fn rounds(&self, from: &DataType, to: &DataType) -> bool {
        let has_fraction = matches!(from, DataType::Float | DataType::Double | DataType::Decimal(_, 1..));
        self.lexical.dialect.casts_as_postgres && has_fraction && to.integer_digits().is_some()
    }

    fn rounded_for(&mut self, value: Typed, to: &DataType) -> Result<Typed> {
        if value.data_type == DataType::Jsonb && to.integer_digits().is_some() {
            let number = self.cast(value, &DataType::Decimal(DataType::MAX_PRECISION, 18))?;
            return self.call("round", vec![number]);
        }
        if self.rounds(&value.data_type, to) { self.call("round", vec![value]) } else { Ok(value) }
    }

    pub(crate) fn try_cast(&mut self, value: Typed, to: &DataType) -> Result<Typed> {
        match to {
            _ if value.data_type == DataType::Void || to.is_text() && value.data_type != DataType::Binary => {
                self.cast(value, to)
            }
            DataType::Reg(object) => self.object(value, *object, IfMissing::Null),
            _ if to.is_formatted_text() => refuse!(Unsupported, "Levee does not support TRY_CAST to {to}."),
            _ if can_cast(&value.data_type, to) => Ok(self.apply(Operation::TryCast, [value], to.clone())),
            _ => refuse!(NoCast, "A value of type {} cannot be cast to {to}.", value.data_type),
        }
    }

    fn convert(&mut self, value: Typed, to: &DataType) -> Result<Typed> {
        use DataType::*;
        let from = &value.data_type.clone();
        let holds_objects = |data_type: &DataType| matches!(data_type.element().unwrap_or(data_type), Reg(_));
        Ok(match (from, to) {
            _ if from == to => value,
            (Void, _) if !value.expr.is_volatile() => self.null(to)?,
            (_, Char(length)) => {
                let text = self.convert(value, &String)?;
                self.apply(Operation::Pad(*length), [text], to.clone())
            }
            (Char(_), _) if to.is_text() && !self.lexical.dialect.keeps_padding => {
                self.apply(Operation::Unpad, [value], to.clone())
            }
            (_, Reg(object)) => self.object(value, *object, IfMissing::Refuse)?,
            _ if holds_objects(from) => {
                let face = if to.element().unwrap_or(to).is_text() { (NAME, String) } else { (NUMBER, Oid) };
                let face = self.apply(
                    Operation::Field(face.0),
                    [value],
                    if from.is_collection() { DataType::array(face.1) } else { face.1 },
                );
                self.convert(face, to)?
            }
            (Vector(_), _) if to.is_text() => self.apply_named("vector_text", [value], to.clone())?,
            (Vector(element), _) => self.convert(Typed::new(value.expr, DataType::array((**element).clone())), to)?,
            (Json | Jsonb, Variant) => self.apply_named("parse_json", [value], Variant)?,
            (Variant, Json | Jsonb) => {
                let text = self.apply_named("to_json", [value], Json)?;
                self.convert(text, to)?
            }
            (_, Json) if from.is_text() => self.apply(Operation::Json, [value], Json),
            (_, Jsonb) if from.is_text() || *from == Json => self.apply(Operation::Jsonb, [value], Jsonb),
            (_, Uuid) if from.is_text() => self.apply(Operation::Uuid, [value], Uuid),
            (_, Array(element)) if let Reg(object) = element.data_type => {
                let texts = self.convert(value, &DataType::array(String))?;
                let call = self.system_catalog().objects_cast(object).call(vec![texts.expr]);
                Typed::new(self.executor.fold(call), to.clone())
            }
            (_, Array(_)) if from.is_text() => self.apply(Operation::Parse, [value], to.clone()),
            _ if from.as_row().is_some() && to.is_text() => {
                self.row_as_record(value).and_then(|row| self.convert(row, to))?
            }
            _ if from.is_record() && to.is_text() => {
                let record = from.clone();
                let body = move |call: &Call<'_>| levee_pgtypes::record_texts(&call.arguments[0], &record);
                let text = closure("record_text", self.arrow(to), Volatility::Immutable, body).call(vec![value.expr]);
                Typed::new(self.executor.fold(text), to.clone())
            }
            (Float | Double | Timestamp | Binary | Array(_), _)
                if to.is_text() && self.lexical.dialect.casts_as_postgres =>
            {
                self.apply_named("postgres_text", [value], to.clone())?
            }
            (_, Date | Timestamp | TimestampNtz | Time)
                if from.is_text() && self.lexical.dialect.has_postgres_functions =>
            {
                match value.constant_text().and_then(|text| relative_moment(text.trim())) {
                    Some(name) => self.call(name, Vec::new()).and_then(|moment| self.convert(moment, to))?,
                    None => self.apply_named("postgres_moment", [value], to.clone())?,
                }
            }
            _ if !can_cast(from, to) => refuse!(NoCast, "A value of type {from} cannot be cast to {to}."),
            _ if self.arrow(from) == self.arrow(to) => Typed::new(value.expr, to.clone()),
            // DataFusion's own cast is exact here, and file skipping sees through it.
            _ if widens_exactly(from, to) => {
                Typed::new(self.executor.fold(datafusion::logical_expr::cast(value.expr, self.arrow(to))), to.clone())
            }
            _ => self.apply(Operation::Cast, [value], to.clone()),
        })
    }

    /// A `regclass` or its like, from a name, a number or another of them.
    pub(crate) fn object(&mut self, value: Typed, object: Object, if_missing: IfMissing) -> Result<Typed> {
        let text = self.name_or_number(value)?;
        let call = self.system_catalog().object_cast(object, if_missing).call(vec![text.expr]);
        Ok(Typed::new(self.executor.fold(call), DataType::Reg(object)))
    }

    /// A value as the functions of `pg_catalog` take it: as text, and a `regclass` as its number.
    pub(crate) fn name_or_number(&mut self, value: Typed) -> Result<Typed> {
        let value = if matches!(value.data_type, DataType::Reg(_)) { self.cast(value, &DataType::Oid)? } else { value };
        self.cast(value, &DataType::String)
    }

    /// The value as a client gets it. A `regclass` or a vector is text.
    pub(crate) fn presented(&mut self, value: Typed) -> Result<Typed> {
        match &value.data_type {
            DataType::Reg(_) | DataType::Vector(_) => self.cast(value, &DataType::String),
            DataType::Array(element) if matches!(element.data_type, DataType::Reg(_)) => {
                self.cast(value, &DataType::array(DataType::String))
            }
            _ => Ok(value),
        }
    }

    /// The value as it is offered to a table, whose own rules then decide. If its column is known, a parameter takes
    /// that column's type, and a string is read in Postgres's notation for bytes or an array.
    pub(crate) fn stored(&mut self, value: Typed, column: Option<&DataType>) -> Result<Typed> {
        let value = match (column, &value.origin) {
            (Some(column), Origin::Parameter(_)) => self.cast(value, &as_sent(column))?,
            (None, _) if self.lexical.dialect.has_postgres_types && value.data_type.is_formatted_text() => {
                return Ok(value);
            }
            (Some(DataType::Binary), Origin::Text | Origin::TextParameter) => self.cast(value, &DataType::Binary)?,
            (Some(array @ DataType::Array(_)), Origin::Text | Origin::TextParameter)
                if value.constant_text().is_some_and(|text| text.starts_with('{')) =>
            {
                self.cast(value, &array.plain())?
            }
            (Some(DataType::Variant), _) if self.is_json_for_variant(&value) => {
                self.apply_named("parse_json", [value], DataType::Variant)?
            }
            (Some(column), Origin::Text | Origin::TextParameter)
                if self.lexical.dialect.has_postgres_functions
                    && (column.is_temporal() || *column == DataType::Time) =>
            {
                // What is no moment stays text, for the table to refuse in its own way.
                self.cast(value.clone(), column).unwrap_or(value)
            }
            (Some(column), _) if self.rounds(&value.data_type, column) => self.rounded_for(value, column)?,
            _ => self.presented(value)?,
        };
        let plain = value.data_type.plain();
        self.cast(value, &plain)
    }

    /// A client gets a VARIANT as JSON, and so sends it. On Databricks a string that is written out stays a string.
    fn is_json_for_variant(&self, value: &Typed) -> bool {
        match value.origin {
            Origin::Text => !self.lexical.dialect.has_databricks_functions,
            Origin::TextParameter => true,
            _ => value.data_type.is_json(),
        }
    }

    /// The value of an expression that names no column. While the statement is only described, that is NULL unless it
    /// is a constant.
    pub(crate) fn evaluate(&self, value: Typed) -> Result<ScalarValue> {
        match value.expr {
            Expr::Literal(value, _) => Ok(value),
            _ if self.is_dry => ScalarValue::try_new_null(&self.arrow(&value.data_type)).classified(),
            _ => self.evaluate_now(&value),
        }
    }

    pub(crate) fn evaluate_now(&self, value: &Typed) -> Result<ScalarValue> {
        let no_columns = datafusion::common::DFSchema::empty();
        let one_row = batch_of(no_columns.inner().clone(), Vec::new(), 1)?;
        ScalarValue::try_from_array(&self.executor.compile(value.expr.clone(), &no_columns)?.evaluate(&one_row)?, 0)
            .classified()
    }

    /// A constant as the same value of another type, if that type has it: `5.0` as an INT, but not `5.5`.
    pub(crate) fn fitted(&self, constant: &Typed, to: &DataType) -> Option<Typed> {
        let written = constant.constant()?.to_array().ok()?;
        let fitted = levee_values::cast(&written, &self.arrow(to)).ok()?;
        let is_same = levee_values::cast(&fitted, written.data_type()).is_ok_and(|back| *back == *written);
        is_same.then_some(Typed::new(lit(ScalarValue::try_from_array(&fitted, 0).ok()?), to.clone()))
    }
}

/// The type in which a client sends a column's values. A `jsonb` and a `uuid` have binary forms of their own.
pub(crate) fn as_sent(column: &DataType) -> DataType {
    match column.element() {
        Some(element) if element.is_formatted_text() => DataType::array(element.clone()),
        _ if column.is_formatted_text() => column.clone(),
        _ => column.plain(),
    }
}

fn widens_exactly(from: &DataType, to: &DataType) -> bool {
    match to {
        DataType::Double => matches!(from, DataType::Byte | DataType::Short | DataType::Int | DataType::Float),
        _ => from.digits().is_some() && to.digits().is_some() && common_type(from, to).as_ref() == Some(to),
    }
}

/// The function for a word that Postgres reads as a moment.
fn relative_moment(word: &str) -> Option<&'static str> {
    let known = [("now", "now"), ("today", "current_date"), ("tomorrow", "_tomorrow"), ("yesterday", "_yesterday")];
    known.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(word)).map(|(_, function)| function)
}

/// A type such as `TIME(2)` or `INTERVAL DAY TO MINUTE` alone, the places of its seconds, and its last unit.
fn without_precision(written: &SqlType) -> Option<(SqlType, Option<u64>, Option<Unit>)> {
    Some(match written {
        SqlType::Time(places @ Some(_), zone) => (SqlType::Time(None, *zone), *places, None),
        SqlType::Timestamp(places @ Some(_), zone) => (SqlType::Timestamp(None, *zone), *places, None),
        SqlType::Interval { fields, precision } if fields.is_some() || precision.is_some() => {
            let last = fields.and_then(|fields| Unit::named(fields.to_string().rsplit(' ').next()?));
            (SqlType::Interval { fields: None, precision: None }, *precision, last)
        }
        _ => return None,
    })
}
