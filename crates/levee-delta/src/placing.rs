//! What a commit can be given only once its place in the log is known: its time, and its rows' ids.
//!
//! A commit that loses its place is placed anew, so neither ever makes two writers conflict.

use std::collections::HashSet;
use std::sync::Arc;

use levee_error::{Result, error};
use levee_schema::Properties;
use levee_store::now_millis;
use serde_json::json;

use crate::data_file::file_key;
use crate::{Add, Commit, DataFile, Domain, Snapshot};

const ENABLED_AT: &str = "delta.inCommitTimestampEnablement";
const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";

impl Commit {
    /// The commit as the one after `latest`, or as a table's first.
    ///
    /// Its time is the present one, but strictly later than that of `latest`, so that a time names one version. Fails
    /// if a file needs row ids and has no row count.
    pub fn following(mut self, latest: Option<&Snapshot>) -> Result<Self> {
        let (version, none) = (latest.map_or(0, |latest| latest.version.next().0.cast_signed()), Snapshot::default());
        let (before, own) = (latest.unwrap_or(&none), self.metadata.as_ref().map(crate::Metadata::properties));
        let properties = own.as_ref().unwrap_or(&before.definition.properties);
        let was_dated = before.definition.properties.in_commit_timestamps();
        // The first time in a commit has to be later than that of the file before it.
        let starts_dating = properties.in_commit_timestamps() && !was_dated && latest.is_some();
        let timestamp = (now_millis() + i64::from(starts_dating)).max(latest.map_or(0, |latest| latest.timestamp + 1));
        for key in ["timestamp"].into_iter().chain(properties.in_commit_timestamps().then_some("inCommitTimestamp")) {
            self.info.0[key] = timestamp.into();
        }
        self.describe_log(&before.definition.properties, starts_dating.then_some((version, timestamp)));

        let protocol = self.protocol.as_ref().unwrap_or(&before.protocol);
        if protocol.lists("rowTracking") && !properties.suspends_row_tracking() {
            if own.is_some() && properties.row_tracking() {
                self.add_unnumbered_files(before);
            }
            self.number_rows(before, version)?;
            self.info.0["tags"] = json!({"delta.rowTracking.preserved": properties.row_tracking().to_string()});
        }
        Ok(self)
    }

    /// Some properties are about the log, and so outlast any new definition. `dated_from` is the version and the time
    /// from which on commits carry their times, if that is now.
    fn describe_log(&mut self, before: &Properties, dated_from: Option<(i64, i64)>) {
        let Some(metadata) = &mut self.metadata else { return };
        let (is_dated, configuration) =
            (metadata.properties().in_commit_timestamps(), metadata.configuration.get_or_insert_default());
        configuration.retain(|key, _| !key.starts_with(ENABLED_AT) && key != PROTECTED_BEFORE);
        let kept =
            before.0.iter().filter(|(key, _)| (is_dated && key.starts_with(ENABLED_AT)) || *key == PROTECTED_BEFORE);
        configuration.extend(kept.map(|(key, value)| (key.clone(), Some(value.clone()))));
        for (what, value) in dated_from.into_iter().flat_map(|(version, at)| [("Version", version), ("Timestamp", at)])
        {
            configuration.insert(format!("{ENABLED_AT}{what}"), Some(value.to_string()));
        }
    }

    /// Adds again each file that stays and has no row ids yet.
    fn add_unnumbered_files(&mut self, before: &Snapshot) {
        let removed = self.removes.iter().map(|remove| file_key(&remove.path));
        let touched: HashSet<_> = removed.chain(self.adds.iter().map(|file| file.key())).collect();
        let unnumbered = before.files().into_iter().filter(|file| file.add.base_row_id.is_none());
        self.adds
            .extend(unnumbered.filter(|file| !touched.contains(&file.key())).map(|file| file.with_data_change(false)));
    }

    /// A file that the table has, or once had, keeps its ids. Any other gets the next ones.
    fn number_rows(&mut self, before: &Snapshot, version: i64) -> Result<()> {
        let ids_of = |add: &Add| add.base_row_id.zip(add.default_row_commit_version);
        let (known, mut oldest_first) = (before.last_row_id().unwrap_or(-1), Vec::from_iter(&mut self.adds));
        let mut last = known;
        oldest_first.sort_by_key(|file| file.add.modification_time);
        for file in oldest_first {
            let (base, first_version) =
                match before.file_like(file).and_then(|live| ids_of(&live.add)).or(ids_of(&file.add)) {
                    Some(ids) => ids,
                    None => {
                        let base = last + 1;
                        last += row_count(file)?;
                        (base, version)
                    }
                };
            let (base_row_id, default_row_commit_version) = (Some(base), Some(first_version));
            *file = DataFile::new(Add { base_row_id, default_row_commit_version, ..file.add.clone() });
        }
        for remove in &mut self.removes {
            if let Some(ids) = before.files.get(&file_key(&remove.path)).and_then(|live| ids_of(&live.add)) {
                (remove.base_row_id, remove.default_row_commit_version) = Some(ids).unzip();
            }
        }
        self.domains.extend((last > known).then(|| Domain::of_last_row_id(last)));
        Ok(())
    }
}

/// A transaction counts the rows of the files that it sees, so one without a count has come since.
fn row_count(file: &Arc<DataFile>) -> Result<i64> {
    file.stored_rows().map(u64::cast_signed).ok_or_else(|| {
        error!(ConcurrentAppend, "A concurrent commit added a file without a row count, which row ids need.")
            .with_hint("Run the transaction again.")
    })
}
