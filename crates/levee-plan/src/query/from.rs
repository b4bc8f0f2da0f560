//! The items of FROM, and their aliases.

use std::collections::HashMap;
use std::rc::Rc;

use datafusion::common::JoinType;
use datafusion::logical_expr::LogicalPlan;
use levee_error::{Result, error, refuse};
use levee_schema::{Field, fold, same_name};
use levee_sql::tree::{
    self, Expr as Sql, FunctionArg, FunctionArguments, Ident, LateralView, NullInclusion, ObjectName, PivotValueSource,
    TableAlias, TableAliasColumnDef, TableFactor, TableFunctionArgs, TableWithJoins,
};

use crate::binder::{Binder, located, refuse_any};
use crate::function::function_name;
use crate::plans::one_row;
use crate::scope::{FromItem, Namespace};
use crate::table::Reference;
use crate::typed::{Column, ColumnId, Ordered, Relation};

/// Columns as a reader sees them under an alias, which may rename the first ones.
pub(super) fn renamed(columns: &[Rc<Column>], alias: &TableAlias) -> Result<Vec<Rc<Column>>> {
    let TableAlias { explicit: _, name, columns: given, at } = alias;
    let typed = given.iter().any(|TableAliasColumnDef { name: _, data_type }| data_type.is_some());
    refuse_any([(at.is_some(), "AT in an alias"), (typed, "types in an alias's list of columns")])?;
    let count = columns.iter().filter(|column| !column.hidden).count();
    if given.len() > count {
        refuse!(InvalidQuery, "`{}` has {count} columns, and {} names are given.", name.value, given.len());
    }
    let mut names = given.iter().map(|column| column.name.value.clone());
    let rename = |column: &Rc<Column>| match (!column.hidden).then(|| names.next()).flatten() {
        Some(name) => Rc::new(Column { name, aliases: Vec::new(), ..(**column).clone() }),
        None => column.clone(),
    };
    Ok(columns.iter().map(rename).collect())
}

/// A relation under its alias, or else under its own name.
fn aliased(
    Relation { plan, columns, order }: Relation,
    own: Vec<String>,
    alias: Option<&TableAlias>,
    may_be_lateral: bool,
) -> Result<FromItem> {
    let namespace = match alias {
        Some(alias) => Namespace::of(vec![alias.name.value.clone()], located(renamed(&columns, alias), alias)?),
        None => Namespace::of(own, columns),
    };
    Ok(FromItem { plan, namespace, order, may_be_lateral })
}

