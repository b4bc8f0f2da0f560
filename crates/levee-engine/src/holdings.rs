//! What a connection holds that no rollback takes away.

use std::collections::HashMap;

use levee_catalog::Oid;
use levee_query::Interrupt;
use levee_txn::Locks;
use parking_lot::Mutex;

/// It is shared with the functions that a statement calls.
#[derive(Debug)]
pub(crate) struct Holdings {
    /// The connection's process id.
    pub pid: i32,
    /// Stops the connection's statement while it waits.
    pub interrupt: Interrupt,
    pub locks: Locks,
    pub numbers: Mutex<Numbers>,
}

/// The values that a connection has last taken from sequences.
#[derive(Debug, Default)]
pub(crate) struct Numbers {
    pub by_sequence: HashMap<Oid, i64>,
    /// The sequence that it has last taken one from.
    pub last: Option<Oid>,
}
