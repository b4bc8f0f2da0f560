//! Running and describing a session's statements, each in the transaction that it belongs to.

use std::time::Duration;

use arrow::array::ArrayRef;
use levee_error::{Class, Error, Result, refuse};
use levee_plan::{Action, Input, Parameters, Work, appends_literals, fixed_columns};
use levee_query::RowStream;
use levee_schema::{DataType, Field};
use levee_sql::{Control, Parsed, Statement};
use levee_txn::TransactionScope;

use crate::attempt::Attempt;
use crate::block::Block;
use crate::outcome::{Description, Outcome};
use crate::session::{Session, Status, failed_earlier};
use crate::settings::Assignment;

/// How often a statement on its own is run again after it lost a race.
const MAX_ATTEMPTS: u32 = 30;

/// Whether more statements of the same implicit transaction follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequence {
    /// They do.
    More,
    /// The client wants this one's result before it says.
    Unknown,
    /// The statement ends it.
    Last,
}

/// A statement as the client wants it run.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The statement.
    pub parsed: &'a Parsed,
    /// The value of each parameter, as an array of one.
    pub parameters: &'a [ArrayRef],
    /// What the client was told of it, if it was prepared.
    pub described: Option<&'a Description>,
    /// Whether it is the last of its message or batch.
    pub sequence: Sequence,
}

