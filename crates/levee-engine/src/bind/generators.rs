//! Functions in FROM, and those that give several rows.
//!
//! Each of the latter is `unnest` of an array. A function in FROM becomes a query that selects it, which is lateral
//! if its arguments name a column.

use std::ops::ControlFlow;

use levee_error::{Result, refuse};
use levee_query::HIDDEN;
use levee_schema::fold;
use levee_sql::select_all;
use levee_sql::tree::*;

use super::calls::{call, unnamed};

/// The function that gives another's rows as one array.
fn array_function(name: &str) -> Option<&'static str> {
    Some(match name {
        "generate_series" => "sequence",
        "generate_subscripts" => "array_subscripts",
        "_pg_expandarray" => "array_with_positions",
        "string_to_table" => "string_to_array",
        "regexp_split_to_table" => "split",
        "pg_partition_ancestors" => "partition_ancestors",
        _ => return None,
    })
}

/// A call in a select list, if it gives several rows.
pub(super) fn in_select_list(name: &str, arguments: &[FunctionArg]) -> Result<Option<Expr>> {
    let Some(function) = array_function(name) else { return Ok(None) };
    Ok(Some(call("unnest", vec![call(function, arguments.iter().map(unnamed).collect::<Result<_>>()?)])))
}

fn varies(argument: &Expr) -> bool {
    let stop = |part: &Expr| match part {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Subquery(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    visit_expressions(argument, stop).is_break()
}

pub(super) fn in_from(factor: &mut TableFactor) -> Result<()> {
    let last = |name: &ObjectName| name.0.last().and_then(ObjectNamePart::as_ident).map(|name| fold(&name.value));
    let (name, arguments, ordinality, alias) = match factor {
        TableFactor::UNNEST { array_exprs, with_ordinality, alias, with_offset: false, .. } => {
            ("unnest".to_owned(), array_exprs.clone(), *with_ordinality, alias)
        }
        TableFactor::Table { name, args: Some(TableFunctionArgs { args, .. }), with_ordinality, alias, .. }
        | TableFactor::Function { name, args, with_ordinality, alias, .. } => match last(name).unwrap_or_default() {
            own if super::tables::FUNCTIONS.contains(&own.as_str()) => return Ok(()),
            other => (other, args.iter().map(unnamed).collect::<Result<_>>()?, *with_ordinality, alias),
        },
        _ => return Ok(()),
    };
    let mut alias =
        alias.take().unwrap_or(TableAlias { explicit: true, name: Ident::new(&name), columns: Vec::new(), at: None });
    let lateral = arguments.iter().any(varies);
    // The column of `generate_series(…) g` is `g`, as in Postgres, and that of `range(…)` is `id`, as on Databricks.
    let own_name = if name == "range" { Ident::new("id") } else { alias.name.clone() };
    let column = |name| TableAliasColumnDef { name, data_type: None };
    let arrays = match (name.as_str(), array_function(&name)) {
        // DataFusion's own streams its rows.
        ("generate_series" | "range", _) if !lateral && !ordinality => {
            alias.columns.extend(alias.columns.is_empty().then(|| column(own_name)));
            let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(argument.into())).collect();
            *factor = TableFactor::Function {
                lateral,
                name: vec![Ident::new(name)].into(),
                args,
                with_ordinality: false,
                alias: Some(alias),
            };
            return Ok(());
        }
        ("unnest" | "explode", _) => arguments,
        ("range", _) => vec![call("range", arguments)],
        (_, Some(function)) => vec![call(function, arguments)],
        (scalar, None) => vec![call("make_array", vec![call(scalar, arguments)])],
    };
    let mut names = vec![if arrays.len() == 1 { own_name } else { Ident::new("unnest") }; arrays.len()];
    let mut values: Vec<_> = arrays.iter().map(|array| call("unnest", vec![array.clone()])).collect();
    if ordinality {
        let [array] = &arrays[..] else { refuse!(Unsupported, "WITH ORDINALITY takes one array.") };
        names.push(Ident::new("ordinality"));
        values.push(call("unnest", vec![call("array_positions_from_one", vec![array.clone()])]));
    }
    if alias.columns.len() > names.len() {
        refuse!(Syntax, "`{}` has {} columns, and {} names are given.", alias.name, names.len(), alias.columns.len());
    }
    names.iter_mut().zip(alias.columns.drain(..)).for_each(|(name, given)| *name = given.name);
    let mut subquery = select_all(Vec::new())?;
    if let SetExpr::Select(select) = &mut *subquery.body {
        let item = |(index, (expr, name)): (usize, (Expr, &Ident))| {
            let repeated = names[..index].contains(name);
            let alias = if repeated { Ident::new(format!("{}{HIDDEN}{index}", name.value)) } else { name.clone() };
            SelectItem::ExprWithAlias { expr, alias }
        };
        select.projection = values.into_iter().zip(&names).enumerate().map(item).collect();
    }
    *factor = TableFactor::Derived { lateral, subquery, alias: Some(alias), sample: None };
    Ok(())
}
