//! A table that is made of another: LIKE, CLONE and CONVERT TO DELTA.

use std::sync::Arc;

use levee_catalog::{Kind, Need, TableEntry};
use levee_delta::{Operation, Snapshot};
use levee_error::{Notice, Result, error, refuse};
use levee_import::Format;
use levee_schema::{Definition, Field, KeyKind, Privilege, find_field, same_name};
use levee_sql::{Counting, CreateTable, Name, Original};
use levee_store::Folder;

use crate::binder::Binder;
use crate::bound::{Action, Report};
use crate::writes::{NewTable, Redefinition, Work, Write};

/// The version of a table that a new one is made of.
pub(super) struct Copied {
    pub source: TableEntry,
    pub snapshot: Snapshot,
    /// Where its files are, if they are copied too.
    pub folder: Option<Folder>,
}

impl Binder<'_> {
    /// A statement with its original's definition written out.
    pub(super) fn written_out(&mut self, create: &CreateTable, original: &Original) -> Result<(CreateTable, Copied)> {
        let (Original::Like(name) | Original::Clone(name, _)) = original;
        self.access_each(name, &[Privilege::Select])?;
        let (interrupt, table) = (self.executor.interrupt.clone(), self.delta_table(name)?);
        let (source, folder) = (table.entry.clone(), table.table.log.table.clone());
        let snapshot = match original {
            Original::Clone(_, Some(moment)) => self.snapshot_at(&source.name, moment)?.1,
            _ => interrupt.wait_for(table.draft.snapshot())?.clone(),
        };
        if matches!(original, Original::Clone(_, None)) {
            self.participant(&source.name)?.draft.reads.record_everything();
        }
        snapshot.check_writable()?;
        let mut declared = self.declaration(&source, &snapshot)?;
        let is_clone = matches!(original, Original::Clone(..));
        if !is_clone {
            declared.columns = declared.columns.iter().map(Field::declared).collect();
            declared.properties = snapshot.definition.properties.declared();
        }
        declared.properties.extend(create.properties.iter().cloned());
        for key in &mut declared.keys {
            match &mut key.kind {
                KeyKind::Foreign(reference) if reference.oid == source.oid => {
                    reference.table.clone_from(&create.table.0)
                }
                KeyKind::Foreign(_) => {}
                // An index's name is its schema's.
                _ => key.name.clear(),
            }
        }
        for (name, counting) in &mut declared.numbered {
            let Counting::Add(_, options) = counting else { continue };
            let numbering =
                Field::at(&snapshot.definition.columns, std::slice::from_ref(name)).and_then(Field::numbering);
            let counted =
                numbering.filter(|_| is_clone).and_then(|numbering| self.transaction.by_oid(numbering.sequence));
            if let Some((entry, sequence)) = counted.and_then(|entry| Some((entry, entry.sequence()?))) {
                let position = self.wait(self.warehouse.counter(entry)?.position(entry))?;
                let used_up =
                    || error!(SequenceExhausted, "The sequence {} has no value left for a clone.", entry.name);
                options.restart = Some(Some(position.next(sequence).ok_or_else(used_up)?));
            }
            options.name = None;
        }
        let CreateTable { table, if_exists, lifetime, location, comment, .. } = create.clone();
        let create = CreateTable {
            table,
            if_exists,
            lifetime,
            location,
            comment: comment.or(declared.comment.take()),
            ..declared
        };
        Ok((create, Copied { source, snapshot, folder: is_clone.then_some(folder) }))
    }

    pub(super) fn convert_to_delta(&mut self, name: &Name, partitions: Option<&[Field]>) -> Result<Action> {
        let entry = self.table_name(name).and_then(|name| self.transaction.entry(&name).cloned()).map_err(|cause| {
            cause.with_hint("For a folder, first write CREATE TABLE name USING PARQUET LOCATION 'folder'.")
        })?;
        self.access(&entry.name, Need::Ownership)?;
        let table = match &entry.kind {
            Kind::Files(table) if Format::named(&table.format) == Some(Format::Parquet) => table,
            Kind::Managed | Kind::External(_) | Kind::Temporary => {
                self.notices.push(Notice::new(format!("{} is a Delta table already. Skipped.", entry.name)));
                return Ok(Action::Nothing);
            }
            _ => {
                refuse!(WrongObjectType, "CONVERT TO DELTA takes a table of Parquet files, and {} is none.", entry.name)
            }
        };
        self.access_files(&table.url, Privilege::WriteFiles)?;
        let source = self.files_of(table)?;
        if self.wait(source.folder.as_file())?.is_some() {
            refuse!(Unsupported, "{} is one file, and a Delta table is a folder.", entry.name);
        }
        let folders =
            |file: &levee_import::File| file.partition.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>();
        let written = partitions.map(|columns| Field::names(columns).map(str::to_owned).collect());
        let partition_columns: Vec<_> = written.or(source.files.first().map(folders)).unwrap_or_default();
        let expected = partition_columns.join(", ");
        if let Some(file) = source.files.iter().find(|file| !same_name(&folders(file).join(", "), &expected)) {
            refuse!(
                CreateSchemaMismatch,
                "The folders of {} do not name the partition columns ({expected}).",
                file.location
            );
        }
        let mut columns = table.columns.clone();
        for column in partitions.unwrap_or_default() {
            match find_field(&columns, &column.name) {
                Some(position) => columns[position].data_type = column.data_type.clone(),
                None => columns.push(column.clone()),
            }
        }
        let new = Definition { columns, partition_columns, comment: table.comment.clone(), ..Definition::default() };
        let new = Arc::new(new.created(&entry.name.to_string())?);
        let operation = Operation::new("CONVERT").with_parameter("numFiles", source.files.len());
        let target = Redefinition { new, ..Redefinition::of(entry.name.clone(), Arc::default()) };
        let entry = TableEntry { kind: Kind::External(source.folder.url().to_string()), ..entry.clone() };
        let creates = Some(NewTable { entry, is_converted: true, on_commit_drop: false });
        let write = Write { creates, ..Write::new(target, Work::Adopt(source.files), operation, &[]) };
        Ok(Action::Write(write.into(), Report::Nothing))
    }
}
