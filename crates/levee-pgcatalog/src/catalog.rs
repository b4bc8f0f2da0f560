//! Each statement sees the warehouse through one [`Catalog`], which presents it in Postgres's terms: schemas and
//! relations with OIDs, found by way of a search path.
//!
//! Listing or finding relations needs only their names. Asking for a relation's columns may open its Delta log, so that
//! is a separate step.

use std::sync::Arc;

use levee_catalog::{Authority, OID_STRIDE, Oid, Role, SchemaName, Summary, TableEntry, TableName, User};
use levee_error::Result;
use levee_query::Evaluator;
use levee_schema::{DataType, Definition, Field, quote_identifier, same_name};
use levee_sql::{Dialect, Name, qualify_tables};
use levee_txn::CatalogSnapshot;

use crate::index_parts::{Part, parts};
use crate::layout::{LEVEE, PG_CATALOG, TABLES};
use crate::{Backends, SYSTEM_SCHEMAS, SystemTable};

pub(crate) const TEMPORARY_SCHEMA: (&str, Oid) = ("pg_temp", 13_001);
/// That of a dialect's home schema until it is created. It is Postgres's for `public`.
const IMPLICIT_SCHEMA: Oid = 2200;
/// The user who is shown as the owner of all that has no other, as Postgres's first user is.
pub(crate) const VIEWER: Oid = 10;

/// The connection that queries the system tables, on which some of their rows depend.
#[derive(Debug)]
pub struct Viewer {
    /// Who has logged in.
    pub user: Arc<User>,
    /// Its current catalog, whose schemas and tables are the ones listed.
    pub catalog: String,
    /// The schemas that it looks up a bare name in, in order.
    pub search_path: Vec<String>,
    /// Each setting's name and value.
    pub settings: Vec<(String, String)>,
    /// The dialect in which it is shown definitions.
    pub dialect: Dialect,
    /// Its process id, as `pg_backend_pid()` gives it.
    pub pid: i32,
    /// All connections to this server.
    pub backends: Arc<Backends>,
}

impl Viewer {
    /// Whether it may see the statements of a user, and stop them.
    pub(crate) fn oversees(&self, user: &User) -> bool {
        self.user.role == Role::Schema || (&user.name, user.oid) == (&self.user.name, self.user.oid)
    }
}

/// The warehouse as one statement of one connection sees it. The system tables and functions answer from this.
#[derive(Debug)]
pub struct Catalog {
    pub(crate) snapshot: CatalogSnapshot,
    pub(crate) viewer: Viewer,
    pub(crate) evaluator: Evaluator,
}

/// A row of `pg_class`.
#[derive(Clone, Debug)]
pub(crate) struct Relation {
    pub oid: Oid,
    pub schema: String,
    pub schema_oid: Oid,
    pub name: String,
    pub summary: Summary,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    System(&'static SystemTable),
    Own(TableEntry),
    /// An index or a unique key of this table. None is stored, and clients find a key by way of one.
    Index(TableEntry),
}

impl Relation {
    fn of_system(table: &'static SystemTable) -> Self {
        let (schema, name) = (table.schema.0.to_owned(), table.name.to_owned());
        Self {
            oid: table.oid,
            schema,
            schema_oid: table.schema.1,
            name,
            summary: Summary::default(),
            body: Body::System(table),
        }
    }

    pub(crate) fn entry(&self) -> Option<&TableEntry> {
        if let Body::Own(entry) = &self.body { Some(entry) } else { None }
    }

    pub(crate) fn view(&self) -> Option<&levee_catalog::View> {
        self.entry()?.view().map(AsRef::as_ref)
    }

    /// Its `relkind`.
    pub(crate) fn kind(&self) -> &'static str {
        match &self.body {
            Body::System(table) => table.kind,
            Body::Index(_) => "i",
            Body::Own(_) if self.view().is_some() => "v",
            Body::Own(entry) if entry.sequence().is_some() => "S",
            Body::Own(_) => "r",
        }
    }

