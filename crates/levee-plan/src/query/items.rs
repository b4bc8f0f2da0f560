//! The select list: what `*` stands for, and what each column is called.

use std::rc::Rc;

use levee_error::{Result, error, refuse};
use levee_pgtypes::types::{by_oid, type_oid};
use levee_query::functions::Operation;
use levee_schema::{DataType, Field, same_name};
use levee_sql::tree::{
    AccessExpr, ExceptSelectItem, Expr as Sql, Ident, JsonPathElem, ObjectName, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TrimWhereField, WildcardAdditionalOptions,
};

use crate::binder::{Binder, located, refuse_any};
use crate::function::function_name;
use crate::scope::Table;
use crate::typed::{Column, Origin, Typed};

/// The name of a column that nothing names.
pub(crate) const UNNAMED: &str = "?column?";

/// One column of a select list.
pub(crate) struct Item {
    pub name: String,
    pub value: Typed,
}

impl Item {
    /// A column under its own name.
    pub(crate) fn of(value: Typed) -> Self {
        let name = origin(&value).map_or(UNNAMED, |column| &column.name);
        Self { name: name.to_owned(), value }
    }

    /// Once its value is a column of the plan. `written` is what the value was before.
    pub(crate) fn into_column(self, written: Typed) -> Result<Rc<Column>> {
        let id = self
            .value
            .expr
            .try_as_col()
            .ok_or_else(|| error!(Internal, "The column `{}` was not computed.", self.name))?;
        let (label, aliases) =
            origin(&written).map(|column| (column.label, column.aliases.clone())).unwrap_or_default();
        let is_untyped = matches!(written.origin, Origin::Text | Origin::TextParameter | Origin::Parameter(_))
            && written.constant().is_some();
        Ok(Rc::new(Column {
            label,
            aliases,
            untyped: is_untyped.then_some(written),
            ..Column::new(self.name, id.clone(), self.value.data_type)
        }))
    }
}

fn origin(value: &Typed) -> Option<&Column> {
    if let Origin::Column(column) = &value.origin { Some(column) } else { None }
}

/// The name that Postgres gives an item without an alias.
fn default_name(written: &Sql) -> String {
    match written {
        Sql::Identifier(name) => name.value.clone(),
        Sql::CompoundIdentifier(names) if let Some(name) = names.last() => name.value.clone(),
        Sql::CompoundFieldAccess { root, access_chain } => {
            let member = access_chain
                .iter()
                .rev()
                .find_map(|step| if let AccessExpr::Dot(name) = step { Some(name) } else { None });
            default_name(member.unwrap_or(root))
        }
        Sql::JsonAccess { value, path } => {
            let key =
                |step: &JsonPathElem| if let JsonPathElem::Dot { key, .. } = step { Some(key.clone()) } else { None };
            path.path.iter().rev().find_map(key).unwrap_or_else(|| default_name(value))
        }
        Sql::Cast { expr, .. } | Sql::Nested(expr) | Sql::Collate { expr, .. } => default_name(expr),
        Sql::Subquery(query) if let SetExpr::Select(select) = &*query.body => match &select.projection[..] {
            [SelectItem::UnnamedExpr(expr)] => default_name(expr),
            [SelectItem::ExprWithAlias { alias, .. }] => alias.value.clone(),
            _ => UNNAMED.to_owned(),
        },
        Sql::Function(function) if let Ok(name) = function_name(&function.name) => name,
        Sql::Function(call) if let Some(name) = call.name.0.last().and_then(|part| part.as_ident()) => {
            name.value.clone()
        }
        Sql::Case { .. } => "case".to_owned(),
        Sql::Array(_) => "array".to_owned(),
        Sql::Exists { .. } => "exists".to_owned(),
        Sql::Extract { .. } => "extract".to_owned(),
        _ => UNNAMED.to_owned(),
    }
}

/// The same, with the names that Postgres takes from types and from special forms.
fn postgres_name(written: &Sql, value: &Typed) -> String {
    let of_type = || by_oid(type_oid(&value.data_type)).map_or(UNNAMED, |(scalar, _)| scalar.name).to_owned();
    let form = match written {
        Sql::Nested(inner) => return postgres_name(inner, value),
        Sql::Cast { expr, .. } => {
            let inner = postgres_name(expr, value);
            let is_weak = inner == UNNAMED || matches!(**expr, Sql::Case { .. } | Sql::Value(_));
            return if is_weak { of_type() } else { inner };
        }
        Sql::TypedString(_) | Sql::Interval(_) => return of_type(),
        Sql::Value(_) if value.data_type == DataType::Boolean => "bool",
        Sql::Tuple(_) => "row",
        Sql::Substring { shorthand: true, .. } => "substr",
        Sql::Substring { .. } => "substring",
        Sql::Trim { trim_where: Some(TrimWhereField::Leading), .. } => "ltrim",
        Sql::Trim { trim_where: Some(TrimWhereField::Trailing), .. } => "rtrim",
        Sql::Trim { .. } => "btrim",
        Sql::Position { .. } => "position",
        Sql::Overlay { .. } => "overlay",
        Sql::AtTimeZone { .. } => "timezone",
        _ => return default_name(written),
    };
    form.to_owned()
}

