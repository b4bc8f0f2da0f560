//! The accounts: who holds what, and who may have more.
//!
//! Invariants:
//! - Turns are given in the order in which they were asked for.
//! - A statement waits at most once, so one that has begun to hold much never waits for another.
//! - A statement that waits for its client sets nothing aside but what it holds.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use levee_error::{Error, Result, error};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// A statement that has done nothing for this long is taken to wait for its client.
const IDLE_AFTER: Duration = Duration::from_secs(2);
/// How long a statement waits for memory that only idle ones hold.
const MAX_STALL: Duration = Duration::from_secs(10);
/// Nothing announces that a statement has gone idle, so the first in line looks this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// How many cores this process may use.
pub static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// The budget of this process. Until its limit is set, that is 2 GiB.
pub static BUDGET: Budget = Budget::new(2 << 30);

/// A limit, and what is drawn from it.
#[derive(Debug)]
pub struct Budget {
    limit: AtomicUsize,
    pub(crate) cached: AtomicUsize,
    held_spare: AtomicUsize,
    /// Makes the cache in spare memory fit in so many bytes.
    reclaim: OnceLock<fn(usize)>,
    accounts: Mutex<BTreeMap<u64, Account>>,
    waiting: AtomicUsize,
    /// Held by the first in line.
    line: tokio::sync::Mutex<()>,
    closed_account: Notify,
}

/// What one statement has.
#[derive(Clone, Copy, Debug, Default)]
struct Account {
    reserved: usize,
    /// An estimate of the batches between its operators, which no reservation covers.
    in_flight: usize,
    turn: Option<Turn>,
}

#[derive(Clone, Copy, Debug)]
struct Turn {
    /// It may reserve this much whoever else wants memory.
    promised: usize,
    active_at: Instant,
}

impl Account {
    /// Its turn, unless it is idle.
    fn running(&self, now: Instant) -> Option<Turn> {
        self.turn.filter(|turn| now - turn.active_at < IDLE_AFTER)
    }
}

/// Work frees and allocates all the time, and the allocator keeps what was freed for a while. That is about half again.
fn with_waste(bytes: usize) -> usize {
    bytes + bytes / 2
}

fn without_waste(bytes: usize) -> usize {
    bytes / 3 * 2
}

/// The refusal of work that does not fit.
pub fn out_of_memory(detail: impl std::fmt::Display) -> Error {
    error!(OutOfMemory, "The statement needs more memory than the server's limit.").with_detail(detail)
}

impl Budget {
    pub(crate) const fn new(limit: usize) -> Self {
        Self {
            limit: AtomicUsize::new(limit),
            cached: AtomicUsize::new(0),
            held_spare: AtomicUsize::new(0),
            reclaim: OnceLock::new(),
            accounts: Mutex::new(BTreeMap::new()),
            waiting: AtomicUsize::new(0),
            line: tokio::sync::Mutex::const_new(()),
            closed_account: Notify::const_new(),
        }
    }

    /// Sets the limit, in bytes. Call this before anything is drawn.
    pub fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    /// The limit, in bytes.
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// The bytes that the caches hold.
    pub fn cached(&self) -> usize {
        self.cached.load(Relaxed)
    }

    /// How many bytes the caches should give up. Past a third of the limit they go back to a quarter.
    pub fn cache_excess(&self) -> usize {
        if self.cached() > self.limit() / 3 { self.cached().saturating_sub(self.limit() / 4) } else { 0 }
    }

    /// The most that is ever [spare](Self::spare).
    pub fn most_spare(&self) -> usize {
        self.limit() / 4
    }

    /// How many bytes one cache may hold without anything else having less for it. That is half of what is free.
    pub fn spare(&self) -> usize {
        (self.limit().saturating_sub(self.cached() + self.taken()) / 2).min(self.most_spare())
    }

    /// Names the function that makes that cache fit in so many bytes. It is called as statements take more.
    pub fn reclaim_spare_with(&self, fit_in: fn(usize)) {
        self.reclaim.get_or_init(|| fit_in);
    }

    /// Says how many bytes that cache holds now.
    pub fn hold_spare(&self, bytes: usize) {
        self.held_spare.store(bytes, Relaxed);
    }

    fn reclaim_spare(&self) {
        if let (Some(fit_in), held @ 1..) = (self.reclaim.get(), self.held_spare.load(Relaxed))
            && let spare = self.spare()
            && held > spare
        {
            fit_in(spare);
        }
    }

    /// How many statements wait for a turn.
    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    /// The bytes that statements hold or have been promised.
    pub fn taken(&self) -> usize {
        let now = Instant::now();
        self.accounts.lock().values().map(|account| self.charge(account, now)).sum()
    }

    /// What a turn promises. A plan has a partition for each core, and each needs room to spill.
    pub fn turn_size(&self) -> usize {
        ((16 << 20) * (*CORES + 1)).min(self.limit() / 2)
    }

