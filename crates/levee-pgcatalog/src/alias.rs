//! `regclass` and its kin: an OID that shows as a name.
//!
//! Such a value is a struct of both, so it keeps its two faces through any query. A comparison takes [`as_oid`], and
//! a cast to text or the client takes [`shown`].

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringArray, StructArray, UInt32Array};
use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::{Expr, ScalarUDF};
use levee_catalog::Oid;
use levee_error::{Result, error};
use levee_pgtypes::types::{by_name, format_type, io_functions};
use levee_query::HIDDEN;
use levee_query::functions::{OnFailure, is_zero_based, kernel, taking};
use levee_schema::{fold, quote_identifier, same_name};
use levee_values::{Arrow, Style, cast, entries, field_of, render};
use serde_json::{Value, json};

use crate::Catalog;
use crate::catalog::VIEWER;

const NUMBER: &str = "oid";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alias {
    Class,
    Type,
    Procedure,
    Namespace,
    Role,
}

const NAMES: [(&str, Alias); 6] = [
    ("regclass", Alias::Class),
    ("regtype", Alias::Type),
    ("regproc", Alias::Procedure),
    ("regprocedure", Alias::Procedure),
    ("regnamespace", Alias::Namespace),
    ("regrole", Alias::Role),
];

pub fn is_alias(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.last().is_some_and(|name| name.name().starts_with(HIDDEN)),
        DataType::List(item) => is_alias(item.data_type()),
        _ => false,
    }
}

/// Whether a value must pass through [`shown`] before a client or a table gets it.
pub fn needs_showing(data_type: &DataType) -> bool {
    is_alias(data_type) || is_zero_based(data_type)
}

fn face_type(data_type: &DataType, face: usize) -> DataType {
    match data_type {
        DataType::Struct(fields) => fields[face].data_type().clone(),
        DataType::List(item) if is_alias(data_type) => DataType::new_list(face_type(item.data_type(), face), true),
        _ => DataType::Utf8,
    }
}

fn face(values: &ArrayRef, which: usize) -> Result<ArrayRef> {
    let DataType::List(item) = face_type(values.data_type(), which) else { return field_of(values, which) };
    let (offsets, items) = entries(values)?;
    Ok(Arc::new(ListArray::try_new(item, offsets, face(&items, which)?, values.nulls().cloned()).or_internal()?))
}

pub fn as_oid(alias: Expr) -> Expr {
    kernel("as_oid", |arguments| Ok(face_type(&arguments[0], 0)), |arguments, _| face(&arguments[0], 0))
        .call(vec![alias])
}

/// An alias's name, or a vector's numbers with spaces between.
pub fn shown(value: Expr) -> Expr {
    let body = |arguments: &[ArrayRef], _: &DataType| {
        let values = &arguments[0];
        if is_alias(values.data_type()) {
            return face(values, 1);
        }
        let spaced = |row| Ok(render(values, row, Style::Postgres)?.trim_matches(['{', '}']).replace(',', " "));
        let texts = (0..values.len()).map(|row| values.is_valid(row).then(|| spaced(row)).transpose());
        Ok(Arc::new(texts.collect::<Result<StringArray>>()?) as ArrayRef)
    };
    kernel("shown", |arguments| Ok(face_type(&arguments[0], 1)), body).call(vec![value])
}

/// Values as text, an alias as its number.
pub(crate) fn as_texts(values: &ArrayRef) -> Result<StringArray> {
    let plain = if is_alias(values.data_type()) { face(values, 0)? } else { values.clone() };
    Ok(cast(&plain, &DataType::Utf8)?.as_string().clone())
}

impl Alias {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| same_name(known, name)).map(|(_, alias)| *alias)
    }

    fn name_field(self) -> String {
        format!("{HIDDEN}{self:?}")
    }

    fn fields(self) -> Vec<Field> {
        vec![Field::new(NUMBER, DataType::UInt32, true), Field::new(self.name_field(), DataType::Utf8, true)]
    }

    pub(crate) fn arrow_type(self) -> DataType {
        DataType::Struct(self.fields().into())
    }

    /// The alias that a type is, if it is one.
    pub fn of(data_type: &DataType) -> Option<Self> {
        NAMES.iter().map(|(_, alias)| *alias).find(|alias| alias.arrow_type() == *data_type)
    }

    /// A value in a system table's row.
    pub(crate) fn value(self, oid: Oid, name: &str) -> Value {
        json!({NUMBER: oid, self.name_field(): name})
    }

    pub(crate) fn lookup(self, catalog: &Catalog, text: &str) -> Option<Oid> {
        let last = || levee_sql::parse_name(text).ok().map(|name| fold(name.last()));
        text.parse().ok().or_else(|| match self {
            Self::Class => catalog.find(text).map(|relation| relation.oid),
            Self::Type => by_name(text),
            Self::Procedure => io_functions().find(|(_, name)| last().as_deref() == Some(name)).map(|(oid, _)| oid),
            Self::Namespace => {
                catalog.schemas().into_iter().find(|(name, _)| last() == Some(fold(name))).map(|(_, oid)| oid)
            }
            Self::Role => (last()? == fold(&catalog.viewer.user)).then_some(VIEWER),
        })
    }

    fn name(self, catalog: &Catalog, oid: Oid) -> String {
        let found = match self {
            _ if oid == 0 => Some("-".to_owned()),
            Self::Class => catalog.relation(oid).map(|relation| catalog.spelled(&relation)),
            Self::Type => format_type(oid, -1),
            Self::Procedure => io_functions().find(|(known, _)| *known == oid).map(|(_, name)| name.to_owned()),
            Self::Namespace => {
                catalog.schemas().into_iter().find(|(_, known)| *known == oid).map(|(name, _)| quote_identifier(name))
            }
            Self::Role => (oid == VIEWER).then(|| quote_identifier(&catalog.viewer.user)),
        };
        found.unwrap_or_else(|| oid.to_string())
    }

    /// The cast to this alias, from a name, a number or another alias.
    pub fn cast(self, catalog: &Arc<Catalog>, on_failure: OnFailure) -> ScalarUDF {
        let catalog = catalog.clone();
        let resolve = move |text: &str| match self.lookup(&catalog, text) {
            Some(oid) => Ok(Some((oid, self.name(&catalog, oid)))),
            None if on_failure == OnFailure::Null => Ok(None),
            None if self == Self::Class => Err(error!(TableNotFound, "There is no table {text}.")),
            None => Err(error!(UndefinedObject, "There is no {} {text}.", fold(&format!("{self:?}")))),
        };
        kernel(fold(&format!("to_{self:?}_or_{on_failure:?}")), taking(1, self.arrow_type()), move |arguments, _| {
            let found = as_texts(&arguments[0])?
                .iter()
                .map(|text| text.map_or(Ok(None), &resolve))
                .collect::<Result<Vec<_>>>()?;
            let oids: UInt32Array = found.iter().map(|found| Some(found.as_ref()?.0)).collect();
            let names: StringArray = found.iter().map(|found| Some(&found.as_ref()?.1)).collect();
            let nulls = oids.nulls().cloned();
            Ok(Arc::new(
                StructArray::try_new(self.fields().into(), vec![Arc::new(oids), Arc::new(names)], nulls)
                    .or_internal()?,
            ))
        })
    }
}
