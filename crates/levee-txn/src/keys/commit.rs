//! Checking a draft's keys against the commits that it has not seen.
//!
//! Both sides were right on their own, so only these can be wrong together: our new keys with theirs, our new children
//! without the parents that they took away, their new children without those that we take away, and their rows under a
//! key that we add.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use levee_catalog::{Kind, Oid, TableEntry};
use levee_delta::Snapshot;
use levee_error::{Result, error, refuse};
use levee_schema::Key;

use super::check::{Outcome, meet};
use super::delta::{Contents, Delta, Staged};
use super::state::Rivals;
use crate::Warehouse;

/// A committing transaction, as one of its drafts sees it.
#[derive(Debug)]
pub(crate) struct Relatives {
    pub warehouse: Arc<Warehouse>,
    /// That draft's table.
    pub entry: TableEntry,
    /// The transaction has seen so many entries of the catalog's log.
    pub horizon: u64,
    /// What it stages for each table, if it changes several, and whether it creates that.
    pub tables: Arc<BTreeMap<Oid, (TableEntry, Staged, bool)>>,
}

/// One draft against the commits from one version to another.
struct Meeting<'a> {
    staged: Staged,
    seen: &'a Snapshot,
    latest: &'a Snapshot,
    table: Outcome,
    ours: Delta,
    theirs: Delta,
}

impl Rivals for Relatives {
    fn check<'a>(&'a self, staged: Staged, seen: &'a Snapshot, latest: &'a Snapshot) -> BoxFuture<'a, Result<()>> {
        let (old, new) = (seen.definition.clone(), staged.definition.clone());
        let ours = Delta::of(
            &staged.table,
            (new.clone(), staged.added.clone(), staged.rows.clone()),
            (old.clone(), staged.removed.clone(), Vec::new()),
        );
        let arrived = staged.left_of(latest.files_not_in(seen));
        let theirs = Delta::of(&staged.table, (new, arrived, Vec::new()), (old, seen.files_not_in(latest), Vec::new()));
        let table = Outcome { name: self.entry.name.clone(), rows: staged.after(latest) };
        self.judge(Meeting { staged, seen, latest, table, ours, theirs }).boxed()
    }
}

impl Meeting<'_> {
    /// Whether a transaction over several tables was published meanwhile, which may have been a guard.
    fn follows_decision(&self) -> bool {
        self.seen.last_decision() != self.latest.last_decision()
    }

    /// Whether their rows, and whether ours, have yet to be held to a key.
    fn is_new_to(&self, key: &Key) -> (bool, bool) {
        let lacks = |other: &Snapshot| !self.staged.definition.inherits_key(key, &other.definition);
        (lacks(self.latest), lacks(self.seen) && !lacks(self.latest))
    }
}

impl Relatives {
    async fn judge(&self, meeting: Meeting<'_>) -> Result<()> {
        let Meeting { staged, latest, .. } = &meeting;
        if meeting.follows_decision() && (!staged.removed.is_empty() || staged.definition != latest.definition) {
            self.check_no_new_referrer().await?;
        }
        for key in staged.definition.properties.enforced_keys() {
            if key.is_unique() {
                check_unique(&meeting, &key).await?;
            } else if self.entry.kind == Kind::Managed {
                self.check_foreign(&meeting, &key).await?;
            }
        }
        if staged.is_guard { self.check_own_children(&meeting).await } else { Ok(()) }
    }

    async fn check_no_new_referrer(&self) -> Result<()> {
        let names = self.warehouse.names().await?;
        match names.linked_to(self.entry.oid).find(|(_, since)| *since >= self.horizon) {
            Some((child, _)) => {
                Err(error!(ConcurrentKey, "A concurrent commit gave {} a foreign key to this table.", child.name)
                    .with_hint("Run the transaction again."))
            }
            None => Ok(()),
        }
    }

