//! The simple query protocol, and running one statement for either protocol.

use std::collections::VecDeque;

use levee_engine::{Outcome, Request, Rows, Sequence};
use levee_error::{Result, refuse};
use levee_metrics::METRICS;
use levee_pgtypes::Format;
use levee_pgtypes::types::type_oid;
use levee_sql::{Control, Statement, parse_again};
use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::response::EmptyQueryResponse;

use crate::connection::Connection;
use crate::portal::Sending;
use crate::results::row_description;

impl Connection<'_> {
    pub(crate) async fn simple_query(&mut self, text: &str) -> Result<()> {
        let mut statements = VecDeque::from(self.session.parse(text)?);
        if statements.is_empty() {
            return self.socket.send(Backend::EmptyQueryResponse(EmptyQueryResponse::new()));
        }
        while let Some(parsed) = &statements.pop_front() {
            if parsed.dialect.name != self.session.dialect().name {
                statements = parse_again(parsed, &self.session.dialect())?.into();
                continue;
            }
            let sequence = if statements.is_empty() { Sequence::Last } else { Sequence::More };
            if let Some(rows) = self.execute(Request { parsed, parameters: &[], described: None, sequence }).await? {
                let formats = vec![Format::Text; rows.columns.len()];
                self.socket.send(row_description(&rows.columns, &formats))?;
                self.send_rows(&mut Sending::new(rows, formats), usize::MAX).await?;
            }
        }
        Ok(())
    }

    /// Runs a statement to its CommandComplete, unless it has rows, which are the caller's to send.
    pub(crate) async fn execute(&mut self, request: Request<'_>) -> Result<Option<Rows>> {
        self.session.start(request.parsed);
        match &request.parsed.statement {
            Statement::Prepare { name, types, prepared } => {
                let oids: Vec<_> = types.iter().map(type_oid).collect();
                Box::pin(self.prepare(name.clone(), Some((**prepared).clone()), &oids)).await?;
                self.complete("PREPARE".to_owned()).map(|()| None)
            }
            Statement::Execute(name, values) => {
                let prepared = self.statement(name)?;
                let Some(parsed) = &prepared.parsed else { refuse!(UnknownStatement, "`{name}` is empty.") };
                let parameters = &Box::pin(self.arguments(request.parsed, values.as_deref(), &prepared)).await?;
                let described = Some(&prepared.description);
                Box::pin(self.run_statement(Request { parsed, parameters, described, ..request })).await
            }
            _ => self.run_statement(request).await,
        }
    }

    async fn run_statement(&mut self, request: Request<'_>) -> Result<Option<Rows>> {
        let Request { parsed, sequence, .. } = request;
        METRICS.statements.inc();
        let _timer = METRICS.statement_seconds.start_timer();
        if let Statement::CopyFrom { options, .. } = &parsed.statement {
            return self.copy_in(parsed, options, sequence).await.map(|()| None);
        }
        match self.session.execute(request).await? {
            Outcome::Done(tag) => self.forget(&parsed.statement).and_then(|()| self.complete(tag)).map(|()| None),
            Outcome::Rows(rows) => Ok(Some(rows)),
            Outcome::Copy(rows, options) => self.copy_out(rows, &options).await.map(|()| None),
        }
    }

    /// What a statement means for the prepared statements and portals.
    fn forget(&mut self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::Control(Control::Deallocate(Some(name))) if self.statements.remove(name).is_none() => {
                refuse!(UnknownStatement, "There is no prepared statement `{name}`.")
            }
            Statement::Control(Control::Deallocate(None) | Control::DiscardAll) => {
                self.statements.retain(|name, _| name.is_empty())
            }
            Statement::Control(Control::Commit | Control::Rollback) => self.portals.clear(),
            _ => {}
        }
        Ok(())
    }
}
