//! A value of `regclass`, `regtype` or a type like them is an OID that shows as its object's name.
//!
//! Such a value is a struct of both, so that it keeps both through any query. The binder takes the number where the
//! value is compared, and the name where it is shown.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, StringArray, StructArray, UInt32Array};
use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::{ScalarUDF, Volatility};
use levee_catalog::{Access, Oid};
use levee_error::{Error, Result, error, refuse};
use levee_pgtypes::types::{by_name, format_type, io_functions};
use levee_query::functions::{Call, closure};
use levee_schema::{DataType, Object, Privilege, fold, quote_identifier};
use levee_values::{Arrow, arrow_type};

use crate::Catalog;

/// What looking up a name gives when no object has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    /// An error, as a cast does.
    Refuse,
    /// NULL, as `to_regclass` does.
    Null,
}

impl Catalog {
    /// The OID that a text is, or that of the object which it names.
    pub(crate) fn lookup(&self, object: Object, text: &str) -> Option<Oid> {
        let last = || levee_sql::parse_name(text).ok().map(|name| fold(name.last()));
        text.parse().ok().or_else(|| match object {
            Object::Class => self.find(text).map(|relation| relation.oid),
            Object::Type => by_name(text),
            Object::Procedure => {
                let of_type = io_functions().find(|(_, name)| last().as_deref() == Some(name)).map(|(oid, _)| oid);
                of_type.or_else(|| Some(self.find_function(text)?.oid))
            }
            Object::Namespace => {
                self.schemas().into_iter().find(|(name, _)| last() == Some(fold(name))).map(|(_, oid)| oid)
            }
            Object::Role => self.principal(levee_sql::parse_name(text).ok()?.last()).map(|role| role.oid),
        })
    }

    fn name_of(&self, object: Object, oid: Oid) -> String {
        let found = match object {
            _ if oid == 0 => Some("-".to_owned()),
            Object::Class => self.relation(oid).map(|relation| self.spelled(&relation)),
            Object::Type => format_type(oid, -1),
            Object::Procedure => {
                let of_type = io_functions().find(|(known, _)| *known == oid).map(|(_, name)| name.to_owned());
                of_type.or_else(|| Some(self.spelled(&self.relation(oid)?)))
            }
            Object::Namespace => {
                self.schemas().into_iter().find(|(_, known)| *known == oid).map(|(name, _)| quote_identifier(name))
            }
            Object::Role => self.principal(&oid.to_string()).map(|role| quote_identifier(role.name)),
        };
        found.unwrap_or_else(|| oid.to_string())
    }

    /// The function that casts text to `regclass` or a type like it. The text is an object's name or an OID in digits.
    pub fn object_cast(self: &Arc<Self>, object: Object, if_missing: IfMissing) -> Arc<ScalarUDF> {
        let catalog = self.clone();
        let body = move |call: &Call<'_>| catalog.objects(&call.arguments[0], call.result, object, if_missing);
        let result = DataType::Reg(object);
        let name = fold(&format!("{result}_or_{if_missing:?}"));
        closure(name, arrow_type(&result, &self.evaluator.zone), Volatility::Immutable, body)
    }

    /// The same for an array of texts.
    pub fn objects_cast(self: &Arc<Self>, object: Object) -> Arc<ScalarUDF> {
        let catalog = self.clone();
        let body = move |call: &Call<'_>| {
            let ArrowType::List(element) = call.result else { refuse!(Internal, "An array has no element.") };
            let (_, offsets, texts, nulls) = call.arguments[0].as_list::<i32>().clone().into_parts();
            let objects = catalog.objects(&texts, element.data_type(), object, IfMissing::Refuse)?;
            Ok(Arc::new(ListArray::try_new(element.clone(), offsets, objects, nulls).or_internal()?) as _)
        };
        let result = DataType::array(DataType::Reg(object));
        closure(
            fold(&format!("{object:?}_array")),
            arrow_type(&result, &self.evaluator.zone),
            Volatility::Immutable,
            body,
        )
    }

    fn objects(&self, texts: &ArrayRef, result: &ArrowType, object: Object, if_missing: IfMissing) -> Result<ArrayRef> {
        let ArrowType::Struct(faces) = result else { refuse!(Internal, "An object has no name.") };
        let hidden =
            |oid| self.snapshot.by_oid(oid).filter(|entry| object == Object::Class && !self.authority().sees(entry));
        let resolve = |text: &str| match self.lookup(object, text) {
            Some(oid) if let Some(entry) = hidden(oid).filter(|_| text.parse::<Oid>().is_err()) => match if_missing {
                IfMissing::Null => Ok(None),
                IfMissing::Refuse => {
                    let least = if entry.sequence().is_some() { Privilege::Usage } else { Privilege::Select };
                    self.authority().require(&Access::new(entry.into(), least)).map(|()| None)
                }
            },
            Some(oid) => Ok(Some((oid, self.name_of(object, oid)))),
            None if if_missing == IfMissing::Null => Ok(None),
            None => Err(missing(object, text)),
        };
        let texts = texts.as_string::<i32>().iter();
        let found = texts.map(|text| text.map_or(Ok(None), resolve)).collect::<Result<Vec<_>>>()?;
        let oids: UInt32Array = found.iter().map(|found| Some(found.as_ref()?.0)).collect();
        let names: StringArray = found.iter().map(|found| Some(&found.as_ref()?.1)).collect();
        let nulls = arrow::array::Array::nulls(&oids).cloned();
        Ok(Arc::new(StructArray::try_new(faces.clone(), vec![Arc::new(oids), Arc::new(names)], nulls).or_internal()?))
    }
}

fn missing(object: Object, text: &str) -> Error {
    match object {
        Object::Class => error!(TableNotFound, "There is no table {text}."),
        _ => error!(UndefinedObject, "There is no {} {text}.", fold(&format!("{object:?}"))),
    }
}
