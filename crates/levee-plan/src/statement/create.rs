//! CREATE [OR REPLACE] TABLE [AS | LIKE | CLONE], managed or external.

use std::sync::Arc;

use levee_catalog::{Edit, Kind, TableEntry};
use levee_delta::{Continuity, Log, Operation};
use levee_error::{Class, Notice, Result, error, refuse};
use levee_query::Source;
use levee_schema::{Alteration, Definition, Field, KeyKind, Privilege, Properties, same_name};
use levee_sql::{CreateTable, IfExists, Lifetime};
use levee_store::Folder;

use super::copy_table::Copied;
use super::insert::OUTPUT_ROWS;
use crate::binder::Binder;
use crate::bound::{Action, CatalogChange, Report, Tag};
use crate::writes::{NewTable, Redefinition, Replaced, Work, Write};

impl Binder<'_> {
    pub(super) fn create_table(&mut self, create: &CreateTable) -> Result<(Action, Tag)> {
        let table = self.search_path().new_table(&create.table, create.lifetime)?;
        self.access_new(&table, create.if_exists == IfExists::Replace)?;
        let on_files = if create.format.is_some() { Privilege::ReadFiles } else { Privilege::WriteFiles };
        let folder = create.location.as_deref().map(|location| self.location(location, on_files)).transpose()?;
        let kind = match &folder {
            Some(_) if table.schema.is_temporary() => refuse!(Unsupported, "A temporary table has no LOCATION."),
            Some(folder) => Kind::External(folder.url().to_string()),
            None if table.schema.is_temporary() => Kind::Temporary,
            None => Kind::Managed,
        };
        let entry = TableEntry::new(self.transaction.names().free_oid(), table.clone(), kind);
        let action = match (self.transaction.find(&table).cloned(), create.if_exists, folder) {
            (Some(_), IfExists::Skip, _) => {
                self.notices.push(Notice::new(format!("The table {table} already exists. Skipped.")));
                Action::Nothing
            }
            (Some(_), IfExists::Refuse, _) => refuse!(TableExists, "The table {table} already exists."),
            (_, _, folder) if let Some(format) = &create.format => {
                let files =
                    self.new_file_table(create, format, folder.as_ref().map(|folder| folder.url().to_string()))?;
                Action::Catalog(CatalogChange::Edit(
                    Edit::Create(TableEntry { kind: Kind::Files(Arc::new(files)), ..entry }).into(),
                ))
            }
            (Some(replaced), IfExists::Replace, folder) => {
                let participant = self.participant(&table)?;
                let present = &participant.table.log.table;
                if folder.is_some_and(|folder| folder.url() != present.url()) {
                    refuse!(Unsupported, "OR REPLACE cannot move {table} from {}.", present.location());
                }
                let old = participant.draft.check_writable().map(|()| participant.draft.definition())?;
                let target = Redefinition { shape: self.shape_of(&table, None)?, ..Redefinition::of(table, old) };
                target.require_present()?;
                return self.defined(create, target, &replaced, None);
            }
            (None, _, Some(folder)) if let Some(found) = self.wait(Log::new(folder.clone())?.load())? => {
                self.access_files(folder.url().as_str(), Privilege::ReadFiles)?;
                check_registration(create, &folder, &found.definition)?;
                Action::Catalog(CatalogChange::Register(entry.into()))
            }
            (None, _, Some(folder))
                if create.columns.is_empty() && create.query.is_none() && create.original.is_none() =>
            {
                return Err(error!(NoLog, "There is no Delta table at {}.", folder.location())
                    .with_hint("To create one there, give its columns."));
            }
            (None, _, _) => {
                let creates = NewTable {
                    entry: entry.clone(),
                    is_converted: false,
                    on_commit_drop: create.lifetime == Lifetime::Transaction,
                };
                return self.defined(create, Redefinition::of(table, Arc::default()), &entry, Some(creates));
            }
        };
        Ok((action, Tag::plain("CREATE TABLE")))
    }

    /// The write that gives a Delta table its definition and its first rows. One that it does not create, it replaces.
    fn defined(
        &mut self,
        create: &CreateTable,
        mut target: Redefinition,
        entry: &TableEntry,
        creates: Option<NewTable>,
    ) -> Result<(Action, Tag)> {
        let written_out = create.original.as_ref().map(|original| self.written_out(create, original)).transpose()?;
        let (create, copied) = written_out.as_ref().map_or((create, None), |(create, copied)| (create, Some(copied)));
        let cloned = copied.filter(|copied| copied.folder.is_some());
        let mut properties = if copied.is_some() { Properties::default() } else { self.connection.table_defaults()? };
        create.properties.iter().try_for_each(|(key, value)| properties.set(key, value))?;
        let (rows, columns) = match &create.query {
            Some(query) => self
                .query(query)
                .and_then(|relation| self.stored_result(relation, &[]))
                .map(|(plan, columns)| (Some(plan), columns))?,
            None => (None, create.columns.clone()),
        };
        let declared = Definition {
            columns,
            partition_columns: create.partition_columns.clone(),
            clustering: Vec::new(),
            properties,
            comment: create.comment.clone(),
        };
        let name = target.table.to_string();
        let mut new = match cloned {
            Some(cloned) => cloned.snapshot.definition.cloned_as(declared, &target.old, &name)?,
            None => target.old.replaced_by(declared, &name)?,
        };
        new.cluster_by(&create.clustering, false, &name)?;
        for (constraint, expression) in create.checks.iter().cloned() {
            new = new.altered(&Alteration::AddCheck { name: constraint, expression }, &[], &name, self.notices)?;
        }
        // A foreign key may refer to this table's own primary key.
        let (foreign, unique): (Vec<_>, Vec<_>) =
            create.keys.iter().partition(|key| matches!(key.kind, KeyKind::Foreign(_)));
        for key in unique.into_iter().chain(foreign) {
            let key = self.resolved_key(key, entry, &new)?;
            new = new.altered(&Alteration::AddKey(key), &[], &name, self.notices)?;
        }
        for (column, counting) in &create.numbered {
            new = self.with_numbering((&target.table, entry.oid), &new, column, counting)?;
        }
        let new = self.note_sequences(&target.table, new)?;
        // A copy's expressions are in the common spelling already.
        target.new = Arc::new(if copied.is_some() { new } else { self.respelled(new, &Definition::default())? });
        self.validate_expressions(&target.new)?;

        let operation = Operation::new(match (&creates, &rows) {
            _ if cloned.is_some() => "CLONE",
            (None, None) => "CREATE OR REPLACE TABLE",
            (None, Some(_)) => "CREATE OR REPLACE TABLE AS SELECT",
            (Some(_), None) => "CREATE TABLE",
            (Some(_), Some(_)) => "CREATE TABLE AS SELECT",
        });
        let mut operation = operation.with_parameter("partitionBy", serde_json::json!(target.new.partition_columns));
        let (work, metrics, tag): (_, &[_], _) = match rows {
            Some(plan) => (
                Work::Load(self.load_as_it_comes(&target, Source::Query(plan.into()))?.into()),
                OUTPUT_ROWS,
                Tag::Counted("SELECT"),
            ),
            None if let Some(Copied { source, snapshot, folder: Some(folder) }) = cloned => {
                operation =
                    operation.with_parameter("source", &source.name).with_parameter("sourceVersion", snapshot.version);
                (Work::Clone(folder.clone(), snapshot.files()), &[], Tag::plain("CREATE TABLE"))
            }
            None => (Work::Validate(Vec::new()), &[], Tag::plain("CREATE TABLE")),
        };
        let (replaced, continuity) = match creates {
            Some(_) => (Replaced::Nothing, Continuity::Kept),
            None => (Replaced::Everything, Continuity::Broken),
        };
        let app_versions = match creates {
            Some(_) => Vec::new(),
            None => self.participant(&target.table)?.draft.load_records_as_of(None),
        };
        let write = Write {
            sets_definition: true,
            app_versions,
            marks: cloned.map(|cloned| cloned.snapshot.metadata.marks()).unwrap_or_default(),
            edits: std::mem::take(&mut self.edits),
            creates,
            replaced,
            continuity,
            ..Write::new(target, work, operation, metrics)
        };
        Ok((Action::Write(write.into(), Report::Nothing), tag))
    }
}

