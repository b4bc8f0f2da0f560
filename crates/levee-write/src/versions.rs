//! A table's old versions: RESTORE brings one back, VACUUM deletes the files that only they need, and erasing
//! leaves nothing of them.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use levee_delta::{Continuity, Operation, Snapshot};
use levee_error::{Result, error, refuse};
use levee_memory::Share;
use levee_schema::Properties;
use levee_txn::{Participant, Swap, TableChange};

use crate::job::Counts;
use crate::optimize::Rewriter;

const PARALLEL_PROBES: usize = 32;

/// The table's record of its loads goes back too. Fails if a file of the old version is gone.
pub(crate) async fn restore(table: &mut Participant, old: &Snapshot) -> Result<TableChange> {
    let (log, latest) = table.committed()?;
    if old.version == latest.version {
        return Ok(TableChange::default());
    }
    let removed = latest.files().into_iter().filter(|file| !old.contains(file)).collect();
    let added: Vec<_> = old.files().into_iter().filter(|file| !latest.contains(file)).collect();
    table.block_vacuum().await;
    let probes: Vec<_> = added.iter().map(|file| log.check_file_exists(file)).collect();
    stream::iter(probes).buffer_unordered(PARALLEL_PROBES).try_collect::<()>().await?;
    table.draft.reads.record_everything();
    let mut definition = (*old.definition).clone();
    definition.properties.continue_from(&latest.definition.properties);
    // Its files may need a feature that was dropped since.
    let dropped = &old.protocol.features() - &latest.protocol.features();
    definition.properties.0.extend(dropped.iter().map(|feature| Properties::requesting(feature)));
    let (swaps, definition) = (vec![Swap::of_rows(removed, added)], Some(Arc::new(definition)));
    let app_versions = table.draft.load_records_as_of(Some(old));
    Ok(TableChange { swaps, definition, app_versions, continuity: Continuity::Interrupted, ..TableChange::default() })
}

/// Deletes the files that no version within the retention needs, unless it is a `dry_run`. Returns their locations.
///
/// If it `checks_retention`, it refuses one that is shorter than the table's own.
pub async fn vacuum(
    table: &Participant,
    retain_hours: Option<f64>,
    checks_retention: bool,
    dry_run: bool,
) -> Result<Vec<String>> {
    let _alone = table.table.vacuum_lock.write().await;
    let (log, latest) = (&table.table.log, table.table.resolved_snapshot().await?);
    let least = latest.definition.properties.file_retention();
    if least == Duration::MAX && (checks_retention || retain_hours.is_none()) {
        return Err(error!(
            InvalidProperty,
            "The `delta.deletedFileRetentionDuration` of {} is no interval that Levee can read.", table.entry.name
        )
        .with_hint("Set it to one such as 'interval 30 days'."));
    }
    let retention = match retain_hours {
        Some(hours) if hours < 0.0 => refuse!(RetentionNegative, "VACUUM cannot retain {hours} hours."),
        Some(hours) => Duration::try_from_secs_f64(hours.abs() * 3600.0).unwrap_or(Duration::MAX),
        None => least,
    };
    if retention < least && checks_retention {
        let hours = least.as_secs_f64() / 3600.0;
        return Err(error!(
            RetentionTooShort,
            "{} keeps removed files for {hours} hours, and this asks for less.", table.entry.name
        )
        .with_detail("A shorter retention can delete files that open transactions and running queries still need.")
        .with_hint("SET spark.databricks.delta.retentionDurationCheck.enabled = false"));
    }
    let garbage = log.unreferenced_files(&latest, retention).await?;
    let location = log.table.location();
    let paths = garbage.iter().map(|path| format!("{location}/{}", log.table.relative(path).join("/"))).collect();
    if !dry_run {
        // The commits that have removed these files must outlast a power cut if the deleting does.
        log.sync().await?;
        log.table.delete(garbage).await?;
    }
    Ok(paths)
}

/// Leaves no byte in a table's folder of the rows and columns that it no longer has. Counts the files that it has
/// deleted, and those that it has written.
pub async fn erase(Participant { table, draft, .. }: &Participant, memory: &Share) -> Result<Counts> {
    let mut purge = draft.clone();
    let files = purge.snapshot().await?.files();
    let swaps = Rewriter { scratch: &draft.scratch, definition: &draft.definition().with_tracking().into(), memory }
        .purge(files)
        .await?;
    let added_files = swaps.iter().map(|swap| swap.added.len()).sum();
    let operation = Some(Operation::new("REORG").with_parameter("applyPurge", true));
    purge.stage(TableChange { swaps, operation, ..TableChange::default() }).await?;
    // In a task of its own, so that no cancel stops it half-way.
    let erased = tokio::spawn(table.clone().erase_past(purge)).await;
    let removed_files = erased.unwrap_or_else(|fault| Err(error!(Internal, "Erasing was interrupted: {fault}")))?;
    Ok(Counts { removed_files, added_files, ..Counts::default() })
}
