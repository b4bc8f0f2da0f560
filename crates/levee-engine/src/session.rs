//! One connection's state, and the transaction that each of its statements runs in.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::ArrayRef;
use futures::FutureExt;
use levee_catalog::{Scope, Transaction};
use levee_exec::RowStream;
use levee_rows::Zone;
use levee_schema::{Class, DataType, Error, Field, Notice, Result, error, refuse};
use levee_sql::{Control, Maintenance, Parsed, Statement};

use crate::bind::Parameters;
use crate::context::Context;
use crate::cursor::Cursor;
use crate::settings::{REPORTED, Settings};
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

/// A transaction of more than one statement.
pub(crate) struct Block {
    pub transaction: Transaction,
    /// Whether BEGIN opened it. Otherwise it ends with the client's message or batch.
    pub explicit: bool,
    pub read_only: bool,
    pub failed: bool,
    pub savepoints: Vec<(String, Transaction)>,
    pub cursors: HashMap<String, Cursor>,
    /// The settings that SET LOCAL changed, each with the values from before.
    pub locals: Vec<(String, Settings)>,
}

pub struct Session {
    engine: Arc<Engine>,
    pub(crate) settings: Settings,
    /// What RESET goes back to.
    pub(crate) initial: Settings,
    pub(crate) block: Option<Block>,
    pub(crate) notices: Vec<Notice>,
    interrupt: Interrupt,
}

impl Session {
    pub async fn open(engine: Arc<Engine>, user: &str, database: &str, options: &[(String, String)]) -> Result<Self> {
        let names = engine.warehouse.names().await?;
        let catalog = names.catalog(database).or_else(|missing| match database {
            "postgres" => names.catalog("main"),
            _ => Err(missing.with_hint("Connect to the database `main`.")),
        })?;
        let mut settings = Settings::new(user, catalog);
        options.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(Self {
            engine,
            initial: settings.clone(),
            settings,
            block: None,
            notices: Vec::new(),
            interrupt: Interrupt::default(),
        })
    }

    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    /// Starts the clock of `statement_timeout`, and forgets any earlier cancel request.
    pub fn arm(&self) {
        self.interrupt.arm(self.settings.statement_timeout());
    }

    /// Lets a suspended result go on, unless its transaction has failed meanwhile.
    pub fn resume(&self) -> Result<()> {
        self.arm();
        if self.status() == Status::Failed { Err(failed_earlier()) } else { Ok(()) }
    }

    pub fn zone(&self) -> Zone {
        self.settings.zone()
    }

