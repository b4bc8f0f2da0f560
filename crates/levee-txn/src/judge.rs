//! Judging a draft against the commits that it has not seen, and bringing it up to the last of them.

use std::sync::Arc;

use levee_delta::{Commit, DataFile, Snapshot, Version};
use levee_error::{Class, Error, Result, error, refuse};
use levee_metrics::METRICS;

use crate::carry::CatchUp;
use crate::rows::{Meanwhile, Moves};
use crate::{Draft, RuleBinder, Table};

impl Table {
    /// Judges a draft against all that is committed, and carries it there, outside the committer.
    pub(crate) async fn catch_up_draft(self: &Arc<Self>, draft: &mut Draft, rules: &dyn RuleBinder) -> Result<()> {
        let brought = async { self.bring(draft, &self.probe_tip().await?, Some(rules)).await };
        brought.await.map(drop).map_err(|cause| self.refusal(cause))
    }

    /// The same up to a version. Returns false if that takes work on rows, for which there are no `rules`.
    pub(crate) async fn bring(
        self: &Arc<Self>,
        draft: &mut Draft,
        latest: &Arc<Snapshot>,
        rules: Option<&dyn RuleBinder>,
    ) -> Result<bool> {
        let (arrived, moves) = self.judge(draft, latest, None).await?;
        let seen = draft.caught_up().cloned();
        if let Some((seen, moves)) = seen.as_ref().zip(moves) {
            draft.rebase(seen.version, latest, &moves).await?;
        }
        let is_brought = CatchUp { table: self, latest, arrived, rules }.bring(draft).await?;
        if let Some(seen) = seen.filter(|_| is_brought) {
            draft.check_keys(&seen, latest).await?;
        }
        Ok(is_brought)
    }

    /// Checks a draft against each commit that it has not seen, up to `latest`, and then against one that is `pending`.
    ///
    /// Returns the files that they add, if it changes an online table's definition, and how they have moved rows, if it
    /// is judged by those.
    async fn judge(
        &self,
        draft: &Draft,
        latest: &Snapshot,
        mut pending: Option<Arc<Commit>>,
    ) -> Result<(Vec<Arc<DataFile>>, Option<Moves>)> {
        let seen = match draft.caught_up() {
            Some(seen) if seen.id() == latest.id() && seen.version <= latest.version => seen,
            _ => refuse!(MetadataChanged, "The table was replaced after this transaction first used it."),
        };
        let (mut footprint, mut arrived) = (draft.footprint(), Vec::new());
        let has_rows_at_stake = footprint.by_rows && !draft.is_blind_append();
        let mut meanwhile = has_rows_at_stake.then(|| Meanwhile::new(draft, seen));
        for version in (seen.version.0 + 1..=latest.version.0 + u64::from(pending.is_some())).map(Version) {
            let winner = if version > latest.version { pending.take() } else { self.commit_at(version).await? };
            let Some(winner) = winner else {
                refuse!(MetadataChanged, "The log was cleaned up past the version that this transaction used.")
            };
            footprint.check_against(version, &winner)?;
            if let Some(meanwhile) = &mut meanwhile {
                meanwhile.add(version, &winner, &footprint).await?;
            }
            if draft.sets_metadata && seen.definition.properties.is_online() {
                arrived.extend(winner.adds.iter().cloned());
            }
        }
        match meanwhile {
            Some(meanwhile) => Ok((arrived, Some(Box::pin(meanwhile.finish(&footprint)).await?))),
            None => Ok((arrived, None)),
        }
    }

    /// Checks what a transaction has only read against all that was committed since, and against a pending prepare.
    pub(crate) async fn check_reads(self: &Arc<Self>, draft: &Draft) -> Result<()> {
        let latest = self.probe_tip().await?;
        let judged = async {
            let pending = self.prepared(&latest).await?.map(|pending| Arc::new(pending.staged));
            self.judge(draft, &latest, pending).await
        };
        judged.await.map(drop).map_err(|cause| self.refusal(cause))
    }

    /// What a client is told of a failed commit. A lost race is counted.
    pub(crate) fn refusal(&self, mut cause: Error) -> Error {
        // A commit that is erased cannot be judged. But the erasing came after it, and conflicts with everything.
        if cause.class == Class::VersionNotFound {
            self.forget_tip();
            cause = error!(MetadataChanged, "The table's past was erased after this transaction first used it.")
                .with_hint("Run the transaction again.");
        }
        if cause.class.sqlstate() == "40001" {
            METRICS.conflicts.with_label_values(&[cause.class.name()]).inc();
        }
        cause
    }
}
