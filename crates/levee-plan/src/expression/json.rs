//! The operators of `json` and `jsonb`.

use levee_error::{Result, refuse};
use levee_schema::DataType;
use levee_sql::tree::BinaryOperator;

use crate::binder::Binder;
use crate::typed::Typed;

impl Binder<'_> {
    /// `->` and `#>`, or `->>` and `#>>`, which give text. A string is read as `json`.
    pub(super) fn json_part(&mut self, whole: Typed, operator: &BinaryOperator, step: Typed) -> Result<Typed> {
        use BinaryOperator::*;
        let whole = if whole.data_type.is_json() { whole } else { self.cast(whole, &DataType::Json)? };
        let by = match operator {
            HashArrow | HashLongArrow => DataType::array(DataType::String),
            _ if step.data_type.integer_digits().is_some() => DataType::Long,
            _ if step.data_type.is_text() || step.is_untyped() => DataType::String,
            _ => refuse!(TypeMismatch, "The operator {operator} takes a name or a position, not {}.", step.data_type),
        };
        let (result, step) = (whole.data_type.clone(), self.cast(step, &by)?);
        let name = if result == DataType::Jsonb && by == DataType::Long { "jsonb_element" } else { "json_part" };
        let part = self.apply_named(name, [whole, step], result)?;
        if matches!(operator, Arrow | HashArrow) {
            Ok(part)
        } else {
            self.apply_named("json_text", [part], DataType::String)
        }
    }

    /// Nothing if the operator means something else for these operands.
    pub(super) fn jsonb_operator(
        &mut self,
        left: &Typed,
        operator: &BinaryOperator,
        right: &Typed,
    ) -> Result<Option<Typed>> {
        use BinaryOperator::*;
        let is_jsonb = |value: &Typed| value.data_type == DataType::Jsonb;
        let is_either = is_jsonb(left) || is_jsonb(right);
        let are_both = is_either && [left, right].into_iter().all(|value| is_jsonb(value) || value.is_untyped());
        let name = match operator {
            Question => "jsonb_exists",
            QuestionPipe => "jsonb_exists_any",
            QuestionAnd => "jsonb_exists_all",
            HashMinus => "jsonb_delete_path",
            AtArrow if is_either => "jsonb_contains",
            ArrowAt if is_either => "jsonb_contained",
            StringConcat if are_both => "jsonb_concat",
            Minus if is_jsonb(left) => "jsonb_delete",
            _ => return Ok(None),
        };
        self.call(name, vec![left.clone(), right.clone()]).map(Some)
    }
}
