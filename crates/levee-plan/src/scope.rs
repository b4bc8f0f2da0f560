//! Which names are in sight.
//!
//! Each SELECT has a [`Scope`], and a subquery's lies inside that of the query around it. A name is looked up from the
//! inside out, and the first scope that has it decides. This is the one place where names are compared.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, TableSource, WindowFrame};
use levee_error::{Class, Error, Result, error};
use levee_query::functions::Exclusion;
use levee_schema::{fold, same_name};
use levee_sql::tree::WindowSpec;

use crate::typed::{Column, ColumnId, Ordered, Relation, Typed};

/// Columns in their order, which can be found by name.
#[derive(Debug, Default)]
pub(crate) struct Columns {
    pub list: Vec<Rc<Column>>,
    index: OnceCell<HashMap<String, Vec<usize>>>,
}

impl Columns {
    pub(crate) fn new(list: Vec<Rc<Column>>) -> Rc<Self> {
        Rc::new(Self { list, index: OnceCell::new() })
    }

    /// The positions of the columns that answer to a name.
    pub(crate) fn positions(&self, name: &str) -> Vec<usize> {
        const FEW: usize = 32;
        if self.list.len() <= FEW {
            return (0..self.list.len()).filter(|at| same_name(&self.list[*at].name, name)).collect();
        }
        let index = self.index.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::new();
            self.list.iter().enumerate().for_each(|(at, column)| index.entry(fold(&column.name)).or_default().push(at));
            index
        });
        index.get(&fold(name)).cloned().unwrap_or_default()
    }

    /// The same, or if there are none, of those that have it as an alias.
    pub(crate) fn positions_by_any_name(&self, name: &str) -> Vec<usize> {
        let by_alias = || (0..self.list.len()).filter(|at| self.list[*at].alias_use(name).is_some()).collect();
        Some(self.positions(name)).filter(|found| !found.is_empty()).unwrap_or_else(by_alias)
    }

    pub(crate) fn find(&self, name: &str) -> impl Iterator<Item = &Rc<Column>> + use<'_> {
        self.positions(name).into_iter().map(|at| &self.list[at])
    }

    /// Those that `*` stands for.
    pub(crate) fn visible(&self) -> impl Iterator<Item = &Rc<Column>> {
        self.list.iter().filter(|column| !column.hidden)
    }
}

/// A table, a subquery or a function in FROM, under its name or alias.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    /// An alias, or a table's catalog, schema and name. Any last parts of it will do.
    pub qualifier: Vec<String>,
    pub columns: Rc<Columns>,
    pub presence: Presence,
}

/// How `count(t.*)` tells a table's row from the NULLs that an outer join puts in its place.
#[derive(Clone, Debug)]
pub(crate) enum Presence {
    Always,
    /// Where this column is not NULL.
    Marked(ColumnId),
    Unknown,
}

impl Table {
    pub(crate) fn answers_to(&self, qualifier: &[&str]) -> bool {
        let own = self.qualifier.len().checked_sub(qualifier.len()).map(|skipped| &self.qualifier[skipped..]);
        own.is_some_and(|own| own.iter().zip(qualifier).all(|(own, given)| same_name(own, given)))
    }
}

/// The names that one item of FROM brings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Namespace {
    pub tables: Vec<Table>,
    /// What a bare name or `*` can mean. After USING, that is the merged column and not those of the two sides.
    pub columns: Rc<Columns>,
}

impl Namespace {
    /// That of one table. With no qualifier, its columns have only their bare names.
    pub(crate) fn of(qualifier: Vec<String>, columns: Vec<Rc<Column>>) -> Self {
        let columns = Columns::new(columns);
        let table = Table { qualifier, columns: columns.clone(), presence: Presence::Always };
        Self { tables: Vec::from_iter((!table.qualifier.is_empty()).then_some(table)), columns }
    }
}

/// Calls that a SELECT evaluates in a step of their own. In its expressions each stands as a column.
#[derive(Debug, Default)]
pub(crate) struct Calls {
    pub list: Vec<(ColumnId, Expr)>,
    known: HashMap<Expr, ColumnId>,
}

impl Calls {
    /// Adds a call under `id`, unless an equal one is there. Gives the id that stands for it.
    pub(crate) fn add(&mut self, id: ColumnId, call: Expr) -> ColumnId {
        if let Some(known) = self.known.get(&call).filter(|_| !call.is_volatile()) {
            return known.clone();
        }
        self.known.insert(call.clone(), id.clone());
        self.list.push((id.clone(), call));
        id
    }

    /// Whether the expression uses the result of any.
    pub(crate) fn appear_in(&self, expression: &Expr) -> bool {
        !self.list.is_empty()
            && expression.column_refs().iter().any(|column| self.list.iter().any(|(id, _)| id == *column))
    }
}

