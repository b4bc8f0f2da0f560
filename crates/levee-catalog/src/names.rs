//! The catalogs, schemas, tables and views of a warehouse at one moment, and the edits that lead to the next.
//!
//! An edit carries its own preconditions. A transaction applies it to its own copy when it is staged, and the journal
//! applies it again to the latest names when it commits. If another commit has made it invalid in between, it fails
//! there, and that is all the conflict detection that names need.
//!
//! Invariants:
//! - Names are unique whatever their case, and no OID is in use twice.
//! - Every table lies in a schema that exists, and every schema in a catalog that exists.
//! - All that a lasting view reads exists, and no view reads itself.
//! - Both ends of a link exist.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use levee_error::{Error, Result, error, refuse, suggestion};
use levee_schema::fold;
use levee_store::new_id;
use uuid::Uuid;

use crate::entry::NameKey;
use crate::{Edit, Kind, Object, Oid, Rights, RightsEdit, SchemaName, Securable, TableEntry, TableName};

/// OIDs are this far apart, which leaves the numbers after a table's for its columns' defaults and its constraints.
pub const OID_STRIDE: Oid = 1024;
/// Lower ones are Postgres's own.
pub(crate) const FIRST_OID: Oid = 16 * OID_STRIDE;

/// The catalog at one moment. Lookups ignore case, and a clone is cheap.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// How many entries of the catalog's log these names come from.
    pub(crate) position: u64,
    /// The last of those that changed several tables or names at once.
    pub(crate) last_compound: u64,
    /// The last of them that gave a sequence another value.
    pub(crate) last_recount: u64,
    /// The highest format among them.
    pub(crate) format: u64,
    catalogs: OrdMap<String, (String, Oid)>,
    schemas: OrdMap<(String, String), (SchemaName, Oid)>,
    tables: OrdMap<NameKey, TableEntry>,
    /// Every OID in use, and for a table or view its name.
    oids: OrdMap<Oid, Option<NameKey>>,
    /// Each table or view, with a view that reads it.
    readers: OrdSet<(Oid, Oid)>,
    /// Each table or sequence, with a table that relies on it, and the last entry that has said so.
    links: OrdMap<(Oid, Oid), u64>,
    /// Each table, with a sequence that belongs to it.
    owners: OrdSet<(Oid, Oid)>,
    retired: OrdMap<Uuid, i64>,
    /// The last entry of each managed table that was dropped, and of its sequences, until its files are gone or it is
    /// back.
    dropped: OrdMap<Uuid, TableEntry>,
    rights: Arc<Rights>,
}

impl Names {
    /// A connection's own names, before it has made a temporary table.
    pub fn temporary() -> Self {
        let schema = SchemaName::temporary();
        Self {
            catalogs: OrdMap::unit(String::new(), (String::new(), 0)),
            schemas: OrdMap::unit(schema.key(), (schema, 0)),
            ..Self::default()
        }
    }

    /// How many entries of the catalog's log these names come from.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The number of the last entry that changed several tables or names at once.
    pub fn last_compound(&self) -> u64 {
        self.last_compound
    }

    /// The number of the last entry that gave a sequence another value.
    pub fn last_recount(&self) -> u64 {
        self.last_recount
    }

    /// The version of the warehouse's format.
    pub fn format(&self) -> u64 {
        self.format
    }

    /// Who may do what.
    pub fn rights(&self) -> &Rights {
        &self.rights
    }

    /// Takes the rights of other names, and keeps the rest.
    pub fn adopt_rights(&mut self, later: &Self) {
        self.rights = later.rights.clone();
    }

