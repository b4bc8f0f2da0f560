//! Advisory locks, which hold across servers.
//!
//! A lock is a lease in one of a fixed number of [`Register`]s, chosen by its key. Its holder renews the lease for as
//! long as it lives, so the locks of a server that dies are free soon after. A holder that could not renew in time has
//! to assume that another has the lock, and its next statement or commit fails.

use std::sync::{Arc, Weak};
use std::time::Duration;

use levee_error::{Result, refuse};
use levee_store::{Folder, Register, new_id, now_millis};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use uuid::Uuid;

const REGISTERS: i64 = 251;
const LEASE_MILLIS: i64 = 20_000;
/// A holder trusts its lease for this much less than others honour it, which allows for their clocks.
const MARGIN_MILLIS: i64 = 5_000;
const RENEWAL: Duration = Duration::from_secs(4);
const MAX_BACKOFF: Duration = Duration::from_millis(200);
const MAX_HELD: usize = 1000;

/// What a lock is on. It means whatever the programs that use it agree on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockKey {
    /// Each catalog has its own locks.
    pub catalog: String,
    /// One number, or two in its halves.
    pub number: i64,
    /// Which of the two. They never clash.
    pub is_pair: bool,
}

/// Whether others may hold the lock too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LockMode {
    /// Nobody may.
    Exclusive,
    /// Those may who take it like this.
    Shared,
}

/// How long a lock is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockScope {
    /// Until it was unlocked as often as it was taken.
    Connection,
    /// Until the transaction ends.
    Transaction,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Lease {
    key: LockKey,
    mode: LockMode,
    holder: Uuid,
    /// In milliseconds.
    expires: i64,
}

#[derive(Clone, Debug)]
struct Held {
    lease: Lease,
    times: u64,
    by_transaction: bool,
}

impl Held {
    fn is_wanted(&self) -> bool {
        self.times > 0 || self.by_transaction
    }
}

/// One connection's locks. They are released when this is dropped.
#[derive(Debug)]
pub struct Locks(Arc<Holder>);

#[derive(Debug)]
struct Holder {
    folder: Folder,
    id: Uuid,
    /// One that is not wanted may still have its lease.
    held: Mutex<Vec<Held>>,
    /// Whoever changes a lease has this. It says whether the task that renews them runs.
    turn: tokio::sync::Mutex<bool>,
}

impl Locks {
    pub(crate) fn new(folder: Folder) -> Self {
        Self(Arc::new(Holder { folder, id: new_id(), held: Mutex::default(), turn: Default::default() }))
    }

    /// Takes a lock, and waits for it for as long as it has `patience`. Returns whether it has got it.
    pub async fn lock(&self, key: &LockKey, mode: LockMode, scope: LockScope, patience: Duration) -> Result<bool> {
        let (started, mut backoff) = (Instant::now(), Duration::from_millis(5));
        while !self.0.try_lock(key, mode, scope).await? {
            let Some(left) = patience.checked_sub(started.elapsed()).filter(|left| !left.is_zero()) else {
                return Ok(false);
            };
            tokio::time::sleep(backoff.min(left)).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
        Ok(true)
    }

    /// Releases a lock of the connection's once. Returns whether it had that.
    pub async fn unlock(&self, key: &LockKey, mode: LockMode) -> Result<bool> {
        let had_it = self.0.change(key, mode, |held| held.times.checked_sub(1).map(|times| held.times = times));
        self.release_unwanted().await.map(|()| had_it.flatten().is_some())
    }

    /// Gives up all locks of a scope. Others get them after [`Self::release_unwanted`].
    pub fn give_up(&self, scope: LockScope) {
        for held in self.0.held.lock().iter_mut() {
            match scope {
                LockScope::Connection => held.times = 0,
                LockScope::Transaction => held.by_transaction = false,
            }
        }
    }

    /// Ends the leases of the locks that were given up. This makes no request if there is none.
    pub async fn release_unwanted(&self) -> Result<()> {
        let is_done = self.0.held.lock().iter().all(Held::is_wanted);
        if is_done { Ok(()) } else { Box::pin(self.0.release_unwanted()).await }
    }

    /// Fails, once, if a lease has run out while its lock was held.
    pub fn check(&self) -> Result<()> {
        let is_lost = |held: &mut Held| held.is_wanted() && held.lease.expires - MARGIN_MILLIS < now_millis();
        if let Some(lost) = self.0.held.lock().extract_if(.., is_lost).last() {
            let number = lost.lease.key.number;
            refuse!(
                LockNotAvailable,
                "The advisory lock {number} was lost, since the server could not renew it in time."
            );
        }
        Ok(())
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        [LockScope::Connection, LockScope::Transaction].into_iter().for_each(|scope| self.give_up(scope));
        if let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| !self.0.held.lock().is_empty()) {
            let holder = self.0.clone();
            runtime.spawn(async move { holder.release_unwanted().await });
        }
    }
}

