//! One connection's state, and the transaction that each of its statements runs in.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::ArrayRef;
use futures::FutureExt;
use futures::future::BoxFuture;
use levee_catalog::User;
use levee_error::{Class, Error, Notice, Result, error, refuse};
use levee_pgcatalog::{Backend, Peer, Registration};
use levee_query::RowStream;
use levee_schema::{DataType, Field};
use levee_sql::{Control, Maintenance, Parsed, Statement};
use levee_txn::{TemporaryTables, TransactionScope};
use levee_values::Zone;

use crate::bind::Parameters;
use crate::block::Block;
use crate::context::Context;
use crate::cursor::Cursor;
use crate::settings::{Assignment, REPORTED, Settings};
use crate::{Description, Engine, Interrupt, Outcome};

/// How often a statement on its own is run again after it lost a race.
const MAX_ATTEMPTS: u32 = 30;

/// Whether more statements of the same implicit transaction may follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequence {
    More,
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Idle,
    InTransaction,
    Failed,
}

pub struct Session {
    pub(crate) engine: Arc<Engine>,
    pub(crate) settings: Settings,
    /// What RESET goes back to.
    pub(crate) initial: Settings,
    /// The settings as the client last heard them.
    reported: Option<Settings>,
    pub(crate) block: Option<Block>,
    pub(crate) temporary: TemporaryTables,
    pub(crate) cursors: HashMap<String, Cursor>,
    pub(crate) notices: Vec<Notice>,
    registration: Registration,
}

/// A statement as the client wants it run.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub parsed: &'a Parsed,
    pub parameters: &'a [ArrayRef],
    /// What the client was told of it, if it was prepared.
    pub described: Option<&'a Description>,
    pub sequence: Sequence,
}

