//! Tables of CSV, JSON or Parquet files. They have no log, and so no enforcement, history or transaction.

use std::sync::Arc;

use futures::TryStreamExt;
use levee_catalog::{Edit, FileTable, Kind, Role, TableEntry};
use levee_error::{Result, error, refuse};
use levee_import::{Encoder, read_as};
use levee_query::RowStream;
use levee_schema::{Alteration, Definition, Field, Position, fold, repeated};
use levee_sql::{CreateTable, IfExists, Insert};
use levee_txn::TransactionScope;
use levee_values::arrow_schema;

use crate::context::{Context, Redefinition};

fn has_rules(column: &Field) -> bool {
    Field::walk(std::slice::from_ref(column)).iter().any(|(path, part)| !part.nullable && path.name() != "key")
        || column.default().is_some()
}

fn check_names(columns: &[Field]) -> Result<()> {
    repeated(Field::names(columns)).map_or(Ok(()), |name| Err(error!(ColumnExists, "The name `{name}` is used twice.")))
}

impl Context<'_> {
    pub(super) async fn plan_file_table(
        &mut self,
        create: &CreateTable,
        format: &str,
        url: Option<String>,
    ) -> Result<FileTable> {
        let (format, options, comment) = (fold(format), create.format_options.clone(), create.comment.clone());
        let mut table = FileTable {
            url: url.clone().unwrap_or_default(),
            format,
            options,
            columns: create.columns.clone(),
            comment,
        };
        let format = self.reading_of(&table)?.format;
        if !create.checks.is_empty() || !create.keys.is_empty() || create.columns.iter().any(has_rules) {
            refuse!(
                DeltaOnly,
                "Only a Delta table has constraints and defaults: nothing checks the files of this one."
            );
        }
        if create.if_exists == IfExists::Replace || !create.properties.is_empty() {
            refuse!(DeltaOnly, "OR REPLACE and TBLPROPERTIES are for Delta tables.");
        }
        if url.is_none() || create.query.is_some() || !create.partition_columns.is_empty() {
            refuse!(
                Unsupported,
                "A table of {} files has a LOCATION, and neither AS nor PARTITIONED BY.",
                table.format
            );
        }
        if table.columns.is_empty() {
            table.columns = read_as(&self.files_of(&table).await?.columns().await?, &[], format);
        }
        if table.columns.is_empty() {
            return Err(error!(NoFiles, "There is no file at that location to take columns from.")
                .with_hint("Give the columns."));
        }
        check_names(&table.columns).map(|()| table)
    }

    /// A column can only be added last, since CSV is read by position.
    pub(super) fn alter_file_table(
        &mut self,
        entry: TableEntry,
        mut table: FileTable,
        alterations: &[Alteration],
    ) -> Result<()> {
        let mut definition = Definition { columns: table.columns, comment: table.comment, ..Definition::default() };
        for alteration in alterations {
            match alteration {
                Alteration::TableComment(_) | Alteration::Comment(..) => {}
                Alteration::Add { columns, .. }
                    if columns.iter().all(|new| new.position == Position::Last && !has_rules(&new.field)) => {}
                _ => refuse!(
                    DeltaOnly,
                    "{} is a table of files, which takes only comments and new last columns.",
                    entry.name
                ),
            }
            definition = definition.altered(alteration, &[], &entry.name.to_string(), self.notices)?;
        }
        (table.columns, table.comment) = (definition.columns, definition.comment);
        self.transaction.edit(Edit::Redefine(TableEntry { kind: Kind::Files(Arc::new(table)), ..entry }))
    }

    /// The start of an INSERT, if it is into such a table.
    pub(crate) fn file_target(&self, insert: &Insert) -> Result<Option<Redefinition>> {
        let entry = self.transaction.find(&self.table_name(&insert.table)?).filter(|entry| entry.files().is_some());
        let Some((table, definition)) =
            entry.and_then(|entry| Some((entry.name.clone(), entry.declared_definition()?)))
        else {
            return Ok(None);
        };
        self.require(Role::Write, &table)?;
        if insert.evolve
            || insert.overwrite
            || insert.replace_where.is_some()
            || !insert.options.is_empty()
            || self.returned.is_some()
        {
            refuse!(DeltaOnly, "{table} is a table of files, which takes only a plain INSERT INTO.");
        }
        Ok(Some(Redefinition { table, old: definition.clone(), new: definition }))
    }

    /// Stores rows as a new file at once, and returns how many there were.
    pub(crate) async fn add_file(&mut self, table: &FileTable, mut rows: RowStream<'_>) -> Result<u64> {
        if self.transaction.scope() == TransactionScope::Block {
            refuse!(
                ActiveTransaction,
                "An INSERT into a table of files cannot be undone, so it cannot run inside a transaction."
            );
        }
        let folder = self.engine.warehouse.external_folder(&table.url)?;
        if folder.as_file().await?.is_some() {
            refuse!(Unsupported, "The table is the one file {}, so no other can be added.", folder.location());
        }
        let (mut encoder, mut count) =
            (Encoder::new(&self.reading_of(table)?, arrow_schema(&table.columns, &self.executor.zone))?, 0);
        while let Some(batch) = rows.try_next().await? {
            encoder.write(&batch)?;
            count += batch.num_rows() as u64;
        }
        if count > 0 {
            let name = format!("part-{}-{}.{}", levee_store::now_millis(), uuid::Uuid::new_v4(), table.format);
            folder.put(&folder.file(&name), encoder.finish()?.into()).await?;
        }
        Ok(count)
    }
}
