//! Levee's own functions, as data.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};
use datafusion::logical_expr::{TypeSignature, Volatility};
use levee_error::{Result, refuse};
use levee_schema::{DataType, Shape};
use levee_values::{Zone, arrow_type};
use serde::{Deserialize, Serialize};

use super::call::{Arithmetic, Body, Call, Comparison};
use super::{arithmetic, arrays, bytes, cast, compare, dates, hash, intervals, json, math, nested, ordered};
use super::{patterns, spelling, text, variant};

/// A computation on values whose types the binder has settled. Each fails where a result would wrap or be cut.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operation {
    /// The value under the result's type.
    Cast,
    /// The same, with NULL where that fails.
    TryCast,
    /// A table's value as an earlier shape of the table has it. Text may have a greatest length there.
    Narrow(Shape, Option<u32>),
    /// Text in Postgres's notation, such as `{1,2}` or `\x00ff`, as a value.
    Parse,
    /// Text cut or padded to a CHAR of this length.
    Pad(u32),
    /// Text without its trailing spaces.
    Unpad,
    /// The same integer or decimal in a [wider](Self::widened) decimal of the same scale.
    Widen,
    /// Text, once it is known to be JSON.
    Json,
    /// JSON text with one spelling for each value.
    Jsonb,
    /// Text as a `uuid`.
    Uuid,
    /// Two numbers of one type, two decimals, or dates, times and intervals.
    Arithmetic(Arithmetic),
    /// `-x`
    Negate,
    /// `||` on two strings or two binary values.
    Concatenate,
    /// A value that compares bit by bit as its argument does in SQL: a float, an interval or a `jsonb`.
    Key,
    /// `x <comparison> ANY (array)`
    Any(Comparison),
    /// The first argument that is not NULL. All are evaluated.
    Coalesce,
    /// A struct's field by its position. Of an array of structs, the array of that field.
    Field(usize),
    /// A struct of the arguments.
    Struct,
    /// An array of the arguments.
    Array,
    /// A map of the arguments, which are keys and values in turn.
    Map,
    /// An array's element, counted from 1, or a map's value. What is not there is NULL.
    Element,
    /// An array's element by its position from 0. One that is not there is an error.
    Subscript,
    /// The elements of an array from one position to another.
    Slice,
    /// The value of a scalar subquery, from the number of its rows and the value in the first.
    OnlyRow,
    /// The function that SQL knows by this name.
    Named(String),
}

static NAMED: LazyLock<HashMap<&str, Body>> = LazyLock::new(|| {
    let tables = [
        arrays::FUNCTIONS,
        bytes::FUNCTIONS,
        dates::FUNCTIONS,
        intervals::FUNCTIONS,
        hash::FUNCTIONS,
        nested::FUNCTIONS,
        ordered::FUNCTIONS,
        spelling::FUNCTIONS,
        math::FUNCTIONS,
        patterns::FUNCTIONS,
        text::FUNCTIONS,
        variant::FUNCTIONS,
    ];
    tables.into_iter().chain(json::FUNCTIONS).flatten().copied().collect()
});

impl Operation {
    /// The function of this name, if Levee has its own.
    pub fn named(name: &str) -> Option<Self> {
        NAMED.contains_key(name).then(|| Self::Named(name.to_owned()))
    }

    /// A BIGINT or a decimal as a decimal that holds any such value, perhaps in 256 bits. Arrow's cast checks each.
    pub fn widened(value: Expr, to: arrow::datatypes::DataType) -> Expr {
        let name = format!("widen_{to}").to_lowercase();
        ScalarUDF::from(Primitive { name, operation: Self::Widen, result: to }).call(vec![value])
    }

    /// A call that gives values of the type `result`.
    pub fn call(self, arguments: Vec<Expr>, result: &DataType, zone: &Zone) -> Expr {
        let label = match &self {
            Self::Named(name) => name.clone(),
            Self::Arithmetic(arithmetic) => format!("{arithmetic:?}"),
            other => format!("{other:?}").replace('(', "_").replace(')', ""),
        };
        // A worker finds a function by its name, so the name tells all.
        let name = format!("{}_{result:#}", label.to_lowercase());
        let function = ScalarUDF::from(Primitive { name, operation: self, result: arrow_type(result, zone) });
        Expr::ScalarFunction(datafusion::logical_expr::expr::ScalarFunction::new_udf(Arc::new(function), arguments))
    }

    /// The operation and its arguments, if the expression is a call of one.
    pub fn of(expression: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expression else { return None };
        Primitive::of(&call.func).map(|primitive| (&primitive.operation, &call.args[..]))
    }

    fn evaluate(&self, call: &Call<'_>) -> Result<ArrayRef> {
        match self {
            Self::Cast => cast::cast(call),
            Self::TryCast => cast::try_cast(call),
            Self::Narrow(shape, length) => cast::narrow(call, shape, *length),
            Self::Parse => cast::parse(call),
            Self::Pad(length) => text::pad(call, *length),
            Self::Unpad => text::unpad(call),
            Self::Widen => super::decimal::widen(call),
            Self::Json => json::validate(call),
            Self::Jsonb => json::normalize(call),
            Self::Uuid => call.map::<StringArray, _>(|row| levee_values::uuid_text(call.text(0, row)).map(Some)),
            Self::Arithmetic(operator) => arithmetic::binary(call, *operator),
            Self::Negate => arithmetic::negate(call),
            Self::Concatenate => text::concatenate(call),
            Self::Key => compare::key(call),
            Self::Any(comparison) => compare::any(call, *comparison),
            Self::Coalesce => compare::coalesce(call),
            Self::Field(index) => nested::field(&call.arguments[0], *index, call.result),
            Self::Struct => nested::make_struct(call),
            Self::Array => nested::make_array(call),
            Self::Map => nested::make_map(call),
            Self::Element => nested::element(call),
            Self::Subscript => nested::subscript(call),
            Self::Slice => arrays::slice(call),
            Self::OnlyRow => compare::only_row(call),
            Self::Named(name) => match NAMED.get(name.as_str()) {
                Some(body) => body(call),
                None => refuse!(Internal, "This server has no function `{name}`."),
            },
        }
    }
}

/// An [`Operation`] as DataFusion calls it, and as it travels to a worker.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Primitive {
    name: String,
    operation: Operation,
    #[serde(with = "crate::arrow_serde::data_type")]
    result: ArrowType,
}

impl Primitive {
    pub(crate) fn of(function: &ScalarUDF) -> Option<&Self> {
        (function.inner().as_ref() as &dyn std::any::Any).downcast_ref()
    }
}

impl ScalarUDFImpl for Primitive {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        static ANYTHING: LazyLock<Signature> = LazyLock::new(|| {
            Signature::one_of(vec![TypeSignature::VariadicAny, TypeSignature::Nullary], Volatility::Immutable)
        });
        &ANYTHING
    }

    fn return_type(&self, _: &[ArrowType]) -> datafusion::common::Result<ArrowType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        Call::run(&call, false, |call| self.operation.evaluate(call))
    }
}
