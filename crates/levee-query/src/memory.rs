//! The memory limit.

use std::fmt;

use datafusion::common::Result;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

/// DataFusion's fair pool, except that each operator may always have a little.
///
/// A sort that merges its spilled runs takes all that is free, and the operator above it would then fail for want of
/// room for one batch. So the limit can be exceeded by a sixteenth for each operator. One that cannot spill gets twice
/// that, since the merge by which a sort empties its buffer is such a one.
#[derive(Debug)]
pub(crate) struct Pool {
    fair: FairSpillPool,
    floor: usize,
}

impl Pool {
    pub(crate) fn new(limit: usize) -> Self {
        Self { fair: FairSpillPool::new(limit), floor: limit / 16 }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fair.fmt(f)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        self.fair.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.fair.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.fair.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let floor = if reservation.consumer().can_spill() { self.floor } else { 2 * self.floor };
        if reservation.size().saturating_add(additional) > floor {
            return self.fair.try_grow(reservation, additional);
        }
        self.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.fair.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.fair.memory_limit()
    }
}
