//! Choosing among a function's signatures.
//!
//! Each argument costs something to bring to its parameter's type: nothing if it has that type, little if it widens, and
//! more if text must be parsed or a value printed. The cheapest signature wins, and of two that tie, the first.

use levee_error::{Error, Result, error};
use levee_schema::DataType;

use super::registry::Function;
use super::signature::{Pattern, Signature};
use crate::binder::Binder;
use crate::typed::{Origin, Typed};
use crate::types::Text;

const EXACT: u32 = 0;
const WIDENED: u32 = 1;
const ROUNDED: u32 = 2;
const NARROWED: u32 = 3;
const PARSED: u32 = 4;
const PRINTED: u32 = 6;
const ANYTHING: u32 = 8;

/// A call whose arguments have their parameters' types.
pub(super) struct Resolved {
    pub signature: &'static Signature,
    pub arguments: Vec<Typed>,
    /// Nothing if the implementation decides.
    pub result: Option<DataType>,
}

/// What `T` and `moment` stand for in one call.
struct Variables {
    common: DataType,
    moment: DataType,
}

impl Binder<'_> {
    pub(super) fn resolve(
        &mut self,
        name: &str,
        function: &'static Function,
        arguments: Vec<Typed>,
    ) -> Result<Resolved> {
        let candidates = function.overloads.iter().filter_map(|signature| {
            let patterns: Vec<_> = signature.patterns(arguments.len())?.collect();
            let variables = self.variables(&patterns, &arguments)?;
            let fit = |(pattern, value): (&&Pattern, &Typed)| {
                fit(pattern, &value.data_type, value.is_untyped_text(), &variables)
            };
            let (costs, types): (Vec<u32>, Vec<_>) = patterns.iter().zip(&arguments).map(fit).collect::<Option<_>>()?;
            Some((
                costs.into_iter().sum::<u32>(),
                result(&signature.result, &patterns, &types, &variables),
                signature,
                types,
            ))
        });
        let (_, result, signature, types) =
            candidates.min_by_key(|(cost, ..)| *cost).ok_or_else(|| mismatch(name, function, &arguments))?;
        // A value that needs no cast stays as it was written.
        let cast =
            |(value, to): (Typed, DataType)| if value.data_type == to { Ok(value) } else { self.cast(value, &to) };
        let arguments: Vec<_> = arguments.into_iter().zip(types).map(cast).collect::<Result<_>>()?;
        let defaults: Vec<_> =
            signature.parameters.iter().skip(arguments.len()).map_while(|next| next.default.as_ref()).collect();
        if defaults.is_empty() {
            return Ok(Resolved { signature, arguments, result });
        }
        let defaults =
            defaults.into_iter().map(|default| self.by_definition(default, Vec::new())).collect::<Result<_>>()?;
        self.resolve(name, function, [arguments, defaults].concat())
    }

    fn variables(&self, patterns: &[&Pattern], arguments: &[Typed]) -> Option<Variables> {
        let in_places_of = |variable: Pattern| {
            let value = move |(pattern, value): (&&Pattern, &Typed)| match pattern {
                Pattern::Array(element) if **element == variable && value.is_untyped_text() => {
                    Some(Typed { origin: Origin::TextParameter, ..value.clone() })
                }
                Pattern::Array(element) if **element == variable => {
                    Some(Typed::new(Default::default(), value.data_type.element()?.clone()))
                }
                _ => (**pattern == variable).then(|| value.clone()),
            };
            self.common(&patterns.iter().zip(arguments).filter_map(value).collect::<Vec<_>>(), Text::Yields).ok()
        };
        let is_wall_clock = matches!(in_places_of(Pattern::Moment)?, DataType::Date | DataType::TimestampNtz);
        let moment = if is_wall_clock { DataType::TimestampNtz } else { DataType::Timestamp };
        Some(Variables { common: in_places_of(Pattern::Common)?, moment })
    }
}

