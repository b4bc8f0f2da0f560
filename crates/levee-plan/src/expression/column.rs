//! Names in expressions. `a.b.c` may be a table's column or a struct's field, and only the scopes can tell.

use std::rc::Rc;

use datafusion::logical_expr::Expr;
use levee_error::{Error, Result, error, refuse, suggestion};
use levee_query::{HIDDEN, METADATA_COLUMN};
use levee_schema::{DataType, fold, same_name};
use levee_sql::tree::{Function, FunctionArguments, Ident};

use super::case::when;
use crate::binder::Binder;
use crate::scope::{Presence, Scope, Table, Variable, ambiguous};
use crate::typed::{Column, Typed};

/// Functions that are called without parentheses, and that the parser takes for columns.
const BARE_FUNCTIONS: [&str; 2] = ["current_schema", "current_role"];

/// The parser takes `t.user` or `s.current_date` for a call without parentheses. These are the parts of such a name.
pub(super) fn dotted_name(call: &Function) -> Option<Vec<Ident>> {
    (call.args == FunctionArguments::None)
        .then(|| call.name.0.iter().filter_map(|part| part.as_ident().cloned()).collect())
}

impl Binder<'_> {
    pub(super) fn named_value(&mut self, names: &[Ident]) -> Result<Typed> {
        let parts: Vec<_> = names.iter().map(|name| name.value.as_str()).collect();
        match self.find_value(&parts)? {
            Some((value, used)) => {
                if let (Some(id), 0) = (value.expr.try_as_col(), self.lexical.aggregates) {
                    self.mentions.insert(id.clone(), names[0].span);
                }
                parts[used..].iter().try_fold(value, |parent, field| self.member(parent, field))
            }
            None if let [word] = names
                && word.quote_style.is_none()
                && BARE_FUNCTIONS.contains(&fold(&word.value).as_str()) =>
            {
                self.call(&fold(&word.value), Vec::new())
            }
            None if let Some(value) = self.qualified_parameter(&parts) => {
                parts[2..].iter().try_fold(value, |parent, field| self.member(parent, field))
            }
            None if let Some(value) = self.earlier_item(parts[0])? => {
                parts[1..].iter().try_fold(value, |parent, field| self.member(parent, field))
            }
            None if let Ok((depth, table)) = self.table_in_sight(&names.to_vec().into()) => {
                self.whole_row(&table, depth)
            }
            None if self.lexical.dialect.has_loose_names
                && names.len() > 1
                && self.scope()?.namespaces.iter().any(|namespace| namespace.tables.is_empty()) =>
            {
                self.named_value(&names[1..])
            }
            None => Err(no_column(&parts, &self.lexical.scopes)),
        }
    }

    /// What the first parts of a dotted name mean, and how many of them that takes.
    fn find_value(&mut self, parts: &[&str]) -> Result<Option<(Typed, usize)>> {
        for depth in (0..self.lexical.scopes.len()).rev() {
            let scope = &self.lexical.scopes[depth];
            let is_meant = |variable: &&Variable| variable.depth == depth && same_name(&variable.name, parts[0]);
            if let Some(variable) = self.lexical.variables.iter().rfind(is_meant) {
                return Ok(Some((Typed::new(variable.value.expr.clone(), variable.value.data_type.clone()), 1)));
            }
            // The longest qualifier first: `t.a` is table t's column before it is struct t's field.
            for qualifier in (0..parts.len().min(4)).rev() {
                let Some(found) = scope.column(&parts[..qualifier], parts[qualifier])? else { continue };
                let column = found.as_named(parts[qualifier]);
                if qualifier == 0 && parts.len() > 1 && self.prefers_outer_table(depth, &column, parts[0]) {
                    break;
                } else if qualifier > 0 || !self.prefers_alias(scope, &column) {
                    self.note_alias(found.alias_use(parts[qualifier]));
                    return Ok(Some((self.reference(&column, depth), qualifier + 1)));
                }
            }
            if let Some((_, value)) = scope.alias(parts[0])? {
                if value.expr.is_volatile() {
                    refuse!(
                        Unsupported,
                        "`{}` is volatile, so only ORDER BY or GROUP BY can use it, by its name alone.",
                        parts[0]
                    );
                }
                return Ok(Some((Typed::new(value.expr.clone(), value.data_type.clone()), 1)));
            } else if parts.len() > 1 && scope.tables().any(|table| table.answers_to(&parts[..1])) {
                break;
            }
        }
        Ok(None)
    }

    /// `f.x` in the body of the function `f`.
    fn qualified_parameter(&self, parts: &[&str]) -> Option<Typed> {
        let ([qualifier, name, ..], Some(function)) = (parts, &self.lexical.function) else { return None };
        let found = self.lexical.variables.iter().find(|variable| same_name(&variable.name, name))?;
        same_name(qualifier, function).then(|| Typed::new(found.value.expr.clone(), found.value.data_type.clone()))
    }

    /// Databricks's lateral column alias: `b` in `SELECT a + 1 AS b, b * 2`.
    fn earlier_item(&mut self, name: &str) -> Result<Option<Typed>> {
        let mut found = self.scope()?.earlier_items.iter().filter(|(alias, _)| same_name(alias, name));
        match (found.next(), found.next()) {
            (Some(_), Some(_)) => Err(ambiguous(name)),
            (Some((_, value)), _) if value.expr.is_volatile() => {
                refuse!(Unsupported, "`{name}` is volatile, so no later item can use it. Compute it in a subquery.")
            }
            (found, _) => Ok(found.map(|(_, value)| Typed::new(value.expr.clone(), value.data_type.clone()))),
        }
    }

    /// A table's row as a struct. It is NULL where an outer join has found none.
    pub(crate) fn whole_row(&mut self, table: &Table, depth: usize) -> Result<Typed> {
        let fields =
            table.columns.visible().map(|column| (column.name.clone(), self.reference(column, depth))).collect();
        let mut row = self.make_struct(fields)?;
        let is_of_table = table.columns.visible().all(|column| column.label.is_some());
        row.data_type = row.data_type.into_row(is_of_table);
        match &table.presence {
            Presence::Always => {}
            Presence::Marked(marker) => {
                self.known.insert(marker.clone(), (depth, self.arrow(&DataType::Boolean)));
                row.expr = when(Expr::Column(marker.clone()), row.expr);
            }
            Presence::Unknown => {
                refuse!(Unsupported, "Levee cannot take an outer join's row whole here; name its columns.")
            }
        }
        Ok(row)
    }

    /// `t.a` cannot mean a column `t` that has no fields, so it means a table `t` around the scope if there is one.
    fn prefers_outer_table(&self, depth: usize, column: &Column, name: &str) -> bool {
        let mut outer = self.lexical.scopes[..depth].iter().flat_map(Scope::tables);
        !column.data_type.is_nested() && outer.any(|table| table.answers_to(&[name]))
    }

    /// In `SELECT sum(n) AS n … HAVING n > 1` the column would be an error, so the name means the alias.
    fn prefers_alias(&self, scope: &Scope, column: &Column) -> bool {
        let Some(keys) = scope.keys.as_ref().filter(|_| self.lexical.aggregates == 0) else { return false };
        let is_grouped = !keys.is_empty() || !scope.aggregates.list.is_empty();
        is_grouped
            && !keys.iter().any(|key| key.column_refs().contains(&column.id))
            && scope.alias(&column.name).is_ok_and(|alias| alias.is_some())
    }

    /// The value of a column of the scope at a depth.
    pub(crate) fn reference(&mut self, column: &Rc<Column>, depth: usize) -> Typed {
        self.known.insert(column.id.clone(), (depth, self.arrow(&column.data_type)));
        self.note_mention(&column.id);
        column.value()
    }
}

