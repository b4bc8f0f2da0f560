//! Whether `RESTORE … SCHEMA` loses a value: one in a column that goes, or one that a returning column no longer has.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use levee_data::holds_value;
use levee_delta::{DataFile, Departure, Log, Snapshot, Version};
use levee_error::{Class, Result, error};
use levee_schema::{ColumnPath, Definition, Field};
use levee_txn::{Arrivals, Participant};

const FILES_AT_ONCE: usize = 16;

/// Fails with `RestoreLosesData` if it does. Otherwise this gives what the commit has to ask of later rows.
///
/// `emptied` has the fields that lead to each column or field that goes.
pub(crate) async fn check_losses(
    table: &Participant,
    returning: &[Departure],
    emptied: Vec<Vec<Field>>,
) -> Result<Arrivals> {
    let (log, latest) = table.committed()?;
    let mut losses = Vec::new();
    for along in &emptied {
        if holding(&log, &latest.definition, latest.files(), along).try_next().await?.is_some() {
            losses.push(format!("{} was added since, and holds values", path_of(along)));
        }
    }
    for departure in returning {
        losses
            .extend(lost_since(&log, departure, &latest).await?.map(|path| format!("some values of {path} are gone")));
    }
    if !losses.is_empty() {
        return Err(error!(RestoreLosesData, "This would lose data: {}.", losses.join("; ")).with_hint(
            "With FORCE, an added column is dropped, and a returning one is NULL where its values are gone.",
        ));
    }
    let returning = returning.iter().filter_map(|departure| departure.dropped.field.id()).collect();
    Ok(Arrivals::Restored { emptied, returning })
}

fn path_of(along: &[Field]) -> ColumnPath {
    ColumnPath(along.iter().map(|field| field.name.clone()).collect())
}

/// The keys of those of some files that have a value in a column or field. One that VACUUM has deleted may have had
/// one.
fn holding<'a>(
    log: &'a Log,
    definition: &'a Arc<Definition>,
    files: Vec<Arc<DataFile>>,
    along: &'a [Field],
) -> stream::BoxStream<'a, Result<String>> {
    let key_if_holding = move |file: Arc<DataFile>| async move {
        match holds_value(&log.table, definition, &file, along).await {
            Err(gone) if gone.class == Class::FileNotFound => Ok(Some(file.key())),
            holds => Ok(holds?.then(|| file.key())),
        }
    };
    let probes: Vec<_> = files.into_iter().map(key_if_holding).collect();
    stream::iter(probes).buffer_unordered(FILES_AT_ONCE).try_filter_map(|key| std::future::ready(Ok(key))).boxed()
}

/// The path that a dropped column had, if one of today's rows has lost its value there.
async fn lost_since(log: &Log, departure: &Departure, latest: &Snapshot) -> Result<Option<ColumnPath>> {
    let before = log.load_version(Version(departure.version.0 - 1), latest.version).await?;
    let along: Vec<_> = departure.dropped.find_in(&before.definition.columns).into_iter().flatten().cloned().collect();
    // The transaction that dropped it may have given it values first.
    let own = log.read_commit(departure.version).await?.map(|commit| commit.adds).unwrap_or_default();
    let mut files = [before.files(), own].concat();
    files.retain(|file| latest.file_like(file).is_none());
    // The log alone mostly shows that nothing was lost, and then no file is read.
    if !log.loses_values(departure, files.iter().map(|file| file.key()).collect(), latest).await? {
        return Ok(None);
    }
    let keys = holding(log, &before.definition, files, &along).try_collect().await?;
    Ok(log.loses_values(departure, keys, latest).await?.then(|| path_of(&along)))
}
