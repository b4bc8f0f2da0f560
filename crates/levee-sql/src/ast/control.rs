//! These statements act on the connection that sends them. They open and end its transactions, change its settings and
//! move its cursors.

use levee_schema::Isolation;

use super::{Level, Name};

/// The modes that BEGIN or SET TRANSACTION names. One that it leaves out is `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Modes {
    /// `ISOLATION LEVEL …`. Every level below SERIALIZABLE is read as [`Isolation::WriteSerializable`].
    pub isolation: Option<Isolation>,
    /// True for `READ ONLY`, and false for `READ WRITE`.
    pub read_only: Option<bool>,
}

/// A statement about the connection: its transaction, its settings, its cursors or its prepared statements.
#[derive(Clone, Debug)]
pub enum Control {
    /// `BEGIN` or `START TRANSACTION`.
    Begin(Modes),
    /// `SET TRANSACTION mode, …`, for the transaction that is open.
    SetTransaction(Modes),
    /// `SET SESSION CHARACTERISTICS AS TRANSACTION mode, …`, for the transactions to come.
    SetDefaultModes(Modes),
    /// `SET CONSTRAINTS {ALL | name, …} {DEFERRED | IMMEDIATE}`
    SetConstraints {
        /// Empty for ALL.
        names: Vec<String>,
        /// Whether they are checked at the commit.
        is_deferred: bool,
    },
    /// `COMMIT` or `END`.
    Commit,
    /// `ROLLBACK` or `ABORT`.
    Rollback,
    /// `SAVEPOINT name`. Here and in the next two variants, the name's case is folded.
    Savepoint(String),
    /// `RELEASE [SAVEPOINT] name`
    Release(String),
    /// `ROLLBACK TO [SAVEPOINT] name`
    RollbackTo(String),
    /// `SET [SESSION | LOCAL] name {= | TO} {value, … | DEFAULT}`
    Set {
        /// The setting. A phrase such as `TIME ZONE` arrives as the setting's name, `TimeZone`.
        name: String,
        /// The values, joined by commas. `None` stands for DEFAULT, which resets the setting.
        value: Option<String>,
        /// `LOCAL`: the value lasts only until the transaction ends.
        local: bool,
    },
    /// `RESET name`, or `RESET ALL` if there is no name.
    Reset(Option<String>),
    /// `SHOW name`, or `SHOW ALL` if there is no name. `SET name` without a value means the same as `SHOW name`.
    Show(Option<String>),
    /// `USE [CATALOG | SCHEMA] name`
    Use {
        /// Whether a catalog or a schema is named. Without a keyword it is a schema.
        level: Level,
        /// Where unqualified names are looked up from now on.
        name: Name,
    },
    /// `FETCH [FORWARD] [n | ALL] [FROM] cursor`
    Fetch {
        /// The name that DECLARE gave.
        cursor: String,
        /// The most rows to return: 1 if no number is written, and `u64::MAX` for ALL.
        rows: u64,
    },
    /// `MOVE [FORWARD] [n | ALL] [FROM] cursor`
    Move {
        /// The name that DECLARE gave.
        cursor: String,
        /// The most rows to skip: 1 if no number is written, and `u64::MAX` for ALL.
        rows: u64,
    },
    /// `CLOSE cursor`, or `CLOSE ALL` if there is no name.
    Close(Option<String>),
    /// `DEALLOCATE [PREPARE] name`, or `DEALLOCATE ALL` if there is no name.
    Deallocate(Option<String>),
    /// `DISCARD ALL`
    DiscardAll,
    /// `DISCARD {TEMP | TEMPORARY}`
    DiscardTemporary,
    /// `DISCARD SEQUENCES`, after which `currval` knows none.
    DiscardSequences,
    /// A statement such as `UNLISTEN *` or `RESET ROLE`, which takes back something that no connection to Levee can
    /// have. Connection pools send these. The string is the command tag to answer with.
    Undo(&'static str),
}