/// It lists the valid names that are most like the wrong one.
fn no_column(parts: &[&str], scopes: &[Scope]) -> Error {
    const LISTED: usize = 5;
    let mut candidates: Vec<String> = Vec::new();
    for scope in scopes.iter().rev() {
        let bare =
            scope.namespaces.iter().flat_map(|namespace| &namespace.columns.list).map(|column| column.name.clone());
        let qualified = scope.tables().flat_map(|table| {
            table.columns.list.iter().filter_map(|column| Some(format!("{}.{}", table.qualifier.last()?, column.name)))
        });
        if parts.len() > 1 && scope.tables().next().is_some() {
            candidates.extend(qualified)
        } else {
            candidates.extend(bare)
        }
    }
    let (name, mut seen) = (parts.join("."), std::collections::HashSet::new());
    candidates.retain(|candidate| {
        !candidate.contains(HIDDEN) && !candidate.ends_with(METADATA_COLUMN) && seen.insert(candidate.clone())
    });
    let refusal = error!(UnresolvedColumn, "There is no column `{name}`.{}", suggestion(&name, &candidates));
    candidates.sort_by_cached_key(|candidate| strsim::damerau_levenshtein(&fold(&name), &fold(candidate)));
    match candidates.iter().take(LISTED).map(|candidate| format!("`{candidate}`")).collect::<Vec<_>>() {
        nearest if nearest.is_empty() => refusal,
        nearest => refusal.with_detail(format_args!("The nearest columns are {}.", nearest.join(", "))),
    }
}
