//! What the catalog knows of a table, a view or a sequence.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use levee_error::{Error, error};
use levee_schema::{DataType, Definition, Field, fold, quote_name};
use levee_store::new_id;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Sequence;

/// The number by which Postgres's clients know a catalog, a schema, a table or a view.
pub type Oid = u32;

/// A schema's full name, in the case in which it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaName {
    /// The catalog that holds it, which Postgres's clients call a database.
    pub catalog: String,
    /// Its name within that catalog.
    pub name: String,
}

/// The full name of a table or a view. `==` tells case apart; to compare as SQL does, use [`Self::key`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    /// The schema that holds it.
    pub schema: SchemaName,
    /// Its name within that schema.
    pub name: String,
}

/// A table's catalog, schema and name, folded to one case.
pub type NameKey = (String, String, String);

impl SchemaName {
    /// Where a new warehouse, and every connection, starts.
    pub fn initial() -> Self {
        Self { catalog: "main".to_owned(), name: "default".to_owned() }
    }

    /// Where a connection's temporary tables are. It lies in no catalog.
    pub fn temporary() -> Self {
        Self { catalog: String::new(), name: "pg_temp".to_owned() }
    }

    /// Whether this is [`Self::temporary`].
    pub fn is_temporary(&self) -> bool {
        self.catalog.is_empty()
    }

    /// The form in which names are compared and sorted.
    pub fn key(&self) -> (String, String) {
        (fold(&self.catalog), fold(&self.name))
    }
}

impl TableName {
    /// The form in which names are compared and sorted.
    pub fn key(&self) -> NameKey {
        (fold(&self.schema.catalog), fold(&self.schema.name), fold(&self.name))
    }
}

impl fmt::Display for SchemaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_temporary() {
            write!(f, "{}.", quote_name(&self.catalog))?;
        }
        f.write_str(&quote_name(&self.name))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.strip_suffix(levee_schema::FUNCTION_MARK) {
            Some(function) => write!(f, "{}.{}()", self.schema, quote_name(function)),
            None => write!(f, "{}.{}", self.schema, quote_name(&self.name)),
        }
    }
}

/// A table, a view or a sequence in the catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableEntry {
    /// Stays the same through a rename, and is never used again. A managed table's folder is named by it.
    pub id: Uuid,
    /// The number by which Postgres's clients, views and foreign keys refer to it.
    pub oid: Oid,
    /// Its present name.
    pub name: TableName,
    /// What it is, and where its rows are.
    pub kind: Kind,
    /// What a listing shows of it.
    #[serde(default, skip_serializing_if = "Summary::is_empty")]
    pub summary: Summary,
}

/// What a listing shows of a table besides its name, copied here so that listing opens no log. The log is the truth:
/// the copy is made just after a commit, and mended by the next one if that failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// The table's comment.
    pub comment: Option<String>,
    /// The names of the indexes, and of the primary and unique keys, which Postgres's clients look for among those.
    pub indexes: Vec<String>,
    /// The method of each index that names another than `btree`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub methods: BTreeMap<String, String>,
}

impl Summary {
    /// The summary of a table with this definition.
    pub fn of(definition: &Definition) -> Self {
        let indexes: Vec<_> = definition.properties.keys().filter(|key| key.reference().is_none()).collect();
        let methods = indexes.iter().filter_map(|key| Some((key.name.clone(), key.index.as_ref()?.method.clone())));
        Self {
            comment: definition.comment.clone(),
            methods: methods.filter(|(_, method)| method != "btree").collect(),
            indexes: indexes.into_iter().map(|key| key.name).collect(),
        }
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What a name in the catalog stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// A Delta table in the warehouse, under its id.
    Managed,
    /// A Delta table at this URL.
    External(String),
    /// A table that never reaches a log: its connection keeps its draft.
    Temporary,
    /// A stored query.
    View(Arc<View>),
    /// A folder of files without a Delta log.
    Files(Arc<FileTable>),
    /// A source of numbers.
    Sequence(Arc<Sequence>),
}

/// A table that is whatever CSV, JSON or Parquet files lie at a URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileTable {
    /// The folder that holds the files.
    pub url: String,
    /// `csv`, `json` or `parquet`.
    pub format: String,
    /// The format's options, as they were given.
    pub options: Vec<(String, String)>,
    /// The columns that the files are read as.
    #[serde(with = "delta_schema")]
    pub columns: Vec<Field>,
    /// The table's comment.
    pub comment: Option<String>,
}

/// A view's query, and what its names and columns were when it was defined.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// The query as it was written.
    pub query: String,
    /// The table or view that each name in the query meant then, by the name's folded parts.
    #[serde(with = "pairs")]
    pub sources: BTreeMap<Vec<String>, Oid>,
    /// For each of `columns`, the name of the query's column that fills it.
    pub selected: Vec<String>,
    /// The columns that the view shows. For a function, those that its body gave when it was defined.
    #[serde(with = "delta_schema")]
    pub columns: Vec<Field>,
    /// The view's comment.
    pub comment: Option<String>,
    /// How the query is read.
    #[serde(default)]
    pub dialect: ViewDialect,
    /// What makes it a function. Its name then ends in `()`, so that a table may have the same one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub routine: Option<Routine>,
}

