//! Making a transaction visible. One put does that, whatever the transaction holds:
//!
//! | It changes                | The put                                                                      |
//! |---------------------------|------------------------------------------------------------------------------|
//! | one existing table        | that table's next log entry                                                  |
//! | only names and new tables | the catalog's next entry; new tables lie under ids that nobody else knows    |
//! | anything more             | the catalog's next entry, as the decision on a prepare in each table's log   |
//!
//! ```text
//! table a   ── PREPARE ─────────────────────────── publish ──▶
//! table b   ───────────── PREPARE ──────────────── publish ──▶
//! catalog   ──────────────────────── decision ───────────────▶
//! ```
//!
//! Invariants of the third way:
//! - A prepare is judged like any commit, and nothing follows it but its resolution. So it can always be published.
//! - Tables are prepared in the order of their ids, so no two transactions wait for each other.
//! - The first decision in the catalog is final. A writer that has waited too long writes an abort there.
//! - Anyone may publish a committed prepare, and put-if-absent lets only one do so.
//!
//! Under Serializable, the tables that a transaction has only read count too, so it takes the third way even for one
//! changed table. It checks those reads once all its prepares stand. Of two that each change what the other has read,
//! the later to check then finds the other's prepare.

use std::sync::Arc;

use futures::future::join_all;
use levee_catalog::{Decision, Edit, Kind};
use levee_delta::{Ticket, Version};
use levee_error::{Class, Result, error, refuse};
use levee_schema::{Definition, Field, Isolation};
use levee_store::{millis_ago, new_id};

use crate::keys::Relatives;
use crate::sweep::MAX_UNNAMED_AGE;
use crate::{Participant, RuleBinder, Table, Transaction, TransactionScope, Warehouse};

/// A transaction's work, sorted by what it takes to commit it.
struct CommitPlan {
    warehouse: Arc<Warehouse>,
    edits: Vec<Edit>,
    new: Vec<Participant>,
    /// Existing tables, in the order of their ids.
    changed: Vec<Participant>,
    /// Tables that it has only read, if they have to be unchanged.
    read: Vec<Participant>,
    rules: Arc<dyn RuleBinder>,
}

impl Transaction {
    /// Commits, and returns the existing managed tables that got new versions. `rules` serves those that are online,
    /// if their constraints or defaults have changed meanwhile.
    ///
    /// Deferred keys are checked now, and all keys against what was committed meanwhile.
    ///
    /// SQLSTATE 40001 means that it lost a race, and can be run again. After `CommitUnknown` it may have committed, or
    /// may yet. After any other error it has not.
    pub async fn commit(mut self, rules: Arc<dyn RuleBinder>) -> Result<Vec<Arc<Table>>> {
        if !self.checks.postponed.is_empty() {
            Box::pin(self.defer_keys(&[], false)).await?;
        }
        self.check_committable()?;
        let scope = self.scope;
        let mut plan = CommitPlan::of(self, rules);
        let managed = plan.changed.iter().filter(|changed| changed.entry.kind == Kind::Managed);
        let managed = managed.map(|changed| changed.table.clone()).collect();
        if plan.changed.is_empty() && plan.edits.is_empty() {
            return Box::pin(plan.check_reads()).await.map(|()| managed);
        }
        Box::pin(plan.check_early()).await?;
        let committed = match &plan.changed[..] {
            // An external table takes no prepare, so the early check of reads has to do.
            [only] if plan.edits.is_empty() && (plan.read.is_empty() || only.entry.kind != Kind::Managed) => {
                Ok(plan.commit_table(scope).await)
            }
            // In a task of its own, so that no cancel stops it between two puts.
            _ => tokio::spawn(async move { plan.commit_in_catalog().await }).await,
        };
        committed
            .unwrap_or_else(|cause| Err(error!(CommitUnknown, "The commit was interrupted: {cause}")))
            .map(|()| managed)
    }
}

/// Tells each changed table's draft of the others, which the checks of its foreign keys need.
fn introduce(changed: &mut [Participant], new: &[Participant], warehouse: &Arc<Warehouse>, horizon: u64) {
    let staged = |table: &Participant| {
        (table.entry.oid, (table.entry.clone(), table.draft.staged(), table.draft.base().is_none()))
    };
    let is_alone = changed.len() + new.len() == 1;
    let tables = Arc::new(changed.iter().chain(new).filter(|_| !is_alone).map(staged).collect());
    for Participant { entry, draft, .. } in changed {
        let relatives =
            Relatives { warehouse: warehouse.clone(), entry: entry.clone(), horizon, tables: Arc::clone(&tables) };
        draft.keys.rivals = Some(Arc::new(relatives));
    }
}

