//! Names for a query's columns, as Postgres gives them. DataFusion wants them unique, so a repeated one gets a
//! hidden suffix, which `origin` takes off again.

use std::collections::HashSet;
use std::ops::ControlFlow;

use levee_query::HIDDEN;
use levee_schema::fold;
use levee_sql::tree::*;

use super::Binder;
use super::calls::function_name;
use super::rewrite::{fold_name, fold_object};

pub(super) const UNNAMED: &str = "?column?";

fn is_wildcard(item: &SelectItem) -> bool {
    matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
}

fn default_name(expression: &Expr) -> String {
    match expression {
        Expr::Identifier(name) => name.value.clone(),
        Expr::CompoundIdentifier(names) if let Some(name) = names.last() => name.value.clone(),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let member = access_chain
                .iter()
                .rev()
                .find_map(|step| if let AccessExpr::Dot(name) = step { Some(name) } else { None });
            default_name(member.unwrap_or(root))
        }
        Expr::Cast { expr, .. } | Expr::Nested(expr) | Expr::Collate { expr, .. } => default_name(expr),
        Expr::Subquery(query)
            if let SetExpr::Select(select) = &*query.body
                && let [only] = &select.projection[..] =>
        {
            match only {
                SelectItem::UnnamedExpr(expr) => default_name(expr),
                SelectItem::ExprWithAlias { alias, .. } => alias.value.clone(),
                _ => UNNAMED.to_owned(),
            }
        }
        Expr::Function(function) if let Some(name) = function_name(function) => name,
        Expr::Case { .. } => "case".to_owned(),
        Expr::Array(_) => "array".to_owned(),
        Expr::Exists { .. } => "exists".to_owned(),
        Expr::Extract { .. } => "extract".to_owned(),
        _ => UNNAMED.to_owned(),
    }
}

impl Binder {
    pub(super) fn note_qualifiers(&mut self, tree: &impl Visit) {
        struct Names<'a>(&'a mut HashSet<String>);
        impl Visitor for Names<'_> {
            type Break = ();

            fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
                use TableFactor::*;
                let name = match factor {
                    Table { name, alias: None, .. } => name.0.last().and_then(ObjectNamePart::as_ident),
                    Table { alias, .. }
                    | Function { alias, .. }
                    | Derived { alias, .. }
                    | UNNEST { alias, .. }
                    | NestedJoin { alias, .. } => alias.as_ref().map(|alias| &alias.name),
                    _ => None,
                };
                self.0.extend(name.map(|name| fold(&name.value)));
                ControlFlow::Continue(())
            }
        }
        let _ = tree.visit(&mut Names(&mut self.qualifiers));
    }

    /// Whether an expression is a table's column, which brings its own name.
    fn is_column(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Identifier(name) => super::calls::bare_function(name).is_none(),
            Expr::CompoundIdentifier(names) => {
                matches!(&names[..], [.., table, _] if self.qualifiers.contains(&fold(&table.value)))
            }
            _ => false,
        }
    }

    /// In the outermost select list no one refers to these names, so they can be kept from clashing with what `*`
    /// or ORDER BY brings in: `SELECT *, id` and `SELECT id::text … ORDER BY t.id`.
    pub(super) fn set_apart_outer_columns(&mut self, query: &mut Query) {
        self.note_qualifiers(query);
        let SetExpr::Select(select) = &mut *query.body else { return };
        let starred = select.projection.iter().any(is_wildcard);
        for (index, item) in select.projection.iter_mut().enumerate() {
            if let SelectItem::UnnamedExpr(expr) = item
                && (starred || matches!(expr, Expr::Cast { .. }))
            {
                *item = SelectItem::ExprWithAlias { alias: self.suffixed(expr, index), expr: expr.clone() };
            }
        }
    }

    /// For a column the name before the suffix is left out, which tells `origin` to use the column's own.
    fn suffixed(&self, expression: &Expr, index: usize) -> Ident {
        let name = if self.is_column(expression) { String::new() } else { default_name(expression) };
        Ident::with_quote('"', format!("{name}{HIDDEN}{index}"))
    }

    pub(super) fn name_columns(&mut self, select: &mut Select) {
        let mut taken = HashSet::new();
        let aliases = select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(fold(&alias.value)),
            _ => None,
        });
        // Neither of two columns with one alias keeps it, so that a reference cannot pick one by chance.
        let mut seen = HashSet::new();
        taken.extend(aliases.filter(|alias| !seen.insert(alias.clone())));
        self.repeated.extend(taken.iter().cloned());
        // Names that the user wrote come first.
        for (index, item) in select.projection.iter_mut().enumerate() {
            match item {
                SelectItem::ExprWithAlias { alias, .. } if !taken.insert(fold(&alias.value)) => {
                    alias.value = format!("{}{HIDDEN}{index}", alias.value);
                }
                SelectItem::UnnamedExpr(expr) if self.is_column(expr) && !taken.insert(fold(&default_name(expr))) => {
                    *item = SelectItem::ExprWithAlias { alias: self.suffixed(expr, index), expr: expr.clone() };
                }
                _ => {}
            }
        }
        for (index, item) in select.projection.iter_mut().enumerate() {
            match item {
                SelectItem::UnnamedExpr(expr) if !self.is_column(expr) => {
                    let name = default_name(expr);
                    let alias = if taken.insert(fold(&name)) {
                        Ident::with_quote('"', name)
                    } else {
                        self.suffixed(expr, index)
                    };
                    *item = SelectItem::ExprWithAlias { alias, expr: expr.clone() };
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    fold_object(table);
                    fold_exceptions(options);
                }
                SelectItem::Wildcard(options) => fold_exceptions(options),
                _ => {}
            }
        }
    }

    pub(super) fn fold_aliases(&mut self, select: &mut Select) {
        for item in &mut select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.fold_alias(alias);
            }
        }
    }

    pub(super) fn fold_alias(&mut self, alias: &mut Ident) {
        self.spellings.insert(fold(&alias.value), alias.value.clone());
        fold_name(alias);
    }
}

fn fold_exceptions(options: &mut WildcardAdditionalOptions) {
    if let Some(except) = &mut options.opt_except {
        except.additional_elements.iter_mut().chain([&mut except.first_element]).for_each(fold_name);
    }
}