    /// Each dropped managed table whose files are still there, with when it was dropped, in milliseconds.
    pub fn retired(&self) -> impl Iterator<Item = (Uuid, i64)> + use<'_> {
        self.retired.iter().map(|(id, at)| (*id, *at))
    }

    /// The same tables as they last were, if that is known, the latest first.
    pub fn dropped(&self) -> Vec<(&TableEntry, i64)> {
        let mut dropped: Vec<_> = self.retired().filter_map(|(id, at)| Some((self.dropped.get(&id)?, at))).collect();
        dropped.sort_by_key(|(_, at)| std::cmp::Reverse(*at));
        dropped
    }

    /// The sequences that were dropped with their tables, and come back with them.
    pub fn dropped_sequences(&self) -> impl Iterator<Item = &TableEntry> {
        self.dropped.values().filter(|entry| entry.sequence().is_some())
    }

    /// Each catalog's name and OID, in order of name.
    pub fn catalogs(&self) -> impl Iterator<Item = &(String, Oid)> {
        self.catalogs.values()
    }

    /// The name and OID of each schema in a catalog, in order of name.
    pub fn schemas(&self, catalog: &str) -> impl Iterator<Item = &(SchemaName, Oid)> + use<'_> {
        let catalog = fold(catalog);
        self.schemas.iter().filter(move |((owner, _), _)| *owner == catalog).map(|(_, schema)| schema)
    }

    /// The tables and views of a schema, in order of name.
    pub fn tables(&self, schema: &SchemaName) -> impl Iterator<Item = &TableEntry> + use<'_> {
        let (catalog, schema) = schema.key();
        let from_first = self.tables.range((catalog.clone(), schema.clone(), String::new())..);
        from_first.take_while(move |(key, _)| key.0 == catalog && key.1 == schema).map(|(_, entry)| entry)
    }

    /// Every table and view, in every catalog.
    pub fn all_tables(&self) -> impl Iterator<Item = &TableEntry> {
        self.tables.values()
    }

    /// A catalog's name in its own case. Fails with `CatalogNotFound`.
    pub fn catalog(&self, name: &str) -> Result<&String> {
        self.catalogs.get(&fold(name)).map(|(name, _)| name).ok_or_else(|| {
            let nearest = suggestion(name, self.catalogs().map(|(name, _)| name));
            error!(CatalogNotFound, "There is no catalog `{name}`.{nearest}")
        })
    }

    /// A catalog's OID, if it exists.
    pub fn catalog_oid(&self, name: &str) -> Option<Oid> {
        self.catalogs.get(&fold(name)).map(|(_, oid)| *oid)
    }

    /// A schema's name in its own case. Fails with `CatalogNotFound` or `SchemaNotFound`.
    pub fn schema(&self, schema: &SchemaName) -> Result<&SchemaName> {
        self.catalog(&schema.catalog)?;
        self.schemas.get(&schema.key()).map(|(name, _)| name).ok_or_else(|| {
            let nearest = suggestion(&schema.name, self.schemas(&schema.catalog).map(|(other, _)| &other.name));
            error!(SchemaNotFound, "There is no schema {schema}.{nearest}")
        })
    }

    /// A schema's OID, if it exists.
    pub fn schema_oid(&self, schema: &SchemaName) -> Option<Oid> {
        self.schemas.get(&schema.key()).map(|(_, oid)| *oid)
    }

    /// The table or view of this name.
    pub fn table(&self, name: &TableName) -> Option<&TableEntry> {
        self.tables.get(&name.key())
    }

    /// The table or view that has this OID.
    pub fn by_oid(&self, oid: Oid) -> Option<&TableEntry> {
        self.tables.get(self.oids.get(&oid)?.as_ref()?)
    }

    /// What a grant is on, if that is still there.
    pub fn object(&self, securable: &Securable) -> Option<Object> {
        let oid = match securable {
            Securable::Location(url) => return Some(Object::Location(url.clone())),
            Securable::Object(oid) => *oid,
        };
        let schema =
            || self.schemas.values().find(|(_, own)| *own == oid).map(|(name, _)| Object::Schema(name.clone()));
        let catalog = || self.catalogs().find(|(_, own)| *own == oid).map(|(name, _)| Object::Catalog(name.clone()));
        self.by_oid(oid).map(Object::from).or_else(schema).or_else(catalog)
    }

    /// The views that read a table or view directly.
    pub fn dependent_views(&self, oid: Oid) -> impl Iterator<Item = &TableEntry> {
        self.readers.range((oid, 0)..=(oid, Oid::MAX)).filter_map(|(_, view)| self.by_oid(*view))
    }

    /// The other tables that rely on a table or a sequence, each with the number of the entry that last said so.
    pub fn linked_to(&self, oid: Oid) -> impl Iterator<Item = (&TableEntry, u64)> {
        self.links
            .range((oid, 0)..=(oid, Oid::MAX))
            .filter_map(|((_, table), since)| Some((self.by_oid(*table)?, *since)))
    }

    /// The sequences that belong to a table.
    pub fn sequences_of(&self, table: Oid) -> impl Iterator<Item = &TableEntry> {
        self.owners.range((table, 0)..=(table, Oid::MAX)).filter_map(|(_, sequence)| self.by_oid(*sequence))
    }

    /// An OID that is not in use. It is drawn at random, so that a transaction knows it before it commits, and it
    /// stays below 2^31, where drivers keep it in a signed integer.
    pub fn free_oid(&self) -> Oid {
        loop {
            let drawn = (new_id().as_fields().0 >> 1) / OID_STRIDE * OID_STRIDE;
            if drawn >= FIRST_OID && !self.oids.contains_key(&drawn) {
                return drawn;
            }
        }
    }

    /// The error for a table that does not exist, which suggests the nearest in its schema that `is_shown`.
    pub fn no_table(&self, name: &TableName, is_shown: impl Fn(&TableEntry) -> bool) -> Error {
        let shown = self.tables(&name.schema).filter(|entry| is_shown(entry));
        let nearest = suggestion(&name.name, shown.map(|entry| &entry.name.name));
        error!(TableNotFound, "There is no table {name}.{nearest}")
    }

    /// Applies an edit. If its preconditions do not hold, this fails and changes nothing.
    pub fn apply(&mut self, edit: &Edit) -> Result<()> {
        let mut edited = self.clone();
        edited.apply_in_place(edit)?;
        *self = edited;
        Ok(())
    }

    /// Like [`Self::apply`], but a failure may leave the edit half done, and the names must then be thrown away.
    pub fn apply_in_place(&mut self, edit: &Edit) -> Result<()> {
        match edit {
            Edit::CreateCatalog(name, oid) => {
                if self.catalogs.insert(fold(name), (name.clone(), *oid)).is_some() {
                    refuse!(CatalogExists, "The catalog `{name}` already exists.");
                }
                self.claim(*oid, None)?;
            }
            Edit::DropCatalog(name) => {
                if let Some((schema, _)) = self.schemas(self.catalog(name)?).next() {
                    refuse!(SchemaNotEmpty, "The catalog `{name}` still holds the schema {schema}.");
                }
                self.catalogs.remove(&fold(name)).into_iter().for_each(|(_, oid)| self.release(oid));
            }
            Edit::EnsureSchema(schema, _) if self.schema_oid(schema).is_some() => {}
            Edit::CreateSchema(schema, oid) | Edit::EnsureSchema(schema, oid) => {
                let name = SchemaName { catalog: self.catalog(&schema.catalog)?.clone(), name: schema.name.clone() };
                if self.schemas.insert(schema.key(), (name, *oid)).is_some() {
                    refuse!(SchemaExists, "The schema {schema} already exists.");
                }
                self.claim(*oid, None)?;
            }
            Edit::DropSchema(schema) => {
                if let Some(table) = self.tables(self.schema(schema)?).next() {
                    return Err(error!(SchemaNotEmpty, "The schema {schema} still holds the table {}.", table.name)
                        .with_hint("Add CASCADE to drop its tables too."));
                }
                self.schemas.remove(&schema.key()).into_iter().for_each(|(_, oid)| self.release(oid));
            }
            Edit::Create(entry) => self.insert(entry.clone())?,
            Edit::Drop(name, id) => self.drop(name, *id)?,
            Edit::Rename(name, id, new) => {
                let entry = self.remove(name, *id)?;
                self.insert(TableEntry { name: new.clone(), ..entry })?;
            }
            Edit::Redefine(entry) => {
                if entry.sources().any(|source| self.reaches(source, entry.oid)) {
                    refuse!(RecursiveView, "The view {} would read itself.", entry.name);
                }
                self.remove(&entry.name, entry.id)?;
                self.insert(entry.clone())?;
            }
            Edit::Summarize(oid, summary) => {
                if let Some(entry) = self.oids.get(oid).and_then(|key| self.tables.get_mut(key.as_ref()?)) {
                    entry.summary = summary.clone();
                }
            }
            Edit::Expect(name, id) if self.table(name).is_none_or(|entry| entry.id != *id) => {
                refuse!(MetadataChanged, "{name} was dropped or renamed after this transaction first used it.")
            }
            Edit::Expect(..) => {}
            Edit::Retire(id, at) => drop(self.retired.insert(*id, *at)),
            Edit::Forget(id) => self.forget(*id),
            Edit::Link(table, relied) if [table, relied].iter().any(|oid| self.by_oid(**oid).is_none()) => {
                refuse!(TableNotFound, "A table or a sequence that this transaction refers to was dropped.")
            }
            Edit::Link(table, relied) => drop(self.links.insert((*relied, *table), self.position)),
            Edit::Unlink(table, relied) => drop(self.links.remove(&(*relied, *table))),
            Edit::Recount => self.last_recount = self.position,
            Edit::Upgrade => {}
            Edit::Rights(edit) if edit.object().is_some_and(|oid| !self.oids.contains_key(&oid)) => {
                refuse!(TableNotFound, "What this transaction grants or gives away was dropped.")
            }
            Edit::Rights(RightsEdit::Drop(name)) if self.rights.owned_by(name).next().is_some() => {
                let owned = self.rights.owned_by(name).filter_map(|oid| self.object(&Securable::Object(oid)));
                let some: Vec<_> = owned.take(10).map(|object| object.to_string()).collect();
                return Err(error!(DependentObjects, "`{name}` cannot be dropped, since it owns something.")
                    .with_detail(format_args!("That includes {}.", some.join(", ")))
                    .with_hint("Drop that, or give it away with ALTER … OWNER TO."));
            }
            Edit::Rights(edit) => Arc::make_mut(&mut self.rights).apply(edit)?,
        }
        Ok(())
    }

    fn drop(&mut self, name: &TableName, id: Uuid) -> Result<()> {
        let dropped = self.remove(name, id)?;
        if let Some(view) = self.dependent_views(dropped.oid).next() {
            let kind = if view.is_function() { "function" } else { "view" };
            return Err(error!(DependentViews, "{name} cannot be dropped, since the {kind} {} reads it.", view.name)
                .with_hint(format!("Add CASCADE to drop such {kind}s too.")));
        } else if let Some((table, _)) = self.linked_to(dropped.oid).next() {
            return Err(dropped.relied_on_by(&table.name));
        }
        for link in self.links.keys().filter(|(_, table)| *table == dropped.oid).copied().collect::<Vec<_>>() {
            self.links.remove(&link);
        }
        let follows_table = dropped.owner().is_some_and(|table| self.by_oid(table).is_none());
        Arc::make_mut(&mut self.rights).remove_object(dropped.oid, (dropped.kind == Kind::Managed).then_some(id));
        self.dropped.extend((dropped.kind == Kind::Managed || follows_table).then_some((id, dropped)));
        Ok(())
    }

    fn forget(&mut self, id: Uuid) {
        self.retired.remove(&id);
        let Some(table) = self.dropped.remove(&id) else { return };
        let is_back = self.by_oid(table.oid).is_some_and(|entry| entry.id == id);
        Arc::make_mut(&mut self.rights).settle(id, is_back.then_some(table.oid));
        let own = self.dropped_sequences().filter(|sequence| sequence.owner() == Some(table.oid));
        for id in own.map(|sequence| sequence.id).collect::<Vec<_>>() {
            self.dropped.remove(&id);
        }
    }

    /// Frees the OID of a catalog or a schema.
    fn release(&mut self, oid: Oid) {
        self.oids.remove(&oid);
        Arc::make_mut(&mut self.rights).remove_object(oid, None);
    }

    fn claim(&mut self, oid: Oid, table: Option<NameKey>) -> Result<()> {
        match self.oids.insert(oid, table) {
            Some(_) => refuse!(MetadataChanged, "The OID {oid} is taken."),
            None => Ok(()),
        }
    }

    fn insert(&mut self, entry: TableEntry) -> Result<()> {
        let name = TableName { schema: self.schema(&entry.name.schema)?.clone(), name: entry.name.name.clone() };
        if self.table(&name).is_some() {
            refuse!(TableExists, "The table {name} already exists.");
        }
        // A temporary view may read what lies outside these names.
        if !name.schema.is_temporary() && entry.sources().any(|source| self.by_oid(source).is_none()) {
            refuse!(TableNotFound, "A table that the view {name} reads was dropped.");
        }
        self.claim(entry.oid, Some(name.key()))?;
        self.readers.extend(entry.sources().map(|source| (source, entry.oid)));
        self.owners.extend(entry.owner().map(|table| (table, entry.oid)));
        self.tables.insert(name.key(), TableEntry { name, ..entry });
        Ok(())
    }

    fn remove(&mut self, name: &TableName, id: Uuid) -> Result<TableEntry> {
        let entry = self.tables.remove(&name.key()).filter(|entry| entry.id == id);
        let entry = entry.ok_or_else(|| self.no_table(name, |_| false))?;
        self.oids.remove(&entry.oid);
        for source in entry.sources() {
            self.readers.remove(&(source, entry.oid));
        }
        entry.owner().and_then(|table| self.owners.remove(&(table, entry.oid)));
        Ok(entry)
    }

    /// Whether `from` is `to`, or a view that reads it through any number of others.
    fn reaches(&self, from: Oid, to: Oid) -> bool {
        self.with_dependent_views(to).iter().any(|reader| reader.oid == from)
    }

    /// A table or view and all views above it, each after the views that read it.
    pub fn with_dependent_views(&self, oid: Oid) -> Vec<&TableEntry> {
        fn visit<'a>(names: &'a Names, entry: &'a TableEntry, found: &mut Vec<&'a TableEntry>) {
            if found.iter().all(|known| known.oid != entry.oid) {
                names.dependent_views(entry.oid).for_each(|reader| visit(names, reader, found));
                found.push(entry);
            }
        }
        let mut found = Vec::new();
        self.by_oid(oid).into_iter().for_each(|entry| visit(self, entry, &mut found));
        found
    }

    /// The edits that build this state from nothing.
    pub(crate) fn to_edits(&self) -> Vec<Edit> {
        // Views may read each other in any order, so each first takes its name as a table would, and is defined after.
        let unbound = |entry: &TableEntry| match entry.view() {
            Some(_) => TableEntry { kind: Kind::Managed, ..entry.clone() },
            None => entry.clone(),
        };
        // A dropped table's schema may be gone, so each is made and dropped again before anything else exists.
        let made_and_dropped = |entry: &TableEntry| {
            let schema = &entry.name.schema;
            let made = [
                Edit::CreateCatalog(schema.catalog.clone(), 0),
                Edit::CreateSchema(schema.clone(), 1),
                Edit::Create(entry.clone()),
            ];
            let owned = self.rights.former_owner(entry.id).map(|owner| RightsEdit::Own(entry.oid, owner.to_owned()));
            made.into_iter().chain(owned.map(Edit::Rights)).chain([
                Edit::Drop(entry.name.clone(), entry.id),
                Edit::DropSchema(schema.clone()),
                Edit::DropCatalog(schema.catalog.clone()),
            ])
        };
        (self.dropped.values().flat_map(made_and_dropped))
            .chain(self.catalogs.values().map(|(name, oid)| Edit::CreateCatalog(name.clone(), *oid)))
            .chain(self.schemas.values().map(|(name, oid)| Edit::CreateSchema(name.clone(), *oid)))
            .chain(self.tables.values().map(unbound).map(Edit::Create))
            .chain(self.tables.values().filter(|entry| entry.view().is_some()).cloned().map(Edit::Redefine))
            .chain(self.links.keys().map(|(relied, table)| Edit::Link(*table, *relied)))
            .chain(self.retired.iter().map(|(id, at)| Edit::Retire(*id, *at)))
            .chain(self.rights.to_edits().map(Edit::Rights))
            .collect()
    }
}
