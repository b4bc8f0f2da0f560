//! Window functions, and where a call of one or of an aggregate is evaluated.
//!
//! Such a call leaves a column in its place, and is noted in the scope whose SELECT will compute that column.

use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::function::WindowUDFFieldArgs;
use datafusion::logical_expr::{Expr, WindowFunctionDefinition, lit};
use levee_error::{Result, error, refuse};
use levee_query::Planned;
use levee_query::functions::{excluding, framed, library};
use levee_schema::DataType;

use super::library::{Raw, aggregate_function, missing};
use super::overload::Resolved;
use super::registry::find_function;
use super::signature::Implementation;
use crate::binder::{Binder, refuse_any};
use crate::scope::{Construct, Modifiers, Window};
use crate::typed::Typed;

impl Binder<'_> {
    pub(super) fn window_function(
        &mut self,
        name: &str,
        mut arguments: Vec<Typed>,
        modifiers: Modifiers,
    ) -> Result<Typed> {
        // The default of `lag` or `lead` takes the value's type, unless it is a number or a time that would not fit.
        if let [value, _, default] = &mut arguments[..] {
            let to = value.data_type.plain();
            if to.is_text() || to == DataType::Boolean {
                *default = self.cast(default.clone(), &to)?;
            } else if let Some(fitted) = self.fitted(default, &to) {
                *default = fitted;
            }
        }
        let Resolved { signature, mut arguments, result } = self.resolve(name, find_function(name)?, arguments)?;
        match signature.implementation {
            Implementation::Library(name) => self.library_window(name, arguments, &modifiers, result),
            // The library takes only a constant for the row that is not there.
            Implementation::Binder(name) if arguments.get(2).is_some_and(|default| default.constant().is_none()) => {
                refuse_any([(modifiers.ignores_nulls, "IGNORE NULLS with a default that is not a constant")])?;
                let default = arguments.split_off(2);
                let marker = vec![Typed::boolean(lit(true)), arguments[1].clone()];
                let is_there = self.library_window(name, marker, &modifiers, None)?.expr;
                let value = self.library_window(name, arguments, &modifiers, result)?;
                self.choose(vec![is_there], [vec![value], default].concat())
            }
            Implementation::Binder(name) => self.library_window(name, arguments, &modifiers, result),
            _ => refuse!(Internal, "Levee has no code for `{name}`."),
        }
    }

    pub(super) fn library_window(
        &mut self,
        name: &str,
        arguments: Vec<Typed>,
        modifiers: &Modifiers,
        result: Option<DataType>,
    ) -> Result<Typed> {
        let Modifiers { distinct, ignores_nulls, filter, order, within_group: _, window } = modifiers;
        let window =
            window.as_ref().ok_or_else(|| error!(UnresolvedRoutine, "The window function `{name}` needs OVER."))?;
        let takes_values = matches!(name, "lag" | "lead" | "first_value" | "last_value" | "nth_value");
        if *distinct || filter.is_some() || !order.is_empty() || *ignores_nulls && !takes_values {
            refuse!(Unsupported, "The window function `{name}` takes no such clause.");
        }
        match arguments.get(usize::from(takes_values)).map(Typed::constant) {
            Some(None) => refuse!(Unsupported, "Levee takes only a constant for the number in `{name}`."),
            Some(Some(number)) if number.is_null() => return self.null(&result.unwrap_or(DataType::Boolean)),
            _ if takes_values && arguments[0].data_type == DataType::Void => return self.null(&DataType::Void),
            _ => {}
        }
        if window.exclusion.is_some() && name.ends_with("_value") {
            let modifiers =
                if *ignores_nulls { modifiers.clone().skipping_nulls(&arguments[0]) } else { modifiers.clone() };
            return self.aggregate_of(name, arguments, &modifiers, result);
        }
        let function = library().window_functions().get(name).ok_or_else(|| missing(name))?;
        let (arguments, fields) = self.adapted(&**function, self.raw(arguments))?;
        let arrow = function.field(WindowUDFFieldArgs::new(&fields, name)).classified()?.data_type().clone();
        let column = self.over(function.clone().into(), (arguments, arrow), modifiers, window)?;
        self.conformed(column, result)
    }

    /// A call of a library's aggregate, for each group or over a window.
    pub(super) fn library_aggregate(&mut self, name: &str, arguments: Vec<Raw>, modifiers: &Modifiers) -> Result<Raw> {
        let function = aggregate_function(name)?;
        let (arguments, fields) = self.adapted(&*function, arguments)?;
        let arrow = function.return_field(&fields).classified()?.data_type().clone();
        if let Some(window) = &modifiers.window {
            refuse_any([(!modifiers.order.is_empty(), "an aggregate's own order together with OVER")])?;
            let Some(exclusion) = window.exclusion else {
                return self.over(framed(function).into(), (arguments, arrow), modifiers, window);
            };
            refuse_any([(modifiers.distinct, "DISTINCT together with EXCLUDE")])?;
            let function = excluding(function, arguments.len(), exclusion, arrow.clone());
            let keys = window.order.iter().map(|key| key.expr.clone());
            let arguments =
                arguments.into_iter().chain([modifiers.filter.clone().unwrap_or(lit(true))]).chain(keys).collect();
            return self.over(function.into(), (arguments, arrow), &Modifiers::default(), window);
        }
        let (filter, order) = (modifiers.filter.clone().map(Box::new), self.sort_keys(&modifiers.order)?);
        let nulls = modifiers.ignores_nulls.then_some(NullTreatment::IgnoreNulls);
        let call = Expr::AggregateFunction(AggregateFunction::new_udf(
            function,
            arguments,
            modifiers.distinct,
            filter,
            order,
            nulls,
        ));
        let (depth, id) = (self.owner(&call)?, self.new_column(name, arrow.clone()));
        let scope = &mut self.lexical.scopes[depth];
        if scope.aggregates.appear_in(&call) || scope.windows.appear_in(&call) || scope.generators.appear_in(&call) {
            refuse!(
                MisplacedAggregate,
                "An aggregate cannot hold another, a window function, or a function that gives rows."
            );
        }
        let id = scope.aggregates.add(id, call);
        self.known.insert(id.clone(), (depth, arrow.clone()));
        Ok((Expr::Column(id), arrow))
    }

    /// The depth of the scope that an aggregate belongs to: the innermost one whose columns it uses.
    pub(super) fn owner(&self, call: &Expr) -> Result<usize> {
        self.check_is_of_row(call)?;
        let innermost = self.lexical.scopes.len().saturating_sub(1);
        let depths = call.column_refs().into_iter().filter_map(|column| Some(self.known.get(column)?.0));
        let depth = depths.max().unwrap_or(innermost).min(innermost);
        self.lexical.scopes[depth].clause.allow(Construct::Aggregate).map(|()| depth)
    }

    fn over(
        &mut self,
        fun: WindowFunctionDefinition,
        (args, arrow): (Vec<Expr>, arrow::datatypes::DataType),
        modifiers: &Modifiers,
        Window { partition, order, frame, exclusion: _ }: &Window,
    ) -> Result<Raw> {
        let id = self.new_column(fun.name(), arrow.clone());
        let params = WindowFunctionParams {
            args,
            partition_by: partition.clone(),
            order_by: order.clone(),
            window_frame: frame.clone(),
            filter: modifiers.filter.clone().map(Box::new),
            null_treatment: modifiers.ignores_nulls.then_some(NullTreatment::IgnoreNulls),
            distinct: modifiers.distinct,
        };
        let call = Expr::from(WindowFunction { fun, params });
        self.check_is_of_row(&call)?;
        let scope = self.scope()?;
        scope.clause.allow(Construct::Window)?;
        if scope.windows.appear_in(&call) {
            refuse!(InvalidQuery, "A window function cannot hold another.");
        } else if scope.generators.appear_in(&call) {
            refuse!(Unsupported, "Levee does not support a function that gives rows inside a window function.");
        }
        Ok((Expr::Column(scope.windows.add(id, call)), arrow))
    }
}