/// Whether a release of the warehouse's first format would write the table rightly.
fn is_in_first_format(table: &Definition) -> bool {
    table.properties.enforced_keys().next().is_none()
        && table.columns.iter().all(Field::is_in_first_format)
        && !table.expressions().any(levee_sql::is_marked_as_sparks)
}

impl CommitPlan {
    fn of(transaction: Transaction, rules: Arc<dyn RuleBinder>) -> Self {
        let horizon = transaction.horizon();
        let Transaction { warehouse, edits, participants, dropped_tables, isolation, scope, .. } = transaction;
        let is_named = |table: &Participant| {
            edits.iter().any(|edit| matches!(edit, Edit::Create(entry) if entry.id == table.entry.id))
        };
        let registered = participants
            .values()
            .filter(|table| table.draft.base().is_some() && table.draft.is_empty() && is_named(table));
        let mut edits: Vec<_> =
            edits.iter().cloned().chain(registered.filter_map(Participant::summary_update)).collect();
        let (mut new, existing): (Vec<_>, Vec<_>) =
            participants.into_values().chain(dropped_tables).partition(|table| table.draft.base().is_none());
        let (mut changed, mut read): (Vec<_>, Vec<_>) =
            existing.into_iter().partition(Participant::changes_existing_table);
        // One that only adds names may count as having run when it read.
        let changes_something =
            !changed.is_empty() || edits.iter().any(|edit| matches!(edit, Edit::Drop(..) | Edit::Rename(..)));
        let must_stay = |table: &Participant| match table.is_locked {
            true => changes_something || scope == TransactionScope::Block,
            false => changes_something && isolation == Isolation::Serializable,
        };
        read.retain(|table| must_stay(table) && table.draft.has_read());
        changed.sort_by_key(|table| table.entry.id);
        for table in changed.iter_mut().chain(&mut read) {
            table.draft.raise_isolation(if table.is_locked { Isolation::Serializable } else { isolation });
        }
        introduce(&mut changed, &new, &warehouse, horizon);
        edits.extend(new.iter().filter_map(Participant::summary_update));
        // An external log cannot be taken back, so those go last.
        new.sort_by_key(|table| table.entry.kind != Kind::Managed);
        Self { warehouse, edits, new, changed, read, rules }
    }

    /// Finds what can be found before anything is put, so that a refusal seldom leaves a PREPARE in a log.
    async fn check_early(&mut self) -> Result<()> {
        for table in self.changed.iter_mut().chain(&mut self.read).filter(|table| !table.draft.is_blind_append()) {
            table.prepare_to_change_rows().await;
        }
        if let Some(stale) = self.new.iter().find(|table| table.since < millis_ago(MAX_UNNAMED_AGE)) {
            refuse!(
                ConcurrentTransaction,
                "The transaction created {} over six days ago, and its files may be gone.",
                stale.entry.name
            );
        }
        if self.changed.len() > 1 {
            for Participant { table, draft, .. } in self.changed.iter_mut().filter(|table| table.draft.online.is_on) {
                table.catch_up_draft(draft, &*self.rules).await?;
            }
        }
        self.warehouse.check_undrop(&self.edits)?;
        let mut redefined = self.new.iter().chain(&self.changed).filter(|table| table.draft.changes_metadata());
        if self.warehouse.journal.cached().format() < 2
            && redefined.any(|table| !is_in_first_format(&table.draft.definition()))
        {
            let upgraded = self.warehouse.journal.commit(&[Edit::Upgrade]).await;
            upgraded.map_err(|cause| cause.reclassify(Class::CommitUnknown, Class::Storage))?;
        }
        for read in &self.read {
            read.table.resolved_snapshot().await?;
        }
        self.check_reads().await
    }

    async fn check_reads(&self) -> Result<()> {
        for Participant { entry, table, draft, .. } in &self.read {
            table
                .check_reads(draft)
                .await
                .map_err(|cause| cause.adding(format_args!("The table is {}.", entry.name)))?;
        }
        Ok(())
    }

