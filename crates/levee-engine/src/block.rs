//! A transaction of more than one statement, with what a rollback must bring back.

use levee_txn::Transaction;

use crate::settings::Settings;

pub(crate) struct Block {
    pub transaction: Transaction,
    /// Whether BEGIN opened it. Otherwise it ends with the client's message or batch.
    pub explicit: bool,
    pub failed: bool,
    pub savepoints: Vec<Savepoint>,
    /// What a rollback goes back to.
    pub settings: Settings,
    /// The settings that SET LOCAL changed, each with the values from before.
    pub locals: Vec<(String, Settings)>,
}

pub(crate) struct Savepoint {
    pub name: String,
    pub transaction: Transaction,
    pub settings: Settings,
}
