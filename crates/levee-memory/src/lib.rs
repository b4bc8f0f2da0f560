//! The server's memory limit, as one budget from which caches and statements draw.
//!
//! ```text
//! ├──── caches ────┤├── turn ──┤├── turn ──┼ borrowed ┤├ idle ┤├──── free ────┤
//! ```
//!
//! A cache says what it holds with a [`Cached`], and evicts while the caches together are [over their
//! part](Budget::cache_excess). A statement has a [`Share`], from which its operators, writers and results take
//! [`Reservation`]s.
//!
//! Decoded columns are cached in what is free, and give way as soon as a statement wants it.
//!
//! A statement that handles little never waits. Any other waits for a *turn*, which sets aside enough memory to finish
//! by spilling. It may borrow more while that is free and nobody waits. So many large statements at once run a few at a
//! time, and do not starve each other into failing.

mod budget;
mod cached;
mod share;

pub use budget::{BUDGET, Budget, CORES, out_of_memory};
pub use cached::Cached;
pub use share::{Reservation, Share};
