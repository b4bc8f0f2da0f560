//! Reaching into structs, arrays and maps: `s.a`, `m['k']`, `a[1]` and `a[2:3]`. And building a struct.

use levee_error::{Result, error, refuse, suggestion};
use levee_query::functions::{Arithmetic, Operation};
use levee_schema::{DataType, Field, find_by_any_name, find_field};
use levee_sql::tree::{AccessExpr, Expr as Sql, Subscript};

use super::column::dotted_name;
use crate::binder::{Binder, refuse_any};
use crate::typed::Typed;
use crate::types::Text;

impl Binder<'_> {
    pub(super) fn access_chain(&mut self, root: &Sql, chain: &[AccessExpr]) -> Result<Typed> {
        let member = |step: &AccessExpr| {
            if let AccessExpr::Dot(Sql::Identifier(name)) = step { Some(name.clone()) } else { None }
        };
        // In `t.items[1]` the parser's root is `t`.
        let (mut value, rest) = match root {
            Sql::Identifier(first) => {
                let names: Vec<_> = [first.clone()].into_iter().chain(chain.iter().map_while(member)).collect();
                (self.named_value(&names)?, &chain[names.len() - 1..])
            }
            other => (self.expression(other)?, chain),
        };
        for step in rest {
            value = match step {
                AccessExpr::Dot(Sql::Identifier(name)) => self.member(value, &name.value)?,
                AccessExpr::Dot(Sql::Value(name)) if let Some(name) = name.value.clone().into_string() => {
                    self.member(value, &name)?
                }
                AccessExpr::Dot(Sql::Function(call)) if let Some(names) = dotted_name(call) => {
                    names.iter().try_fold(value, |parent, name| self.member(parent, &name.value))?
                }
                AccessExpr::Dot(other) => refuse!(Syntax, "{other} is not the name of a field."),
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    let index = self.expression(index)?;
                    self.subscript(value, index)?
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride })
                    if self.lexical.dialect.counts_backwards =>
                {
                    let mut arguments = vec![value];
                    for (bound, open) in [(lower_bound, 1), (upper_bound, -1), (stride, 1)] {
                        arguments.push(bound.as_ref().map_or(Ok(Typed::long(open)), |bound| self.expression(bound))?);
                    }
                    self.call("array_slice", arguments)?
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    refuse_any([(stride.is_some(), "a step in a slice; use array_slice")])?;
                    self.slice(value, lower_bound.as_ref(), upper_bound.as_ref())?
                }
            };
        }
        Ok(value)
    }

    /// A struct's field, or a map's value. Of an array of structs, the array of that field.
    pub(crate) fn member(&mut self, parent: Typed, name: &str) -> Result<Typed> {
        if matches!(parent.data_type, DataType::Map(_)) {
            return self.subscript(parent, Typed::text(name));
        }
        let (position, field, data_type) = field_of(&parent.data_type, name)?;
        self.note_alias(field.alias_use(name));
        Ok(self.apply(Operation::Field(position), [parent], data_type))
    }

    /// Each field of a struct.
    pub(super) fn fields(&mut self, parent: &Typed) -> Vec<Typed> {
        let field =
            |(at, field): (usize, &Field)| self.apply(Operation::Field(at), [parent.clone()], field.data_type.clone());
        parent.data_type.parts().iter().enumerate().map(field).collect()
    }

    pub(crate) fn subscript(&mut self, collection: Typed, index: Typed) -> Result<Typed> {
        let (key, element) = match &collection.data_type {
            DataType::Map(parts) => return self.map_value(collection.clone(), index, parts),
            DataType::Array(element)
                if element.data_type.is_struct()
                    && index.is_untyped_text()
                    && let Some(name) = index.constant_text() =>
            {
                return self.member(collection, name);
            }
            DataType::Struct(_) if let Some(name) = index.constant_text() => return self.member(collection, name),
            DataType::Jsonb => {
                let step = self.cast(index, &DataType::String)?;
                return self.call("jsonb_extract_path", vec![collection, step]);
            }
            DataType::Array(_) if self.lexical.dialect.counts_backwards => {
                return self.call("array_element", vec![collection, index]);
            }
            DataType::Array(element) if self.lexical.dialect.checks_subscripts => {
                let (element, index) = (element.data_type.clone(), self.whole_subscript(index)?);
                return Ok(self.apply(Operation::Subscript, [collection, index], element));
            }
            // In Postgres's catalog, a `name` is an array of characters from 0.
            DataType::String if collection.is_name() => {
                let index = self.whole_subscript(index)?;
                let position = self.arithmetic(index, Arithmetic::Add, Typed::long(1))?;
                return self.call("substring", vec![collection, position, Typed::long(1)]);
            }
            other if let Some(element) = other.element() => (self.position(other, index)?, element.clone()),
            other => refuse!(TypeMismatch, "A value of type {other} takes no subscript."),
        };
        Ok(self.apply(Operation::Element, [collection, key], element))
    }

    /// A key that the map's type does not have is in no map, so both take a type that has it.
    fn map_value(&mut self, map: Typed, key: Typed, [keys, values]: &[Field; 2]) -> Result<Typed> {
        let any_key = Typed::new(map.expr.clone(), keys.data_type.plain());
        let common =
            if any_key.data_type.is_text() { DataType::String } else { self.common([&any_key, &key], Text::Yields)? };
        let map = self.cast(map, &DataType::map(common.clone(), values.data_type.clone()))?;
        let key = self.cast(key, &common)?;
        Ok(self.apply(Operation::Element, [map, key], values.data_type.clone()))
    }

    fn whole_subscript(&mut self, subscript: Typed) -> Result<Typed> {
        if subscript.data_type.integer_digits().is_none() && !subscript.is_untyped() {
            refuse!(TypeMismatch, "An array's subscript is an integer, not {}.", subscript.data_type);
        }
        let subscript = if subscript.is_untyped() { self.cast(subscript, &DataType::Int)? } else { subscript };
        self.cast(subscript, &DataType::Long)
    }

    /// A subscript as a position from 1.
    fn position(&mut self, array: &DataType, subscript: Typed) -> Result<Typed> {
        let subscript = self.whole_subscript(subscript)?;
        match self.first_subscript(array) {
            1 => Ok(subscript),
            first => self.arithmetic(subscript, Arithmetic::Add, Typed::long(1 - first)),
        }
    }

    pub(crate) fn first_subscript(&self, array: &DataType) -> i64 {
        if matches!(array, DataType::Vector(_)) { 0 } else { self.lexical.dialect.first_subscript }
    }

    fn slice(&mut self, array: Typed, lower: Option<&Sql>, upper: Option<&Sql>) -> Result<Typed> {
        let Some(element) = array.data_type.element().cloned() else {
            refuse!(TypeMismatch, "A value of type {} cannot be sliced.", array.data_type)
        };
        let mut bound = |written: Option<&Sql>, open| match written {
            Some(written) => self.expression(written).and_then(|bound| self.position(&array.data_type, bound)),
            None => Ok(Typed::long(open)),
        };
        let (lower, upper) = (bound(lower, 1)?, bound(upper, i64::MAX)?);
        Ok(self.apply(Operation::Slice, [array, lower, upper], DataType::array(element)))
    }

    /// `struct(1 AS a, t.b, 3)` has the fields `a`, `b` and `col3`.
    pub(super) fn struct_of(&mut self, written: &[Sql]) -> Result<Typed> {
        let mut fields = Vec::new();
        for (position, value) in written.iter().enumerate() {
            let (name, value) = match value {
                Sql::Named { expr, name } => (name.value.clone(), &**expr),
                Sql::Identifier(name) => (name.value.clone(), value),
                Sql::CompoundIdentifier(names) if let Some(name) = names.last() => (name.value.clone(), value),
                _ => (format!("col{}", position + 1), value),
            };
            fields.push((name, self.expression(value)?));
        }
        self.make_struct(fields)
    }

    /// A value as it is, but a whole row as a client gets it from Postgres: as a record, and a table's as that one's text.
    pub(crate) fn row_as_record(&mut self, value: Typed) -> Result<Typed> {
        let Some(is_of_table) = value.data_type.as_row() else { return Ok(value) };
        let record = DataType::record(value.data_type.parts().iter().map(|field| field.data_type.clone()));
        let record = self.apply(Operation::Cast, [value], record);
        if is_of_table { self.cast(record, &DataType::String) } else { Ok(record) }
    }

    pub(crate) fn make_struct(&mut self, fields: Vec<(String, Typed)>) -> Result<Typed> {
        let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let values = values.into_iter().map(|value| self.presented(value)).collect::<Result<Vec<_>>>()?;
        let fields =
            names.into_iter().zip(&values).map(|(name, value)| Field::new(name, value.data_type.clone())).collect();
        Ok(self.apply(Operation::Struct, values, DataType::Struct(fields)))
    }
}

/// Its position, itself, and the type of its values in `parent`.
fn field_of<'a>(parent: &'a DataType, name: &str) -> Result<(usize, &'a Field, DataType)> {
    match parent {
        DataType::Struct(fields) => {
            let missing = || {
                error!(
                    FieldNotFound,
                    "There is no field `{name}` in {parent}.{}",
                    suggestion(name, Field::names(fields))
                )
            };
            let position = find_by_any_name(fields, name).ok_or_else(missing)?;
            if find_field(&fields[position + 1..], name).is_some() {
                refuse!(AmbiguousReference, "The name `{name}` could mean more than one field of {parent}.");
            }
            Ok((position, &fields[position], fields[position].data_type.clone()))
        }
        DataType::Array(element) => field_of(&element.data_type, name)
            .map(|(position, field, values)| (position, field, DataType::array(values))),
        other => refuse!(FieldNotFound, "A value of type {other} has no field `{name}`."),
    }
}
