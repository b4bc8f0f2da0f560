//! Comparing values.
//!
//! `=`, IN, BETWEEN, CASE, USING, GROUP BY, DISTINCT and ORDER BY all go through here, so they agree. Values are first
//! brought to one type, and then each is replaced by its *key*: a value that Arrow compares as SQL compares the original.
//!
//! A constant takes the column's type if that type has its value. So in `int_col = 5.0` the column stays as it is, and
//! its statistics can skip files.

use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::{Expr, SortExpr, binary_expr, cast};
use levee_error::{Result, error, refuse};
use levee_query::functions::{Comparison, Operation};
use levee_schema::{DataType, common_type};

use super::common::Text;
use crate::binder::Binder;
use crate::typed::{Ordered, Origin, Typed};

/// What a key is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Equality,
    Order,
}

impl Use {
    pub(crate) fn of(comparison: Comparison) -> Self {
        if matches!(comparison, Comparison::Equal | Comparison::NotEqual) { Self::Equality } else { Self::Order }
    }
}

impl Binder<'_> {
    pub(crate) fn compare(&mut self, left: Typed, comparison: Comparison, right: Typed) -> Result<Expr> {
        let [left, right] = self.pair_of_keys(left, right, Use::of(comparison))?;
        if matches!(left.1, ArrowType::List(_)) && Use::of(comparison) == Use::Order {
            // Arrow's own comparison puts a NULL element first, and its sort last.
            let keys = [left.0, right.0].map(|key| Typed::new(key, DataType::Void));
            let order = self.apply_named("array_order", keys, DataType::Int)?;
            return self.compare(order, comparison, Typed::int(0));
        }
        Ok(self.executor.fold(binary_expr(left.0, comparison.operator(), right.0)))
    }

    pub(crate) fn pair_of_keys(&mut self, left: Typed, right: Typed, purpose: Use) -> Result<[(Expr, ArrowType); 2]> {
        let (mut keys, arrow) = self.keys(vec![left, right], purpose)?;
        let right = keys.pop().unwrap_or_default();
        Ok([(keys.pop().unwrap_or_default(), arrow.clone()), (right, arrow)])
    }

    /// The keys by which these values compare with each other, and their type.
    pub(crate) fn keys(&mut self, values: Vec<Typed>, purpose: Use) -> Result<(Vec<Expr>, ArrowType)> {
        // A parameter is asked for in a type that holds the constants beside it too.
        if values.iter().any(|value| matches!(value.origin, Origin::Parameter(_))) {
            let wanted = self
                .common(&values, Text::Yields)
                .map(|common| if matches!(common, DataType::Reg(_)) { DataType::Oid } else { common })?;
            let indices = values
                .iter()
                .filter_map(|value| if let Origin::Parameter(index) = value.origin { Some(index) } else { None });
            indices.for_each(|index| self.parameters.infer(index, &wanted));
        }
        let values = self.with_constants_fitted(values)?;
        if let Some(wide) = beyond_38_digits(&values) {
            let widened = values.into_iter().map(|value| self.executor.fold(cast(value.expr, wide.clone())));
            return Ok((widened.collect(), wide));
        }
        let values = self.without_padding(values);
        let common = match self.common(&values, Text::Yields)? {
            DataType::Void => DataType::Boolean,
            // Text is the name of an object, and a parameter its number.
            DataType::Reg(_) if !values.iter().any(|value| value.data_type.is_text()) => DataType::Oid,
            common => common,
        };
        let (mut keys, mut arrow) = (Vec::with_capacity(values.len()), ArrowType::Null);
        for value in values {
            let value = self.cast(value, &common)?;
            let key = self.key(value, purpose)?;
            if keys.is_empty() {
                arrow = self.arrow(&key.data_type);
            }
            keys.push(key.expr);
        }
        Ok((keys, arrow))
    }

    fn with_constants_fitted(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let variables = || values.iter().filter(|value| value.constant().is_none());
        let typed = || values.iter().filter(|value| !value.is_untyped());
        let column = if variables().next().is_some() {
            self.common(variables(), Text::Yields)
        } else {
            self.common(typed(), Text::Yields)
        };
        let column = match column? {
            DataType::Reg(_) if !values.iter().any(Typed::is_untyped_text) => DataType::Oid,
            other => other,
        };
        let fit = |value: Typed| {
            let value = self.as_number_for(value, &column);
            let fitted = match (&column, &value.data_type) {
                (_, own) if *own == column || value.constant().is_none() => None,
                (DataType::Char(length), _) => self.padded(&value, *length),
                (DataType::Date, own) if own.is_temporal() => self.fitted(&value, &column),
                // Past 32 bits, two integers may round to one double.
                (DataType::Byte | DataType::Short | DataType::Int, DataType::Double | DataType::Float) => {
                    self.fitted(&value, &column)
                }
                (DataType::Long, DataType::Double | DataType::Float) => self.fitted(&value, &DataType::Int),
                (_, own) if own.digits().is_some() && column.digits().is_some() => self.fitted(&value, &column),
                _ => None,
            };
            fitted.unwrap_or(value)
        };
        Ok(values.into_iter().map(fit).collect())
    }

    /// A string as a CHAR column would hold it, if it fits.
    fn padded(&self, value: &Typed, length: u32) -> Option<Typed> {
        let text = value.constant_text().filter(|text| value.is_untyped_text() || !text.ends_with(' '))?;
        let fits = value.data_type.is_text() && text.trim_end_matches(' ').chars().count() <= length as usize;
        fits.then(|| self.apply(Operation::Pad(length), [value.clone()], DataType::Char(length)))
    }

    /// As in Postgres, a CHAR is compared without its padding, and so is a VARCHAR or a literal that meets one.
    fn without_padding(&self, values: Vec<Typed>) -> Vec<Typed> {
        let is_char = |value: &Typed| matches!(value.data_type, DataType::Char(_));
        let Some(first) = values.iter().find(|value| is_char(value)).map(|value| value.data_type.clone()) else {
            return values;
        };
        if values.iter().all(|value| value.data_type == first || value.data_type == DataType::Void) {
            return values;
        }
        let trims = |value: &Typed| match value.data_type {
            DataType::String => value.is_untyped_text() || self.lexical.dialect.keeps_padding,
            _ => value.data_type.is_text(),
        };
        let trim =
            |value: Typed| if trims(&value) { self.apply(Operation::Unpad, [value], DataType::String) } else { value };
        values.into_iter().map(trim).collect()
    }

    /// A value's key among others of its type.
    pub(crate) fn key(&mut self, value: Typed, purpose: Use) -> Result<Typed> {
        let data_type = &value.data_type.clone();
        let needs_key = |inner: &DataType| matches!(inner, DataType::Interval | DataType::Jsonb);
        let leaf = data_type.element().unwrap_or(data_type);
        let key = match leaf {
            DataType::Jsonb if purpose == Use::Order && leaf == data_type => {
                return self.apply_named("jsonb_order", [value], DataType::Binary);
            }
            _ if purpose == Use::Order
                && data_type.contains(&|inner| matches!(inner, DataType::Map(_) | DataType::Jsonb)) =>
            {
                refuse!(TypeMismatch, "Values of type {data_type} have no order.")
            }
            _ if data_type.contains(&|inner| *inner == DataType::Variant) => {
                return Err(error!(TypeMismatch, "Values of type {data_type} cannot be compared, sorted or grouped.")
                    .with_hint("Cast what a path leads to, as in v:price::int."));
            }
            DataType::Reg(_) if leaf == data_type => return self.cast(value, &DataType::Oid),
            DataType::Float | DataType::Double | DataType::Jsonb => leaf.clone(),
            DataType::Interval => DataType::Decimal(DataType::MAX_PRECISION, 0),
            _ if data_type.contains(&needs_key) => {
                refuse!(Unsupported, "Levee cannot compare values of type {data_type}.")
            }
            _ => return Ok(value),
        };
        Ok(self.apply(Operation::Key, [value], if leaf == data_type { key } else { DataType::array(key) }))
    }

    pub(crate) fn sort_keys(&mut self, order: &[Ordered]) -> Result<Vec<SortExpr>> {
        let mut keys = Vec::new();
        for Ordered { value, ascending, nulls_first } in
            order.iter().filter(|key| key.value.data_type != DataType::Void)
        {
            let key = self.key(value.clone(), Use::Order)?.expr;
            // NULLS FIRST or LAST is about the value. Inside it a NULL is always the greatest.
            if value.data_type.is_nested() && ascending == nulls_first {
                keys.extend([key.clone().is_null().sort(!nulls_first, false), key.sort(*ascending, !nulls_first)]);
            } else {
                keys.push(key.sort(*ascending, *nulls_first));
            }
        }
        Ok(keys)
    }
}

/// Exact numbers that no DECIMAL holds together are compared in 256 bits.
fn beyond_38_digits(values: &[Typed]) -> Option<ArrowType> {
    let mut types = values.iter().map(|value| &value.data_type).filter(|data_type| **data_type != DataType::Void);
    if types.clone().try_fold(DataType::Void, |common, next| common_type(&common, next)).is_some() {
        return None;
    }
    let scale = types.try_fold(0, |scale, next| Some(scale.max(next.digits()?.1)))?;
    Some(ArrowType::Decimal256(DataType::MAX_PRECISION * 2, scale.cast_signed()))
}