    async fn check_foreign(&self, meeting: &Meeting<'_>, key: &Key) -> Result<()> {
        let Meeting { staged, table, ours, theirs, .. } = meeting;
        let (is_new_to_them, is_new_to_us) = meeting.is_new_to(key);
        if is_new_to_us {
            return Err(error!(MetadataChanged, "A concurrent commit added the foreign key `{}`.", key.name)
                .with_hint("Run the transaction again."));
        }
        let oid = key.reference().map_or(0, |reference| reference.oid);
        let may_lack_parents =
            if oid == self.entry.oid { !theirs.removed.is_empty() } else { meeting.follows_decision() };
        let checks_ours =
            staged.converts || (may_lack_parents && staged.touched.gains(&staged.definition.columns_of(key)));
        let checks_theirs = (staged.is_guard || is_new_to_them) && !theirs.added.is_empty();
        if !checks_ours && !checks_theirs {
            return Ok(());
        }
        let parent = self.outcome(oid, meeting).await?;
        for (_, delta) in
            [(checks_ours, ours), (checks_theirs, theirs)].into_iter().filter(|(is_checked, _)| *is_checked)
        {
            table.check_parents(key, delta, &parent).await?;
        }
        Ok(())
    }

    /// Whoever has taken a parent away meanwhile did not know of a foreign key that this transaction adds.
    async fn check_own_children(&self, meeting: &Meeting<'_>) -> Result<()> {
        let others =
            self.tables.iter().filter(|(oid, _)| **oid != self.entry.oid).map(|(oid, (_, staged, _))| (*oid, staged));
        let refers_here = |key: &Key| key.reference().is_some_and(|reference| reference.oid == self.entry.oid);
        let children = others.chain([(self.entry.oid, &meeting.staged)]);
        let keys =
            children.flat_map(|(oid, staged)| staged.definition.properties.enforced_keys().map(move |key| (oid, key)));
        for (oid, key) in keys.filter(|(_, key)| refers_here(key)).collect::<Vec<_>>() {
            meeting.table.check_children(&meeting.theirs, &self.outcome(oid, meeting).await?, &key).await?;
        }
        Ok(())
    }

    /// A table with all that is committed, and with this transaction's changes.
    async fn outcome(&self, oid: Oid, meeting: &Meeting<'_>) -> Result<Outcome> {
        let own = self.tables.get(&oid);
        let entry = match own {
            _ if oid == self.entry.oid => return Ok(meeting.table.clone()),
            Some((entry, staged, true)) => {
                return Ok(Outcome { name: entry.name.clone(), rows: staged.after(&Snapshot::default()) });
            }
            Some((entry, ..)) => Some(entry.clone()),
            None => self.warehouse.names().await?.by_oid(oid).cloned(),
        };
        let Some(entry) = entry else {
            refuse!(MetadataChanged, "A table that a foreign key refers to was dropped meanwhile.")
        };
        let table = self.warehouse.table(&entry)?;
        let latest = table.committed_snapshot().await?;
        let rows = match own {
            Some((_, staged, _)) => staged.after(&latest),
            None => {
                Contents { table: table.log.table.clone(), snapshot: (*latest).clone(), buffered: Default::default() }
                    .rows()
            }
        };
        Ok(Outcome { name: entry.name, rows })
    }
}

async fn check_unique(meeting: &Meeting<'_>, key: &Key) -> Result<()> {
    let Meeting { staged, table, ours, theirs, .. } = meeting;
    let (columns, (is_new_to_them, is_new_to_us)) = (staged.definition.columns_of(key), meeting.is_new_to(key));
    if is_new_to_them {
        table.check_unique(key, theirs).await?;
    }
    let may_clash = staged.touched.gains(&columns) && !theirs.added.is_empty();
    if is_new_to_us || staged.converts || (may_clash && meet(&ours.added, &theirs.added, &columns).await?) {
        table.check_unique(key, ours).await?;
    }
    Ok(())
}