    pub(crate) fn is_own_table(&self) -> bool {
        self.entry().is_some() && self.kind() == "r"
    }

    /// Whether it is a table or a view, and so has a place in `information_schema`.
    pub(crate) fn has_rows(&self) -> bool {
        !matches!(self.kind(), "i" | "S")
    }

    pub(crate) fn is_temporary(&self) -> bool {
        self.schema_oid == TEMPORARY_SCHEMA.1
    }

    pub(crate) fn indexes(&self) -> impl Iterator<Item = Self> {
        let names = self.summary.indexes.iter().zip(self.oid + 1..self.oid + OID_STRIDE);
        names.filter_map(|(name, oid)| {
            let (schema, body) = (self.schema.clone(), Body::Index(self.entry()?.clone()));
            Some(Self {
                oid,
                schema,
                schema_oid: self.schema_oid,
                name: name.clone(),
                summary: Summary { methods: self.summary.methods.clone(), ..Summary::default() },
                body,
            })
        })
    }
}

impl Catalog {
    /// A view of `snapshot` for `viewer`, which opens no table yet. `evaluator` runs the filters of scans.
    pub fn new(snapshot: CatalogSnapshot, viewer: Viewer, evaluator: Evaluator) -> Arc<Self> {
        Arc::new(Self { snapshot, viewer, evaluator })
    }

