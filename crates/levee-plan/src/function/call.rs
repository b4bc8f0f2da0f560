//! Taking a written call apart: its name, its arguments, and the clauses that only some functions take.

use datafusion::logical_expr::Expr;
use levee_error::{Result, refuse};
use levee_pgcatalog::SYSTEM_SCHEMAS;
use levee_query::may_fail;
use levee_schema::{DataType, fold};
use levee_sql::tree::{
    self, DuplicateTreatment, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList,
    FunctionArguments, NullTreatment, ObjectName, OrderByExpr,
};

use super::arguments::plain_arguments;
use super::registry::{Function, FunctionKind, function_in};
use crate::binder::{Binder, refuse_any};
use crate::expression::when;
use crate::scope::{Construct, Modifiers};
use crate::typed::{Origin, Typed};

/// A function's own name, in lower case and without `pg_catalog.`.
pub(crate) fn function_name(written: &ObjectName) -> Result<String> {
    match &written.0.iter().filter_map(|part| Some(fold(&part.as_ident()?.value))).collect::<Vec<_>>()[..] {
        [name] => Ok(name.clone()),
        [schema, name] if SYSTEM_SCHEMAS.iter().any(|(system, _)| system == schema) => Ok(name.clone()),
        _ => refuse!(UnresolvedRoutine, "There is no function `{written}`."),
    }
}

impl Binder<'_> {
    pub(crate) fn function(&mut self, written: &tree::Function) -> Result<Typed> {
        let tree::Function { name, uses_odbc_syntax: _, parameters, args, filter, null_treatment, over, within_group } =
            written;
        refuse_any([(*parameters != FunctionArguments::None, "two lists of arguments")])?;
        let stored = self.stored_function(name)?;
        let name = if stored.is_some() { name.to_string() } else { function_name(name)? };
        let (duplicates, arguments, clauses): (_, &[_], &[_]) = match args {
            FunctionArguments::None => (None, &[], &[]),
            FunctionArguments::List(FunctionArgumentList { duplicate_treatment, args, clauses }) => {
                (*duplicate_treatment, args, clauses)
            }
            FunctionArguments::Subquery(query) if name == "array" => return self.array_subquery(query),
            FunctionArguments::Subquery(_) => {
                refuse!(Syntax, "A subquery that is an argument needs parentheses of its own.")
            }
        };
        let has_clause = duplicates.is_some() || !clauses.is_empty() || filter.is_some() || null_treatment.is_some();
        let check_plain = || match has_clause || over.is_some() || !within_group.is_empty() {
            true => {
                refuse!(InvalidQuery, "`{name}` is no aggregate or window function, so it takes only its arguments.")
            }
            false => Ok(()),
        };
        if let Some(stored) = stored {
            return check_plain().and_then(|()| self.call_stored(&stored, arguments));
        }
        let function = function_in(&self.lexical.dialect, &name, self.lexical.is_definition)?;
        if matches!(function.kind, FunctionKind::Scalar | FunctionKind::Generator) {
            return check_plain().and_then(|()| self.plain_call(&name, function, arguments));
        }

        let (mut nulls, mut order): (_, &[OrderByExpr]) = (*null_treatment, &[]);
        for clause in clauses {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
                FunctionArgumentClause::OrderBy(keys) if within_group.is_empty() => order = keys,
                other => refuse!(Unsupported, "Levee does not support {other} in this call."),
            }
        }
        let depth = usize::from(over.is_none());
        self.lexical.aggregates += depth;
        let mut arguments = self.aggregated(function, arguments)?;
        let mut modifiers = Modifiers {
            distinct: duplicates == Some(DuplicateTreatment::Distinct),
            ignores_nulls: nulls == Some(NullTreatment::IgnoreNulls),
            filter: filter.as_deref().map(|filter| self.condition(filter)).transpose()?,
            order: self.order_keys(if within_group.is_empty() { order } else { within_group }, Self::expression)?,
            within_group: !within_group.is_empty(),
            window: over.as_ref().map(|window| self.window(window)).transpose()?,
        };
        self.lexical.aggregates -= depth;
        if let Some(Modifiers { distinct, filter, order, window, .. }) = self.lexical.inherited.clone() {
            modifiers.distinct |= distinct;
            modifiers.filter = filter.into_iter().chain(modifiers.filter).reduce(Expr::and);
            modifiers.order.extend(order);
            modifiers.window = modifiers.window.or(window);
        }
        // DataFusion computes the arguments for every row, also for one that the filter is there to keep from them.
        if let Some(filter) = modifiers.filter.as_ref().filter(|filter| !filter.is_volatile()) {
            let values = arguments.iter_mut().chain(modifiers.order.iter_mut().map(|key| &mut key.value));
            for value in values.filter(|value| value.expr.any_column_refs() && may_fail(&value.expr)) {
                value.expr = when(filter.clone(), std::mem::take(&mut value.expr));
            }
        }
        match function.kind {
            FunctionKind::Window if modifiers.within_group => self.hypothetical(&name, arguments, modifiers),
            FunctionKind::Window => self.window_function(&name, arguments, modifiers),
            _ => self.aggregate(&name, arguments, modifiers),
        }
    }

    fn plain_call(&mut self, name: &str, function: &Function, written: &[FunctionArg]) -> Result<Typed> {
        if matches!(written.last(), Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(Sql::Lambda(_))))) {
            return self.higher_order(name, &plain_arguments(written)?);
        }
        let Some(arguments) = self.arguments(function, written)? else { return self.null(&DataType::Void) };
        let (value, gives_columns) = self.call_with_columns(name, arguments)?;
        if function.kind != FunctionKind::Generator {
            return Ok(value);
        }
        let Typed { expr, data_type, .. } = self.generator(name, value)?;
        Ok(match function.dialects {
            _ if gives_columns && !data_type.is_struct() => {
                refuse!(TypeMismatch, "`{name}` takes structs, not {data_type}.")
            }
            _ if !gives_columns => Typed::new(expr, data_type),
            "postgres" => Typed::new(expr, data_type.into_row(false)),
            _ => Typed { expr, data_type, origin: Origin::Columns },
        })
    }

    /// The arguments of an aggregate. Only `count` takes `*`, which is a value that every row has.
    fn aggregated(&mut self, function: &Function, arguments: &[FunctionArg]) -> Result<Vec<Typed>> {
        match arguments {
            [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if function.names[0] == "count" => {
                Ok(vec![Typed::long(1)])
            }
            _ => self.arguments(function, arguments).map(Option::unwrap_or_default),
        }
    }

    /// Has the SELECT make a row for each element of an array, and gives that element.
    pub(super) fn generator(&mut self, name: &str, array: Typed) -> Result<Typed> {
        self.scope()?.clause.allow(Construct::Generator)?;
        self.check_is_of_row(&array.expr)?;
        let element = array.data_type.element().cloned().unwrap_or(DataType::Void);
        let id = self.new_column(name, self.arrow(&element));
        Ok(Typed::new(Expr::Column(self.scope()?.generators.add(id, array.expr)), element))
    }
}
