//! Functions that the binder builds itself, since they depend on their arguments' types or on the statement.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{DataType as ArrowType, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Volatility, lit};
use levee_error::{Result, error, refuse};
use levee_pgcatalog::IfMissing;
use levee_pgtypes::types::{Label, type_oid};
use levee_query::expressions::all_of;
use levee_query::functions::{Arithmetic, Call, Comparison, Operation, closure};
use levee_schema::{DataType, Field, Object};
use levee_values::{Unit, value_type};

use crate::binder::Binder;
use crate::expression::when;
use crate::typed::{Origin, Typed};
use crate::types::{Text, Use};

pub(super) fn constant_text<'a>(value: &'a Typed, what: &str) -> Result<&'a str> {
    value.constant_text().ok_or_else(|| error!(TypeMismatch, "{what} must be a constant string."))
}

/// Keys and values that were written in turn.
pub(super) fn pairs(name: &str, arguments: Vec<Typed>) -> Result<(Vec<Typed>, Vec<Typed>)> {
    if !arguments.len().is_multiple_of(2) {
        refuse!(TypeMismatch, "`{name}` takes keys and values in turn, and its last key has no value.");
    }
    Ok((arguments.iter().step_by(2).cloned().collect(), arguments.into_iter().skip(1).step_by(2).collect()))
}

/// Whether there are arrays, and besides them only NULLs.
fn is_array_list(values: &[Typed]) -> bool {
    let mut present = values.iter().filter(|value| value.data_type != DataType::Void).peekable();
    present.peek().is_some() && present.all(|value| value.data_type.element().is_some())
}

fn in_turn(keys: Vec<Typed>, values: Vec<Typed>) -> impl Iterator<Item = Typed> {
    keys.into_iter().zip(values).flat_map(<[Typed; 2]>::from)
}

