//! Calling a function of DataFusion or datafusion-spark.
//!
//! The registry has settled the Levee types. A library function may still want another form of the same values, such
//! as string views, and may give one. Casts on both sides keep such forms out of the rest of the plan.

use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field, FieldRef};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{AggregateUDF, Expr, ReturnFieldArgs, cast};
use levee_error::{Error, Result, error};
use levee_query::Planned;
use levee_query::functions::{Operation, library};
use levee_schema::DataType;
use levee_values::value_type;

use crate::binder::Binder;
use crate::typed::Typed;

/// An expression of any Arrow type.
pub(super) type Raw = (Expr, ArrowType);

pub(super) fn missing(name: &str) -> Error {
    error!(Internal, "The libraries have no function `{name}`.")
}

pub(super) fn aggregate_function(name: &str) -> Result<Arc<AggregateUDF>> {
    library().aggregate_functions().get(name).cloned().ok_or_else(|| missing(name))
}

/// A plain call of a library's aggregate, on arguments that it takes as they are.
pub(crate) fn aggregate_call(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    Ok(Expr::AggregateFunction(AggregateFunction::new_udf(
        aggregate_function(name)?,
        arguments,
        false,
        None,
        Vec::new(),
        None,
    )))
}

impl Binder<'_> {
    pub(super) fn raw(&self, values: impl IntoIterator<Item = Typed>) -> Vec<Raw> {
        values.into_iter().map(|value| (value.expr, self.arrow(&value.data_type))).collect()
    }

    /// The arguments in the forms that a function asks for.
    pub(super) fn adapted(
        &self,
        function: &impl UDFCoercionExt,
        arguments: Vec<Raw>,
    ) -> Result<(Vec<Expr>, Vec<FieldRef>)> {
        let given: Vec<_> = arguments.iter().map(|(_, arrow)| Arc::new(Field::new("", arrow.clone(), true))).collect();
        let wanted = fields_with_udf(&given, function).map_err(|_| {
            let types: Vec<_> =
                given.iter().filter_map(|field| Some(value_type(field.data_type()).ok()?.to_string())).collect();
            error!(TypeMismatch, "The function `{}` does not take ({}).", function.name(), types.join(", "))
        })?;
        let adapt = |((value, arrow), field): (Raw, &FieldRef)| {
            if arrow == *field.data_type() { value } else { self.executor.fold(cast(value, field.data_type().clone())) }
        };
        Ok((arguments.into_iter().zip(&wanted).map(adapt).collect(), wanted))
    }

    /// A library's value under a Levee type: the one that is wanted, or else the one that holds it.
    pub(super) fn conformed(&self, (value, arrow): Raw, wanted: Option<DataType>) -> Result<Typed> {
        let to = wanted.map_or_else(|| value_type(&arrow), Ok)?;
        let value = Typed::new(self.executor.fold(value), to.clone());
        Ok(if self.arrow(&to) == arrow { value } else { self.apply(Operation::Cast, [value], to) })
    }

    pub(super) fn library_call(&self, name: &str, arguments: Vec<Typed>, result: Option<DataType>) -> Result<Typed> {
        let function = library().scalar_functions().get(name).ok_or_else(|| missing(name))?;
        let (values, fields) = self.adapted(&**function, self.raw(arguments))?;
        let constants: Vec<_> = values.iter().map(Expr::as_literal).collect();
        let field = function
            .return_field_from_args(ReturnFieldArgs { arg_fields: &fields, scalar_arguments: &constants })
            .classified()?;
        self.conformed((function.call(values), field.data_type().clone()), result)
    }
}