impl Binder<'_> {
    pub(crate) fn items(&mut self, written: &[SelectItem]) -> Result<Vec<Item>> {
        let mut items = Vec::with_capacity(written.len());
        for item in written {
            match item {
                SelectItem::UnnamedExpr(expr) => items.extend(self.item(expr, &[])?),
                SelectItem::ExprWithAlias { expr, alias } => {
                    items.extend(self.item(expr, std::slice::from_ref(alias))?)
                }
                SelectItem::ExprWithAliases { expr, aliases } => items.extend(self.item(expr, aliases)?),
                SelectItem::Wildcard(options) => {
                    items.extend(located(self.all_columns().and_then(|all| self.without(all, options)), item)?)
                }
                SelectItem::QualifiedWildcard(of, options) => {
                    items.extend(located(self.columns_of(of).and_then(|all| self.without(all, options)), item)?)
                }
            }
        }
        self.scope()?.earlier_items.clear();
        Ok(items)
    }

    /// The column of an expression, or those of a generator such as `posexplode`.
    fn item(&mut self, written: &Sql, aliases: &[Ident]) -> Result<Vec<Item>> {
        let mut items = match self.expression(written)? {
            row @ Typed { origin: Origin::Columns, .. } => self.fields_of(&row),
            column @ Typed { origin: Origin::Column(_), .. } if aliases.is_empty() => vec![Item::of(column)],
            value => {
                let name = match default_name(written) {
                    _ if !aliases.is_empty() => String::new(),
                    _ if self.lexical.dialect.has_postgres_names => postgres_name(written, &value),
                    name if self.lexical.dialect.has_databricks_functions && name.starts_with("explode") => {
                        "col".into()
                    }
                    name => name,
                };
                vec![Item { name, value }]
            }
        };
        if !aliases.is_empty() && aliases.len() != items.len() {
            let refusal =
                error!(InvalidQuery, "This gives {} columns, and has {} aliases.", items.len(), aliases.len());
            return located(Err(refusal.with_hint("Name several columns with AS (a, b).")), written);
        }
        for (item, alias) in items.iter_mut().zip(aliases) {
            item.name.clone_from(&alias.value);
            self.scope()?.earlier_items.push((item.name.clone(), item.value.clone()));
        }
        Ok(items)
    }

    /// Those of a struct.
    fn fields_of(&self, row: &Typed) -> Vec<Item> {
        let item = |(at, field): (usize, &Field)| Item {
            name: field.name.clone(),
            value: self.apply(Operation::Field(at), [row.clone()], field.data_type.clone()),
        };
        row.data_type.parts().iter().enumerate().map(item).collect()
    }

    /// The value of a column of the innermost scope.
    pub(crate) fn own_column(&mut self, column: &Rc<Column>) -> Typed {
        self.reference(column, self.lexical.scopes.len().saturating_sub(1))
    }

    pub(crate) fn all_columns(&mut self) -> Result<Vec<Item>> {
        let namespaces = self.scope()?.namespaces.clone();
        if namespaces.is_empty() {
            refuse!(InvalidQuery, "SELECT * needs a table in FROM.");
        }
        Ok(namespaces
            .iter()
            .flat_map(|namespace| namespace.columns.visible())
            .map(|column| Item::of(self.own_column(column)))
            .collect())
    }

    /// A table's columns, or else a struct's fields.
    fn columns_of(&mut self, written: &SelectItemQualifiedWildcardKind) -> Result<Vec<Item>> {
        let value = match written {
            SelectItemQualifiedWildcardKind::Expr(value) => self.expression(value)?,
            SelectItemQualifiedWildcardKind::ObjectName(name) => match self.table_in_sight(name) {
                Ok((depth, table)) => {
                    return Ok(table.columns.visible().map(|column| Item::of(self.reference(column, depth))).collect());
                }
                Err(no_table) => {
                    let path =
                        Sql::CompoundIdentifier(name.0.iter().filter_map(|part| part.as_ident().cloned()).collect());
                    self.expression(&path).map_err(|_| no_table)?
                }
            },
        };
        if !value.data_type.is_struct() {
            refuse!(TypeMismatch, "A value of type {} has no fields for `*`.", value.data_type);
        }
        Ok(self.fields_of(&value))
    }

    /// The table that a qualifier means, and the depth of its scope.
    pub(crate) fn table_in_sight(&self, written: &ObjectName) -> Result<(usize, Table)> {
        let qualifier: Vec<_> = written.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect();
        for (depth, scope) in self.lexical.scopes.iter().enumerate().rev() {
            match scope.tables().filter(|table| table.answers_to(&qualifier)).collect::<Vec<_>>()[..] {
                [] => {}
                [only] => return Ok((depth, only.clone())),
                _ => refuse!(AmbiguousReference, "The name `{written}` could mean more than one table."),
            }
        }
        refuse!(InvalidQuery, "There is no table or struct `{written}` here.")
    }

    /// What is left of `*` after `EXCEPT (…)`.
    fn without(&mut self, mut items: Vec<Item>, options: &WildcardAdditionalOptions) -> Result<Vec<Item>> {
        let WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        let has_other = opt_ilike.is_some()
            || opt_exclude.is_some()
            || opt_replace.is_some()
            || opt_rename.is_some()
            || opt_alias.is_some();
        refuse_any([(has_other, "any clause after `*` but EXCEPT")])?;
        let Some(ExceptSelectItem { first_element, additional_elements }) = opt_except else { return Ok(items) };
        for name in [first_element].into_iter().chain(additional_elements) {
            if items.extract_if(.., |item| same_name(&item.name, &name.value)).count() > 0 {
                continue;
            }
            let alias_use = |item: &Item| origin(&item.value)?.alias_use(&name.value);
            let Some(aliased) = items.extract_if(.., |item| alias_use(item).is_some()).last() else {
                refuse!(UnresolvedColumn, "There is no column `{}` to leave out.", name.value)
            };
            self.note_alias(alias_use(&aliased));
        }
        Ok(items)
    }
}