/// What a function has that a view has not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Routine {
    /// Each with its default as it was written, if it has one.
    #[serde(with = "delta_schema")]
    pub parameters: Vec<Field>,
    /// The columns that the query's are cast to. There are none if they stay as they are.
    #[serde(with = "delta_schema")]
    pub returns: Vec<Field>,
    /// Whether it stands in FROM. Otherwise the query gives its one value.
    pub gives_rows: bool,
    /// Whether it gives NULL, or no rows, for any NULL argument.
    pub is_strict: bool,
}

/// The SQL that a view is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ViewDialect {
    /// That of a view which names none. It has some of DataFusion's ways, such as `a[-1]` for the last element.
    #[default]
    Lenient,
    /// What clients speak, unless they ask for one of the next two.
    Mixed,
    /// `levee.dialect = postgres`
    Postgres,
    /// `levee.dialect = databricks`
    Databricks,
}

impl ViewDialect {
    /// The value of `levee.dialect` that it stands for. The lenient one has none.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Lenient => None,
            Self::Mixed => Some("mixed"),
            Self::Postgres => Some("postgres"),
            Self::Databricks => Some("databricks"),
        }
    }

    /// The one that has this name.
    pub fn named(name: &str) -> Self {
        [Self::Postgres, Self::Databricks]
            .into_iter()
            .find(|dialect| dialect.name() == Some(name))
            .unwrap_or(Self::Mixed)
    }
}

impl TableEntry {
    /// An entry with a new id and an empty summary.
    pub fn new(oid: Oid, name: TableName, kind: Kind) -> Self {
        Self { id: new_id(), oid, name, kind, summary: Summary::default() }
    }

    /// Its definition, if it is a view.
    pub fn view(&self) -> Option<&Arc<View>> {
        if let Kind::View(view) = &self.kind { Some(view) } else { None }
    }

    /// Whether it is a function, which is kept as a view is but is no relation.
    pub fn is_function(&self) -> bool {
        self.view().is_some_and(|view| view.routine.is_some())
    }

    /// Its name within its schema, as a user writes it.
    pub fn own_name(&self) -> &str {
        let mark = if self.is_function() { levee_schema::FUNCTION_MARK } else { "" };
        self.name.name.strip_suffix(mark).unwrap_or(&self.name.name)
    }

    /// Its definition, if it is a table of files.
    pub fn files(&self) -> Option<&Arc<FileTable>> {
        if let Kind::Files(files) = &self.kind { Some(files) } else { None }
    }

    /// How it counts, if it is a sequence.
    pub fn sequence(&self) -> Option<&Arc<Sequence>> {
        if let Kind::Sequence(sequence) = &self.kind { Some(sequence) } else { None }
    }

    /// The table that it belongs to, if it is such a sequence.
    pub fn owner(&self) -> Option<Oid> {
        Some(self.sequence()?.owner.as_ref()?.table)
    }

    /// The refusal to drop it while a table relies on it.
    pub fn relied_on_by(&self, table: &TableName) -> Error {
        let what = if self.sequence().is_some() { "default" } else { "foreign key" };
        error!(DependentObjects, "{} cannot be dropped, since a {what} of {table} refers to it.", self.name)
            .with_hint(format!("Add CASCADE to drop that {what} too."))
    }

    /// The columns of a view, a sequence or a table of files. Nothing for a Delta table, whose log has them.
    pub fn declared_definition(&self) -> Option<Arc<Definition>> {
        let (columns, comment) = match &self.kind {
            Kind::View(view) => (view.columns.clone(), view.comment.clone()),
            Kind::Files(files) => (files.columns.clone(), files.comment.clone()),
            Kind::Sequence(_) => {
                let columns =
                    [("last_value", DataType::Long), ("log_cnt", DataType::Long), ("is_called", DataType::Boolean)];
                (columns.map(|(name, data_type)| Field::new(name, data_type)).into(), None)
            }
            Kind::Managed | Kind::External(_) | Kind::Temporary => return None,
        };
        Some(Arc::new(Definition { columns, comment, ..Definition::default() }))
    }

    /// The tables and views that a view reads.
    pub fn sources(&self) -> impl Iterator<Item = Oid> + use<'_> {
        self.view().into_iter().flat_map(|view| view.sources.values().copied())
    }
}

/// JSON has only text for keys.
mod pairs {
    use super::*;

    type Sources = BTreeMap<Vec<String>, Oid>;

    pub(super) fn serialize<S: serde::Serializer>(sources: &Sources, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(sources)
    }

    pub(super) fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Sources, D::Error> {
        Vec::<(Vec<String>, Oid)>::deserialize(from).map(Sources::from_iter)
    }
}

/// Columns as a Delta log spells them.
mod delta_schema {
    use super::*;

    pub(super) fn serialize<S: serde::Serializer>(columns: &[Field], out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&levee_schema::schema_to_json(columns))
    }

    pub(super) fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Field>, D::Error> {
        levee_schema::schema_from_json(&String::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}