impl Binder<'_> {
    /// Puts the items in sight in the innermost scope. Gives their rows, and the order of a lone item.
    pub(crate) fn from(&mut self, written: &[TableWithJoins]) -> Result<(LogicalPlan, Vec<Ordered>)> {
        let Some((first, others)) = written.split_first() else { return Ok((one_row(), Vec::new())) };
        let FromItem { plan, namespace, order, may_be_lateral: _ } = self.joined(first)?;
        self.scope()?.namespaces.push(namespace);
        Ok((self.crossed(plan, others)?, if others.is_empty() { order } else { Vec::new() }))
    }

    /// Pairs each row of a plan with each of these items, and puts them in sight.
    pub(crate) fn crossed(&mut self, mut plan: LogicalPlan, items: &[TableWithJoins]) -> Result<LogicalPlan> {
        for item in items {
            let mut item = self.joined(item)?;
            plan = self.join_plans(plan, &mut item, JoinType::Inner, None)?;
            self.scope()?.namespaces.push(item.namespace);
        }
        Ok(plan)
    }

    pub(crate) fn factor(&mut self, written: &TableFactor) -> Result<FromItem> {
        self.step()?;
        located(self.factor_item(written), written)
    }

    fn factor_item(&mut self, written: &TableFactor) -> Result<FromItem> {
        match written {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                let arguments = args.as_ref().map(|TableFunctionArgs { args, settings }| {
                    refuse_any([(settings.is_some(), "SETTINGS")]).map(|()| &args[..])
                });
                refuse_any([
                    (sample.is_some(), "TABLESAMPLE"),
                    (!partitions.is_empty(), "PARTITION on a table in FROM"),
                    (json_path.is_some() || !index_hints.is_empty(), "that clause"),
                ])?;
                let reference = Reference {
                    name,
                    arguments: arguments.transpose()?,
                    options: with_hints,
                    version: version.as_ref(),
                };
                if let Some(arguments) = reference.function_arguments() {
                    return self.function_item(name, arguments, *with_ordinality, alias.as_ref());
                }
                refuse_any([(*with_ordinality, "WITH ORDINALITY on a table")])?;
                let (relation, own) = self.table(&reference)?;
                aliased(relation, own, alias.as_ref(), false)
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                self.function_item(name, args, *with_ordinality, alias.as_ref())
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset, with_offset_alias: _, with_ordinality } => {
                refuse_any([(*with_offset, "WITH OFFSET; use WITH ORDINALITY")])?;
                let arrays: Vec<_> =
                    array_exprs.iter().map(|array| FunctionArg::Unnamed(array.clone().into())).collect();
                self.function_item(&vec![Ident::new("unnest")].into(), &arrays, *with_ordinality, alias.as_ref())
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse_any([(sample.is_some(), "TABLESAMPLE")])?;
                let scope = self.scope()?;
                let earlier = if *lateral { Vec::new() } else { std::mem::take(&mut scope.namespaces) };
                self.lexical.subqueries += usize::from(*lateral);
                let mut relation = self.query(subquery)?;
                if alias.is_some() {
                    self.number_repeats(&mut relation);
                }
                self.lexical.subqueries -= usize::from(*lateral);
                self.scope()?.namespaces.extend(earlier);
                aliased(relation, Vec::new(), alias.as_ref(), *lateral)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => self.joined(table_with_joins),
            TableFactor::NestedJoin { table_with_joins, alias: Some(alias) } => {
                let FromItem { plan, namespace, order, may_be_lateral } = self.joined(table_with_joins)?;
                aliased(
                    Relation { plan, columns: namespace.columns.list.clone(), order },
                    Vec::new(),
                    Some(alias),
                    may_be_lateral,
                )
            }
            TableFactor::Pivot { table, aggregate_functions, value_column, value_source, default_on_null, alias } => {
                let (PivotValueSource::List(values), None) = (value_source, default_on_null) else {
                    refuse!(Unsupported, "Levee's PIVOT takes a list of values, and no default.")
                };
                let pivoted =
                    self.reshaped(table, |binder, plan| binder.pivot(plan, aggregate_functions, value_column, values))?;
                aliased(pivoted, Vec::new(), alias.as_ref(), false)
            }
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let keeps_nulls = *null_inclusion == Some(NullInclusion::IncludeNulls);
                let rows =
                    self.reshaped(table, |binder, plan| binder.unpivot(plan, (name, value), columns, keeps_nulls))?;
                aliased(rows, Vec::new(), alias.as_ref(), false)
            }
            TableFactor::TableFunction { .. }
            | TableFactor::JsonTable { .. }
            | TableFactor::OpenJsonTable { .. }
            | TableFactor::MatchRecognize { .. }
            | TableFactor::XmlTable { .. }
            | TableFactor::SemanticView { .. } => refuse!(Unsupported, "Levee does not support {written} in FROM."),
        }
    }

    /// Tells a named subquery's columns of one name apart, if the dialect does.
    pub(super) fn number_repeats(&self, relation: &mut Relation) {
        let mut counts = HashMap::new();
        for column in relation.columns.iter_mut().filter(|_| self.lexical.dialect.has_loose_names) {
            let earlier = counts.entry(fold(&column.name)).and_modify(|count| *count += 1).or_insert(0);
            if *earlier > 0 {
                *column = Rc::new(Column { name: format!("{}:{earlier}", column.name), ..(**column).clone() });
            }
        }
    }

    /// The column of `generate_series(…) g` is `g`, as in Postgres. That of `range(…)` is `id`, as on Databricks.
    fn function_item(
        &mut self,
        written: &ObjectName,
        arguments: &[FunctionArg],
        ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<FromItem> {
        if let Some(stored) = self.stored_function(written)? {
            let mut rows = self.stored_rows(&stored, arguments)?;
            if let ([only], Some(alias)) = (&mut rows.columns[..], alias)
                && only.name == stored.own_name()
            {
                Rc::make_mut(only).name.clone_from(&alias.name.value);
            }
            let rows = if ordinality { self.with_ordinality(rows)? } else { rows };
            return aliased(rows, vec![stored.own_name().to_owned()], alias, true);
        }
        let name = &function_name(written)?;
        let column = match name.as_str() {
            "range" => "id",
            "explode" | "explode_outer" if self.lexical.dialect.has_databricks_functions => "col",
            _ if name.starts_with("json") && name.contains("_array_elements") => "value",
            _ => alias.map_or(name, |alias| &alias.name.value),
        };
        let mut relation = self.function_rows(name, arguments, column, ordinality)?;
        if name.starts_with("json") && name.contains("_record") {
            let alias = alias.filter(|alias| !alias.columns.is_empty() && !ordinality);
            let alias =
                alias.ok_or_else(|| error!(Syntax, "`{name}` needs a list of columns, as in AS t (id int)."))?;
            return aliased(self.records(relation, alias)?, vec![alias.name.value.clone()], None, true);
        } else if let Some(alias) = alias.filter(|alias| column == "value" && alias.columns.is_empty()) {
            // The alias of a function with one column is a name for that column too.
            let again = Column { name: alias.name.value.clone(), hidden: true, ..(*relation.columns[0]).clone() };
            relation.columns.extend((!same_name(&again.name, column)).then(|| Rc::new(again)));
        }
        aliased(relation, vec![name.to_owned()], alias, true)
    }

    fn with_ordinality(&mut self, Relation { plan, mut columns, order }: Relation) -> Result<Relation> {
        let (numbered, mut position) = self.numbered(plan, Vec::new(), &order)?;
        let plan = self.computed(numbered, vec![("ordinality", &mut position)], true)?;
        let column = |id: &ColumnId| Rc::new(Column::new("ordinality", id.clone(), position.data_type.clone()));
        columns.extend(position.expr.try_as_col().map(column));
        Ok(Relation { plan, columns, order })
    }

    /// The members of rows' JSON objects, as the columns that an alias lists.
    fn records(&mut self, objects: Relation, alias: &TableAlias) -> Result<Relation> {
        let mut values = Vec::new();
        for TableAliasColumnDef { name, data_type } in &alias.columns {
            let written = data_type.as_ref().ok_or_else(|| error!(Syntax, "The column {name} needs a type."))?;
            let field = Field::new(&name.value, levee_sql::cast_type(written, &self.lexical.dialect)?);
            values.push(self.json_member(objects.columns[0].value(), &field)?);
        }
        let names = alias.columns.iter().map(|column| column.name.value.as_str());
        self.named_columns(objects.plan, names.zip(&mut values).collect(), Vec::new())
    }

    /// `LATERAL VIEW [OUTER] explode(a) t AS x`
    pub(super) fn lateral_view(&mut self, plan: LogicalPlan, view: &LateralView) -> Result<LogicalPlan> {
        let Sql::Function(tree::Function {
            name, args: FunctionArguments::List(list), filter: None, over: None, ..
        }) = &view.lateral_view
        else {
            refuse!(Syntax, "LATERAL VIEW takes a function such as explode.")
        };
        let table = match view.lateral_view_name.0.last().and_then(|part| part.as_ident()) {
            // Without a name for the table, the parser takes AS for one.
            Some(word) if word.to_string().eq_ignore_ascii_case("as") => Ident::new(name.to_string()),
            word => word.cloned().unwrap_or(Ident::new("")),
        };
        let columns =
            view.lateral_col_alias.iter().cloned().map(|name| TableAliasColumnDef { name, data_type: None }).collect();
        let alias = TableAlias { explicit: true, name: table, columns, at: None };
        let mut item = self.function_item(name, &list.args, false, Some(&alias))?;
        let plan = self.join_plans(plan, &mut item, if view.outer { JoinType::Left } else { JoinType::Inner }, None)?;
        self.scope()?.namespaces.push(item.namespace);
        Ok(plan)
    }
}