/// The names in sight in one SELECT, and the calls that its expressions have made.
#[derive(Debug)]
pub(crate) struct Scope {
    /// The items of FROM. While FROM itself is bound, those that LATERAL can see.
    pub namespaces: Vec<Namespace>,
    /// The clause that is being bound.
    pub clause: Clause,
    /// The select list, once it is bound. Later clauses may use its names.
    pub aliases: Vec<(String, Typed)>,
    /// While it is bound, its items so far that have an alias. A name means one if it means nothing else.
    pub earlier_items: Vec<(String, Typed)>,
    /// The keys of GROUP BY, once they are bound.
    pub keys: Option<Vec<Expr>>,
    /// The order of the rows that FROM gives, which `array_agg` and its like keep.
    pub input_order: Vec<Ordered>,
    /// The WINDOW clause, with each reference to another window resolved.
    pub named_windows: Vec<(String, WindowSpec)>,
    /// Whether some expression takes a table's row as a whole, as `count(t.*)` does.
    pub counts_rows: bool,
    pub aggregates: Calls,
    /// Each `GROUPING(…)` and its arguments.
    pub groupings: Vec<(ColumnId, Vec<Expr>)>,
    pub windows: Calls,
    /// Functions that give several rows, each as the array of those rows.
    pub generators: Calls,
}

impl Scope {
    pub(crate) fn new(namespaces: Vec<Namespace>, clause: Clause) -> Self {
        Self {
            namespaces,
            clause,
            aliases: Vec::new(),
            earlier_items: Vec::new(),
            keys: None,
            input_order: Vec::new(),
            named_windows: Vec::new(),
            counts_rows: false,
            aggregates: Calls::default(),
            groupings: Vec::new(),
            windows: Calls::default(),
            generators: Calls::default(),
        }
    }

    /// Whether an expression uses an aggregate, a GROUPING or a window function of this SELECT.
    pub(crate) fn is_aggregated(&self, expression: &Expr) -> bool {
        let uses_grouping = self.groupings.iter().any(|(id, _)| expression.column_refs().contains(id));
        uses_grouping || self.aggregates.appear_in(expression) || self.windows.appear_in(expression)
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &Table> {
        self.namespaces.iter().flat_map(|namespace| &namespace.tables)
    }

    /// The column with a name, or else with that alias, of the table with that qualifier if one is given.
    pub(crate) fn column(&self, qualifier: &[&str], name: &str) -> Result<Option<&Rc<Column>>> {
        let lists = || {
            let bare = self.namespaces.iter().filter(|_| qualifier.is_empty()).map(|namespace| &namespace.columns);
            let tables = self.tables().filter(|table| !qualifier.is_empty() && table.answers_to(qualifier));
            bare.chain(tables.map(|table| &table.columns))
        };
        let mut found: Vec<_> = lists().flat_map(|columns| columns.find(name)).collect();
        if found.is_empty() {
            found.extend(lists().flat_map(|columns| &columns.list).filter(|column| column.alias_use(name).is_some()));
        }
        if found.len() > 1 { Err(ambiguous(name)) } else { Ok(found.pop()) }
    }

    /// The value of the select list's item with a name. Two items may share one if they are the same.
    pub(crate) fn alias(&self, name: &str) -> Result<Option<(usize, &Typed)>> {
        let mut found = self.aliases.iter().enumerate().filter(|(_, (alias, _))| same_name(alias, name));
        let Some((position, (_, first))) = found.next() else { return Ok(None) };
        if found.any(|(_, (_, other))| other.expr != first.expr) {
            Err(ambiguous(name))
        } else {
            Ok(Some((position, first)))
        }
    }
}

pub(crate) fn ambiguous(name: &str) -> Error {
    error!(AmbiguousReference, "The name `{name}` could mean more than one column.")
        .with_hint("Put the table's name or alias before it, and give each table its own alias.")
}

/// What an expression may hold only in some clauses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Construct {
    Aggregate,
    Window,
    Generator,
    Subquery,
    Volatile,
    Stored,
}

/// A place for expressions, and what it refuses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clause {
    name: &'static str,
    refusals: &'static [(Construct, Class)],
}

impl Clause {
    /// The select list, ORDER BY and DISTINCT ON.
    pub(crate) const SELECT: Self = Self { name: "The select list", refusals: &[] };
    pub(crate) const HAVING: Self = Self {
        name: "HAVING",
        refusals: &[(Construct::Window, Class::InvalidQuery), (Construct::Generator, Class::InvalidQuery)],
    };
    pub(crate) const QUALIFY: Self = Self { name: "QUALIFY", refusals: &[(Construct::Generator, Class::InvalidQuery)] };
    pub(crate) const CHECK: Self = Self {
        name: "A constraint",
        refusals: &[
            (Construct::Aggregate, Class::InvalidCheck),
            (Construct::Window, Class::InvalidCheck),
            (Construct::Generator, Class::InvalidCheck),
            (Construct::Subquery, Class::InvalidCheck),
            (Construct::Stored, Class::InvalidCheck),
            (Construct::Volatile, Class::InvalidCheck),
        ],
    };
    pub(crate) const GENERATION: Self = Self {
        name: "A generated column",
        refusals: &[
            (Construct::Aggregate, Class::InvalidGeneration),
            (Construct::Window, Class::InvalidGeneration),
            (Construct::Generator, Class::InvalidGeneration),
            (Construct::Subquery, Class::InvalidGeneration),
            (Construct::Stored, Class::InvalidGeneration),
            (Construct::Volatile, Class::InvalidGeneration),
        ],
    };
    pub(crate) const DEFAULT: Self = Self {
        name: "A default",
        refusals: &[
            (Construct::Aggregate, Class::InvalidDefault),
            (Construct::Window, Class::InvalidDefault),
            (Construct::Generator, Class::InvalidDefault),
            (Construct::Subquery, Class::InvalidDefault),
            (Construct::Stored, Class::InvalidDefault),
        ],
    };