impl Binder<'_> {
    /// The signature has vouched for the number of arguments.
    pub(super) fn form(&mut self, name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
        match name {
            "coalesce" => self.unify(arguments, Text::Yields).and_then(|(values, _)| self.coalesce(values)),
            "nvl" => self.unify(arguments, Text::Wins).and_then(|(values, _)| self.coalesce(values)),
            "if" => {
                let (branches, _) = self.unify(arguments.split_off(1), Text::Yields)?;
                self.choose(vec![arguments.remove(0).expr], branches)
            }
            "strict_concat" if is_array_list(&arguments) => self.call("_concatenated", arguments),
            "strict_concat" => {
                let first = if arguments.len() == 1 { Typed::text("") } else { arguments.remove(0) };
                arguments.into_iter().try_fold(first, |left, right| self.concatenate(left, right))
            }
            "nullif" => self.null_if(arguments),
            "greatest" | "least" => self.outermost(name, arguments),
            "stack" => self.stacked(arguments),
            "num_nulls" | "num_nonnulls" => {
                let flags = arguments
                    .into_iter()
                    .map(|value| Typed::boolean(value.expr.is_null().eq(lit(name == "num_nulls"))));
                self.call("array", flags.collect()).and_then(|flags| self.call("_count_true", vec![flags]))
            }
            "map_concat" if arguments.is_empty() => self.map(arguments),
            "map_concat" => {
                let entries =
                    arguments.into_iter().map(|map| self.call("map_entries", vec![map])).collect::<Result<_>>()?;
                self.call("_concatenated", entries).and_then(|all| self.call("map_from_entries", vec![all]))
            }
            "map_from_entries" => match arguments[0].data_type.element().map(DataType::parts) {
                Some([key, value]) => {
                    let result = DataType::map(key.data_type.clone(), value.data_type.clone());
                    self.apply_named("map_of_entries", arguments, result)
                }
                _ => refuse!(TypeMismatch, "A map's entries are structs of two fields."),
            },
            "all_or_null" => self.once(arguments, |binder, arrays| {
                let are_present =
                    all_of(arrays.iter().map(|array| array.expr.clone().is_not_null())).unwrap_or(lit(true));
                let all = binder.call("array_cat", arrays)?;
                Ok(Typed::new(when(are_present, all.expr), all.data_type))
            }),
            "ceil" | "floor" => self.whole(name, arguments.remove(0)),
            "typeof" => Ok(Typed::text(&arguments[0].data_type.plain().to_string())),
            "pg_typeof" => self.postgres_type(&arguments[0]),
            "cast_to_type" | "try_cast_to_type" | "arrow_cast" | "arrow_try_cast" => self.cast_like(name, arguments),
            _ if let Some(object) = name.strip_prefix("to_").and_then(Object::of_type) => {
                self.object(arguments.remove(0), object, IfMissing::Null)
            }

            "now" => Ok(Typed::new(
                lit(ScalarValue::TimestampMicrosecond(Some(self.now), Some(self.executor.zone.label()))),
                DataType::Timestamp,
            )),
            "current_timezone" => Ok(Typed::text(&self.executor.zone.label())),
            "current_user" => Ok(Typed::text(self.connection.user())),
            "current_catalog" => Ok(Typed::text(self.connection.catalog())),
            "pg_sleep" => Ok(self.sleep(arguments.remove(0))),
            "extract" | "date_part" => self.date_part(name, arguments),

            "concat" if arguments.is_empty() => Ok(Typed::text("")),
            "concat" if is_array_list(&arguments) => self.call("array_cat", arguments),
            "concat" if arguments.iter().all(|value| value.data_type == DataType::Binary) => {
                self.library_call(name, arguments, Some(DataType::Binary))
            }
            "concat" | "concat_ws" | "format" | "quote_literal" | "quote_nullable" => self.text_of(name, arguments),
            _ if name.contains("json") || name.ends_with("csv") => self.json_form(name, arguments),
            "to_number" | "round_to" | "decode" | "trim_scale" | "joined" => self.spelled_form(name, arguments),
            "variant_get" | "try_variant_get" => self.variant_get(arguments, name.starts_with("try_")),

            "array" => self
                .unify(arguments, Text::Yields)
                .map(|(items, common)| self.apply(Operation::Array, items, DataType::array(common))),
            "map" => self.map(arguments),
            // The parser takes any other call of it for a literal.
            "struct" if arguments.len() == 1 && arguments[0].data_type.is_struct() => Ok(arguments.remove(0)),
            "struct" => refuse!(Unsupported, "Levee takes `*` in a struct only alone."),
            "row" => self.record(arguments),
            "named_struct" => self.named_struct(arguments),
            "get_field" => arguments
                .split_off(1)
                .into_iter()
                .try_fold(arguments.remove(0), |parent, key| self.subscript(parent, key)),
            "size" => self.apply_named(name, arguments, DataType::Int),
            "array_lower" => self.lower_bound(arguments),
            "_pg_expandarray" => self.with_positions(arguments.remove(0)),
            "arrays_zip" => self.zipped(arguments),
            "series" => self.series(arguments),
            _ => refuse!(Internal, "Levee has no code for `{name}`."),
        }
    }

    fn null_if(&mut self, arguments: Vec<Typed>) -> Result<Typed> {
        let common = self.common(&arguments, Text::Yields)?;
        self.once(arguments, |binder, values| {
            let differ = binder.compare(values[0].clone(), Comparison::Equal, values[1].clone())?.is_not_true();
            let value = binder.cast(values[0].clone(), &common)?;
            Ok(if common == DataType::Void {
                value
            } else {
                Typed::new(binder.executor.fold(when(differ, value.expr)), common)
            })
        })
    }

    /// `greatest` or `least`, which pass over NULLs.
    fn outermost(&mut self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let (mut values, common) = self.unify(arguments, Text::Yields)?;
        if common != DataType::Void
            && self.key(values[0].clone(), Use::Order)?.expr == values[0].expr
            && !common.is_float()
            && !common.is_nested()
            && common != DataType::Interval
        {
            return self.library_call(name, values, Some(common));
        }
        let beats = if name == "greatest" { Comparison::Greater } else { Comparison::Less };
        values.split_off(1).into_iter().try_fold(values.remove(0), |best, next| {
            self.once(vec![next, best], |binder, pair| {
                let wins = binder.compare(pair[0].clone(), beats, pair[1].clone())?.or(pair[1].expr.clone().is_null());
                binder.choose(vec![wins], pair)
            })
        })
    }

    /// The `ceil` or `floor` of a decimal has no places, and may need one more digit.
    fn whole(&mut self, name: &str, value: Typed) -> Result<Typed> {
        let DataType::Decimal(precision, scale @ 1..) = value.data_type else { return Ok(value) };
        let result = DataType::Decimal(precision - scale + 1, 0);
        self.once(vec![value], |binder, values| {
            let nearest = binder.cast(values[0].clone(), &result)?;
            let (short, step) = if name == "ceil" { (Comparison::Less, 1) } else { (Comparison::Greater, -1) };
            let falls_short = binder.compare(nearest.clone(), short, values[0].clone())?;
            let step = binder.choose(vec![falls_short], vec![Typed::int(step), Typed::int(0)])?;
            let whole = binder.arithmetic(nearest, Arithmetic::Add, step)?;
            binder.cast(whole, &result)
        })
    }

    fn postgres_type(&mut self, value: &Typed) -> Result<Typed> {
        let label = if let Origin::Column(column) = &value.origin { column.label } else { None };
        let oid = label.map_or(type_oid(&value.data_type), |Label { type_oid, .. }| type_oid);
        self.object(Typed::long(oid.into()), Object::Type, IfMissing::Refuse)
    }

    /// A cast to another value's type, or to the Levee type that holds an Arrow type.
    fn cast_like(&mut self, name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
        let to = if name.starts_with("arrow_") {
            let written = constant_text(&arguments[1], "The type")?;
            value_type(
                &written.parse::<ArrowType>().map_err(|_| error!(UnsupportedType, "Arrow has no type {written}."))?,
            )?
        } else {
            arguments[1].data_type.clone()
        };
        if name.contains("try_") {
            self.try_cast(arguments.remove(0), &to)
        } else {
            self.cast(arguments.remove(0), &to)
        }
    }

    fn sleep(&self, seconds: Typed) -> Typed {
        let interrupt = self.executor.interrupt.clone();
        let body = move |call: &Call<'_>| {
            let total =
                call.arguments[0].as_primitive::<Float64Type>().iter().flatten().map(|each| each.max(0.0)).sum();
            interrupt.wait_for(async {
                tokio::time::sleep(Duration::try_from_secs_f64(total).unwrap_or(Duration::MAX)).await;
                Ok(Arc::new(StringArray::from(vec![""; call.rows])) as _)
            })
        };
        Typed::new(
            closure("pg_sleep", ArrowType::Utf8, Volatility::Volatile, body).call(vec![seconds.expr]),
            DataType::String,
        )
    }

    /// A part of a date or a time that is always whole is an INT. Those of an interval are DOUBLEs.
    fn date_part(&mut self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let result = match arguments[0].constant_text().map(|part| (part, Unit::named(part))) {
            Some((part, None)) => refuse!(InvalidValue, "Dates and times have no part `{part}`."),
            _ if arguments[1].data_type == DataType::Interval => DataType::Double,
            Some((_, Some(Unit::Second))) if name == "extract" => DataType::Decimal(17, 6),
            None | Some((_, Some(Unit::Epoch | Unit::Julian | Unit::Second | Unit::Millisecond))) => DataType::Double,
            Some((_, Some(Unit::Nanosecond))) => DataType::Long,
            Some(_) => DataType::Int,
        };
        let part = self.apply_named("date_part", arguments, DataType::Double)?;
        self.cast(part, &result)
    }

    /// These functions print a value as a client would get it, so a CHAR keeps its padding and true is `t`.
    fn text_of(&mut self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let print = |value: Typed| match self.presented(value)? {
            text if text.data_type.is_text() => Ok(text),
            flag if flag.data_type == DataType::Boolean && name.starts_with("quote_") => {
                self.cast(flag, &DataType::String)
            }
            null if null.data_type == DataType::Void => self.cast(null, &DataType::String),
            other => self.apply_named("postgres_text", [other], DataType::String),
        };
        let texts = arguments.into_iter().map(print).collect::<Result<Vec<_>>>()?;
        if name.starts_with("concat") {
            self.library_call(name, texts, Some(DataType::String))
        } else {
            self.apply_named(name, texts, DataType::String)
        }
    }

    fn map(&mut self, arguments: Vec<Typed>) -> Result<Typed> {
        let (keys, values) = pairs("map", arguments)?;
        let ((keys, key), (values, value)) = (self.unify(keys, Text::Wins)?, self.unify(values, Text::Wins)?);
        Ok(self.apply(Operation::Map, in_turn(keys, values), DataType::map(key, value)))
    }

    fn record(&mut self, fields: Vec<Typed>) -> Result<Typed> {
        let fields = fields.into_iter().map(|field| self.presented(field)).collect::<Result<Vec<_>>>()?;
        let record = DataType::record(fields.iter().map(|field| field.data_type.clone()));
        Ok(self.apply(Operation::Struct, fields, record))
    }

    fn named_struct(&mut self, arguments: Vec<Typed>) -> Result<Typed> {
        let (names, values) = pairs("named_struct", arguments)?;
        let names = names
            .iter()
            .map(|name| constant_text(name, "A field's name").map(str::to_owned))
            .collect::<Result<Vec<_>>>()?;
        self.make_struct(names.into_iter().zip(values).collect())
    }

    /// The first subscript in a dimension, if the array has that dimension.
    fn lower_bound(&mut self, arguments: Vec<Typed>) -> Result<Typed> {
        let first = i32::try_from(self.first_subscript(&arguments[0].data_type)).unwrap_or(1);
        let length = self.call("array_length", arguments)?;
        Ok(Typed::new(self.executor.fold(when(Expr::is_not_null(length.expr), lit(first))), DataType::Int))
    }

    /// As on Databricks, a field is named for its column, or else for its position from 0.
    fn zipped(&mut self, arrays: Vec<Typed>) -> Result<Typed> {
        let field = |(position, array): (usize, &Typed)| {
            let name =
                if let Origin::Column(column) = &array.origin { column.name.clone() } else { position.to_string() };
            Field::new(name, array.data_type.element().cloned().unwrap_or(DataType::Void))
        };
        let result = DataType::array(DataType::Struct(arrays.iter().enumerate().map(field).collect()));
        self.library_call("arrays_zip", arrays, Some(result))
    }

    fn with_positions(&mut self, array: Typed) -> Result<Typed> {
        let fields = [("x", array.data_type.element().cloned().unwrap_or(DataType::Void)), ("n", DataType::Int)];
        let pair = DataType::Struct(fields.into_iter().map(|(name, data_type)| Field::new(name, data_type)).collect());
        self.apply_named("with_positions", [array], DataType::array(pair))
    }

    /// From a start to a stop by a step, all integers or decimals.
    fn series(&mut self, arguments: Vec<Typed>) -> Result<Typed> {
        let element = match self.common(arguments.iter().chain([&Typed::long(0)]), Text::Yields)? {
            exact if exact.digits().is_some() => exact,
            other => refuse!(TypeMismatch, "A series is of integers or decimals, not {other}."),
        };
        let bounds = arguments.into_iter().map(|bound| self.cast(bound, &element)).collect::<Result<Vec<_>>>()?;
        self.apply_named("series", bounds, DataType::array(element))
    }
}
