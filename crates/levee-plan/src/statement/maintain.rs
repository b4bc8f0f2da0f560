//! OPTIMIZE, REORG, VACUUM and ANALYZE.

use std::sync::Arc;

use levee_catalog::{Kind, Need};
use levee_delta::{DataFile, Operation};
use levee_error::{Result, error, refuse, suggestion};
use levee_query::{DeltaTable, Extra, Pruner};
use levee_schema::{ColumnPath, DataType, Definition, Field, Privilege, same_name};
use levee_sql::tree::Expr as Sql;
use levee_sql::{Maintenance, Name};

use super::place::Places;
use super::rules::{one_row, one_row_with_aliases};
use crate::binder::Binder;
use crate::bound::{Action, Report, Tag};
use crate::names::full_name;
use crate::scope::Clause;
use crate::writes::{Redefinition, Work, Write};

impl Binder<'_> {
    pub(super) fn maintain(&mut self, table: &Name, task: &Maintenance) -> Result<(Action, Tag)> {
        match task {
            Maintenance::Optimize { .. } | Maintenance::Purge { .. } => self.access_each(table, &Privilege::MODIFY)?,
            _ => self.access(&self.table_name(table)?, Need::Ownership)?,
        }
        let target = self.stored_target(table)?;
        if target.table.schema.is_temporary() {
            refuse!(WrongObjectType, "{} is temporary, and has no versions or files to maintain.", target.table);
        }
        let (work, operation, tag) = match task {
            Maintenance::Vacuum { retain_hours, dry_run } => {
                return Ok((
                    Action::Vacuum { tables: vec![target.table], retain_hours: *retain_hours, dry_run: *dry_run },
                    Tag::plain("VACUUM"),
                ));
            }
            Maintenance::Erase => {
                self.check_meanings_outlast_log(&target.old)?;
                return Ok((Action::Erase(target.table), Tag::plain("REORG")));
            }
            Maintenance::Optimize { condition, zorder, is_full } => {
                let (work, operation) = self.optimize(&target, condition.as_ref(), zorder, *is_full)?;
                (work, operation, "OPTIMIZE")
            }
            Maintenance::Purge { condition } => {
                let files = self.partitions_where(&target, condition.as_ref())?;
                let files = DeltaTable { definition: target.old.with_tracking().into(), ..files };
                (Work::Purge(files), Operation::new("REORG").with_parameter("applyPurge", true), "REORG")
            }
            Maintenance::DropFeature(name) => return Ok((self.drop_feature(target, name)?, Tag::plain("ALTER TABLE"))),
            Maintenance::SyncIdentity(name) => {
                return Ok((self.sync_identity(target, name)?, Tag::plain("ALTER TABLE")));
            }
            Maintenance::Restore(moment) => return Ok((self.restore_rows(target, moment)?, Tag::plain("RESTORE"))),
            Maintenance::RestoreSchema { moment, force } => {
                return Ok((self.restore_schema(target, moment, *force)?, Tag::plain("RESTORE")));
            }
        };
        Ok((Action::Write(Write::new(target, work, operation, &[]).into(), Report::Files), Tag::plain(tag)))
    }

    fn optimize(
        &mut self,
        target: &Redefinition,
        condition: Option<&Sql>,
        zorder: &[ColumnPath],
        is_full: bool,
    ) -> Result<(Work, Operation)> {
        let clustering = target.old.clustering_paths();
        if !clustering.is_empty() && !zorder.is_empty() {
            return Err(error!(ClusteredAndZOrdered, "{} is clustered, and so takes no ZORDER BY.", target.table)
                .with_hint("Leave it out, or change the columns with ALTER TABLE … CLUSTER BY."));
        } else if clustering.is_empty() && is_full {
            refuse!(NotClustered, "OPTIMIZE FULL is for a clustered table, and {} is none.", target.table);
        }
        let mut table = self.partitions_where(target, condition)?;
        let is_due = |file: &&Arc<DataFile>| clustering.is_empty() || is_full || file.add.clustering_provider.is_none();
        table.files = table.files.iter().filter(is_due).cloned().collect();
        table.definition = Places::rewriting(target, self.now).stored;
        let row = one_row(&table.definition);
        let key = |written| {
            let (path, alias) = Field::real_path(&target.old.columns, written);
            self.note_alias(alias);
            check_zorder(&path, &target.old).and_then(|()| Ok(self.value_at(&row, &path)?.expr))
        };
        let keys = zorder.iter().chain(&clustering).map(key).collect::<Result<_>>()?;
        let names = |paths: &[ColumnPath]| serde_json::json!(paths.iter().map(ToString::to_string).collect::<Vec<_>>());
        let mut operation = Operation::new("OPTIMIZE").with_parameter("zOrderBy", names(zorder));
        if !clustering.is_empty() {
            operation = operation.with_parameter("clusterBy", names(&clustering)).with_parameter("isFull", is_full);
        }
        Ok((Work::Optimize(table, keys), operation))
    }

    /// Each file has had its statistics since it was written, so ANALYZE has nothing left to do but find its tables.
    pub(super) fn tidy(&mut self, tables: &[Name], vacuums: bool) -> Result<(Action, Tag)> {
        let mut names = tables.iter().map(|table| self.table_name(table)).collect::<Result<Vec<_>>>()?;
        names.iter().try_for_each(|name| self.transaction.entry(name).map(drop))?;
        if !vacuums {
            names.iter().try_for_each(|name| self.access(name, Privilege::Select))?;
            return Ok((Action::Nothing, Tag::plain("ANALYZE")));
        } else if tables.is_empty() {
            let all = self.transaction.names().all_tables().filter(|entry| entry.kind == Kind::Managed);
            let own = all.filter(|entry| same_name(&entry.name.schema.catalog, self.connection.catalog()));
            // As in Postgres, the tables of others are passed over.
            let authority = self.transaction.authority();
            let own =
                own.filter(|entry| !authority.is_restricted() || authority.holds(&(*entry).into(), Need::Ownership));
            names = own.map(|entry| entry.name.clone()).collect();
        }
        names.retain(|name| !name.schema.is_temporary());
        for name in &names {
            self.access(name, Need::Ownership)?;
            self.writable(&full_name(name))?;
        }
        Ok((Action::Vacuum { tables: names, retain_hours: None, dry_run: false }, Tag::plain("VACUUM")))
    }

    /// The table with only the files of the partitions that a condition on partition columns selects.
    fn partitions_where(&mut self, target: &Redefinition, condition: Option<&Sql>) -> Result<DeltaTable> {
        let table = self.current(&target.table, Extra::None)?;
        let clause = Clause::repeatable("This WHERE");
        let terms =
            Vec::from_iter(self.in_scope(vec![one_row_with_aliases(&target.old)], clause, |binder| {
                binder.clause(clause, condition)
            })?);
        if let Some(column) = terms
            .iter()
            .flat_map(|term| term.column_refs())
            .find(|column| !target.old.is_partition_column(&column.name))
        {
            refuse!(NonPartitionColumn, "WHERE may name only partition columns here, and `{}` is none.", column.name);
        }
        let pruner = Pruner::new(self.executor, &target.old, &terms);
        if !pruner.is_exact() {
            refuse!(Unsupported, "This WHERE must depend on the partition columns alone.");
        }
        let (mut files, draft) = (pruner.select_partitions(&table.files)?, &self.participant(&target.table)?.draft);
        // Merging the transaction's own new rows with old ones would make the old files' removal a data change.
        files.retain(|file| !target.old.properties.append_only() || !draft.is_staged(file));
        Ok(DeltaTable { files: files.into(), reads: None, ..table })
    }
}

fn check_zorder(path: &ColumnPath, table: &Definition) -> Result<()> {
    let is_struct =
        |depth| Field::at(&table.columns, &path.0[..depth]).is_some_and(|parent| parent.data_type.is_struct());
    let Some(field) = Field::at(&table.columns, &path.0).filter(|_| (1..path.0.len()).all(is_struct)) else {
        refuse!(
            ZOrderColumnNotFound,
            "There is no column {path} to order by.{}",
            suggestion(path.name(), Field::names(&table.columns))
        )
    };
    if table.is_partition_column(&path.0[0]) {
        refuse!(ZOrderOnPartition, "{path} is a partition column, so its rows are together already.");
    }
    if field.data_type.is_nested() || field.data_type == DataType::Variant {
        refuse!(TypeMismatch, "ZORDER BY takes scalars, and {path} is {}.", field.data_type);
    }
    Ok(())
}
