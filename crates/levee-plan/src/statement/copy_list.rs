//! The select list of a COPY INTO: what it wants of the files, and its plan over them.
//!
//! In `SELECT id, name AS title, price * 100 AS cents`, the files' `id` and `name` are read as the table's `id` and
//! `title`. Only `price` gets a type of its own, and SQL's rules apply to what is computed from it.

use datafusion::logical_expr::{Expr, LogicalPlan};
use levee_error::{Result, error};
use levee_import::{Expected, ReadOptions, Survey, Tracing};
use levee_query::METADATA_COLUMN;
use levee_query::functions::Operation;
use levee_schema::{ColumnPath, DataType, Field, Matching, find_by_any_name, same_name};
use levee_sql::CopyInto;
use levee_sql::tree::{Expr as Sql, SelectItem};

use crate::binder::Binder;
use crate::query::Item;
use crate::scope::{Clause, Namespace};

pub(super) struct SelectList<'a> {
    /// Empty for a location that stands alone, which is like `*`.
    items: &'a [SelectItem],
    has_wildcard: bool,
    /// Each of the files' columns that is only passed on, and the name that it gets.
    passed: Vec<(&'a str, &'a str)>,
    /// The others that it names.
    computed: Vec<String>,
}

/// A select list, bound over the files.
pub(super) struct Selected {
    /// Each row's trace follows the columns.
    pub plan: LogicalPlan,
    pub columns: Vec<Field>,
    /// Whether each is a column or a field of the files, as it is.
    pub straight: Vec<bool>,
}

/// The column that an item passes on, and under which name.
fn passes_on(item: &SelectItem) -> Option<(&str, &str)> {
    match item {
        SelectItem::UnnamedExpr(Sql::Identifier(name)) => Some((&name.value, &name.value)),
        SelectItem::ExprWithAlias { expr: Sql::Identifier(name), alias } => Some((&name.value, &alias.value)),
        _ => None,
    }
}

fn is_path(value: &Expr) -> bool {
    match Operation::of(value) {
        Some((Operation::Field(_), [parent])) => is_path(parent),
        _ => matches!(value, Expr::Column(_)),
    }
}

impl<'a> SelectList<'a> {
    /// Fails if it would drop the rescued column.
    pub(super) fn of(copy: &'a CopyInto, reading: &ReadOptions) -> Result<Self> {
        let items = &copy.items[..];
        let mut list = Self { items, has_wildcard: items.is_empty(), passed: Vec::new(), computed: Vec::new() };
        let mut named = Vec::new();
        for item in items {
            match item {
                SelectItem::UnnamedExpr(value) | SelectItem::ExprWithAlias { expr: value, .. } => {
                    named.extend(levee_sql::mentioned_paths(value).into_iter().map(|mut path| path.0.swap_remove(0)));
                }
                _ => list.has_wildcard = true,
            }
        }
        let rescued = reading.rescued_column.as_deref();
        if let Some(rescued) =
            rescued.filter(|name| !list.has_wildcard && !named.iter().any(|other| same_name(other, name)))
        {
            return Err(error!(
                IllegalOption,
                "The select list leaves out `{rescued}`, so what is rescued would be lost."
            ));
        }
        named.retain(|name| {
            !same_name(name, METADATA_COLUMN) && rescued.is_none_or(|rescued| !same_name(name, rescued))
        });
        let uses =
            |name: &str| named.iter().filter(|other| same_name(other, name)).count() + usize::from(list.has_wildcard);
        let goes_by_name = copy.matching == Matching::Name;
        let is_only_passed =
            |(name, _): &(&str, &str)| goes_by_name && uses(name) == 1 && named.iter().any(|other| other == name);
        list.passed = items.iter().filter_map(passes_on).filter(is_only_passed).collect();
        for name in &named {
            if !list
                .passed
                .iter()
                .map(|(passed, _)| *passed)
                .chain(list.computed.iter().map(String::as_str))
                .any(|known| same_name(known, name))
            {
                list.computed.push(name.clone());
            }
        }
        Ok(list)
    }

    /// What it wants of the files for a table with these columns.
    pub(super) fn expected(&self, mut table: Vec<Field>) -> Expected {
        let read_as = |(own, name): &(&str, &str)| match find_by_any_name(&table, name).map(|position| &table[position])
        {
            Some(column) if same_name(own, name) => column.clone(),
            column => Field::new(*own, column.map_or(DataType::Void, |column| column.data_type.clone())),
        };
        let mut known: Vec<_> = self.passed.iter().map(read_as).collect();
        table
            .retain(|column| !self.computed.iter().any(|name| same_name(name, &column.name) || column.has_alias(name)));
        known.extend(table.into_iter().filter(|_| self.has_wildcard));
        let (selects, is_closed) = (!self.items.is_empty(), !self.has_wildcard);
        Expected { known, computed: self.computed.clone(), selects, is_closed, ..Expected::default() }
    }
}

impl Binder<'_> {
    /// An item that only passes on a column which waits for its first value is left out.
    pub(super) fn select_from_files(
        &mut self,
        list: &SelectList<'_>,
        survey: Survey,
        tracing: Tracing,
    ) -> Result<Selected> {
        let Survey { source, columns, waiting, .. } = survey;
        let waits =
            |name: &str| waiting.iter().any(|ColumnPath(path)| matches!(&path[..], [only] if same_name(only, name)));
        let written = list.items.iter().filter(|item| !passes_on(item).is_some_and(|(name, _)| waits(name)));
        let written: Vec<_> = written.cloned().collect();
        let files = self.file_scan(source, columns, Some(tracing), None)?;
        let (namespace, mut straight) = (Namespace::of(Vec::new(), files.columns.clone()), Vec::new());
        let relation = self.in_scope(vec![namespace], Clause::of_write("COPY INTO"), |binder| {
            let mut items = if list.items.is_empty() { binder.all_columns()? } else { binder.items(&written)? };
            straight = items.iter().map(|item| is_path(&item.value.expr)).collect();
            items.extend(files.columns.last().map(|trace| Item::of(trace.value())));
            binder.listed(files.plan, items)
        })?;
        let (plan, mut columns) = self.stored_result(relation, &[])?;
        columns.pop();
        Ok(Selected { plan, columns, straight })
    }
}