    pub(crate) fn authority(&self) -> Authority<'_> {
        Authority::new(&self.viewer.user, &self.snapshot.names)
    }

    /// The catalogs that the viewer is shown.
    pub(crate) fn catalogs(&self) -> impl Iterator<Item = &(String, Oid)> {
        let all = self.snapshot.names.catalogs();
        all.filter(|(name, _)| *name == self.viewer.catalog || self.authority().sees_catalog(name))
    }

    pub(crate) fn schema_name(&self, name: &str) -> SchemaName {
        match same_name(name, TEMPORARY_SCHEMA.0) {
            true => SchemaName::temporary(),
            false => SchemaName { catalog: self.viewer.catalog.clone(), name: name.to_owned() },
        }
    }

    pub(crate) fn has_temporary_schema(&self) -> bool {
        let schema = SchemaName::temporary();
        self.snapshot.names_of(&schema).tables(&schema).next().is_some()
    }

    /// The schemas of the connection's catalog that the viewer is shown.
    pub(crate) fn schemas(&self) -> Vec<(&str, Oid)> {
        let (authority, all) = (self.authority(), self.snapshot.names.schemas(&self.viewer.catalog));
        let own =
            all.filter(|(schema, _)| authority.sees_schema(schema)).map(|(schema, oid)| (schema.name.as_str(), *oid));
        let home = self.viewer.dialect.home_schema;
        let lacks_home =
            home != Dialect::MIXED.home_schema && self.snapshot.names.schema_oid(&self.schema_name(home)).is_none();
        SYSTEM_SCHEMAS
            .into_iter()
            .chain(own)
            .chain(lacks_home.then_some((home, IMPLICIT_SCHEMA)))
            .chain(self.has_temporary_schema().then_some(TEMPORARY_SCHEMA))
            .collect()
    }

    /// The schemas that a bare name is looked up in, with or without those that always are.
    pub(crate) fn search_path(&self, implicit: bool) -> Vec<&str> {
        let listed = self.viewer.search_path.iter().map(String::as_str);
        let exists = |name: &&str| {
            SYSTEM_SCHEMAS.iter().any(|(system, _)| system == name)
                || (*name == self.viewer.dialect.home_schema && *name != Dialect::MIXED.home_schema)
                || self.snapshot.names.schema_oid(&self.schema_name(name)).is_some()
        };
        let always = self.has_temporary_schema().then_some(TEMPORARY_SCHEMA.0).into_iter().chain([PG_CATALOG.0]);
        let always = always.filter(|name| implicit && listed.clone().all(|other| other != *name));
        always.chain(listed.clone().filter(exists)).collect()
    }

    fn of_entry(&self, entry: &TableEntry) -> Relation {
        let TableName { schema, name } = entry.name.clone();
        let schema_oid = self.snapshot.names.schema_oid(&schema).unwrap_or(TEMPORARY_SCHEMA.1);
        let (summary, body) = (self.snapshot.summary(entry), Body::Own(entry.clone()));
        Relation { oid: entry.oid, schema: schema.name, schema_oid, name, summary, body }
    }

    fn entries(&self) -> impl Iterator<Item = &TableEntry> {
        let schemas = self.schemas().into_iter().map(|(name, _)| self.schema_name(name));
        let (authority, all) =
            (self.authority(), schemas.flat_map(|schema| self.snapshot.names_of(&schema).tables(&schema)));
        all.filter(move |entry| authority.sees(entry))
    }

    /// Every table, view and index. This opens none.
    pub(crate) fn relations(&self) -> Vec<Relation> {
        let mut relations: Vec<_> =
            TABLES.iter().filter(|table| table.schema != LEVEE).map(Relation::of_system).collect();
        for table in self.entries().filter(|entry| !entry.is_function()).map(|entry| self.of_entry(entry)) {
            relations.extend(table.indexes());
            relations.push(table);
        }
        relations
    }

    /// Every stored function.
    pub(crate) fn functions(&self) -> Vec<Relation> {
        self.entries().filter(|entry| entry.is_function()).map(|entry| self.of_entry(entry)).collect()
    }

    /// The stored function that a name means, as SQL would spell it. Any list of types after it is passed over, since
    /// a schema has one function of each name.
    pub(crate) fn find_function(&self, written: &str) -> Option<Relation> {
        self.find_table(&levee_sql::parse_name(written.split('(').next()?).ok()?.of_function().0)
    }

    /// The relation that has an OID, whether or not the viewer is shown it.
    pub(crate) fn any_relation(&self, oid: Oid) -> Option<Relation> {
        self.snapshot.by_oid(oid).map(|entry| self.of_entry(entry)).or_else(|| self.relation(oid))
    }

    pub(crate) fn relation(&self, oid: Oid) -> Option<Relation> {
        match self.owner(oid) {
            Some(table) if table.oid == oid => Some(table),
            Some(table) => table.indexes().find(|index| index.oid == oid),
            None => TABLES.iter().find(|table| table.oid == oid).map(Relation::of_system),
        }
    }

    /// The table or view that has an OID, itself or for one of its parts.
    pub(crate) fn owner(&self, oid: Oid) -> Option<Relation> {
        self.snapshot
            .by_oid(oid - oid % OID_STRIDE)
            .filter(|entry| self.authority().sees(entry))
            .map(|entry| self.of_entry(entry))
    }

    fn in_schema(&self, schema: &str, name: &str) -> Option<Relation> {
        let own = TableName { schema: self.schema_name(schema), name: name.to_owned() };
        let system = SystemTable::find(schema, name).filter(|table| table.schema != LEVEE).map(Relation::of_system);
        system.or_else(|| self.snapshot.names_of(&own.schema).table(&own).map(|entry| self.of_entry(entry)))
    }

    fn find_table(&self, parts: &[String]) -> Option<Relation> {
        match parts {
            [name] => self.search_path(true).into_iter().find_map(|schema| self.in_schema(schema, name)),
            [schema, name] => self.in_schema(schema, name),
            [catalog, rest @ ..] if rest.len() == 2 && same_name(catalog, &self.viewer.catalog) => {
                self.find_table(rest)
            }
            _ => None,
        }
    }

    /// The relation that a name means, as SQL would spell it. It may be one that the viewer is not shown.
    pub(crate) fn find(&self, written: &str) -> Option<Relation> {
        let parts = levee_sql::parse_name(written).ok()?.0;
        let is_it = |index: &Relation| match &parts[..] {
            [name] => same_name(name, &index.name) && self.is_visible(index),
            [schema, name] => same_name(name, &index.name) && same_name(schema, &index.schema),
            _ => false,
        };
        self.find_table(&parts).or_else(|| self.relations().into_iter().find(is_it))
    }

    /// Whether its bare name means it.
    pub(crate) fn is_visible(&self, relation: &Relation) -> bool {
        match relation.body {
            Body::Index(_) => self.search_path(true).iter().any(|schema| same_name(schema, &relation.schema)),
            _ => self.find_table(std::slice::from_ref(&relation.name)).is_some_and(|found| found.oid == relation.oid),
        }
    }

    /// Its name as SQL must spell it here.
    pub(crate) fn spelled(&self, relation: &Relation) -> String {
        let schema = if self.is_visible(relation) { String::new() } else { quote_identifier(&relation.schema) + "." };
        schema + &quote_identifier(relation.entry().map_or(&relation.name, TableEntry::own_name))
    }

    /// A view's query, with names that mean its tables here and now.
    pub fn view_text(&self, view: &levee_catalog::View) -> String {
        let renamed = |written: &Name| {
            let oid = *view.sources.get(&written.folded())?;
            let TableName { schema, name } = self.snapshot.by_oid(oid)?.name.clone();
            let catalog =
                (!schema.is_temporary() && !same_name(&schema.catalog, &self.viewer.catalog)).then_some(schema.catalog);
            let means_it = self.find_table(&written.0).is_some_and(|found| found.oid == oid);
            (!means_it).then(|| Name(catalog.into_iter().chain([schema.name, name]).collect()))
        };
        qualify_tables(&view.query, &view.dialect.name().and_then(Dialect::named).unwrap_or(Dialect::LENIENT), renamed)
    }

    /// A column's default or generation, as the viewer would write it. An identity column has none.
    pub(crate) fn default_text(&self, column: &Field) -> Option<String> {
        let Some(numbering) = column.numbering() else {
            return Some(levee_sql::shown_expression(column.default().or(column.generation())?, &self.viewer.dialect));
        };
        let sequence = self.relation(numbering.sequence).filter(|_| numbering.identity.is_none())?;
        Some(format!("nextval('{}'::regclass)", self.spelled(&sequence).replace('\'', "''")))
    }

    /// This may open a table.
    pub(crate) async fn definition(&self, relation: &Relation) -> Result<Arc<Definition>> {
        match &relation.body {
            Body::System(table) => Ok(table.definition.clone()),
            Body::Own(entry) => self.snapshot.definition(entry).await,
            Body::Index(entry) => {
                let table = self.snapshot.definition(entry).await?;
                let column = |part: Part<'_>| match part
                    .column
                    .and_then(|name| Field::at(&table.columns, std::slice::from_ref(name)))
                {
                    Some(column) => Field::new(&column.name, column.data_type.clone()),
                    None => Field::new("expr", DataType::String),
                };
                let columns = table.properties.key(&relation.name).iter().flat_map(parts).map(column).collect();
                Ok(Arc::new(Definition { columns, ..Definition::default() }))
            }
        }
    }

    /// A value that a sequence has not counted past. Nothing if it has given none.
    pub(crate) fn last_value(&self, sequence: &Relation) -> Result<Option<i64>> {
        let Some(entry) = sequence.entry() else { return Ok(None) };
        let position = self.evaluator.interrupt.wait_for(self.snapshot.position(entry))?;
        Ok(position.is_taken.then_some(position.value))
    }

    /// [`Self::definition`] inside a SQL function, or while rows are being made.
    pub(crate) fn open(&self, relation: &Relation) -> Result<Arc<Definition>> {
        self.evaluator.interrupt.wait_for(self.definition(relation))
    }
}
