//! A logged-in client's loop: read a message, act, and recover from errors as the protocol says.
//!
//! Messages come in batches, each of which ends with ReadyForQuery. A simple Query is a batch by itself, and messages
//! of the extended protocol form one up to their Sync. After an error the rest of the batch is skipped, since the
//! client may have sent it without waiting for an answer.

use std::collections::HashMap;
use std::sync::Arc;

use levee_engine::{Ending, Session, Status};
use levee_error::{Class, Error, Result, refuse};
use pgwire::messages::response::{CommandComplete, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::ParameterStatus;
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use tokio_util::sync::CancellationToken;

use crate::portal::{Portal, Prepared};
use crate::socket::Socket;

pub(crate) struct Connection<'a> {
    pub socket: &'a mut Socket,
    pub session: Session,
    pub stopping: &'a CancellationToken,
    pub statements: HashMap<String, Arc<Prepared>>,
    pub portals: HashMap<String, Portal>,

    /// After an error in the extended protocol, everything up to the next Sync is skipped.
    skipping: bool,
    /// Whether the client is outside any batch or transaction, so that a shutdown takes nothing from it.
    is_idle: bool,
}

impl<'a> Connection<'a> {
    pub(crate) fn new(socket: &'a mut Socket, session: Session, stopping: &'a CancellationToken) -> Self {
        Self {
            socket,
            session,
            stopping,
            statements: HashMap::new(),
            portals: HashMap::new(),
            skipping: false,
            is_idle: false,
        }
    }

    /// Returns an error only if the connection cannot go on.
    pub(crate) async fn run(mut self) -> Result<()> {
        self.ready().await?;
        let terminated = self.session.backend().terminated.clone();
        loop {
            let message = tokio::select! {
                biased;
                () = self.stopping.cancelled(), if self.is_idle => refuse!(Shutdown, "The server is shutting down."),
                () = terminated.cancelled() => {
                    refuse!(Shutdown, "The connection was ended by pg_terminate_backend, or by a shutdown.")
                }
                message = self.socket.read() => message,
            };
            self.is_idle = false;
            let (outcome, ends_batch) = match message {
                Ok(Frontend::Terminate(_)) => return Ok(()),
                Ok(Frontend::Sync(_)) => (Ok(()), true),
                Ok(_) if self.skipping => continue,
                Ok(Frontend::Query(query)) => (self.simple_query(&query.query).await, true),
                Ok(other) => (self.extended(other).await, false),
                Err(unreadable) if unreadable.class == Class::InvalidEncoding => match self.socket.discard() {
                    _ if self.skipping => continue,
                    is_query => (Err(unreadable), is_query),
                },
                Err(fatal) => return Err(fatal),
            };
            if let Err(cause) = outcome {
                self.report(cause).await?;
            }
            if ends_batch {
                if let Err(cause) = self.session.sync().await {
                    self.report(cause).await?;
                }
                self.ready().await?;
            }
            self.socket.flush_if_full().await?;
        }
    }

    async fn report(&mut self, cause: Error) -> Result<()> {
        self.session.end_statement(Ending::Failed(cause.class.sqlstate()));
        match cause.class {
            Class::ConnectionLost | Class::ProtocolViolation | Class::Shutdown => return Err(cause),
            Class::Internal | Class::Corrupt | Class::Storage | Class::DiskFull | Class::CommitUnknown => {
                tracing::error!(cause = ?cause.message)
            }
            class => tracing::debug!(class = class.name(), "refused"),
        }
        self.session.fail();
        self.skipping = true;
        // What a failed statement would have done is not worth telling.
        self.session.take_notices();
        self.socket.send_error("ERROR", &cause)?;
        self.socket.flush().await
    }

    async fn ready(&mut self) -> Result<()> {
        self.skipping = false;
        for (name, value) in self.session.take_reports() {
            self.socket
                .send(Backend::ParameterStatus(ParameterStatus::new(name.to_owned(), value.replace('\0', ""))))?;
        }
        let status = match self.session.rest() {
            Status::Idle => TransactionStatus::Idle,
            Status::InTransaction => TransactionStatus::Transaction,
            Status::Failed => TransactionStatus::Error,
        };
        self.is_idle = status == TransactionStatus::Idle;
        if self.is_idle {
            self.portals.clear();
        }
        self.socket.send(Backend::ReadyForQuery(ReadyForQuery::new(status)))?;
        self.socket.flush().await
    }

    pub(crate) fn complete(&mut self, tag: String) -> Result<()> {
        // The protocol has a tag end in its count of rows, if there is one.
        self.session.end_statement(Ending::Done(tag.rsplit(' ').next().and_then(|count| count.parse().ok())));
        self.session.take_notices().into_iter().try_for_each(|notice| self.socket.send_notice(notice))?;
        self.socket.send(Backend::CommandComplete(CommandComplete::new(tag)))
    }
}
