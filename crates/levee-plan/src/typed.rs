//! Bound expressions, columns and queries.

use std::rc::Rc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use levee_pgtypes::types::{Label, NAME};
use levee_schema::{AliasUse, DataType, Field, same_name};

/// A column's name in the plan: a table's column under the id of its scan, as in `orders#1.amount`, or a computed one
/// under its own, as in `total#2`.
pub(crate) type ColumnId = datafusion::common::Column;

/// An expression and its type.
#[derive(Clone, Debug)]
pub(crate) struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
    pub origin: Origin,
}

/// How an expression was written, where that bears on its type or its name.
#[derive(Clone, Debug, Default)]
pub(crate) enum Origin {
    #[default]
    Computed,
    /// A column's name.
    Column(Rc<Column>),
    /// A number, which has only the digits that it shows.
    Number,
    /// A string, which is read as whatever type its place calls for.
    Text,
    /// A parameter that holds text. It is read likewise, but its value must not decide any type.
    TextParameter,
    /// A generator's struct, of whose fields a select list makes columns.
    Columns,
    /// A parameter that has no type yet, by its index.
    Parameter(usize),
}

impl Typed {
    pub(crate) fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type, origin: Origin::Computed }
    }

    pub(crate) fn boolean(expr: Expr) -> Self {
        Self::new(expr, DataType::Boolean)
    }

    pub(crate) fn text(value: &str) -> Self {
        Self::new(lit(value), DataType::String)
    }

    pub(crate) fn int(value: i32) -> Self {
        Self::new(lit(value), DataType::Int)
    }

    pub(crate) fn long(value: i64) -> Self {
        Self::new(lit(value), DataType::Long)
    }

    /// Its value, if that is known before any row is read.
    pub(crate) fn constant(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    pub(crate) fn constant_text(&self) -> Option<&str> {
        self.constant()?.try_as_str()?
    }

    /// Whether it is text that takes the type of its place.
    pub(crate) fn is_untyped_text(&self) -> bool {
        matches!(self.origin, Origin::Text | Origin::TextParameter)
    }

    /// Whether it is a column of `pg_catalog` that has the type `name`.
    pub(crate) fn is_name(&self) -> bool {
        matches!(&self.origin, Origin::Column(column) if column.label.is_some_and(|label| label.type_oid == NAME))
    }

    /// Whether its place decides its type.
    pub(crate) fn is_untyped(&self) -> bool {
        self.is_untyped_text() || self.data_type == DataType::Void
    }
}

/// A column as names find it.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// As it was spelled.
    pub name: String,
    /// Other names that find it. They last as long as only `*` selects it.
    pub aliases: Vec<String>,
    pub id: ColumnId,
    pub data_type: DataType,
    /// The table's column whose values it has.
    pub label: Option<Label>,
    /// The string or parameter that a select list gave it. A UNION or an INSERT around that list may still type this.
    pub untyped: Option<Typed>,
    /// Whether `*` leaves it out.
    pub hidden: bool,
}

impl Column {
    pub(crate) fn new(name: impl Into<String>, id: ColumnId, data_type: DataType) -> Self {
        Self { name: name.into(), aliases: Vec::new(), id, data_type, label: None, untyped: None, hidden: false }
    }

    /// A table's column, whose values have this id.
    pub(crate) fn of_table(field: &Field, id: ColumnId) -> Self {
        // What a table's definition says within a nested type is not a matter of its values.
        let is_computed = |inner: &DataType| {
            matches!(inner, DataType::Oid | DataType::Reg(_)) || inner.is_record() || inner.is_formatted_text()
        };
        let is_declared = field.data_type.is_nested() && !field.data_type.contains(&is_computed);
        let data_type = if is_declared { field.data_type.plain_with_aliases() } else { field.data_type.clone() };
        Self { aliases: field.aliases().map(str::to_owned).collect(), ..Self::new(&field.name, id, data_type) }
    }

    /// What calling it by this name is, if that is an alias.
    pub(crate) fn alias_use(&self, name: &str) -> Option<AliasUse> {
        let is_alias = self.aliases.iter().any(|alias| same_name(alias, name));
        is_alias.then(|| AliasUse { alias: name.to_owned(), name: self.name.clone() })
    }

    /// The column under one of its names, with the others as aliases.
    pub(crate) fn called(&self, written: &str) -> Self {
        let mut column = self.clone();
        if let Some(alias) = column.aliases.iter_mut().find(|alias| same_name(alias, written)) {
            *alias = std::mem::replace(&mut column.name, written.to_owned());
        }
        column
    }

    /// The column under only the name that an expression has found it by.
    pub(crate) fn as_named(self: &Rc<Self>, written: &str) -> Rc<Self> {
        if self.aliases.is_empty() {
            self.clone()
        } else {
            Rc::new(Self { aliases: Vec::new(), ..self.called(written) })
        }
    }

    /// Its value to a query that reads it.
    pub(crate) fn value(self: &Rc<Self>) -> Typed {
        Typed {
            expr: Expr::Column(self.id.clone()),
            data_type: self.data_type.clone(),
            origin: Origin::Column(self.clone()),
        }
    }

    /// Its value to a UNION or an INSERT, for which a literal in the select list is still one.
    pub(crate) fn as_written(self: &Rc<Self>) -> Typed {
        self.untyped.clone().unwrap_or_else(|| self.value())
    }
}

/// A key of ORDER BY.
#[derive(Clone, Debug)]
pub(crate) struct Ordered {
    pub value: Typed,
    pub ascending: bool,
    pub nulls_first: bool,
}

impl Ordered {
    /// From least to greatest, and then NULL.
    pub(crate) fn ascending(value: Typed) -> Self {
        Self { value, ascending: true, nulls_first: false }
    }
}

/// A bound query, or an item of FROM.
#[derive(Clone, Debug)]
pub(crate) struct Relation {
    /// It has the columns and the order's keys, and perhaps more.
    pub plan: LogicalPlan,
    /// Two may have one id, as in `SELECT a, a`.
    pub columns: Vec<Rc<Column>>,
    /// The order that its reader is owed. The plan does not sort: whoever can tell the order does.
    pub order: Vec<Ordered>,
}

impl Relation {
    pub(crate) fn unordered(plan: LogicalPlan, columns: Vec<Rc<Column>>) -> Self {
        Self { plan, columns, order: Vec::new() }
    }
}
