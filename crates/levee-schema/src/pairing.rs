//! Which part of one type fills which of another. For two schemas of one table, physical names tell that.

use serde::{Deserialize, Serialize};

use crate::{DataType, Field};

/// How a value becomes one of the target's type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    /// Cast it whole.
    Cast,
    /// Both are structs, arrays or maps: for each part of the target, where it comes from.
    Parts(Vec<Source>),
}

/// The position of a source part and its shape, or nothing if the target part is not supplied.
pub type Source = Option<(usize, Shape)>;

/// For each field of `to`, the field of `from` that is the same stored column, and so on inside both.
pub fn pair_columns(from: &[Field], to: &[Field]) -> Vec<Source> {
    let source = |(position, field): (usize, &Field)| {
        let in_place = from.get(position).is_some_and(|other| other.is_same_column(field)).then_some(position);
        let index = in_place.or_else(|| from.iter().position(|other| other.is_same_column(field)))?;
        Some((index, pair_parts(&from[index].data_type, &field.data_type)))
    };
    to.iter().enumerate().map(source).collect()
}

/// How a column's values under one of its types become those under another.
pub fn pair_parts(from: &DataType, to: &DataType) -> Shape {
    if from.nests_like(to) { Shape::Parts(pair_columns(from.parts(), to.parts())) } else { Shape::Cast }
}

/// The field among `fields` that is the same stored column.
pub(crate) fn counterpart<'a>(fields: &'a [Field], field: &Field) -> Option<&'a Field> {
    fields.iter().find(|other| other.is_same_column(field))
}