    pub(crate) const CONVERSION: Self = Self {
        name: "USING",
        refusals: &[
            (Construct::Aggregate, Class::UnsupportedAggregate),
            (Construct::Window, Class::UnsupportedAggregate),
            (Construct::Generator, Class::UnsupportedAggregate),
            (Construct::Subquery, Class::UnsupportedSubquery),
        ],
    };

    /// A query's clause that may make several rows of one.
    pub(crate) const fn generating(name: &'static str) -> Self {
        Self {
            name,
            refusals: &[(Construct::Aggregate, Class::MisplacedAggregate), (Construct::Window, Class::InvalidQuery)],
        }
    }

    /// A query's clause that gives one value for each row.
    pub(crate) const fn per_row(name: &'static str) -> Self {
        Self {
            name,
            refusals: &[
                (Construct::Aggregate, Class::MisplacedAggregate),
                (Construct::Window, Class::InvalidQuery),
                (Construct::Generator, Class::InvalidQuery),
            ],
        }
    }

    /// The same in a write, for which Delta has its own class.
    pub(crate) const fn of_write(name: &'static str) -> Self {
        Self {
            name,
            refusals: &[
                (Construct::Aggregate, Class::UnsupportedAggregate),
                (Construct::Window, Class::UnsupportedAggregate),
                (Construct::Generator, Class::UnsupportedAggregate),
            ],
        }
    }

    /// A write's condition that must mean the same each time that it is evaluated for a row.
    pub(crate) const fn repeatable(name: &'static str) -> Self {
        Self {
            name,
            refusals: &[
                (Construct::Aggregate, Class::UnsupportedAggregate),
                (Construct::Window, Class::UnsupportedAggregate),
                (Construct::Generator, Class::UnsupportedAggregate),
                (Construct::Subquery, Class::UnsupportedSubquery),
                (Construct::Volatile, Class::NonDeterministic),
            ],
        }
    }

    pub(crate) fn allow(self, construct: Construct) -> Result<()> {
        let Some((_, class)) = self.refusals.iter().find(|(refused, _)| *refused == construct) else { return Ok(()) };
        let what = match construct {
            Construct::Aggregate => "an aggregate",
            Construct::Window => "a window function",
            Construct::Generator => "a function that gives several rows",
            Construct::Subquery => "a subquery",
            Construct::Volatile => "a function such as random()",
            Construct::Stored => "a function that CREATE FUNCTION has made",
        };
        Err(Error::new(*class, format!("{} cannot hold {what}.", self.name)))
    }
}

/// An item of FROM.
pub(crate) struct FromItem {
    pub plan: LogicalPlan,
    pub namespace: Namespace,
    pub order: Vec<Ordered>,
    /// Whether it could see the items before it.
    pub may_be_lateral: bool,
}

/// A WITH query.
pub(crate) struct WithQuery {
    pub name: String,
    /// How many subqueries lie around its definition.
    pub subqueries: usize,
    pub body: WithBody,
}

pub(crate) enum WithBody {
    /// Bound once, and put in at each use.
    Inline(Relation),
    /// Volatile, and so run once for all its uses, which read `rows`.
    Shared { rows: Arc<dyn TableSource>, relation: Relation, is_named_once: bool },
    /// A recursive query within itself: the rows of its last round, while its one use may take them.
    LastRound(Option<Relation>),
}

/// A parameter of a lambda or of a stored function.
#[derive(Clone)]
pub(crate) struct Variable {
    pub name: String,
    pub value: Typed,
    /// The depth of the scope whose columns it hides.
    pub depth: usize,
    /// Whether it has a value for each element of an array, and so none for a row.
    pub is_element: bool,
}

/// What a call of an aggregate or a window function says besides its arguments.
#[derive(Clone, Default)]
pub(crate) struct Modifiers {
    pub distinct: bool,
    pub ignores_nulls: bool,
    pub filter: Option<Expr>,
    pub order: Vec<Ordered>,
    /// Whether the order was written as WITHIN GROUP.
    pub within_group: bool,
    pub window: Option<Window>,
}

#[derive(Clone)]
pub(crate) struct Window {
    pub partition: Vec<Expr>,
    pub order: Vec<SortExpr>,
    pub frame: WindowFrame,
    pub exclusion: Option<Exclusion>,
}

impl Modifiers {
    /// The same, over only the rows in which a value is not NULL.
    pub(crate) fn skipping_nulls(self, value: &Typed) -> Self {
        let present = value.expr.clone().is_not_null();
        Self {
            filter: Some(self.filter.into_iter().fold(present, |present, filter| filter.and(present))),
            ignores_nulls: false,
            ..self
        }
    }
}
