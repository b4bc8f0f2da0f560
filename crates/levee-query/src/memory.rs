//! A statement's share of the memory limit, as the pool that DataFusion's operators draw from.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{Result, resources_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use levee_memory::{BUDGET, Reservation, Share};
use parking_lot::Mutex;

/// Operators that can spill divide evenly what the others leave, and each may always have a little.
///
/// A sort that merges its spilled runs takes all that is free, and the operator above it would then fail for want of
/// room for one batch. So each operator may have an eighth of a turn, whatever is free. One that cannot spill gets
/// twice that, since the merge by which a sort empties its buffer is such a one.
#[derive(Debug)]
pub(crate) struct Pool {
    share: Share,
    held: Mutex<Held>,
}

#[derive(Debug)]
struct Held {
    all: Reservation,
    spillable: usize,
    spilling_operators: usize,
}

impl Pool {
    /// An environment like `shared`, whose operators draw from a share.
    pub(crate) fn environment(shared: &RuntimeEnv, share: Share) -> Arc<RuntimeEnv> {
        let held = Mutex::new(Held { all: share.reservation(), spillable: 0, spilling_operators: 0 });
        Arc::new(RuntimeEnv { memory_pool: Arc::new(Self { share, held }), ..shared.clone() })
    }

    /// The share of the statement that a task belongs to.
    pub(crate) fn share_of(task: &TaskContext) -> Share {
        task.memory_pool().downcast_ref::<Self>().map_or_else(Share::unqueued, |pool| pool.share.clone())
    }

    fn has_room(&self, reservation: &MemoryReservation, additional: usize) -> bool {
        let can_spill = reservation.consumer().can_spill();
        let wanted = reservation.size().saturating_add(additional);
        if wanted <= BUDGET.turn_size() / if can_spill { 8 } else { 4 } {
            return true;
        }
        let (in_all, for_spilling) = self.share.capacity();
        let held = self.held.lock();
        let reserved = self.share.reserved();
        match can_spill {
            true => {
                wanted
                    <= for_spilling.saturating_sub(reserved.saturating_sub(held.spillable))
                        / held.spilling_operators.max(1)
            }
            false => reserved.saturating_add(additional) <= in_all,
        }
    }

    fn resize(&self, reservation: &MemoryReservation, resized: impl Fn(usize) -> usize) {
        let held = &mut *self.held.lock();
        held.all.set(resized(held.all.bytes()));
        if reservation.consumer().can_spill() {
            held.spillable = resized(held.spillable);
        }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "statement"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.held.lock().spilling_operators += usize::from(consumer.can_spill());
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.held.lock().spilling_operators -= usize::from(consumer.can_spill());
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.resize(reservation, |bytes| bytes + additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.resize(reservation, |bytes| bytes.saturating_sub(shrink));
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        if !self.has_room(reservation, additional) {
            let operator = reservation.consumer().name();
            return resources_err!("{operator} has {} bytes, and no room for {additional} more.", reservation.size());
        }
        self.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.held.lock().all.bytes()
    }
}
