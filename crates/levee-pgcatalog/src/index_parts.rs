//! The columns and expressions of an index, or of the one that stands for a unique key.

use levee_schema::{IndexPart, Key};

pub(crate) struct Part<'a> {
    /// Nothing for an expression.
    pub column: Option<&'a String>,
    pub form: IndexPart,
}

pub(crate) fn parts(key: &Key) -> Vec<Part<'_>> {
    let forms =
        key.index.as_ref().map_or_else(|| vec![IndexPart::default(); key.columns.len()], |index| index.parts.clone());
    let mut columns = key.columns.iter();
    forms
        .into_iter()
        .map(|form| Part { column: form.expression.is_none().then(|| columns.next()).flatten(), form })
        .collect()
}
