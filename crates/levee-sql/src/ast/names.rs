//! Statements of every family refer to objects by name, and many take a list of options. These are the types for that.

use sqlparser::ast::Ident;

/// The dotted name of a catalog, schema, table or view, such as `main.sales.orders`.
///
/// Each part is spelled as it is stored: in lower case, unless it was quoted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Name(pub Vec<String>);

impl Name {
    /// The name that these identifiers spell. An unquoted one is put in lower case.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Ident>) -> Self {
        let stored = |part: &Ident| part.quote_style.map_or_else(|| part.value.to_lowercase(), |_| part.value.clone());
        Self(parts.into_iter().map(stored).collect())
    }

    /// The parts with their case folded, so that two spellings of one name are equal.
    pub fn folded(&self) -> Vec<String> {
        self.0.iter().map(|part| levee_schema::fold(part)).collect()
    }

    /// The name that the catalog has the function of this name under.
    pub fn of_function(&self) -> Self {
        let mut name = self.clone();
        name.0.last_mut().into_iter().for_each(|last| last.push_str(levee_schema::FUNCTION_MARK));
        name
    }

    /// The object's own name, without its schema or catalog.
    pub fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }
}

/// How long a new table or view lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lifetime {
    /// It stays until it is dropped.
    #[default]
    Lasting,
    /// `TEMPORARY`: it ends with the connection.
    Connection,
    /// `TEMPORARY … ON COMMIT DROP`: it ends with the transaction.
    Transaction,
}

/// The kind of object that a statement names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// CATALOG, or DATABASE as Postgres calls it.
    Catalog,
    /// SCHEMA, a group of tables and views within a catalog.
    Schema,
    /// TABLE, whether managed, external or temporary.
    Table,
    /// VIEW, a stored query.
    View,
    /// FUNCTION, a stored expression or query with parameters.
    Function,
    /// SEQUENCE, a source of numbers.
    Sequence,
    /// INDEX, which belongs to a table and has its name in that table's schema.
    Index,
}

impl Level {
    /// The word for it in Postgres's command tags.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Catalog => "DATABASE",
            Self::Schema => "SCHEMA",
            Self::Table => "TABLE",
            Self::View => "VIEW",
            Self::Function => "FUNCTION",
            Self::Sequence => "SEQUENCE",
            Self::Index => "INDEX",
        }
    }
}

/// Keys and values in the order written, as in `WITH (…)` and `TBLPROPERTIES (…)`.
pub type Options = Vec<(String, String)>;
