//! The catalogs, schemas and tables of a warehouse at one moment, and the edits that lead to the next.

use std::fmt;

use imbl::OrdMap;
use levee_schema::{Error, Result, error, fold, quote_name, refuse, suggestion};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaName {
    pub catalog: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    pub schema: SchemaName,
    pub name: String,
}

pub(crate) type Key = (String, String, String);

impl SchemaName {
    /// Where a new warehouse, and every connection, starts.
    pub fn initial() -> Self {
        Self { catalog: "main".to_owned(), name: "default".to_owned() }
    }

    fn key(&self) -> (String, String) {
        (fold(&self.catalog), fold(&self.name))
    }
}

impl TableName {
    pub(crate) fn key(&self) -> Key {
        (fold(&self.schema.catalog), fold(&self.schema.name), fold(&self.name))
    }
}

impl fmt::Display for SchemaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", quote_name(&self.catalog), quote_name(&self.name))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, quote_name(&self.name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableEntry {
    pub id: Uuid,
    pub name: TableName,
    /// An external table's URL. A managed table lies in the warehouse, under its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Edit {
    CreateCatalog(String),
    DropCatalog(String),
    CreateSchema(SchemaName),
    DropSchema(SchemaName),
    CreateTable(TableEntry),
    DropTable(TableEntry),
    /// A managed table's files may be deleted some time after this moment, in milliseconds.
    Retire(Uuid, i64),
    /// A retired table's files are gone.
    Forget(Uuid),
}

#[derive(Clone, Debug, Default)]
pub struct Names {
    catalogs: OrdMap<String, String>,
    schemas: OrdMap<(String, String), SchemaName>,
    tables: OrdMap<Key, TableEntry>,
    pub(crate) retired: OrdMap<Uuid, i64>,
}

impl Names {
    pub fn catalogs(&self) -> impl Iterator<Item = &String> {
        self.catalogs.values()
    }

    pub fn schemas(&self, catalog: &str) -> impl Iterator<Item = &SchemaName> + use<'_> {
        let catalog = fold(catalog);
        self.schemas.iter().filter(move |((owner, _), _)| *owner == catalog).map(|(_, schema)| schema)
    }

    pub fn tables(&self, schema: &SchemaName) -> impl Iterator<Item = &TableEntry> + use<'_> {
        let (catalog, schema) = schema.key();
        let from_first = self.tables.range((catalog.clone(), schema.clone(), String::new())..);
        from_first.take_while(move |(key, _)| key.0 == catalog && key.1 == schema).map(|(_, entry)| entry)
    }

    pub fn catalog(&self, name: &str) -> Result<&String> {
        let missing = || error!(CatalogNotFound, "There is no catalog `{name}`.{}", suggestion(name, self.catalogs()));
        self.catalogs.get(&fold(name)).ok_or_else(missing)
    }

    pub fn schema(&self, schema: &SchemaName) -> Result<&SchemaName> {
        self.catalog(&schema.catalog)?;
        self.schemas.get(&schema.key()).ok_or_else(|| {
            let nearest = suggestion(&schema.name, self.schemas(&schema.catalog).map(|other| &other.name));
            error!(SchemaNotFound, "There is no schema {schema}.{nearest}")
        })
    }

    pub fn table(&self, name: &TableName) -> Option<&TableEntry> {
        self.tables.get(&name.key())
    }

    pub(crate) fn no_table(&self, name: &TableName) -> Error {
        let nearest = suggestion(&name.name, self.tables(&name.schema).map(|entry| &entry.name.name));
        error!(TableNotFound, "There is no table {name}.{nearest}")
    }

    pub(crate) fn apply(&mut self, edit: &Edit) -> Result<()> {
        match edit {
            Edit::CreateCatalog(name) => {
                if self.catalog(name).is_ok() {
                    refuse!(CatalogExists, "The catalog `{name}` already exists.");
                }
                self.catalogs.insert(fold(name), name.clone());
            }
            Edit::DropCatalog(name) => {
                if let Some(schema) = self.schemas(self.catalog(name)?).next() {
                    refuse!(SchemaNotEmpty, "The catalog `{name}` still holds the schema {schema}.");
                }
                self.catalogs.remove(&fold(name));
            }
            Edit::CreateSchema(schema) => {
                let catalog = self.catalog(&schema.catalog)?.clone();
                if self.schemas.contains_key(&schema.key()) {
                    refuse!(SchemaExists, "The schema {schema} already exists.");
                }
                self.schemas.insert(schema.key(), SchemaName { catalog, name: schema.name.clone() });
            }
            Edit::DropSchema(schema) => {
                if let Some(table) = self.tables(self.schema(schema)?).next() {
                    return Err(error!(SchemaNotEmpty, "The schema {schema} still holds the table {}.", table.name)
                        .with_hint("Add CASCADE to drop its tables too."));
                }
                self.schemas.remove(&schema.key());
            }
            Edit::CreateTable(entry) => {
                let name =
                    TableName { schema: self.schema(&entry.name.schema)?.clone(), name: entry.name.name.clone() };
                if self.table(&name).is_some() {
                    refuse!(TableExists, "The table {name} already exists.");
                }
                self.tables.insert(name.key(), TableEntry { name, ..entry.clone() });
            }
            Edit::DropTable(entry) => {
                if self.table(&entry.name).is_none_or(|present| present.id != entry.id) {
                    return Err(self.no_table(&entry.name));
                }
                self.tables.remove(&entry.name.key());
            }
            Edit::Retire(id, at) => drop(self.retired.insert(*id, *at)),
            Edit::Forget(id) => drop(self.retired.remove(id)),
        }
        Ok(())
    }

    /// The edits that build this state from nothing.
    pub(crate) fn to_edits(&self) -> Vec<Edit> {
        (self.catalogs.values().cloned().map(Edit::CreateCatalog))
            .chain(self.schemas.values().cloned().map(Edit::CreateSchema))
            .chain(self.tables.values().cloned().map(Edit::CreateTable))
            .chain(self.retired.iter().map(|(id, at)| Edit::Retire(*id, *at)))
            .collect()
    }
}