/// Registering changes nothing in the table, so whatever the statement says of it must be so already.
fn check_registration(create: &CreateTable, folder: &Folder, found: &Definition) -> Result<()> {
    let location = folder.location();
    if create.query.is_some() || create.original.is_some() || create.if_exists == IfExists::Replace {
        return Err(error!(LocationNotEmpty, "There is already a Delta table at {location}.")
            .with_hint("Register it with CREATE TABLE … LOCATION alone, and then replace it."));
    }
    let same_columns = |a: &[Field], b: &[Field]| {
        same_name(&Field::list(a), &Field::list(b)) && a.iter().zip(b).all(|(a, b)| a.nullable || !b.nullable)
    };
    let mut properties = found.properties.clone();
    create.properties.iter().try_for_each(|(key, value)| properties.set(key, value))?;
    let differences =
        [
            ("columns", !create.columns.is_empty() && !same_columns(&create.columns, &found.columns)),
            (
                "partition columns",
                !create.partition_columns.is_empty()
                    && !same_name(&create.partition_columns.join(","), &found.partition_columns.join(",")),
            ),
            ("clustering columns", !create.clustering.is_empty() && create.clustering != found.clustering_paths()),
            ("properties", properties != found.properties),
            (
                "constraints or defaults",
                !create.checks.is_empty()
                    || !create.keys.is_empty()
                    || !create.numbered.is_empty()
                    || create.columns.iter().zip(&found.columns).any(|(a, b)| {
                        a.has_default() && (a.default(), a.generation()) != (b.default(), b.generation())
                    }),
            ),
            ("comments", create.comment.is_some() && create.comment != found.comment),
        ];
    if let Some((what, _)) = differences.iter().find(|(_, differs)| *differs) {
        return Err(levee_error::Error::new(
            Class::CreateSchemaMismatch,
            format!("The Delta table at {location} has other {what}."),
        )
        .with_detail(format!(
            "It has {}, partitioned by ({}).",
            Field::list(&found.columns),
            found.partition_columns.join(", ")
        ))
        .with_hint("Leave them out, and the table's own are used."));
    }
    Ok(())
}
