//! Using a value several times that is to be computed once.
//!
//! `x BETWEEN a AND b` becomes `x >= a AND x <= b`, which names `x` twice. That is wrong if `x` is `random()`, and if
//! such forms nest, the tree doubles at each level. So a volatile or large value is passed to a function whose body is
//! the rest of the expression.

use std::hash::{DefaultHasher, Hash, Hasher};

use arrow::array::ArrayRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, Volatility};
use levee_error::{Result, error};
use levee_query::Planned;
use levee_query::expressions::{is_immutable, replace_columns};
use levee_query::functions::{Call, Lambda, closure};
use levee_schema::DataType;

use crate::binder::Binder;
use crate::plans::{Output, schema};
use crate::typed::{ColumnId, Typed};

/// What runs a lambda for a call, and a name for that.
pub(crate) type Runner = (&'static str, fn(&Lambda, &Call<'_>) -> Result<ArrayRef>);

/// A name for a closure that is the same wherever `essence` is, so that GROUP BY knows the call again.
pub(crate) fn closure_name(hint: &str, essence: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    essence.hash(&mut hasher);
    format!("{hint}_{:x}", hasher.finish())
}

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
        self.passing(values, |_, value| must_be_shared(&value.expr), ("once", Lambda::call), body)
    }

    /// The same, with NULL where `body` fails for a row's values. A fault in one of those values is still an error.
    pub(crate) fn tried(
        &mut self,
        values: Vec<Typed>,
        body: impl FnOnce(&mut Self, Vec<Typed>) -> Result<Typed>,
    ) -> Result<Typed> {
        // A later constant may be a pattern, which decides the type.
        self.passing(
            values,
            |position, value| position == 0 || value.constant().is_none(),
            ("try", Lambda::tried),
            body,
        )
    }

    fn passing(
        &mut self,
        mut values: Vec<Typed>,
        is_passed: impl Fn(usize, &Typed) -> bool,
        runner: Runner,
        body: impl FnOnce(&mut Self, Vec<Typed>) -> Result<Typed>,
    ) -> Result<Typed> {
        let (mut arguments, mut parameters) = (Vec::new(), Vec::new());
        for (_, value) in values.iter_mut().enumerate().filter(|(position, value)| is_passed(*position, value)) {
            let parameter = self.stand_in(&value.data_type);
            arguments.push(std::mem::replace(value, parameter.clone()));
            parameters.push(parameter);
        }
        let result = body(self, values)?;
        if arguments.is_empty() {
            return Ok(result);
        }
        self.with_lambda(runner, arguments, (&parameters, result.expr), result.data_type)
    }

    /// A parameter for a lambda.
    pub(crate) fn stand_in(&mut self, data_type: &DataType) -> Typed {
        Typed::new(Expr::Column(self.new_column("value", self.arrow(data_type))), data_type.clone())
    }

    /// A call that runs a lambda on these arguments. The body's other columns are passed after them.
    pub(crate) fn with_lambda(
        &mut self,
        (hint, run): Runner,
        arguments: Vec<Typed>,
        (parameters, body): (&[Typed], Expr),
        result: DataType,
    ) -> Result<Typed> {
        let mut ids: Vec<_> = parameters.iter().filter_map(|parameter| parameter.expr.try_as_col().cloned()).collect();
        let note = |part: &Expr| {
            ids.extend(part.try_as_col().filter(|id| !ids.contains(id)).cloned());
            Ok(TreeNodeRecursion::Continue)
        };
        body.apply(note).classified()?;
        let numbered = |position: usize| ColumnId::new_unqualified(position.to_string());
        let input = |(position, id)| {
            let (_, arrow) = self.known.get(id).ok_or_else(|| error!(Internal, "The column {id} has no type."))?;
            Ok(Output::passing(numbered(position), arrow.clone()))
        };
        let schema = schema(&ids.iter().enumerate().map(input).collect::<Result<Vec<_>>>()?)?;
        let body = replace_columns(body, |id| ids.iter().position(|own| own == id).map(numbered).map(Expr::Column));
        let volatility = match &body {
            body if body.is_volatile() => Volatility::Volatile,
            body if is_immutable(body) => Volatility::Immutable,
            _ => Volatility::Stable,
        };
        let (name, captured) = (closure_name(hint, (&body, schema.fields())), ids.split_off(parameters.len()));
        let lambda = Lambda { body: self.executor.compile(body, &schema)?, captured: captured.len() };
        let function = closure(name, self.arrow(&result), volatility, move |call| run(&lambda, call));
        let arguments =
            arguments.into_iter().map(|argument| argument.expr).chain(captured.into_iter().map(Expr::Column));
        Ok(Typed::new(self.executor.fold(function.call(arguments.collect())), result))
    }
}