impl Session {
    /// Runs a statement. If it ends its transaction, what it has written is durable when this returns.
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
            // These cannot be undone.
            _ if statement.is_administrative() => {
                if self.block.is_some() || request.sequence == Sequence::More {
                    refuse!(ActiveTransaction, "VACUUM, RESTORE and erasing cannot run inside a transaction.");
                }
                return self.execute_alone(request).await;
            }
            _ => {}
        }
        let (outcome, assignments) = attempt(self.in_block()?, request).await?;
        assignments.into_iter().try_for_each(|assignment| self.assign(assignment))?;
        if request.sequence == Sequence::Last && writes(statement) {
            self.sync().await?;
        }
        match (statement, outcome) {
            (Statement::Declare { cursor, hold, .. }, Outcome::Rows(rows)) => {
                let depth = self.block.as_ref().map_or(0, |block| block.savepoints.len());
                self.cursors.declare(cursor, *hold, depth, rows)
            }
            (_, outcome) => Ok(outcome),
        }
    }

    /// The columns that a `COPY … FROM STDIN` expects.
    pub async fn copy_columns(&mut self, parsed: &Parsed) -> Result<Vec<Field>> {
        self.admit(&parsed.statement)?;
        // It is bound again when the rows come, and that gives its notices.
        let attempt = Attempt { notices: &mut Vec::new(), ..self.in_block()? };
        match &attempt.bind(parsed, Parameters::Values(Vec::new())).await?.action {
            Action::Write(write, _)
                if let Work::Load(load) = &write.work
                    && let Input::Client(columns) = &load.input =>
            {
                Ok(columns.clone())
            }
            _ => refuse!(Internal, "This statement takes no rows from the client."),
        }
    }

    /// Writes the rows of that COPY, and returns its command tag.
    pub async fn copy_in(&mut self, parsed: &Parsed, rows: RowStream<'_>, sequence: Sequence) -> Result<String> {
        let (Outcome::Done(tag), _) = self.in_block()?.run(parsed, Parameters::Values(Vec::new()), Some(rows)).await?
        else {
            refuse!(Internal, "COPY FROM gave rows.")
        };
        if sequence == Sequence::Last {
            self.sync().await?;
        }
        Ok(tag)
    }

    /// Works out the types of a statement's undeclared parameters and of its result. It pins and changes nothing.
    pub async fn describe(&mut self, parsed: &Parsed, mut declared: Vec<Option<DataType>>) -> Result<Description> {
        self.admit(&parsed.statement)?;
        declared.resize(declared.len().max(parsed.parameters), None);
        if declared.contains(&None) && !matches!(parsed.statement, Statement::Control(_)) {
            declared = self.bind_dry(parsed, declared).await?.parameters;
        }
        let parameters: Vec<_> = declared.into_iter().map(|inferred| inferred.unwrap_or(DataType::String)).collect();
        let columns = match &parsed.statement {
            Statement::Control(control) => self.control_columns(control)?,
            Statement::CopyInto(copy) if copy.validation.is_none() => fixed_columns(&parsed.statement),
            Statement::Query(_) | Statement::Returning { .. } | Statement::CopyInto(_) | Statement::Partitions(_) => {
                self.bind_dry(parsed, parameters.iter().cloned().map(Some).collect()).await?.columns
            }
            other => fixed_columns(other),
        };
        Ok(Description { parameters, columns })
    }

    async fn bind_dry(&mut self, parsed: &Parsed, declared: Vec<Option<DataType>>) -> Result<levee_plan::Bound> {
        let mut transaction = self
            .block
            .as_ref()
            .map_or_else(|| self.begin(TransactionScope::Statement), |block| block.transaction.clone());
        let (engine, settings, notices, backend) =
            (&self.engine, &self.settings, &mut Vec::new(), &*self.registration.backend);
        Attempt { engine, transaction: &mut transaction, settings, notices, backend, holdings: &self.holdings }
            .bind(parsed, Parameters::Types(declared))
            .await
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

    /// Runs a statement as its own transaction, and again if it loses a race.
    ///
    /// An append of literals is first tried on the cached snapshot. Its commit finds out whether that was stale.
    async fn execute_alone(&mut self, request: Request<'_>) -> Result<Outcome> {
        let (mut attempts, earlier_notices) = (1, self.notices.len());
        if appends_literals(&request.parsed.statement) {
            match self.attempt_alone(request, true).await {
                Err(cause)
                    if !matches!(
                        cause.class,
                        Class::CommitUnknown | Class::Storage | Class::DiskFull | Class::Cancelled
                    ) => {}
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
        let mut transaction = self.begin(TransactionScope::Statement);
        transaction.skips_probe = skips_probe;
        let (engine, settings, notices, backend) =
            (&self.engine, &self.settings, &mut self.notices, &*self.registration.backend);
        let (outcome, assignments) = attempt(
            Attempt { engine, transaction: &mut transaction, settings, notices, backend, holdings: &self.holdings },
            request,
        )
        .await?;
        self.commit(transaction).await?;
        assignments.into_iter().try_for_each(|assignment| self.assign(assignment)).map(|()| outcome)
    }

    fn may_retry(&self, statement: &Statement, lost: &Error) -> bool {
        match lost.class {
            Class::ConcurrentAppend
            | Class::ConcurrentDeleteRead
            | Class::ConcurrentDeleteDelete
            | Class::ConcurrentKey => true,
            Class::ConcurrentTransaction => statement.is_idempotent(),
            // Run again, these see the name that the winner made or dropped.
            Class::ProtocolChanged
                if matches!(
                    statement,
                    Statement::CreateTable(_) | Statement::CreateView(_) | Statement::CreateFunction(_)
                ) =>
            {
                true
            }
            Class::ProtocolChanged if statement.has_quarantine() => true,
            Class::ProtocolChanged | Class::MetadataChanged => {
                matches!(
                    statement,
                    Statement::Naming(_)
                        | Statement::Access(_)
                        | Statement::CreateView(_)
                        | Statement::CreateFunction(_)
                ) || self.settings.retries_on_schema_change()
            }
            _ => false,
        }
    }

    fn in_block(&mut self) -> Result<Attempt<'_>> {
        self.open_block();
        let Some(Block { transaction, .. }) = &mut self.block else { refuse!(Internal, "No transaction is open.") };
        Ok(Attempt {
            engine: &self.engine,
            transaction,
            settings: &self.settings,
            notices: &mut self.notices,
            backend: &self.registration.backend,
            holdings: &self.holdings,
        })
    }
}

/// Runs a request up to its commit. Returns what it asks of the settings too.
async fn attempt(attempt: Attempt<'_>, request: Request<'_>) -> Result<(Outcome, Vec<Assignment>)> {
    let (outcome, assignments) =
        attempt.run(request.parsed, Parameters::Values(request.parameters.to_vec()), None).await?;
    request.described.map_or(Ok(()), |described| described.check(&outcome))?;
    Ok(match (&request.parsed.statement, outcome) {
        (Statement::CopyTo { options, .. }, Outcome::Rows(rows)) => (Outcome::Copy(rows, options.clone()), assignments),
        (_, outcome) => (outcome, assignments),
    })
}

fn writes(statement: &Statement) -> bool {
    use Statement::*;
    !matches!(
        statement,
        Query(_)
            | Declare { .. }
            | Explain { .. }
            | ExplainWrite(_)
            | ExplainSchema(_)
            | ExplainImpact(_)
            | CopyTo { .. }
            | Export { .. }
            | Inspect(_)
            | Partitions(_)
            | Lock { excludes_writers: false, .. }
            | Control(_)
    )
}
