//! The one type that several values take: the branches of a CASE, the sides of a UNION, the items of an array.
//!
//! [`common_type`] is the table. What is added here concerns how the values were written: NULL, a parameter and a
//! string have no type of their own, and take that of the others.

use levee_error::{Result, error};
use levee_schema::{DataType, common_type};

use super::number::number;
use crate::binder::Binder;
use crate::typed::{Origin, Typed};

/// What happens when text meets a number, a date or another scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Text {
    /// All become text. So do CASE, UNION and VALUES, unless it is a literal that reads as the other type.
    Wins,
    /// The text is read as the other type. So do comparisons and functions.
    Yields,
}

/// Two decimals that need more than 38 digits keep their places, and a value that then does not fit is refused.
fn wider(a: &DataType, b: &DataType) -> Result<DataType> {
    let widest = || Some(DataType::Decimal(DataType::MAX_PRECISION, a.digits()?.1.max(b.digits()?.1)));
    common_type(a, b).or_else(widest).ok_or_else(|| error!(TypeMismatch, "The types {a} and {b} have none in common."))
}

impl Binder<'_> {
    pub(crate) fn common<'v>(&self, values: impl IntoIterator<Item = &'v Typed>, rule: Text) -> Result<DataType> {
        let (mut common, mut text, mut untyped) = (DataType::Void, DataType::Void, Vec::new());
        for value in values {
            match &value.origin {
                Origin::Text | Origin::TextParameter | Origin::Parameter(_) => untyped.push(value),
                _ if value.data_type.is_text() => text = wider(&text, &value.data_type)?,
                _ if value.data_type == common => {}
                _ => common = wider(&common, &value.data_type)?,
            }
        }
        match (&common, &text) {
            (DataType::Void, _) => Ok(if untyped.is_empty() { text } else { DataType::String }),
            (_, DataType::Void) => {
                untyped.into_iter().try_fold(common, |common, value| self.with_literal(common, value, rule))
            }
            _ if common.is_nested() => wider(&common, &text),
            (DataType::Binary, _) => Ok(common),
            _ if rule == Text::Wins => Ok(DataType::String),
            (DataType::Reg(_), _) => Ok(common),
            _ if common.integer_digits().is_some() => Ok(DataType::Long),
            _ => Ok(if common.is_number() { DataType::Double } else { common }),
        }
    }

    /// A string is not rounded to fit a number's type.
    fn with_literal(&self, common: DataType, literal: &Typed, rule: Text) -> Result<DataType> {
        let (Origin::Text, Some(text), Some(written)) = (&literal.origin, literal.constant_text(), literal.constant())
        else {
            return Ok(common);
        };
        if let (Some(_), Ok(value)) = (common.digits(), number(text.trim())) {
            return if self.fitted(&value, &common).is_some() { Ok(common) } else { wider(&common, &value.data_type) };
        }
        let reads = || written.to_array().is_ok_and(|text| levee_values::cast(&text, &self.arrow(&common)).is_ok());
        let may_stay_text = rule == Text::Wins
            && !self.lexical.dialect.has_postgres_functions
            && (common.is_number() || common.is_temporal() || common == DataType::Boolean);
        Ok(if may_stay_text && !reads() { DataType::String } else { common })
    }

    /// The values under their common type, and that type.
    pub(crate) fn unify(&mut self, values: Vec<Typed>, rule: Text) -> Result<(Vec<Typed>, DataType)> {
        let common = self.common(&values, rule)?;
        let values = values.into_iter().map(|value| {
            let value = self.as_number_for(value, &common);
            self.cast(value, &common)
        });
        Ok((values.collect::<Result<_>>()?, common))
    }

    /// A constant string that meets an integer or a decimal is the number that it spells, if it spells one.
    pub(super) fn as_number_for(&self, value: Typed, other: &DataType) -> Typed {
        let text = value.constant_text().filter(|_| value.is_untyped_text() && other.digits().is_some());
        text.and_then(|text| number(text.trim()).ok()).unwrap_or(value)
    }
}
