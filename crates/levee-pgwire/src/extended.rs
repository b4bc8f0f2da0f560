//! The extended query protocol.
//!
//! A prepared statement keeps its tree and its description, and is planned anew each time that it runs. So it always
//! meets its tables as they are, and only a changed result can make it stale.

use levee_engine::Request;
use levee_error::{Result, error, refuse};
use levee_pgtypes::{Format, parameter};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{Bind, BindComplete, CloseComplete, Describe, Execute, Parse, ParseComplete};
use pgwire::messages::response::EmptyQueryResponse;
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};

use crate::connection::Connection;
use crate::portal::{Portal, Progress, Sending};
use crate::results::row_description;

const STATEMENT: u8 = b'S';

impl Connection<'_> {
    pub(crate) async fn extended(&mut self, message: Frontend) -> Result<()> {
        match message {
            Frontend::Parse(parse) => self.parse(parse).await,
            Frontend::Bind(bind) => self.bind(bind),
            Frontend::Describe(describe) => self.describe(describe),
            Frontend::Execute(execute) => self.execute_portal(execute).await,
            Frontend::Close(close) => {
                let name = close.name.unwrap_or_default();
                if close.target_type == STATEMENT {
                    drop(self.statements.remove(&name))
                } else {
                    drop(self.portals.remove(&name))
                }
                self.socket.send(Backend::CloseComplete(CloseComplete::new()))
            }
            Frontend::Flush(_) => self.socket.flush().await,
            // What a client still sends of a COPY that has failed.
            Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => Ok(()),
            _ => refuse!(ProtocolViolation, "The client sent a message that is out of place."),
        }
    }

    async fn parse(&mut self, parse: Parse) -> Result<()> {
        let name = parse.name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        }
        let mut statements = self.session.parse(&parse.query)?;
        if statements.len() > 1 {
            refuse!(Syntax, "A prepared statement is one statement, and this is {}.", statements.len());
        }
        self.prepare(name, statements.pop(), &parse.type_oids).await?;
        self.socket.send(Backend::ParseComplete(ParseComplete::new()))
    }

    fn bind(&mut self, bind: Bind) -> Result<()> {
        let statement = self.statement(&bind.statement_name.unwrap_or_default())?;
        let name = bind.portal_name.unwrap_or_default();
        if !name.is_empty() && self.portals.contains_key(&name) {
            refuse!(CursorExists, "The portal `{name}` already exists.");
        }
        let wanted = statement.oids.len();
        let given = bind.parameters.len();
        if wanted != given {
            refuse!(UnboundParameter, "The statement has {wanted} parameters, and {given} were sent.");
        }
        let zone = self.session.zone();
        let mut parameters = Vec::new();
        let sent = bind.parameters.iter().zip(Format::each(&bind.parameter_format_codes, given)?);
        for (index, ((oid, data_type), (bytes, format))) in
            statement.oids.iter().zip(&statement.description.parameters).zip(sent).enumerate()
        {
            let value = parameter(bytes.as_deref(), format, *oid, data_type, &zone);
            parameters.push(value.map_err(|bad| bad.with_detail(format_args!("In parameter ${}.", index + 1)))?);
        }
        let formats =
            Format::each(&bind.result_column_format_codes, statement.description.columns.as_ref().map_or(0, Vec::len))?;
        self.portals.insert(name, Portal { statement, parameters, formats, progress: Progress::Bound });
        self.socket.send(Backend::BindComplete(BindComplete::new()))
    }

    fn describe(&mut self, describe: Describe) -> Result<()> {
        let (statement, formats) = if describe.target_type == STATEMENT {
            let statement = self.statement(&describe.name.unwrap_or_default())?;
            let oids = statement.oids.clone();
            self.socket.send(Backend::ParameterDescription(ParameterDescription::new(oids)))?;
            (statement, Vec::new())
        } else {
            let name = describe.name.unwrap_or_default();
            let Some(portal) = self.portals.get(&name) else {
                // To the protocol, a cursor is a portal too.
                return self.socket.send(row_description(&self.session.cursor_columns(&name)?, &[]));
            };
            (portal.statement.clone(), portal.formats.clone())
        };
        self.socket.send(
            statement
                .description
                .columns
                .as_ref()
                .map_or(Backend::NoData(NoData::new()), |columns| row_description(columns, &formats)),
        )
    }

    async fn execute_portal(&mut self, execute: Execute) -> Result<()> {
        let name = execute.name.unwrap_or_default();
        let mut portal =
            self.portals.remove(&name).ok_or_else(|| error!(UnknownPortal, "There is no portal `{name}`."))?;
        let Some(parsed) = &portal.statement.parsed else {
            return self.socket.send(Backend::EmptyQueryResponse(EmptyQueryResponse::new()));
        };
        match portal.progress {
            Progress::Bound => {
                let sequence = self.socket.sequence().await?;
                let described = Some(&portal.statement.description);
                portal.progress = match self
                    .execute(Request { parsed, parameters: &portal.parameters, described, sequence })
                    .await?
                {
                    Some(rows) => Progress::Sending(Box::new(Sending::new(rows, portal.formats.clone()))),
                    None => Progress::Finished,
                };
            }
            Progress::Sending(_) => self.session.resume(parsed)?,
            Progress::Finished => refuse!(UnknownPortal, "The portal `{name}` has already run."),
        }
        if let Progress::Sending(sending) = &mut portal.progress {
            self.send_rows(
                sending,
                usize::try_from(execute.max_rows).ok().filter(|rows| *rows > 0).unwrap_or(usize::MAX),
            )
            .await?;
        }
        self.portals.insert(name, portal);
        Ok(())
    }
}