impl Session {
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
        options.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(Self {
            registration: engine.backends.register(&settings.user.name, peer),
            engine,
            initial: settings.clone(),
            reported: None,
            settings,
            block: None,
            temporary: TemporaryTables::default(),
            cursors: HashMap::new(),
            notices: Vec::new(),
        })
    }

    pub fn backend(&self) -> &Arc<Backend> {
        &self.registration.backend
    }

    pub fn interrupt(&self) -> Interrupt {
        self.backend().interrupt.clone()
    }

    /// Starts the clock of `statement_timeout`, and forgets any earlier cancel request.
    pub fn start(&self, parsed: &Parsed) {
        self.backend().interrupt.arm(self.settings.statement_timeout());
        self.backend().start_statement(&parsed.text);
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
        self.backend().start_statement(&parsed.text);
        if self.status() == Status::Failed { Err(failed_earlier()) } else { Ok(()) }
    }

    pub fn zone(&self) -> Zone {
        self.settings.zone()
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

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.notices.drain(..).filter(|notice| self.settings.shows(notice.severity)).collect()
    }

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

    /// Commits the implicit transaction, if there is one.
    pub async fn sync(&mut self) -> Result<()> {
        match &self.block {
            Some(block) if !block.explicit => self.commit_block().await,
            _ => Ok(()),
        }
    }

    pub async fn execute(&mut self, request: Request<'_>) -> Result<Outcome> {
        let statement = &request.parsed.statement;
        self.admit(statement)?;
        if let Statement::Control(control) = statement {
            let outcome = self.control(control).await?;
            return request.described.map_or(Ok(()), |described| described.check(&outcome)).map(|()| outcome);
        }
        self.notices.extend(request.parsed.notices.iter().cloned());
        let alone = self.block.is_none() && request.sequence == Sequence::Last;
        match statement {
            Statement::Declare { hold: false, .. } if alone => {
                refuse!(NoActiveTransaction, "A cursor exists only after BEGIN.")
            }
            Statement::Declare { .. } => {}
            _ if alone => return self.execute_alone(request).await,
            Statement::Maintain { task, .. }
                if matches!(**task, Maintenance::Vacuum { .. } | Maintenance::Restore(_)) =>
            {
                refuse!(ActiveTransaction, "VACUUM and RESTORE cannot run inside a transaction.")
            }
            _ => {}
        }
        let (outcome, assignments) =
            attempt(self.in_block(Parameters::Bound(request.parameters.to_vec()))?, request).await?;
        assignments.into_iter().try_for_each(|assignment| self.assign(assignment))?;
        if request.sequence == Sequence::Last && writes(statement) {
            self.sync().await?;
        }
        match (statement, outcome) {
            (Statement::Declare { cursor, hold, .. }, Outcome::Rows(rows)) => self.declare(cursor, *hold, rows),
            (_, outcome) => Ok(outcome),
        }
    }

    /// The columns that a `COPY … FROM STDIN` expects.
    pub async fn copy_columns(&mut self, parsed: &Parsed) -> Result<Vec<Field>> {
        self.admit(&parsed.statement)?;
        self.in_block(Parameters::Bound(Vec::new()))?.copy_columns(&parsed.statement).await
    }

    /// Writes the rows of that COPY, and returns how many there were.
    pub async fn copy_in(&mut self, parsed: &Parsed, rows: RowStream<'_>, sequence: Sequence) -> Result<u64> {
        let interrupt = self.interrupt();
        let count = shielded(
            &interrupt,
            Box::pin(self.in_block(Parameters::Bound(Vec::new()))?.copy_in(&parsed.statement, rows)),
        )
        .await?;
        if sequence == Sequence::Last {
            self.sync().await?;
        }
        Ok(count)
    }

    /// Works out the types of a statement's undeclared parameters and of its result. It pins and changes nothing.
    pub async fn describe(&mut self, parsed: &Parsed, mut declared: Vec<Option<DataType>>) -> Result<Description> {
        self.admit(&parsed.statement)?;
        declared.resize(declared.len().max(parsed.parameters), None);
        if declared.contains(&None) {
            let inferred = self.rehearse(&parsed.statement, declared).await?.0;
            declared = inferred.into_iter().map(|inferred| inferred.or(Some(DataType::String))).collect();
        }
        let (parameters, columns) = self.rehearse(&parsed.statement, declared).await?;
        Ok(Description { parameters: parameters.into_iter().flatten().collect(), columns })
    }

    async fn rehearse(
        &mut self,
        statement: &Statement,
        declared: Vec<Option<DataType>>,
    ) -> Result<(Vec<Option<DataType>>, Option<Vec<Field>>)> {
        if let Statement::Control(control) = statement {
            return Ok((declared, self.control_columns(control)?));
        }
        let open = self.block.as_ref().map(|block| block.transaction.clone());
        let (mut transaction, mut notices) =
            (open.unwrap_or_else(|| self.begin(TransactionScope::Statement)), Vec::new());
        let parameters = Parameters::Declared(declared);
        let mut context =
            Context::new(&self.engine, &mut transaction, &self.settings, &mut notices, self.backend(), parameters);
        let columns = shielded(&self.interrupt(), Box::pin(context.result_columns(statement))).await?;
        Ok((context.binder.parameter_types(), columns))
    }

    fn admit(&self, statement: &Statement) -> Result<()> {
        let recovers =
            matches!(statement, Statement::Control(Control::Commit | Control::Rollback | Control::RollbackTo(_)));
        if self.status() == Status::Failed && !recovers {
            return Err(failed_earlier());
        }
        if self.settings.is_read_only() && writes(statement) {
            refuse!(ReadOnlyTransaction, "This transaction is READ ONLY.");
        }
        Ok(())
    }

    async fn execute_alone(&mut self, request: Request<'_>) -> Result<Outcome> {
        let (mut attempts, earlier_notices) = (1, self.notices.len());
        if crate::write::appends_literals(&request.parsed.statement) {
            match self.attempt_alone(request, true).await {
                Err(cause) if !matches!(cause.class, Class::CommitUnknown | Class::Storage | Class::Cancelled) => {}
                settled => return settled,
            }
            self.notices.truncate(earlier_notices);
        }
        loop {
            let lost = match self.attempt_alone(request, false).await {
                Err(lost) if lost.class.sqlstate() == "40001" => lost,
                settled => return settled,
            };
            self.notices.truncate(earlier_notices);
            if attempts == MAX_ATTEMPTS || !self.may_retry(&request.parsed.statement, &lost) {
                return Err(lost);
            }
            attempts += 1;
            // The clock's own jitter keeps rivals from waking together.
            let jitter = std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.subsec_micros() % 5000);
            tokio::time::sleep(Duration::from_micros((jitter * attempts).into())).await;
        }
    }

    async fn attempt_alone(&mut self, request: Request<'_>, skips_probe: bool) -> Result<Outcome> {
        let (mut transaction, parameters) =
            (self.begin(TransactionScope::Statement), Parameters::Bound(request.parameters.to_vec()));
        transaction.skips_probe = skips_probe;
        let backend = &self.registration.backend;
        let context =
            Context::new(&self.engine, &mut transaction, &self.settings, &mut self.notices, backend, parameters);
        let (outcome, assignments) = attempt(context, request).await?;
        self.commit(transaction).await?;
        assignments.into_iter().try_for_each(|assignment| self.assign(assignment)).map(|()| outcome)
    }

    fn may_retry(&self, statement: &Statement, lost: &Error) -> bool {
        match lost.class {
            Class::ConcurrentAppend | Class::ConcurrentDeleteRead | Class::ConcurrentDeleteDelete => true,
            // Run again, these see the name that the winner made or dropped.
            Class::ProtocolChanged if matches!(statement, Statement::CreateTable(_) | Statement::CreateView(_)) => true,
            Class::ProtocolChanged | Class::MetadataChanged => {
                matches!(statement, Statement::Naming(_) | Statement::CreateView(_))
                    || self.settings.retries_on_schema_change()
            }
            _ => false,
        }
    }

    fn in_block(&mut self, parameters: Parameters) -> Result<Context<'_>> {
        self.open_block();
        let Some(Block { transaction, .. }) = &mut self.block else { refuse!(Internal, "No transaction is open.") };
        Ok(Context::new(
            &self.engine,
            transaction,
            &self.settings,
            &mut self.notices,
            &self.registration.backend,
            parameters,
        ))
    }

    pub(crate) async fn names(&mut self) -> Result<levee_catalog::Names> {
        let transaction = &mut self.open_block().transaction;
        transaction.refresh_names(&[]).await.map(|()| transaction.names().clone())
    }
}

/// Runs a statement up to its commit. Returns what it asks of the settings too.
async fn attempt(mut context: Context<'_>, request: Request<'_>) -> Result<(Outcome, Vec<Assignment>)> {
    let outcome =
        shielded(&context.executor.interrupt.clone(), Box::pin(context.run(&request.parsed.statement))).await?;
    request.described.map_or(Ok(()), |described| described.check(&outcome))?;
    Ok((outcome, context.assignments.map(|asked| asked.lock().clone()).unwrap_or_default()))
}

fn failed_earlier() -> Error {
    error!(FailedTransaction, "An earlier statement of this transaction failed.").with_hint("ROLLBACK")
}

fn writes(statement: &Statement) -> bool {
    use Statement::*;
    !matches!(
        statement,
        Query(_) | Declare { .. } | Explain { .. } | ExplainSchema(_) | CopyTo { .. } | Inspect(_) | Control(_)
    )
}

/// Lets work be cancelled, and keeps a panic in a library from taking the connection with it.
/// The work is boxed, since it is large and each wrapper would copy it.
async fn shielded<T>(interrupt: &Interrupt, work: BoxFuture<'_, Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(interrupt.guard(work)).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(error!(Internal, "The statement hit a fault in Levee; the server's log has more.")))
}