    fn charge(&self, account: &Account, now: Instant) -> usize {
        match account.running(now) {
            Some(turn) => with_waste(account.reserved.max(turn.promised)) + account.in_flight.max(turn.promised / 3),
            None => account.reserved + account.in_flight,
        }
    }

    /// What neither the caches nor the other statements have.
    fn left_for(&self, id: u64, accounts: &BTreeMap<u64, Account>, now: Instant) -> usize {
        let others = accounts.iter().filter(|(other, _)| **other != id).map(|(_, other)| self.charge(other, now));
        self.limit().saturating_sub(self.cached() + others.sum::<usize>())
    }

    /// Notes that a statement is at work. One that was idle may find that some of its promise has gone to others.
    fn wake<'a>(&self, id: u64, accounts: &'a mut BTreeMap<u64, Account>) -> &'a mut Account {
        let now = Instant::now();
        let was_idle = accounts.get(&id).is_some_and(|own| own.turn.is_some() && own.running(now).is_none());
        let most = if was_idle { without_waste(self.left_for(id, accounts, now)) } else { usize::MAX };
        let own = accounts.entry(id).or_default();
        own.turn = own.turn.map(|turn| Turn { promised: turn.promised.min(most), active_at: now });
        own
    }

    /// Notes that each of a statement's partitions may have a piece of this size on its way.
    pub(crate) fn note_piece(&self, id: u64, bytes: usize) {
        let mut accounts = self.accounts.lock();
        let own = self.wake(id, &mut accounts);
        own.in_flight = own.in_flight.max(self.pieces(bytes));
    }

    fn pieces(&self, bytes: usize) -> usize {
        bytes.saturating_mul(*CORES).min(self.limit() / 4)
    }

    /// Waits for a turn with room for pieces of this size. Fails if only idle statements stand in the way, for long.
    pub(crate) async fn take_turn(&self, id: u64, piece: usize) -> Result<()> {
        let _waiting = Waiting::on(&self.waiting);
        let _first = self.line.lock().await;
        let mut stalled_since = Instant::now();
        loop {
            let closed_account = self.closed_account.notified();
            match self.try_turn(id, self.pieces(piece)) {
                Answer::Given => return Ok(()),
                Answer::OthersRun => stalled_since = Instant::now(),
                Answer::OthersIdle if stalled_since.elapsed() < MAX_STALL => {}
                Answer::OthersIdle => {
                    return Err(out_of_memory(
                        "It is held by open cursors, and by results that their clients do not read.",
                    ));
                }
            }
            tokio::time::timeout(LOOK_INTERVAL, closed_account).await.ok();
        }
    }

    fn try_turn(&self, id: u64, in_flight: usize) -> Answer {
        let mut accounts = self.accounts.lock();
        let now = Instant::now();
        let size = self.turn_size();
        let room = without_waste(self.left_for(id, &accounts, now).saturating_sub(in_flight.max(size / 3)));
        if room < size && accounts.values().any(|other| other.running(now).is_some()) {
            return Answer::OthersRun;
        } else if room < size / 4 && accounts.values().any(|other| other.turn.is_some()) {
            return Answer::OthersIdle;
        }
        let own = accounts.entry(id).or_default();
        own.turn = Some(Turn { promised: room.clamp(size / 4, size), active_at: now });
        own.in_flight = in_flight;
        Answer::Given
    }

    /// The most that a statement may have reserved now: in all, and for what can spill.
    ///
    /// What can spill takes only half of what is left, so that those who come later find room.
    pub(crate) fn capacity(&self, id: u64) -> (usize, usize) {
        let mut accounts = self.accounts.lock();
        let own = *self.wake(id, &mut accounts);
        let promised = own.turn.map_or(0, |turn| turn.promised);
        if own.turn.is_some() && self.waiting() > 0 {
            return (promised, promised);
        }
        let left = without_waste(self.left_for(id, &accounts, Instant::now()).saturating_sub(own.in_flight));
        (promised.max(left), promised.max(left / 2))
    }

    pub(crate) fn reserved(&self, id: u64) -> usize {
        self.accounts.lock().get(&id).map_or(0, |own| own.reserved)
    }

    pub(crate) fn resize(&self, id: u64, from: usize, to: usize) {
        let mut accounts = self.accounts.lock();
        let own = self.wake(id, &mut accounts);
        own.reserved = (own.reserved + to).saturating_sub(from);
        drop(accounts);
        if to > from {
            self.reclaim_spare();
        }
    }

    pub(crate) fn close(&self, id: u64) {
        if self.accounts.lock().remove(&id).is_some() {
            self.closed_account.notify_waiters();
        }
    }
}

enum Answer {
    Given,
    OthersRun,
    OthersIdle,
}

/// Counts a statement as waiting, until it has its turn or is cancelled.
struct Waiting<'a>(&'a AtomicUsize);

impl<'a> Waiting<'a> {
    fn on(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
