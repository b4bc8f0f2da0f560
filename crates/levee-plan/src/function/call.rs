//! Taking a written call apart: its name, its arguments, and the clauses that only some functions take.

use datafusion::logical_expr::Expr;
use levee_error::{Result, error, refuse};
use levee_pgcatalog::SYSTEM_SCHEMAS;
use levee_query::functions::library;
use levee_schema::{DataType, fold};
use levee_sql::tree::{
    self, DuplicateTreatment, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList,
    FunctionArguments, NullTreatment, ObjectName, OrderByExpr,
};

use super::over::Modifiers;
use super::registry::{FunctionKind, find_function};
use crate::binder::{Binder, refuse_any};
use crate::expression::when;
use crate::scope::{Construct, Presence};
use crate::typed::Typed;

/// A function's own name, in lower case and without `pg_catalog.`.
pub(crate) fn function_name(written: &ObjectName) -> Result<String> {
    match &written.0.iter().filter_map(|part| Some(fold(&part.as_ident()?.value))).collect::<Vec<_>>()[..] {
        [name] => Ok(name.clone()),
        [schema, name] if SYSTEM_SCHEMAS.iter().any(|(system, _)| system == schema) => Ok(name.clone()),
        _ => refuse!(UnresolvedRoutine, "There is no function `{written}`."),
    }
}

/// Arguments that have no names and are no `*`.
pub(crate) fn plain_arguments(arguments: &[FunctionArg]) -> Result<Vec<&Sql>> {
    let plain = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
        other => Err(error!(Syntax, "{other} is not a plain argument.")),
    });
    plain.collect()
}

/// The arguments in the order of the parameters. Only some library functions have names for theirs.
fn positional<'a>(function: &str, arguments: &'a [FunctionArg]) -> Result<Vec<&'a Sql>> {
    let (plain, named) =
        arguments.split_at(arguments.iter().take_while(|argument| matches!(argument, FunctionArg::Unnamed(_))).count());
    let mut ordered = plain_arguments(plain)?;
    for position in plain.len()..arguments.len() {
        let parameter = library()
            .scalar_functions()
            .get(function)
            .and_then(|known| known.signature().parameter_names.as_ref()?.get(position));
        let value = named.iter().find_map(|argument| match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ }
                if Some(&fold(&name.value)) == parameter =>
            {
                Some(value)
            }
            _ => None,
        });
        ordered.push(value.ok_or_else(|| error!(Unsupported, "`{function}` does not take these arguments by name."))?);
    }
    Ok(ordered)
}

impl Binder<'_> {
    pub(crate) fn function(&mut self, written: &tree::Function) -> Result<Typed> {
        let tree::Function { name, uses_odbc_syntax: _, parameters, args, filter, null_treatment, over, within_group } =
            written;
        refuse_any([(*parameters != FunctionArguments::None, "two lists of arguments")])?;
        let name = function_name(name)?;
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
        let kind = find_function(&name)?.kind;
        if matches!(kind, FunctionKind::Scalar | FunctionKind::Generator) {
            let has_clause =
                duplicates.is_some() || !clauses.is_empty() || filter.is_some() || null_treatment.is_some();
            if has_clause || over.is_some() || !within_group.is_empty() {
                refuse!(InvalidQuery, "`{name}` is no aggregate or window function, so it takes only its arguments.");
            }
            let arguments = self.expressions(positional(&name, arguments)?)?;
            let value = self.call(&name, arguments)?;
            return if kind == FunctionKind::Generator { self.generator(&name, value) } else { Ok(value) };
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
        let arguments = self.aggregated(&name, arguments)?;
        let modifiers = Modifiers {
            distinct: duplicates == Some(DuplicateTreatment::Distinct),
            ignores_nulls: nulls == Some(NullTreatment::IgnoreNulls),
            filter: filter.as_deref().map(|filter| self.condition(filter)).transpose()?,
            order: self.order_keys(if within_group.is_empty() { order } else { within_group }, Self::expression)?,
            within_group: !within_group.is_empty(),
            window: over.as_ref().map(|window| self.window(window)).transpose()?,
        };
        self.lexical.aggregates -= depth;
        if kind == FunctionKind::Window {
            self.window_function(&name, arguments, modifiers)
        } else {
            self.aggregate(&name, arguments, modifiers)
        }
    }

    /// The arguments of an aggregate. Only `count` takes `*`, which is a value that every row has.
    fn aggregated(&mut self, name: &str, arguments: &[FunctionArg]) -> Result<Vec<Typed>> {
        match arguments {
            [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "count" => Ok(vec![Typed::long(1)]),
            [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table))] if name == "count" => {
                let (depth, table) = self.table_in_sight(table)?;
                let fields: Vec<_> = table.columns.visible().map(|column| self.reference(column, depth)).collect();
                let row = self.call("row", fields)?;
                Ok(vec![match table.presence {
                    Presence::Always => row,
                    Presence::Marked(marker) => {
                        self.known.insert(marker.clone(), (depth, self.arrow(&DataType::Boolean)));
                        Typed::new(when(Expr::Column(marker), row.expr), row.data_type)
                    }
                    Presence::Unknown => {
                        refuse!(Unsupported, "Levee cannot count an outer join's rows here; count a column.")
                    }
                }])
            }
            _ => self.expressions(plain_arguments(arguments)?),
        }
    }

    /// Has the SELECT make a row for each element of an array, and gives that element.
    fn generator(&mut self, name: &str, array: Typed) -> Result<Typed> {
        self.scope()?.clause.allow(Construct::Generator)?;
        let element = array.data_type.element().cloned().unwrap_or(DataType::Void);
        let id = self.new_column(name, self.arrow(&element));
        Ok(Typed::new(Expr::Column(self.scope()?.generators.add(id, array.expr)), element))
    }
}