/// What it costs to pass a value for a parameter, and the type that it then has.
fn fit(pattern: &Pattern, from: &DataType, is_literal: bool, variables: &Variables) -> Option<(u32, DataType)> {
    let converted = |to: DataType| Some((conversion(from, &to, is_literal)?, to));
    let is_open = from.is_text() || *from == DataType::Void;
    match pattern {
        Pattern::Exact(to) => converted(to.clone()),
        Pattern::Any => Some((ANYTHING, from.clone())),
        Pattern::Common => Some((WIDENED, variables.common.clone())),
        Pattern::Moment => converted(variables.moment.clone()),
        Pattern::Number if from.is_number() => Some((WIDENED, from.plain())),
        Pattern::Integer if from.integer_digits().is_some() => Some((EXACT, from.plain())),
        Pattern::Decimal => matches!(from, DataType::Decimal(..)).then(|| (EXACT, from.clone())),
        Pattern::Number if is_open => converted(DataType::Double),
        Pattern::Integer if is_open => converted(DataType::Int),
        Pattern::Number | Pattern::Integer | Pattern::Lambda => None,
        Pattern::Map if *from == DataType::Void => Some((WIDENED, DataType::map(DataType::String, DataType::Void))),
        Pattern::Map => matches!(from, DataType::Map(_)).then(|| (EXACT, from.clone())),
        Pattern::Array(element) => {
            let (cost, element) = match from.element() {
                Some(own) => fit(element, own, false, variables)?,
                None if is_literal => fit(element, from, true, variables).map(|(cost, to)| (cost + PARSED, to))?,
                None if *from == DataType::Void => {
                    fit(element, from, false, variables).map(|(cost, to)| (cost + WIDENED, to))?
                }
                None => return None,
            };
            Some((cost, DataType::array(element)))
        }
    }
}

fn conversion(from: &DataType, to: &DataType, is_literal: bool) -> Option<u32> {
    use DataType::*;
    Some(match (from, to) {
        _ if from == to || *from == Void || from.is_text() && to.is_text() => EXACT,
        (Variant, _) | (_, Variant) => return None,
        _ if is_literal => ROUNDED,
        (Jsonb, Json) | (Json, Jsonb) | (Float, Double) | (Date, TimestampNtz) | (TimestampNtz, Timestamp) => WIDENED,
        (Byte | Short | Int | Oid | Reg(_), Long) | (Byte | Short, Int) | (Reg(_), Oid) => WIDENED,
        (Date, Timestamp) | (Timestamp, TimestampNtz) => ROUNDED,
        (_, Double) if from.is_number() => ROUNDED,
        (Long | Oid, Int) | (Byte | Short | Int | Long, Oid) | (Timestamp | TimestampNtz, Date) => NARROWED,
        _ if from.is_text() && *to != Float => PARSED,
        (_, String) if !from.is_nested() && *from != Binary => PRINTED,
        _ => return None,
    })
}

fn result(pattern: &Pattern, parameters: &[&Pattern], types: &[DataType], variables: &Variables) -> Option<DataType> {
    match pattern {
        Pattern::Exact(exact) => Some(exact.clone()),
        Pattern::Any | Pattern::Map | Pattern::Lambda => None,
        Pattern::Common => Some(variables.common.clone()),
        Pattern::Moment => Some(variables.moment.clone()),
        Pattern::Array(element) => result(element, parameters, types, variables).map(DataType::array),
        Pattern::Number | Pattern::Integer | Pattern::Decimal => {
            Some(types[parameters.iter().position(|parameter| *parameter == pattern)?].clone())
        }
    }
}

fn mismatch(name: &str, function: &Function, arguments: &[Typed]) -> Error {
    let given: Vec<_> = arguments.iter().map(|argument| argument.data_type.to_string()).collect();
    error!(TypeMismatch, "The function `{name}` does not take ({}).", given.join(", "))
        .with_hint(format!("Its signatures are {}.", function.signatures().join("; ")))
}
