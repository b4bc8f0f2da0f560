//! Functions that are made for one statement, as data from which another server makes the same.

use std::any::Any;
use std::sync::Arc;

use datafusion::logical_expr::{Expr, ScalarUDF};
use levee_schema::DataType;
use levee_values::Zone;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::kernel::Kernel;
use super::*;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Recipe {
    Cast(DataType, Zone, OnFailure),
    Checked(Arithmetic, DataType),
    Decimal(Arithmetic, [(u8, u8); 2]),
    FromLiteral(DataType, Zone),
    Field(String),
    IntervalLength,
    IntervalPart,
    OnlyElement,
    UnlessAbandoned,
}

impl Recipe {
    pub(crate) fn of(function: &ScalarUDF) -> Option<Self> {
        let function: &dyn Any = function.inner().as_ref();
        let field = || function.downcast_ref::<StructField>().map(|field| Self::Field(field.field_name().to_owned()));
        function.downcast_ref::<Kernel>().map_or_else(field, |kernel| kernel.recipe.clone())
    }

    /// Marks a kernel as what this makes.
    pub(crate) fn making(self, kernel: ScalarUDF) -> ScalarUDF {
        let function: &dyn Any = kernel.inner().as_ref();
        function.downcast_ref::<Kernel>().map_or(kernel.clone(), |kernel| kernel.with_recipe(self).into())
    }

    pub(crate) fn function(&self, abandoned: &CancellationToken) -> Option<Arc<ScalarUDF>> {
        let any = Expr::default;
        let call = match self {
            Self::Cast(to, zone, on_failure) => cast_to(any(), to, zone, *on_failure),
            Self::Checked(operation, result) => checked(*operation, any(), any(), result),
            Self::Decimal(operation, digits) => decimal_arithmetic(*operation, [any(), any()], *digits),
            Self::FromLiteral(to, zone) => from_literal(any(), to, zone),
            Self::Field(name) => StructField::call(any(), name),
            Self::IntervalLength => interval_length(any()),
            Self::IntervalPart => interval_part(any(), any()),
            Self::OnlyElement => only_element(any()),
            Self::UnlessAbandoned => crate::compute::unless_abandoned(abandoned.clone()).call(Vec::new()),
        };
        if let Expr::ScalarFunction(call) = call { Some(call.func) } else { None }
    }
}

/// Whether a function is the one that every server has under its name, and no statement's own.
pub(crate) fn is_same(function: &ScalarUDF, registered: &ScalarUDF) -> bool {
    let is_kernel = |function: &ScalarUDF| (function.inner().as_ref() as &dyn Any).is::<Kernel>();
    function.signature() == registered.signature() && is_kernel(function) == is_kernel(registered)
}
