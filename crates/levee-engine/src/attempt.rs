//! One run of a statement within a transaction: bind it, authorize it, and execute it. The commit is the session's.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use levee_error::{Notice, Result, error};
use levee_pgcatalog::Backend;
use levee_plan::{Bound, Environment, Parameters, appends_literals, expected_tables};
use levee_query::{Executor, Interrupt, RowStream};
use levee_sql::{Dialect, Parsed};
use levee_txn::Transaction;

use crate::authorize::{authorize, changes_rows, discreet, reads_unseen};
use crate::connection::Client;
use crate::engine::Engine;
use crate::execute::execute;
use crate::holdings::Holdings;
use crate::outcome::Outcome;
use crate::settings::{Assignment, Settings};
use crate::write::Writer;

/// Up to this length, a text is parsed, and an INSERT of literals bound, in about the time that it takes to hand a
/// thread's sockets to another.
const MAX_QUICK_BYTES: usize = 4096;

/// Parses a client's text. A long one holds up no other connection.
pub(crate) fn parse(text: &str, dialect: &Dialect) -> Result<Vec<Parsed>> {
    let parse = || levee_sql::parse(text, dialect);
    if text.len() <= MAX_QUICK_BYTES { parse() } else { tokio::task::block_in_place(parse) }
}

pub(crate) struct Attempt<'a> {
    pub engine: &'a Arc<Engine>,
    pub transaction: &'a mut Transaction,
    pub settings: &'a Settings,
    pub notices: &'a mut Vec<Notice>,
    pub backend: &'a Backend,
    pub holdings: &'a Arc<Holdings>,
}

impl<'a> Attempt<'a> {
    /// Binds a statement that the user may run.
    pub(crate) async fn bind(mut self, parsed: &Parsed, parameters: Parameters) -> Result<Bound> {
        let connection = self.connection(parsed);
        shielded(&self.backend.interrupt, async { Ok(self.prepare(parsed, parameters, &connection).await?.0) }.boxed())
            .await
    }

    /// Runs a statement up to its commit. `client` has the rows of a COPY. Returns what it asks of the settings too.
    pub(crate) async fn run(
        mut self,
        parsed: &Parsed,
        parameters: Parameters,
        client: Option<RowStream<'_>>,
    ) -> Result<(Outcome, Vec<Assignment>)> {
        let interrupt = &self.backend.interrupt;
        let work = async {
            let connection = self.connection(parsed);
            let (bound, executor) = self.prepare(parsed, parameters, &connection).await?;
            let assignments = connection.assignments.get().cloned();
            let is_change = changes_rows(&bound.accesses);
            let writer = Writer {
                transaction: self.transaction,
                executor: &executor,
                connection: &connection,
                notices: self.notices,
            };
            let mut executed = execute(bound, writer, self.backend, client).await;
            if executed.is_ok()
                && let Err(broken) = self.transaction.check_keys().await
            {
                executed = Err(broken);
            }
            let outcome = match executed
                .map_err(|cause| discreet(cause, is_change && reads_unseen(self.transaction)))?
            {
                // What `set_config` asks for is known only once every row is.
                Outcome::Rows(rows) if assignments.is_some() => Outcome::Rows(rows.collected(&executor.memory).await?),
                other => other,
            };
            self.transaction.check_committable()?;
            Ok((outcome, assignments.map(|asked| asked.lock().clone()).unwrap_or_default()))
        };
        shielded(interrupt, work.boxed()).await
    }

    fn connection(&self, parsed: &Parsed) -> Client<'a> {
        Client::new(self.engine, self.settings, self.holdings, parsed.dialect)
    }

    async fn prepare(
        &mut self,
        parsed: &Parsed,
        parameters: Parameters,
        connection: &Client<'_>,
    ) -> Result<(Bound, Executor)> {
        self.transaction.implicit_schema = self.settings.implicit_schema();
        let expected = expected_tables(&parsed.statement, connection, self.transaction);
        self.transaction.refresh_names(&expected).await?;

        let (executor, earlier_notices) =
            (self.engine.runtime.executor(self.settings.zone(), self.backend.interrupt.clone()), self.notices.len());
        let environment = Environment {
            connection,
            warehouse: &self.engine.warehouse,
            transaction: self.transaction,
            executor: &executor,
            notices: self.notices,
        };
        let bind = || levee_plan::bind(&parsed.statement, environment, parameters);
        let is_quick = parsed.text.len() <= MAX_QUICK_BYTES && appends_literals(&parsed.statement);
        let bound = if is_quick { bind() } else { tokio::task::block_in_place(bind) }?;

        let allowed = authorize(self.transaction, &bound.accesses);
        allowed.inspect_err(|_| self.notices.truncate(earlier_notices))?;
        Ok((bound, executor))
    }
}

/// Lets work be cancelled, and keeps a panic in a library from taking the connection with it.
/// The work is boxed, since it is large and each wrapper would copy it.
async fn shielded<T>(interrupt: &Interrupt, work: BoxFuture<'_, Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(interrupt.guard(work)).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(error!(Internal, "The statement hit a fault in Levee; the server's log has more.")))
}
