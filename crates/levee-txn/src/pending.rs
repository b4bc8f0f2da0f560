//! What readers and writers do about a table's prepares. `commit.rs` has the protocol.
//!
//! A reader never waits. If its horizon includes the prepare's commit, it publishes that itself; otherwise it reads the
//! table as it was before. A writer cannot commit after a pending prepare, so it waits for the decision, and after a
//! few seconds writes an abort. A server that dies between its prepares therefore blocks a table only briefly.

use std::sync::Arc;
use std::time::Duration;

use levee_catalog::Decision;
use levee_delta::{Commit, Prepared, Snapshot, Version};
use levee_error::{Class, Result, refuse};
use levee_store::now_millis;
use tokio::time::Instant;

use crate::Table;

/// How long a writer waits for a decision before it aborts the transaction itself.
const DECISION_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_BACKOFF: Duration = Duration::from_millis(100);

impl Table {
    /// The table with exactly those transactions over several tables that the catalog's first `horizon` entries commit.
    /// `latest` must have been probed after those were written. This never waits for another writer.
    pub(crate) async fn apply_horizon(
        self: &Arc<Self>,
        mut latest: Arc<Snapshot>,
        horizon: u64,
    ) -> Result<Arc<Snapshot>> {
        while let Some(prepared) = self.prepared(&latest).await?
            && let Some(decision @ Decision::Committed(entry)) = self.journal.decision(prepared.ticket).await?
            && entry < horizon
        {
            latest = self.resolve(&latest, &prepared, decision).await?;
        }
        while let Some(Version(prepare)) =
            latest.last_prepare().filter(|_| latest.last_decision() >= Some(horizon) && !self.external)
        {
            latest = self.snapshot_at(Version(prepare.saturating_sub(1)), latest.version).await?;
        }
        Ok(latest)
    }

    /// The latest snapshot, with every transaction that is committed, whether or not its server lived to publish it.
    pub async fn committed_snapshot(self: &Arc<Self>) -> Result<Arc<Snapshot>> {
        let horizon = self.journal.latest().await?.position();
        self.apply_horizon(self.probe_tip().await?, horizon).await
    }

    /// The latest snapshot once nothing is pending, so that it names every file that a transaction has committed.
    ///
    /// This waits for a pending transaction's decision, and aborts that transaction if none comes in a few seconds.
    pub async fn resolved_snapshot(self: &Arc<Self>) -> Result<Arc<Snapshot>> {
        self.resolve_pending(self.probe_tip().await?).await
    }

    /// The first snapshot from `latest` on that is not pending. This may wait for a decision, and may force one.
    pub(crate) async fn resolve_pending(self: &Arc<Self>, mut latest: Arc<Snapshot>) -> Result<Arc<Snapshot>> {
        while let Some(prepared) = self.prepared(&latest).await? {
            latest = self.await_decision(&latest, &prepared).await?;
        }
        Ok(latest)
    }

    /// Returns a later snapshot, once there is one.
    async fn await_decision(self: &Arc<Self>, pending: &Snapshot, prepared: &Prepared) -> Result<Arc<Snapshot>> {
        let age = Duration::from_millis(u64::try_from(now_millis() - prepared.timestamp).unwrap_or(0));
        let deadline = Instant::now() + DECISION_TIMEOUT.saturating_sub(age);
        let mut backoff = Duration::from_millis(2);
        let mut new_version = self.new_version.subscribe();
        loop {
            tokio::time::timeout_at(deadline.min(Instant::now() + backoff), new_version.changed()).await.ok();
            backoff = MAX_BACKOFF.min(backoff * 2);
            let (latest, _) = futures::try_join!(self.probe_tip(), self.journal.latest())?;
            let decision = match self.journal.decision(prepared.ticket).await? {
                _ if latest.version > pending.version => return Ok(latest),
                Some(decision) => decision,
                None if Instant::now() < deadline => continue,
                None => {
                    let forced = self.journal.decide(prepared.ticket, None).await;
                    forced.map_err(|cause| cause.reclassify(Class::CommitUnknown, Class::Storage))?
                }
            };
            return self.resolve(pending, prepared, decision).await;
        }
    }

    /// Resolves the prepare at a version, if nobody has.
    pub(crate) async fn finish(self: &Arc<Self>, prepare: Version, decision: Decision) -> Result<()> {
        let mut latest = self.trusted_tip().await?;
        while let Some(prepared) = self.prepared(&latest).await?.filter(|prepared| prepared.version == prepare) {
            latest = self.resolve(&latest, &prepared, decision).await?;
        }
        Ok(())
    }

    /// An external table takes no part. A prepare in its log is another warehouse's, whose decision is not here.
    pub(crate) async fn prepared(&self, latest: &Snapshot) -> Result<Option<Prepared>> {
        let Some(version) = latest.pending_prepare().filter(|_| !self.external) else { return Ok(None) };
        if let Some(prepare) = self.commit_at(version).await? {
            return Prepared::of(version, &prepare).map(Some);
        }
        // An entry goes only once a later checkpoint has taken its place.
        if self.log.last_version(latest.version).await? > latest.version {
            refuse!(VersionNotFound, "Version {version} is no longer in the table's log.");
        }
        refuse!(Corrupt, "Version {version}, a PREPARE, is missing from {}.", self.log.table.location())
    }

    async fn resolve(
        self: &Arc<Self>,
        latest: &Snapshot,
        prepared: &Prepared,
        decision: Decision,
    ) -> Result<Arc<Snapshot>> {
        // After a long wait the log may have been cleaned up past `latest`, and a put there would land in the hole.
        let known = self.trusted_tip().await?;
        if known.version > latest.version {
            return Ok(known);
        }
        let decided = if let Decision::Committed(entry) = decision { Some(entry) } else { None };
        let first = if decided.is_some() { Box::pin(self.make_way(prepared, latest)).await? } else { None };
        self.put_resolution(latest, first.map_or_else(|| prepared.resolution(decided, latest), Ok)?).await
    }

    /// The commit that has to come before a publish, if other programs have written since the prepare and one has to.
    async fn make_way(&self, prepared: &Prepared, latest: &Snapshot) -> Result<Option<Commit>> {
        if latest.version == prepared.version {
            return Ok(None);
        }
        let mut foreign = Vec::new();
        for version in (prepared.version.0 + 1..=latest.version.0).map(Version) {
            foreign.extend(self.commit_at(version).await?);
        }
        prepared.make_way(&*self.snapshot_at(prepared.version, latest.version).await?, &foreign, latest)
    }
}
