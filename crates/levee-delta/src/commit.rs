//! The actions of one version, and their JSON lines.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use levee_error::{Result, error};

use crate::action::{Action, Domain, Metadata, Remove, Sidecar, Txn};
use crate::{CommitInfo, DataFile, Protocol};

/// The actions of one version, sorted by kind. Their order within a log entry has no meaning.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// Who made the commit, when, and with which statement.
    pub info: CommitInfo,
    /// The table's new protocol, if that changes.
    pub protocol: Option<Protocol>,
    /// The table's new definition, if that changes.
    pub metadata: Option<Metadata>,
    /// The applications whose progress this commit records.
    pub txns: Vec<Txn>,
    /// The metadata domains that it sets or deletes.
    pub domains: Vec<Domain>,
    /// The data files that it takes out.
    pub removes: Vec<Remove>,
    /// The data files that it puts in. One that only gets a new deletion vector is both removed and added.
    pub adds: Vec<Arc<DataFile>>,
    /// Its change data files, which are no part of the table's rows.
    pub change_files: Vec<Arc<DataFile>>,
    /// The sidecar files, if these actions come from a checkpoint.
    pub sidecars: Vec<Sidecar>,
}

impl Commit {
    /// Adds the actions in JSON lines. `source` names them in an error.
    pub(crate) fn read(&mut self, lines: &[u8], source: &dyn fmt::Display) -> Result<()> {
        for action in serde_json::Deserializer::from_slice(lines).into_iter::<Action>() {
            let action = action.map_err(|cause| error!(Corrupt, "The log file {source} is damaged: {cause}."))?;
            self.info = action.commit_info.unwrap_or(std::mem::take(&mut self.info));
            self.protocol = action.protocol.or(self.protocol.take());
            self.metadata = action.meta_data.or(self.metadata.take());
            self.txns.extend(action.txn);
            self.domains.extend(action.domain_metadata);
            self.removes.extend(action.remove);
            self.adds.extend(action.add.map(DataFile::new));
            self.change_files.extend(action.cdc.map(DataFile::new));
            self.sidecars.extend(action.sidecar);
        }
        Ok(())
    }

    /// Every action but the commit's own information.
    pub(crate) fn actions(&self) -> impl Iterator<Item = Action> {
        let blank = Action::default;
        (self.protocol.iter().map(move |protocol| Action { protocol: Some(protocol.clone()), ..blank() }))
            .chain(self.metadata.iter().map(move |metadata| Action { meta_data: Some(metadata.clone()), ..blank() }))
            .chain(self.txns.iter().map(move |txn| Action { txn: Some(txn.clone()), ..blank() }))
            .chain(self.domains.iter().map(move |domain| Action { domain_metadata: Some(domain.clone()), ..blank() }))
            .chain(self.removes.iter().map(move |remove| Action { remove: Some(remove.clone()), ..blank() }))
            .chain(self.adds.iter().map(move |file| Action { add: Some(file.add.clone()), ..blank() }))
            .chain(self.change_files.iter().map(move |file| Action { cdc: Some(file.add.clone()), ..blank() }))
    }

    pub(crate) fn to_bytes(&self) -> Result<Bytes> {
        let info = Action { commit_info: Some(self.info.clone()), ..Action::default() };
        let mut bytes = Vec::new();
        for action in std::iter::once(info).chain(self.actions()) {
            serde_json::to_writer(&mut bytes, &action).map_err(|cause| error!(Internal, "{cause}"))?;
            bytes.push(b'\n');
        }
        Ok(bytes.into())
    }

    /// Roughly the bytes that it takes in memory, with the files that only the snapshot before it has.
    pub fn memory_size(&self) -> usize {
        const COMMIT_BYTES: usize = 16 << 10;
        const REMOVE_BYTES: usize = 2 << 10;
        let schema = self.metadata.as_ref().map_or(0, |metadata| metadata.schema_string.len());
        COMMIT_BYTES + self.removes.len() * REMOVE_BYTES + schema * 8
    }

    pub(crate) fn removes_rows(&self) -> bool {
        self.removes.iter().any(|remove| remove.data_change)
    }

    pub(crate) fn new_rows(&self) -> Vec<Arc<DataFile>> {
        self.adds.iter().filter(|file| file.add.data_change).cloned().collect()
    }

    /// Whether the commit adds or removes rows, and does not only move them between files.
    pub fn changes_rows(&self) -> bool {
        self.removes_rows() || self.adds.iter().any(|file| file.add.data_change)
    }

    /// The data files that it puts in, whether or not their rows are new.
    pub fn added_files(&self) -> &[Arc<DataFile>] {
        &self.adds
    }
}
