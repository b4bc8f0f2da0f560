//! The time and new ids.
//!
//! Storage code takes both from here, and not from the system. A simulation can then take them over for its thread, so
//! that a run replays exactly from its seed.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

/// Where a simulated clock starts: the first moment of 2030.
const SIMULATED_START: i64 = 1_893_456_000_000_000;

thread_local! {
    /// When the simulation began, its seed, and how many ids it has drawn.
    static SIMULATION: Cell<Option<(Instant, u64, u64)>> = const { Cell::new(None) };
}

/// From now on this thread's time is tokio's, which a test can pause, and its ids follow from the seed.
pub fn simulate(seed: u64) {
    SIMULATION.set(Some((Instant::now(), seed, 0)));
}

/// Microseconds since 1970. This is a wall clock, which unlike a monotonic one runs while the machine sleeps.
pub fn now_micros() -> i64 {
    match SIMULATION.get() {
        Some((start, ..)) => SIMULATED_START + start.elapsed().as_micros() as i64,
        None => chrono::Utc::now().timestamp_micros(),
    }
}

/// Milliseconds since 1970, the unit of times in a Delta log.
pub fn now_millis() -> i64 {
    now_micros() / 1000
}

/// The moment so long ago, in the same unit.
pub fn millis_ago(age: Duration) -> i64 {
    now_millis().saturating_sub(i64::try_from(age.as_millis()).unwrap_or(i64::MAX))
}

/// A random UUID, or under [`simulate`] the next one that follows from the seed.
pub fn new_id() -> Uuid {
    let Some((start, seed, drawn)) = SIMULATION.get() else { return Uuid::new_v4() };
    SIMULATION.set(Some((start, seed, drawn + 1)));
    let mut hasher = DefaultHasher::new();
    (seed, drawn).hash(&mut hasher);
    Uuid::from_u64_pair(hasher.finish(), drawn)
}
