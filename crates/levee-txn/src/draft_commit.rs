//! Turning a draft into a commit.
//!
//! The committer seals a draft once, which writes its last files. It then checks the footprint against each commit that
//! came first, and builds the entry anew for each version that it tries, since its time must follow theirs.

use std::collections::BTreeMap;
use std::sync::Arc;

use levee_data::{ChangeWriter, FileReader};
use levee_delta::{Commit, CommitInfo, Continuity, Domain, Footprint, Snapshot};
use levee_error::Result;
use levee_memory::Share;
use levee_store::new_id;
use levee_values::Zone;
use serde_json::{Map, Value, json};

use crate::{Arrivals, Draft};

impl Draft {
    /// Writes the files that the commit still needs.
    pub(crate) async fn seal(&mut self) -> Result<()> {
        self.flush().await?;
        if self.replaces_all_rows {
            self.change_files.clear();
            return Ok(());
        }
        if self.records_changes() {
            let reader = FileReader::of_all_columns(self.scratch.table().clone(), self.definition(), Zone::utc());
            let mut writer = ChangeWriter::new(self.scratch.clone(), &self.snapshot.definition, &Share::unqueued());
            for (file, change) in std::mem::take(&mut self.unrecorded_changes) {
                writer.copy(&reader, &file, change).await?;
            }
            self.change_files.extend(writer.finish().await?);
        }
        Ok(())
    }

    /// A sealed copy.
    pub(crate) async fn sealed(&self) -> Result<Self> {
        let mut sealed = self.clone();
        sealed.seal().await.map(|()| sealed)
    }

    /// Readers ignore a commit's data files once it has a change data file, so then every change needs one.
    pub(crate) fn records_changes(&self) -> bool {
        self.snapshot.definition.properties.change_data_feed()
            && !self.replaces_all_rows
            && (self.mixes_moved_rows || !self.change_files.is_empty())
    }

    /// The last version that it was judged against.
    pub(crate) fn caught_up(&self) -> Option<&Arc<Snapshot>> {
        self.online.caught_up.as_ref().or(self.base.as_ref())
    }

    fn may_be_carried(&self) -> bool {
        self.online.is_on && self.continuity == Continuity::Kept && self.online.arrivals.is_none()
    }

    /// What the commits since then are checked against.
    pub(crate) fn footprint(&self) -> Footprint<'_> {
        Footprint {
            base: self.base.as_deref(),
            isolation: self.isolation,
            reads: &self.reads,
            sets_protocol: self.sets_protocol,
            sets_metadata: self.sets_metadata,
            // A conversion takes whatever files the table has in the end.
            removed_files: self.removes.keys().filter(|_| !self.online.converts()).map(String::as_str).collect(),
            carried_to: self.caught_up().filter(|_| self.may_be_carried()).map(|table| table.definition.clone()),
            returning: if let Some(Arrivals::Restored { returning, .. }) = &self.online.arrivals {
                returning
            } else {
                &[]
            },
            adopted: &self.adopted,
            by_rows: self.judges_rows(),
            applications: self.txns.keys().map(String::as_str).collect(),
        }
    }

    /// What its author wants the history to say.
    pub(crate) fn note(&self) -> Option<&str> {
        self.operations.iter().rev().find_map(|operation| operation.note.as_deref())
    }

    /// The commit of a sealed draft, to follow `latest`. It has yet to be [placed](Commit::following).
    pub(crate) fn to_commit(&self, latest: Option<&Snapshot>) -> Result<Commit> {
        let mut info = self.summary();
        if let Some(base) = &self.base {
            info["readVersion"] = base.version.0.into();
        }
        if let Some(note) = self.note() {
            info["userMetadata"] = note.into();
        }
        let clustering = &self.snapshot.definition.clustering;
        let is_reclustered =
            self.sets_metadata && clustering[..] != *latest.map_or(&[][..], |latest| &latest.definition.clustering);
        let removed = self.removes.iter().filter(|(key, _)| !self.is_added_again(key));
        Commit {
            info: CommitInfo(info),
            protocol: self.sets_protocol.then(|| (*self.snapshot.protocol).clone()),
            metadata: self.sets_metadata.then(|| (*self.snapshot.metadata).clone()),
            removes: removed.map(|(_, (file, changes_data))| file.removal(*changes_data)).collect(),
            adds: self.adds.values().cloned().collect(),
            change_files: self.change_files.iter().cloned().collect(),
            txns: self.txns.values().cloned().collect(),
            domains: is_reclustered.then(|| Domain::of_clustering(clustering)).into_iter().collect(),
            ..Commit::default()
        }
        .with_continuity(self.continuity, &self.online.kept_besides(&self.snapshot.definition))
        .with_marks(&self.taken.marks(), latest)
    }

    fn summary(&self) -> Value {
        let names: Vec<_> = self.operations.iter().map(|operation| operation.name).collect();
        let (name, parameters) = match self.operations.front() {
            Some(first) if names.iter().all(|name| *name == first.name) => (first.name, first.parameters.clone()),
            _ => ("TRANSACTION", Map::from_iter([("operations".to_owned(), json!(names).to_string().into())])),
        };
        let mut metrics =
            BTreeMap::from([("numAddedFiles", self.adds.len() as u64), ("numRemovedFiles", self.removes.len() as u64)]);
        for (metric, count) in self.operations.iter().flat_map(|operation| &operation.metrics) {
            *metrics.entry(metric).or_default() += count;
        }
        json!({
            "userName": self.user,
            "operation": name,
            "operationParameters": parameters,
            "operationMetrics": metrics.iter().map(|(name, count)| (*name, count.to_string())).collect::<BTreeMap<_, _>>(),
            "isolationLevel": format!("{:?}", self.isolation),
            "isBlindAppend": self.is_blind_append(),
            "engineInfo": concat!("Levee/", env!("CARGO_PKG_VERSION")),
            // Makes the entry's bytes unique, so that a put of unknown outcome can be settled by reading it back.
            "txnId": new_id(),
        })
    }
}
