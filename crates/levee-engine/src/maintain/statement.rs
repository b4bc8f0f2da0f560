//! The maintenance statements and their results, with VACUUM and RESTORE.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use levee_catalog::{Role, TableName};
use levee_delta::Operation;
use levee_error::{Class, Result, error, refuse};
use levee_schema::DataType::{Long, String as Text};
use levee_sql::{Maintenance, Moment, Name};
use levee_txn::DataChange;

use crate::context::Context;
use crate::outcome::{Heading, cell};
use crate::{Outcome, Rows};

const PARALLEL_PROBES: usize = 32;

pub(crate) fn heading(task: &Maintenance) -> &'static Heading {
    match task {
        Maintenance::Vacuum { .. } => &[("path", Text)],
        _ => &[("num_files_removed", Long), ("num_files_added", Long)],
    }
}

impl Context<'_> {
    pub(crate) async fn maintain(&mut self, table: &Name, task: &Maintenance) -> Result<Outcome> {
        let table = self.target(table).await?.table;
        if table.schema.is_temporary() {
            refuse!(WrongObjectType, "{table} is temporary, and has no versions or files to maintain.");
        }
        if matches!(task, Maintenance::Vacuum { .. } | Maintenance::Restore(_)) {
            self.settings.user.require(Role::Schema, "VACUUM or RESTORE")?;
        }
        let counted = |(removed, added): (usize, usize)| vec![vec![cell(removed), cell(added)]];
        let (tag, rows) = match task {
            Maintenance::Optimize { condition, zorder } => {
                ("OPTIMIZE", counted(self.optimize(&table, condition.as_ref(), zorder).await?))
            }
            Maintenance::Purge { condition } => ("REORG", counted(self.purge(&table, condition.as_ref()).await?)),
            Maintenance::Restore(moment) => ("RESTORE", counted(self.restore(&table, moment).await?)),
            Maintenance::Vacuum { retain_hours, dry_run } => (
                "VACUUM",
                self.vacuum(&table, *retain_hours, *dry_run).await?.into_iter().map(|path| vec![Some(path)]).collect(),
            ),
        };
        Ok(Rows::of(heading(task), rows, &self.executor.zone)?.tagged(tag))
    }

    async fn vacuum(&mut self, table: &TableName, retain_hours: Option<f64>, dry_run: bool) -> Result<Vec<String>> {
        let handle = self.transaction.table(table).await?.table.clone();
        let _alone = handle.vacuum_lock.write().await;
        let (log, latest) = (&handle.log, handle.resolved_snapshot().await?);
        let least = latest.definition.properties.file_retention();
        let retention = match retain_hours {
            Some(hours) if hours < 0.0 => refuse!(RetentionNegative, "VACUUM cannot retain {hours} hours."),
            Some(hours) => Duration::try_from_secs_f64(hours.abs() * 3600.0).unwrap_or(Duration::MAX),
            None => least,
        };
        if retention < least && self.settings.checks_retention() {
            return Err(error!(
                RetentionTooShort,
                "{table} keeps removed files for {} hours, and this asks for less.",
                least.as_secs_f64() / 3600.0
            )
            .with_detail("A shorter retention can delete files that open transactions and running queries still need.")
            .with_hint("SET spark.databricks.delta.retentionDurationCheck.enabled = false"));
        }
        let garbage = log.unreferenced_files(&latest, retention).await?;
        let location = log.table.location();
        let paths = garbage.iter().map(|path| format!("{location}/{}", log.table.relative(path).join("/"))).collect();
        if !dry_run {
            log.table.delete(garbage).await?;
        }
        Ok(paths)
    }

    /// Returns how many files were removed and how many brought back.
    async fn restore(&mut self, table: &TableName, moment: &Moment) -> Result<(usize, usize)> {
        let (log, old) = self.snapshot_at(table, moment).await.map_err(|cause| {
            cause
                .reclassify(Class::VersionNotFound, Class::RestoreVersion)
                .reclassify(Class::TimestampTooEarly, Class::RestoreTooEarly)
                .reclassify(Class::TimestampTooLate, Class::RestoreTooLate)
        })?;
        let (_, latest) = self.committed(table).await?;
        if old.version == latest.version {
            return Ok((0, 0));
        }
        let removed: Vec<_> = latest.files().into_iter().filter(|file| !old.contains(file)).collect();
        let restored: Vec<_> = old.files().into_iter().filter(|file| !latest.contains(file)).collect();
        self.transaction.table(table).await?.block_vacuum().await;
        let probes: Vec<_> = restored.iter().map(|file| log.check_file_exists(file)).collect();
        stream::iter(probes).buffer_unordered(PARALLEL_PROBES).try_collect::<()>().await?;
        let mut definition = (*old.definition).clone();
        definition.properties.raise_max_column_id(latest.definition.properties.max_column_id());
        let (counts, draft) = ((removed.len(), restored.len()), self.draft(table).await?);
        draft.reads.record_everything();
        draft.replace_files(&removed, restored, DataChange::WholeFiles)?;
        draft.set_definition(definition).await?;
        draft.record_operation(Operation::new("RESTORE").with_parameter("version", old.version));
        Ok(counts)
    }
}
