//! One call of a function, on a batch of rows.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListBuilder, StringBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType as ArrowType, Float64Type, Int32Type, Int64Type, IntervalMonthDayNano};
use arrow::datatypes::{IntervalMonthDayNanoType, TimestampMicrosecondType};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Operator, ScalarFunctionArgs};
use levee_error::Result;
use levee_memory::{Share, out_of_memory};
use levee_values::Zone;
use serde::{Deserialize, Serialize};

use crate::error::external;

/// The body of a function.
pub(super) type Body = fn(&Call<'_>) -> Result<ArrayRef>;

/// A constant of up to so many bytes is repeated for each row without a look at the memory that is left.
const SMALL_CONSTANT: usize = 1024;

/// Refuses to make values of so many bytes for one batch of rows, if the memory limit or Arrow has no room for them.
pub(super) fn check_room(bytes: usize) -> Result<()> {
    const ALWAYS_FITS: usize = 1 << 20;
    match bytes {
        ..ALWAYS_FITS => Ok(()),
        _ if i32::try_from(bytes).is_err() => Err(out_of_memory("A function's values for a batch of rows pass 2 GiB.")),
        _ => Share::unqueued().reservation().try_grow(bytes, "a function's values"),
    }
}

/// Makes something of a text argument, again only when the text changes. Mostly it is a constant.
pub(super) struct Cached<T>(Option<(String, T)>);

impl<T> Cached<T> {
    pub(super) fn new() -> Self {
        Self(None)
    }

    pub(super) fn get(&mut self, text: &str, make: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        let entry = match self.0.take() {
            Some(entry) if entry.0 == text => entry,
            _ => (text.to_owned(), make(text)?),
        };
        Ok(&self.0.insert(entry).1)
    }
}

/// What a function's body is given. The arguments have exactly the types of the function's signature.
#[derive(Debug)]
pub struct Call<'a> {
    /// One array for each argument, all of `rows` values.
    pub arguments: &'a [ArrayRef],
    /// How many values the body must give.
    pub rows: usize,
    /// The type of those values.
    pub result: &'a ArrowType,
    /// The connection's time zone.
    pub zone: &'a Zone,
}

impl Call<'_> {
    /// Runs a body for DataFusion. With constant arguments it runs once, unless it `varies` from row to row.
    pub(crate) fn run(
        call: &ScalarFunctionArgs,
        varies: bool,
        body: impl FnOnce(&Call<'_>) -> Result<ArrayRef>,
    ) -> datafusion::common::Result<ColumnarValue> {
        let constant = !varies && call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let rows = if constant { 1 } else { call.number_rows };
        let repeated = call.args.iter().filter_map(|argument| match argument {
            ColumnarValue::Scalar(value) => Some(value.size()).filter(|bytes| *bytes > SMALL_CONSTANT),
            ColumnarValue::Array(_) => None,
        });
        check_room(repeated.sum::<usize>().saturating_mul(rows)).map_err(external)?;
        let arguments = call.args.iter().map(|argument| argument.to_array(rows)).collect::<Result<Vec<_>, _>>()?;
        let zone = Zone::known(call.config_options.execution.time_zone.as_deref().unwrap_or("UTC"));
        let values = body(&Call { arguments: &arguments, rows, result: call.return_type(), zone: &zone });
        match values.map_err(external)? {
            value if constant => ScalarValue::try_from_array(&value, 0).map(ColumnarValue::Scalar),
            values => Ok(ColumnarValue::Array(values)),
        }
    }

    /// The rows in which some argument is NULL.
    pub(super) fn nulls(&self) -> Option<NullBuffer> {
        self.arguments.iter().fold(None, |nulls, next| NullBuffer::union(nulls.as_ref(), next.logical_nulls().as_ref()))
    }

    /// Computes a value for each row, or NULL where any argument is NULL.
    pub(super) fn map<A, T>(&self, mut value: impl FnMut(usize) -> Result<Option<T>>) -> Result<ArrayRef>
    where
        A: Array + FromIterator<Option<T>> + 'static,
    {
        let nulls = self.nulls();
        let row = |row| if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { Ok(None) } else { value(row) };
        Ok(Arc::new((0..self.rows).map(row).collect::<Result<A>>()?))
    }

    /// The same for arrays of texts.
    pub(super) fn lists<T: AsRef<str>>(
        &self,
        mut items: impl FnMut(usize) -> Result<Option<Vec<Option<T>>>>,
    ) -> Result<ArrayRef> {
        let (mut lists, nulls) = (ListBuilder::new(StringBuilder::new()), self.nulls());
        for row in 0..self.rows {
            lists.append_option(if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                None
            } else {
                items(row)?
            });
        }
        Ok(Arc::new(lists.finish()))
    }

    /// A text that may be NULL.
    pub(super) fn nullable_text(&self, argument: usize, row: usize) -> Option<&str> {
        self.arguments[argument].is_valid(row).then(|| self.text(argument, row))
    }

    /// The elements of an array of texts.
    pub(super) fn texts(&self, argument: usize, row: usize) -> Vec<Option<&str>> {
        let lists = self.arguments[argument].as_list::<i32>();
        let (items, ends) = (lists.values().as_string::<i32>(), lists.value_offsets());
        (ends[row] as usize..ends[row + 1] as usize).map(|at| items.is_valid(at).then(|| items.value(at))).collect()
    }

    pub(super) fn flag(&self, argument: usize, row: usize) -> bool {
        self.arguments[argument].as_boolean().value(row)
    }

    pub(super) fn text(&self, argument: usize, row: usize) -> &str {
        self.arguments[argument].as_string::<i32>().value(row)
    }

    pub(super) fn bytes(&self, argument: usize, row: usize) -> &[u8] {
        self.arguments[argument].as_binary::<i32>().value(row)
    }

    pub(super) fn int(&self, argument: usize, row: usize) -> i32 {
        self.arguments[argument].as_primitive::<Int32Type>().value(row)
    }

    pub(super) fn long(&self, argument: usize, row: usize) -> i64 {
        self.arguments[argument].as_primitive::<Int64Type>().value(row)
    }

    pub(super) fn double(&self, argument: usize, row: usize) -> f64 {
        self.arguments[argument].as_primitive::<Float64Type>().value(row)
    }

    pub(super) fn micros(&self, argument: usize, row: usize) -> i64 {
        self.arguments[argument].as_primitive::<TimestampMicrosecondType>().value(row)
    }

    pub(super) fn interval(&self, argument: usize, row: usize) -> IntervalMonthDayNano {
        self.arguments[argument].as_primitive::<IntervalMonthDayNanoType>().value(row)
    }
}

/// `+`, `-`, `*`, `/` or `%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

/// `=`, `<>`, `<`, `<=`, `>` or `>=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// The comparison that is true where this one is false.
    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
        }
    }

    /// DataFusion's operator for it.
    pub fn operator(self) -> Operator {
        match self {
            Self::Equal => Operator::Eq,
            Self::NotEqual => Operator::NotEq,
            Self::Less => Operator::Lt,
            Self::LessOrEqual => Operator::LtEq,
            Self::Greater => Operator::Gt,
            Self::GreaterOrEqual => Operator::GtEq,
        }
    }

    /// Whether it holds of two values that are in this order.
    pub(crate) fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

/// The word in `x = ANY (…)` or `x > ALL (…)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Quantifier {
    Any,
    All,
}
