//! Using a value several times that is to be computed once.
//!
//! `x BETWEEN a AND b` becomes `x >= a AND x <= b`, which names `x` twice. That is wrong if `x` is `random()`, and if
//! such forms nest, the tree doubles at each level. So a volatile or large value is passed to a function whose body is
//! the rest of the expression.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, Volatility};
use levee_error::{Result, error};
use levee_query::expressions::is_immutable;
use levee_query::functions::{Call, closure};
use levee_values::batch_of;

use crate::binder::Binder;
use crate::plans::{Output, schema};
use crate::typed::Typed;

fn must_be_shared(value: &Expr) -> bool {
    const MAX_COPIED_PARTS: usize = 200;
    let mut parts = 0;
    let is_large = value.exists(|_| {
        parts += 1;
        Ok(parts > MAX_COPIED_PARTS)
    });
    value.is_volatile() || is_large.unwrap_or(true)
}

impl Binder<'_> {
    /// The expression that `body` makes of these values, which it may copy freely.
    pub(crate) fn once(
        &mut self,
        values: Vec<Typed>,
        body: impl FnOnce(&mut Self, Vec<Typed>) -> Result<Typed>,
    ) -> Result<Typed> {
        let mut arguments = Vec::new();
        let stand_in = |value: Typed| {
            if !must_be_shared(&value.expr) {
                return value;
            }
            let arrow = self.arrow(&value.data_type);
            let id = self.new_column("value", arrow.clone());
            arguments.push(Output { id: id.clone(), value: value.expr, arrow });
            Typed::new(Expr::Column(id), value.data_type)
        };
        let values = values.into_iter().map(stand_in).collect();
        let result = body(self, values)?;
        if arguments.is_empty() {
            return Ok(result);
        }
        let mut others: Vec<_> = result
            .expr
            .column_refs()
            .into_iter()
            .filter(|id| arguments.iter().all(|shared| shared.id != **id))
            .collect();
        others.sort();
        for id in others {
            let (_, arrow) = self.known.get(id).ok_or_else(|| error!(Internal, "The column {id} has no type."))?;
            arguments.push(Output::passing(id.clone(), arrow.clone()));
        }
        let volatility = match &result.expr {
            body if body.is_volatile() => Volatility::Volatile,
            body if is_immutable(body) => Volatility::Immutable,
            _ => Volatility::Stable,
        };
        let schema = schema(&arguments)?;
        let compiled = self.executor.compile(result.expr, &schema)?;
        let body = move |call: &Call<'_>| {
            compiled.evaluate(&batch_of(schema.inner().clone(), call.arguments.to_vec(), call.rows)?)
        };
        let function = closure(self.unique("once"), self.arrow(&result.data_type), volatility, body);
        Ok(Typed::new(function.call(arguments.into_iter().map(|argument| argument.value).collect()), result.data_type))
    }
}
