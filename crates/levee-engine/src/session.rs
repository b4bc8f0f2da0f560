//! One connection's state.

use std::sync::Arc;

use levee_catalog::User;
use levee_error::{Error, Notice, Result, error};
use levee_pgcatalog::{Backend, Ending, Peer, Registration};
use levee_query::Interrupt;
use levee_schema::Field;
use levee_sql::{Dialect, Parsed};
use levee_txn::{LockScope, TemporaryTables};
use levee_values::Zone;

use crate::attempt::parse;
use crate::block::Block;
use crate::cursor::Cursors;
use crate::engine::Engine;
use crate::holdings::Holdings;
use crate::settings::{DIALECT, REPORTED, Settings};

/// Where a connection stands between statements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// No BEGIN is open.
    Idle,
    /// One is.
    InTransaction,
    /// One is, and a statement after it has failed.
    Failed,
}

/// A connection's settings, transaction, temporary tables and cursors.
pub struct Session {
    pub(crate) engine: Arc<Engine>,
    pub(crate) settings: Settings,
    /// What RESET goes back to.
    pub(crate) initial: Settings,
    /// The settings as the client last heard them.
    reported: Option<Settings>,
    pub(crate) block: Option<Block>,
    pub(crate) temporary: TemporaryTables,
    pub(crate) cursors: Cursors,
    pub(crate) notices: Vec<Notice>,
    pub(crate) holdings: Arc<Holdings>,
    pub(crate) registration: Registration,
}

impl Session {
    /// Starts a session in a catalog, with the settings of the start-up message. Fails if either is unknown.
    pub async fn open(
        engine: Arc<Engine>,
        user: User,
        peer: Peer,
        database: &str,
        options: &[(String, String)],
    ) -> Result<Self> {
        let names = engine.warehouse.names().await?;
        let catalog = names.catalog(database).or_else(|missing| match database {
            "postgres" => names.catalog("main"),
            _ => Err(missing.with_hint("Connect to the database `main`.")),
        })?;
        let mut settings = Settings::new(user, catalog);
        if engine.dialect != settings.dialect() {
            settings.set(DIALECT, engine.dialect.name)?;
        }
        options.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        let registration = engine.backends.register(settings.user.clone(), peer);
        let (pid, interrupt) = (registration.backend.pid, registration.backend.interrupt.clone());
        Ok(Self {
            holdings: Arc::new(Holdings {
                pid,
                interrupt,
                locks: engine.warehouse.locks()?,
                numbers: Default::default(),
            }),
            registration,
            engine,
            initial: settings.clone(),
            reported: None,
            settings,
            block: None,
            temporary: TemporaryTables::default(),
            cursors: Cursors::default(),
            notices: Vec::new(),
        })
    }

    /// The dialect that its next statement is read in.
    pub fn dialect(&self) -> Dialect {
        self.settings.dialect()
    }

    /// Parses a client's message.
    pub fn parse(&self, text: &str) -> Result<Vec<Parsed>> {
        parse(text, &self.dialect()).inspect_err(|_| self.backend().start_statement(&levee_sql::Shown::of(text, true)))
    }

    /// Puts the statement that was last started in the server's history.
    pub fn end_statement(&self, ending: Ending) {
        self.registration.end_statement(ending);
    }

    /// The connection as `pg_stat_activity` lists it.
    pub fn backend(&self) -> &Arc<Backend> {
        &self.registration.backend
    }

    /// Stops the statement that is running.
    pub fn interrupt(&self) -> Interrupt {
        self.backend().interrupt.clone()
    }

    /// Starts the clock of `statement_timeout`, and forgets any earlier cancel request.
    pub fn start(&self, parsed: &Parsed) {
        self.backend().interrupt.arm(self.settings.statement_timeout());
        self.backend().start_statement(&parsed.shown);
    }

    /// Takes note that the client has the turn.
    pub fn rest(&self) -> Status {
        let state = match self.status() {
            Status::Idle => "idle",
            Status::InTransaction => "idle in transaction",
            Status::Failed => "idle in transaction (aborted)",
        };
        self.backend().rest(state, &self.settings.catalog, self.settings.value("application_name"));
        self.status()
    }

    /// Lets a suspended result go on, unless its transaction has failed meanwhile.
    pub fn resume(&self, parsed: &Parsed) -> Result<()> {
        self.backend().interrupt.rearm(self.settings.statement_timeout());
        self.backend().start_statement(&parsed.shown);
        if self.status() == Status::Failed { Err(failed_earlier()) } else { Ok(()) }
    }

    /// The time zone in which its timestamps are read and shown.
    pub fn zone(&self) -> Zone {
        self.settings.zone()
    }

    /// The columns that a FETCH gives. Fails if there is no such cursor.
    pub fn cursor_columns(&self, name: &str) -> Result<Vec<Field>> {
        self.cursors.columns(name)
    }

    /// The settings that the client is to be told of, and has not been.
    pub fn take_reports(&mut self) -> Vec<(&'static str, String)> {
        if self.reported.as_ref().is_some_and(|told| told.has_values_of(&self.settings)) {
            return Vec::new();
        }
        let told = self.reported.replace(self.settings.clone());
        let news = REPORTED
            .iter()
            .filter(|name| told.as_ref().is_none_or(|told| told.value(name) != self.settings.value(name)));
        news.map(|name| (*name, self.settings.value(name).to_owned())).collect()
    }

    /// Adds notices that belong before those of the last statement.
    pub fn notify_first(&mut self, notices: Vec<Notice>) {
        self.notices.splice(..0, notices);
    }

    /// The notices that the client is to be sent.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.notices.drain(..).filter(|notice| self.settings.shows(notice.severity)).collect()
    }

    /// Whether a transaction is open.
    pub fn status(&self) -> Status {
        match &self.block {
            Some(Block { failed: true, .. }) => Status::Failed,
            Some(Block { explicit: true, .. }) => Status::InTransaction,
            _ => Status::Idle,
        }
    }

    /// Takes note that the client was sent an error: an implicit transaction ends, and an explicit one is doomed.
    pub fn fail(&mut self) {
        match &mut self.block {
            Some(block) if block.explicit => block.failed = true,
            _ => self.roll_back_block(),
        }
    }

    /// Commits the implicit transaction, if there is one, and releases the locks of any that has ended.
    pub async fn sync(&mut self) -> Result<()> {
        let committed = match &self.block {
            Some(block) if !block.explicit => self.commit_block().await,
            _ => Ok(()),
        };
        if self.block.is_none() {
            self.holdings.locks.give_up(LockScope::Transaction);
        }
        if let Err(cause) = self.holdings.locks.release_unwanted().await {
            tracing::warn!(%cause, "an advisory lock is held until its lease runs out");
        }
        committed
    }

    pub(crate) async fn names(&mut self) -> Result<levee_catalog::Names> {
        let transaction = &mut self.open_block().transaction;
        transaction.refresh_names(&[]).await.map(|()| transaction.names().clone())
    }
}

pub(crate) fn failed_earlier() -> Error {
    error!(FailedTransaction, "An earlier statement of this transaction failed.").with_hint("ROLLBACK")
}