    pub fn reported_settings(&self) -> Vec<(&'static str, String)> {
        REPORTED.iter().map(|name| (*name, self.settings.get(name).unwrap_or_default().to_owned())).collect()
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
            _ => drop(self.end_block()),
        }
    }

    /// Commits the implicit transaction, if there is one.
    pub async fn sync(&mut self) -> Result<()> {
        match &self.block {
            Some(block) if !block.explicit => self.commit_block().await,
            _ => Ok(()),
        }
    }

    pub async fn execute(&mut self, parsed: &Parsed, parameters: &[ArrayRef], sequence: Sequence) -> Result<Outcome> {
        self.admit(&parsed.statement)?;
        if let Statement::Control(control) = &parsed.statement {
            return self.control(control).await;
        }
        self.notices.extend(parsed.notices.iter().cloned());
        let parameters = Parameters::Bound(parameters.to_vec());
        if self.block.is_none() && sequence == Sequence::Last {
            if matches!(parsed.statement, Statement::Declare { .. }) {
                refuse!(NoActiveTransaction, "A cursor exists only after BEGIN.");
            }
            return self.execute_alone(&parsed.statement, &parameters).await;
        }
        if let Statement::Maintain { task, .. } = &parsed.statement
            && matches!(**task, Maintenance::Vacuum { .. } | Maintenance::Restore(_))
        {
            refuse!(ActiveTransaction, "VACUUM and RESTORE cannot run inside a transaction.");
        }
        let interrupt = self.interrupt();
        let outcome = shielded(&interrupt, self.in_block(parameters).run(&parsed.statement)).await?;
        if sequence == Sequence::Last && writes(&parsed.statement) {
            self.sync().await?;
        }
        match (&parsed.statement, outcome) {
            (Statement::Declare { cursor, .. }, Outcome::Rows(rows)) => self.declare(cursor, rows),
            (_, outcome) => Ok(outcome),
        }
    }

    /// The columns that a `COPY … FROM STDIN` expects.
    pub async fn copy_columns(&mut self, parsed: &Parsed) -> Result<Vec<Field>> {
        self.admit(&parsed.statement)?;
        self.in_block(Parameters::Bound(Vec::new())).copy_columns(&parsed.statement).await
    }

    /// Writes the rows of that COPY, and returns how many there were.
    pub async fn copy_in(&mut self, parsed: &Parsed, rows: RowStream<'_>, sequence: Sequence) -> Result<u64> {
        let interrupt = self.interrupt();
        let count =
            shielded(&interrupt, self.in_block(Parameters::Bound(Vec::new())).copy_in(&parsed.statement, rows)).await?;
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
        let (mut transaction, mut notices) = (open.unwrap_or_else(|| self.begin(Scope::Statement)), Vec::new());
        let parameters = Parameters::Declared(declared);
        let mut context =
            Context::new(&self.engine, &mut transaction, &self.settings, &mut notices, &self.interrupt, parameters);
        let columns = shielded(&self.interrupt, context.result_columns(statement)).await?;
        Ok((context.binder.parameter_types(), columns))
    }

    fn admit(&self, statement: &Statement) -> Result<()> {
        let Some(block) = &self.block else { return Ok(()) };
        let recovers =
            matches!(statement, Statement::Control(Control::Commit | Control::Rollback | Control::RollbackTo(_)));
        if block.failed && !recovers {
            return Err(failed_earlier());
        }
        if block.read_only && writes(statement) {
            refuse!(ReadOnlyTransaction, "This transaction is READ ONLY.");
        }
        Ok(())
    }

    async fn execute_alone(&mut self, statement: &Statement, parameters: &Parameters) -> Result<Outcome> {
        let (mut attempt, earlier_notices) = (1, self.notices.len());
        loop {
            let mut transaction = self.begin(Scope::Statement);
            let mut context = Context::new(
                &self.engine,
                &mut transaction,
                &self.settings,
                &mut self.notices,
                &self.interrupt,
                parameters.clone(),
            );
            let outcome = shielded(&self.interrupt, context.run(statement)).await?;
            drop(context);
            let Err(lost) = self.commit(transaction).await else { return Ok(outcome) };
            self.notices.truncate(earlier_notices);
            if attempt == MAX_ATTEMPTS || !self.may_retry(statement, &lost) {
                return Err(lost);
            }
            attempt += 1;
            // The clock's own jitter keeps rivals from waking together.
            let jitter = std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.subsec_micros() % 5000);
            tokio::time::sleep(Duration::from_micros((jitter * attempt).into())).await;
        }
    }

    fn may_retry(&self, statement: &Statement, lost: &Error) -> bool {
        match lost.class {
            Class::ConcurrentAppend | Class::ConcurrentDeleteRead | Class::ConcurrentDeleteDelete => true,
            // Run again, these see the name that the winner made or dropped.
            Class::ProtocolChanged if matches!(statement, Statement::CreateTable(_)) => true,
            Class::ProtocolChanged | Class::MetadataChanged => {
                matches!(statement, Statement::Naming(_)) || self.settings.retries_on_schema_change()
            }
            _ => false,
        }
    }

    fn begin(&self, scope: Scope) -> Transaction {
        Transaction::new(self.engine.warehouse.clone(), &self.settings.user, scope)
    }

    pub(crate) fn open_block(&mut self) -> &mut Block {
        let transaction = self.begin(Scope::Block);
        self.block.get_or_insert_with(|| Block::new(transaction))
    }

    fn in_block(&mut self, parameters: Parameters) -> Context<'_> {
        let transaction = self.begin(Scope::Block);
        let block = self.block.get_or_insert_with(|| Block::new(transaction));
        Context::new(
            &self.engine,
            &mut block.transaction,
            &self.settings,
            &mut self.notices,
            &self.interrupt,
            parameters,
        )
    }

    pub(crate) fn end_block(&mut self) -> Option<Transaction> {
        let block = self.block.take()?;
        for (name, before) in block.locals.iter().rev() {
            self.settings.restore(name, before).ok();
        }
        Some(block.transaction)
    }

    pub(crate) async fn commit_block(&mut self) -> Result<()> {
        match self.end_block() {
            Some(transaction) => self.commit(transaction).await,
            None => Ok(()),
        }
    }

    async fn commit(&self, transaction: Transaction) -> Result<()> {
        if let Some(table) = transaction.commit().await? {
            self.engine.compactor.consider(table);
        }
        Ok(())
    }

    pub(crate) async fn names(&mut self) -> Result<levee_catalog::Names> {
        let transaction = &mut self.open_block().transaction;
        transaction.refresh_names().await.map(|()| transaction.names().clone())
    }
}

impl Block {
    fn new(transaction: Transaction) -> Self {
        Self {
            transaction,
            explicit: false,
            read_only: false,
            failed: false,
            savepoints: Vec::new(),
            cursors: HashMap::new(),
            locals: Vec::new(),
        }
    }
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
async fn shielded<T>(interrupt: &Interrupt, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(interrupt.guard(work)).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(error!(Internal, "The statement hit a fault in Levee; the server's log has more.")))
}
