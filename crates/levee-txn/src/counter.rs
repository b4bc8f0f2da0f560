//! How far a sequence has counted.
//!
//! A server sets a block of values aside by moving the sequence's [`Register`] past them, and then hands them out from
//! memory. So a value is durably taken before anyone sees it, and no table's commit has anything to do with it. What a
//! server has not handed out when it stops is a gap.
//!
//! `setval` starts a new *epoch* in the register and leaves a note in the catalog's log, which every statement reads.
//! A server that finds such a note gives up a block from an older epoch.

use std::sync::Arc;
use std::time::Duration;

use levee_catalog::{Edit, Journal, Sequence, TableEntry};
use levee_error::{Result, error, refuse};
use levee_store::{Folder, Register, new_id};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use uuid::Uuid;

/// A block has so many values at first, and twice as many each time that one is used up quickly.
const BLOCK: std::ops::RangeInclusive<i128> = 32..=1 << 14;
const QUICKLY: Duration = Duration::from_secs(1);
/// Unless they are needed at once, a block takes one in so many of the values that are left, at most.
const SHARE_OF_REST: i128 = 16;

/// A place in a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The last value that was taken, or else the first to be.
    pub value: i64,
    /// Which of the two it is.
    pub is_taken: bool,
}

impl Position {
    /// Whether all the values from here on come after a given one.
    fn is_past(self, value: i64, sequence: &Sequence) -> bool {
        let ahead = (i128::from(self.value) - i128::from(value)) * i128::from(sequence.increment.signum());
        ahead > 0 || (ahead == 0 && self.is_taken)
    }