impl Holder {
    fn register(&self, key: &LockKey) -> Result<Register<Vec<Lease>>> {
        self.folder.child(&key.number.rem_euclid(REGISTERS).to_string()).map(Register::new)
    }

    fn change<T>(&self, key: &LockKey, mode: LockMode, change: impl FnOnce(&mut Held) -> T) -> Option<T> {
        self.held.lock().iter_mut().find(|held| held.lease.key == *key && held.lease.mode == mode).map(change)
    }

    fn forget(&self, lease: &Lease) {
        self.held.lock().retain(|held| !held.lease.is_same(lease));
    }

    async fn try_lock(self: &Arc<Self>, key: &LockKey, mode: LockMode, scope: LockScope) -> Result<bool> {
        let mut is_renewing = self.turn.lock().await;
        if self.change(key, mode, |held| held.is_wanted()) != Some(true) {
            let lease = Lease { key: key.clone(), mode, holder: self.id, expires: now_millis() + LEASE_MILLIS };
            self.forget(&lease);
            if self.held.lock().len() >= MAX_HELD {
                refuse!(LimitExceeded, "A connection may hold {MAX_HELD} advisory locks.");
            }
            // If the statement is cancelled during the put, this has the lease ended.
            self.held.lock().push(Held { lease: lease.clone(), times: 0, by_transaction: false });
            if !self.put(&lease, |leases| leases.iter().all(|other| !other.excludes(&lease))).await? {
                self.forget(&lease);
                return Ok(false);
            }
        }
        if !std::mem::replace(&mut *is_renewing, true) {
            tokio::spawn(renew(Arc::downgrade(self)));
        }
        self.change(key, mode, |held| match scope {
            LockScope::Connection => held.times += 1,
            LockScope::Transaction => held.by_transaction = true,
        });
        Ok(true)
    }

    /// Stores a lease, if those that have not run out allow it. Returns whether they did.
    async fn put(&self, lease: &Lease, allows: impl Fn(&[Lease]) -> bool) -> Result<bool> {
        let mut is_allowed = false;
        let put = |leases: Option<Vec<Lease>>| {
            let mut leases = leases.unwrap_or_default();
            leases.retain(|other| other.expires > now_millis());
            is_allowed = allows(&leases);
            let is_there = leases.iter().any(|other| other.is_same(lease) && other.expires == lease.expires);
            leases.retain(|other| !other.is_same(lease));
            leases.extend((lease.expires > 0).then(|| lease.clone()));
            Ok((is_allowed && !is_there).then_some(leases))
        };
        self.register(&lease.key)?.update(put).await.map(|()| is_allowed)
    }

    /// Gives a lease that is still there another end. Returns whether it was.
    async fn extend(&self, lease: &Lease, expires: i64) -> Result<bool> {
        self.put(&Lease { expires, ..lease.clone() }, |leases| leases.iter().any(|other| other.is_same(lease))).await
    }

    async fn release_unwanted(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        let unwanted: Vec<_> = self.held.lock().iter().filter(|held| !held.is_wanted()).cloned().collect();
        for Held { lease, .. } in unwanted {
            self.extend(&lease, 0).await?;
            self.forget(&lease);
        }
        Ok(())
    }
}

impl Lease {
    fn is_same(&self, other: &Self) -> bool {
        (self.holder, self.mode, &self.key) == (other.holder, other.mode, &other.key)
    }

    fn excludes(&self, other: &Self) -> bool {
        self.key == other.key && self.holder != other.holder && [self.mode, other.mode].contains(&LockMode::Exclusive)
    }
}

/// Keeps a holder's leases from running out, for as long as it lives.
async fn renew(holder: Weak<Holder>) {
    loop {
        tokio::time::sleep(RENEWAL).await;
        let Some(holder) = holder.upgrade() else { return };
        let _turn = holder.turn.lock().await;
        let wanted: Vec<_> = holder.held.lock().iter().filter(|held| held.is_wanted()).cloned().collect();
        for Held { lease, .. } in wanted {
            let expires = now_millis() + LEASE_MILLIS;
            match holder.extend(&lease, expires).await {
                Ok(is_held) => drop(
                    holder
                        .change(&lease.key, lease.mode, |held| held.lease.expires = if is_held { expires } else { 0 }),
                ),
                Err(cause) => tracing::warn!(%cause, "an advisory lock was not renewed"),
            }
        }
    }
}
