//! Reaching into a VARIANT: `v:a.b[0]` and `variant_get`.

use levee_error::{Result, error, refuse};
use levee_schema::DataType;
use levee_sql::tree::{Expr as Sql, JsonPathElem, Value};
use levee_values::VariantPath;

use crate::binder::Binder;
use crate::typed::Typed;

/// One step of a path, as `variant_get` spells it.
fn spelled(step: &JsonPathElem) -> Result<String> {
    let key = match step {
        JsonPathElem::Dot { key, .. } => key.clone(),
        JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => match key {
            Sql::Value(literal) if let Value::Number(digits, _) = &literal.value => return Ok(format!("[{digits}]")),
            Sql::Value(literal) if let Some(key) = literal.value.clone().into_string() => key,
            other => refuse!(Unsupported, "A path into a VARIANT takes a number or a string in brackets, not {other}."),
        },
    };
    let quote = ["'", "\""].into_iter().find(|quote| !key.contains(&format!("{quote}]")));
    quote
        .map(|quote| format!("[{quote}{key}{quote}]"))
        .ok_or_else(|| error!(InvalidVariantPath, "No path has the key {key}."))
}

impl Binder<'_> {
    pub(super) fn variant_path(&mut self, whole: &Sql, steps: &[JsonPathElem]) -> Result<Typed> {
        let whole = self.expression(whole)?;
        if !matches!(whole.data_type, DataType::Variant | DataType::Void) {
            return Err(error!(TypeMismatch, "A path after a colon reaches into a VARIANT, not {}.", whole.data_type)
                .with_hint("For JSON text, write parse_json(text):key."));
        }
        let path = steps.iter().map(spelled).collect::<Result<String>>()?;
        self.call("variant_get", vec![whole, Typed::text(&format!("${path}"))])
    }

    /// The arguments are a VARIANT, a path, and perhaps the name of a type.
    pub(crate) fn variant_get(&mut self, mut arguments: Vec<Typed>, tries: bool) -> Result<Typed> {
        arguments[1].constant_text().map(VariantPath::parse).transpose()?;
        let to = match arguments.split_off(2).first().map(Typed::constant_text) {
            None => DataType::Variant,
            Some(None) => refuse!(TypeMismatch, "The type must be a constant string."),
            Some(Some(name)) => levee_sql::parse_type(name)?.plain(),
        };
        let part = self.apply_named("variant_part", arguments, DataType::Variant)?;
        if tries && to != DataType::Variant { self.try_cast(part, &to) } else { self.cast(part, &to) }
    }
}