    /// The value that comes next, if the sequence has one.
    pub fn next(self, sequence: &Sequence) -> Option<i64> {
        next(sequence, self)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Stored {
    position: Position,
    epoch: Uuid,
    /// The block that ends at the position.
    block: Uuid,
}

#[derive(Debug)]
struct Block {
    id: Uuid,
    epoch: Uuid,
    /// It serves only while the sequence is as it was.
    sequence: Arc<Sequence>,
    position: Position,
    left: i128,
    size: i128,
    reserved: Instant,
    /// It is known to be of the latest epoch as of so many entries of the catalog's log.
    checked: u64,
}

/// One server's handle on a sequence's count.
#[derive(Debug)]
pub struct Counter {
    register: Register<Stored>,
    journal: Arc<Journal>,
    block: tokio::sync::Mutex<Option<Block>>,
}

fn sequence_of(entry: &TableEntry) -> Result<&Arc<Sequence>> {
    entry.sequence().ok_or_else(|| error!(WrongObjectType, "{} is not a sequence.", entry.name))
}

/// The value after a position, if the sequence has one.
fn next(sequence: &Sequence, position: Position) -> Option<i64> {
    let value = if position.is_taken { position.value.checked_add(sequence.increment) } else { Some(position.value) };
    let again = sequence.cycles.then_some(if sequence.increment > 0 { sequence.min } else { sequence.max });
    value.filter(|value| (sequence.min..=sequence.max).contains(value)).or(again)
}

fn first(sequence: &Sequence) -> Position {
    Position { value: sequence.first, is_taken: false }
}

impl Counter {
    pub(crate) fn new(folder: Folder, journal: Arc<Journal>) -> Self {
        Self { register: Register::new(folder), journal, block: Default::default() }
    }

    /// The next values of the sequence that it counts for. Fails with `SequenceExhausted` if there are not so many.
    pub async fn take(&self, entry: &TableEntry, count: usize) -> Result<Vec<i64>> {
        let (sequence, mut values) = (sequence_of(entry)?, Vec::with_capacity(count));
        let mut held = self.block.lock().await;
        self.give_up_stale(&mut held, sequence).await?;
        while values.len() < count {
            match held.as_mut().filter(|block| block.left > 0) {
                Some(block) if let Some(value) = next(sequence, block.position) => {
                    (block.position, block.left) = (Position { value, is_taken: true }, block.left - 1);
                    values.push(value);
                }
                _ => *held = Some(Box::pin(self.reserve(entry, held.as_ref(), count - values.len())).await?),
            }
        }
        Ok(values)
    }

    async fn give_up_stale(&self, held: &mut Option<Block>, sequence: &Arc<Sequence>) -> Result<()> {
        let Some(block) = held else { return Ok(()) };
        let names = self.journal.cached();
        if block.sequence != *sequence {
            block.left = 0;
        }
        if names.last_recount() >= block.checked {
            if Box::pin(self.register.read()).await?.is_some_and(|stored| stored.epoch != block.epoch) {
                block.left = 0;
            }
            block.checked = names.position();
        }
        Ok(())
    }

    async fn reserve(&self, entry: &TableEntry, last: Option<&Block>, needed: usize) -> Result<Block> {
        let (sequence, checked) = (sequence_of(entry)?, self.journal.cached().position());
        let busy =
            last.filter(|last| last.left == 0 && last.sequence == *sequence && last.reserved.elapsed() < QUICKLY);
        let size = busy.map_or(*BLOCK.start(), |last| (last.size * 2).min(*BLOCK.end()));
        let mut reserved = None;
        let reserve = |stored: Option<Stored>| {
            let Some(value) = next(sequence, exact(stored, last).unwrap_or(first(sequence))) else {
                let (end, limit) =
                    if sequence.increment > 0 { ("maximum", sequence.max) } else { ("minimum", sequence.min) };
                refuse!(SequenceExhausted, "The sequence {} has reached its {end}, {limit}.", entry.name)
            };
            let limit = if sequence.increment > 0 { sequence.max } else { sequence.min };
            let rest = (i128::from(limit) - i128::from(value)) / i128::from(sequence.increment) + 1;
            let left = size.min(rest / SHARE_OF_REST).max(sequence.cache.into()).max(needed as i128).min(rest);
            let end = i64::try_from(i128::from(value) + (left - 1) * i128::from(sequence.increment)).unwrap_or(limit);
            let (id, epoch) = (new_id(), stored.map_or(Uuid::nil(), |stored| stored.epoch));
            let position = Position { value, is_taken: false };
            reserved = Some(Block {
                id,
                epoch,
                sequence: sequence.clone(),
                position,
                left,
                size,
                reserved: Instant::now(),
                checked,
            });
            Ok(Some(Stored { position: Position { value: end, is_taken: true }, epoch, block: id }))
        };
        self.register.update(reserve).await?;
        reserved.ok_or_else(|| error!(Internal, "No values of {} were set aside.", entry.name))
    }

    /// A position past every value that any server has handed out.
    pub async fn position(&self, entry: &TableEntry) -> Result<Position> {
        let held = self.block.lock().await;
        Ok(exact(self.register.read().await?, held.as_ref()).unwrap_or(first(sequence_of(entry)?)))
    }

    /// Has this server's next value come after a given one, whoever has used that.
    pub async fn pass(&self, entry: &TableEntry, value: i64) -> Result<()> {
        let (sequence, mut held) = (sequence_of(entry)?, self.block.lock().await);
        let is_past = |position: Position| position.is_past(value, sequence);
        if held.as_ref().is_some_and(|block| is_past(block.position)) {
            return Ok(());
        }
        *held = None;
        let passed = |stored: Option<Stored>| Stored {
            position: Position { value, is_taken: true },
            epoch: stored.map_or(Uuid::nil(), |stored| stored.epoch),
            block: new_id(),
        };
        let is_done = |stored: Option<Stored>| is_past(stored.map_or(first(sequence), |stored| stored.position));
        self.register.update(|stored| Ok((!is_done(stored)).then(|| passed(stored)))).await.map(drop)
    }

    /// `setval`. No rollback takes it back, and the next statement on any server goes on from there.
    pub async fn set(&self, entry: &TableEntry, position: Position) -> Result<()> {
        let Sequence { min, max, .. } = **sequence_of(entry)?;
        if !(min..=max).contains(&position.value) {
            refuse!(
                SequenceOutOfRange,
                "{} is outside the range of {}, which is {min} to {max}.",
                position.value,
                entry.name
            );
        }
        self.recount(entry, |_| position).await
    }

    /// The same to a value, unless the count is past that already.
    pub async fn skip_to(&self, entry: &TableEntry, value: i64) -> Result<()> {
        let sequence = sequence_of(entry)?;
        let later = |stored: Option<Stored>| {
            let position = stored.map_or(first(sequence), |stored| stored.position);
            if position.is_past(value, sequence) { position } else { Position { value, is_taken: true } }
        };
        self.recount(entry, later).await
    }

    async fn recount(&self, entry: &TableEntry, position: impl Fn(Option<Stored>) -> Position + Sync) -> Result<()> {
        let (mut held, epoch) = (self.block.lock().await, new_id());
        *held = None;
        let is_done = |stored: Option<Stored>| stored.is_some_and(|stored| stored.epoch == epoch);
        let moved = |stored| Stored { position: position(stored), epoch, block: epoch };
        self.register.update(|stored| Ok((!is_done(stored)).then(|| moved(stored)))).await?;
        let is_shared = self.journal.cached().by_oid(entry.oid).is_some();
        if is_shared { self.journal.commit(&[Edit::Recount]).await } else { Ok(()) }
    }
}

/// Where a sequence stands. If the last block is this server's, the values that it has not handed out do not count.
fn exact(stored: Option<Stored>, own: Option<&Block>) -> Option<Position> {
    let last = own.filter(|own| stored.is_none_or(|stored| stored.block == own.id));
    last.map(|own| own.position).or(stored.map(|stored| stored.position))
}
