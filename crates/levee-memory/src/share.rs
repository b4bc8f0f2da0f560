//! One statement's part of the budget.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use levee_error::Result;

use crate::{BUDGET, Budget, out_of_memory};

/// A statement that handles no more bytes than this needs no turn.
const SMALL: usize = 4 << 20;

/// A statement's draw on the budget. Clones share it, and its turn ends when the last is dropped.
#[derive(Clone, Debug)]
pub struct Share(Arc<Holder>);

#[derive(Debug)]
struct Holder {
    account: Arc<OpenAccount>,
    handled: AtomicUsize,
    /// Nothing if it never waits.
    turn: Option<OnceLock<Shared<BoxFuture<'static, Result<()>>>>>,
}

#[derive(Debug)]
struct OpenAccount {
    budget: &'static Budget,
    id: u64,
}

impl OpenAccount {
    /// The wait is a task of its own. A part of the statement that stops polling must hold up neither its other parts
    /// nor the line.
    fn take_turn(self: Arc<Self>, piece: usize) -> BoxFuture<'static, Result<()>> {
        let (wait, outcome) = async move { self.budget.take_turn(self.id, piece).await }.remote_handle();
        tokio::spawn(wait);
        outcome.boxed()
    }
}

impl Drop for OpenAccount {
    fn drop(&mut self) {
        self.budget.close(self.id);
    }
}

impl Share {
    /// The share of a statement, which waits for a turn once it proves large.
    pub fn queued() -> Self {
        Self::of(&BUDGET, true)
    }

    /// The share of work that others wait for, such as a commit. It counts, but never waits.
    pub fn unqueued() -> Self {
        Self::of(&BUDGET, false)
    }

    fn of(budget: &'static Budget, waits: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let account = Arc::new(OpenAccount { budget, id: NEXT_ID.fetch_add(1, Relaxed) });
        Self(Arc::new(Holder { account, handled: AtomicUsize::new(0), turn: waits.then(OnceLock::new) }))
    }

    /// Says that the statement will handle so many bytes, and returns whether it is large.
    pub fn expect(&self, bytes: usize) -> bool {
        let bytes = bytes.min(SMALL + 1);
        self.0.handled.fetch_add(bytes, Relaxed) + bytes > SMALL
    }

    /// Call this before each piece of work, with its size in memory. Once the statement is large it waits for its turn.
    ///
    /// Fails with `OutOfMemory` if idle statements keep the turn from coming.
    pub async fn admit(&self, bytes: usize) -> Result<()> {
        let Holder { account, turn, .. } = &*self.0;
        if !self.expect(bytes) {
            return Ok(());
        }
        if let Some(turn) = turn {
            turn.get_or_init(|| account.clone().take_turn(bytes).shared()).clone().await?;
        }
        account.budget.note_piece(account.id, bytes);
        Ok(())
    }

    /// Shows that the statement is at work, and does not wait for its client.
    pub fn touch(&self) {
        if self.expect(0) {
            self.0.account.budget.note_piece(self.0.account.id, 0);
        }
    }

    /// The most that it may have reserved now: in all, and for what can spill.
    pub fn capacity(&self) -> (usize, usize) {
        self.0.account.budget.capacity(self.0.account.id)
    }

    /// The bytes in all its reservations.
    pub fn reserved(&self) -> usize {
        self.0.account.budget.reserved(self.0.account.id)
    }

    /// A reservation of no bytes yet.
    pub fn reservation(&self) -> Reservation {
        Reservation { share: self.clone(), bytes: 0 }
    }
}

/// Some bytes of a share. They are given back when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    share: Share,
    bytes: usize,
}

impl Reservation {
    /// The share that it is a part of.
    pub fn share(&self) -> &Share {
        &self.share
    }

    /// The bytes that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Says how many bytes are held now, whether or not they fit.
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            let OpenAccount { budget, id } = &*self.share.0.account;
            budget.resize(*id, std::mem::replace(&mut self.bytes, bytes), bytes);
        }
    }

    /// Takes more for something that cannot spill. Fails with `OutOfMemory`, and names `what`, if there is no room.
    pub fn try_grow(&mut self, more: usize, what: &str) -> Result<()> {
        if self.bytes + more > SMALL && self.share.reserved() + more > self.share.capacity().0 {
            let wanted = (self.bytes + more).div_ceil(1 << 20);
            return Err(out_of_memory(format_args!("There is no room for {wanted} MiB of {what}.")));
        }
        self.set(self.bytes + more);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    const LIMIT: usize = 64 << 20;

    /// Shares of a budget that has room for one turn, but not for two.
    fn shares<const N: usize>() -> [Share; N] {
        let budget = Box::leak(Box::new(Budget::new(LIMIT)));
        std::array::from_fn(|_| Share::of(budget, true))
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_statement_waits_for_the_one_before_it_and_a_small_one_does_not() {
        let [first, second, small] = shares();
        first.admit(SMALL + 1).await.unwrap();
        let alone = first.capacity().0;
        let mut waiting = Box::pin(second.admit(SMALL + 1));
        assert!(timeout(Duration::from_secs(1), &mut waiting).await.is_err());
        assert!((LIMIT / 4..=alone.min(LIMIT / 2)).contains(&first.capacity().0), "it borrows nothing while one waits");
        assert!(small.admit(SMALL).now_or_never().unwrap().is_ok());
        drop(first);
        timeout(Duration::from_millis(1), waiting).await.unwrap().unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_statement_keeps_only_what_it_holds() {
        let [idle, second, third, fourth] = shares();
        idle.admit(SMALL + 1).await.unwrap();
        timeout(Duration::from_secs(3), second.admit(SMALL + 1)).await.unwrap().unwrap();
        let mut rows = second.reservation();
        let refusal = rows.try_grow(LIMIT, "rows").unwrap_err();
        assert_eq!(refusal.detail.as_deref(), Some("There is no room for 64 MiB of rows."));
        rows.set(LIMIT);
        assert_eq!(third.admit(SMALL + 1).await.unwrap_err().class.sqlstate(), "53200");
        drop(rows);
        fourth.admit(SMALL + 1).await.unwrap();
    }
}