    async fn commit_table(&mut self, scope: TransactionScope) -> Result<()> {
        let Some(changed) = self.changed.pop() else { return Ok(()) };
        let summary = changed.summary_update();
        let Participant { entry, table, draft, .. } = &changed;
        // A lone statement overlaps any DROP that this server has not seen yet, and so may count as the earlier.
        let journal = &self.warehouse.journal;
        let mut names = if scope == TransactionScope::Block { journal.latest().await? } else { journal.cached() };
        names.apply_in_place(&Edit::Expect(entry.name.clone(), entry.id))?;
        table.commit(draft.clone(), None, Some(&self.rules)).await?;
        if let Some(edit) = summary
            && let Err(cause) = journal.commit(&[edit]).await
        {
            tracing::warn!(table = %entry.name, %cause, "listings show the table's old comment and keys");
        }
        Ok(())
    }

    async fn commit_in_catalog(&mut self) -> Result<()> {
        let outcome = async {
            for Participant { table, draft, .. } in &self.new {
                let is_unnamed = |cause: levee_error::Error| cause.reclassify(Class::CommitUnknown, Class::Storage);
                table.commit(draft.clone(), None, None).await.map_err(is_unnamed)?;
            }
            if self.changed.is_empty() {
                self.warehouse.journal.commit(&self.deciding_edits()).await
            } else {
                self.commit_two_phase().await
            }
        };
        let outcome = outcome.await;
        match &outcome {
            Ok(()) => self.warehouse.forget_dropped(&self.edits),
            Err(cause) if cause.class == Class::CommitUnknown => {}
            Err(_) => {
                for table in self.new.iter().filter(|table| table.entry.kind == Kind::Managed) {
                    self.warehouse.delete_managed(table.entry.id).await.ok();
                }
            }
        }
        outcome
    }

    async fn commit_two_phase(&self) -> Result<()> {
        let journal = &self.warehouse.journal;
        let ticket = Ticket { id: new_id(), since: journal.cached().position() };
        let mut prepared = Vec::new();
        let decided = match self.prepare_all(ticket, &mut prepared).await {
            Ok(()) => journal.decide(ticket, Some(&self.deciding_edits())).await,
            // Nobody else can commit it, so its outcome is known even if that of a prepare is not.
            Err(cause) => Err(cause.reclassify(Class::CommitUnknown, Class::Storage)),
        };
        // Where the commit may have landed, an abort tells whether it did.
        let is_unknown = decided.as_ref().is_err_and(|cause| cause.class == Class::CommitUnknown);
        let decision = match &decided {
            Ok(decision) => Some(*decision),
            Err(_) if is_unknown => journal.decide(ticket, None).await.ok(),
            Err(_) => Some(Decision::Aborted),
        };
        let finishing = decision
            .into_iter()
            .flat_map(|decision| prepared.iter().map(move |(table, version)| table.finish(*version, decision)));
        if let Some(Err(cause)) = join_all(finishing.collect::<Vec<_>>()).await.into_iter().find(Result::is_err) {
            tracing::warn!(%cause, "a prepare is left for the table's next reader or writer to resolve");
        }
        match (decision, decided) {
            (Some(Decision::Committed(_)), _) => Ok(()),
            (Some(Decision::Aborted), Err(cause)) if is_unknown => {
                Err(error!(Storage, "The store did not take the commit.").with_detail(&cause.message))
            }
            (_, Err(cause)) => Err(cause),
            (_, Ok(_)) => {
                Err(error!(ConcurrentTransaction, "The commit took so long that a waiting writer aborted it.")
                    .with_hint("Run the transaction again."))
            }
        }
    }

    async fn prepare_all(&self, ticket: Ticket, prepared: &mut Vec<(Arc<Table>, Version)>) -> Result<()> {
        for Participant { entry, table, draft, .. } in &self.changed {
            let version = table.commit(draft.clone(), Some(ticket), Some(&self.rules)).await;
            prepared.push((
                table.clone(),
                version.map_err(|cause| cause.with_detail(format_args!("The table is {}.", entry.name)))?,
            ));
        }
        self.check_reads().await
    }

    /// A table that the transaction itself drops is guarded by that very edit.
    fn deciding_edits(&self) -> Vec<Edit> {
        let is_dropped = |table: &Participant| {
            self.edits.iter().any(|edit| matches!(edit, Edit::Drop(_, id) if *id == table.entry.id))
        };
        let staying = || self.changed.iter().filter(|table| !is_dropped(table));
        let used = staying().chain(self.read.iter().filter(|table| !is_dropped(table)));
        let expected = used.map(|table| Edit::Expect(table.entry.name.clone(), table.entry.id));
        self.edits.iter().cloned().chain(expected).chain(staying().filter_map(Participant::summary_update)).collect()
    }
}
