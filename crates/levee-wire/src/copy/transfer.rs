//! The COPY sub-protocol, in both directions.

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use levee_engine::{Rows, Sequence};
use levee_postgres::type_oid;
use levee_schema::{Result, refuse};
use levee_sql::{Options, Parsed};
use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};

use super::assemble::Assembler;
use super::binary::Tuples;
use super::options::{CopyFormat, Kind};
use super::records::Splitter;
use super::write::CopyWriter;
use crate::connection::Connection;
use crate::socket::Socket;

enum Cutter {
    Lines(Splitter),
    Binary(Tuples),
}

/// The rows that a client is sending.
struct Incoming<'a> {
    socket: &'a mut Socket,
    cutter: Cutter,
    assembler: Assembler,
    done: bool,
}

/// The overall format, the column count and each column's format, as both responses give them.
fn formats(format: &CopyFormat, columns: usize) -> (i8, i16, Vec<i16>) {
    let binary = format.kind == Kind::Binary;
    (binary.into(), columns as i16, vec![binary.into(); columns])
}

impl Connection<'_> {
    pub(crate) async fn copy_in(&mut self, parsed: &Parsed, options: &Options, sequence: Sequence) -> Result<()> {
        let (format, columns) = (CopyFormat::of(options)?, self.session.copy_columns(parsed).await?);
        let (overall, count, each) = formats(&format, columns.len());
        self.socket.send(Backend::CopyInResponse(CopyInResponse::new(overall, count, each)))?;
        self.socket.flush().await?;
        let cutter = match format.kind {
            Kind::Binary => {
                Cutter::Binary(Tuples::new(columns.iter().map(|column| type_oid(&column.data_type)).collect()))
            }
            Kind::Text | Kind::Csv => Cutter::Lines(Splitter::new(format.clone())),
        };
        let assembler = Assembler::new(columns, format, self.session.zone());
        let rows = stream::try_unfold(Incoming { socket: self.socket, cutter, assembler, done: false }, Incoming::next);
        let count = self.session.copy_in(parsed, rows.boxed(), sequence).await?;
        self.complete(format!("COPY {count}"))
    }

    pub(crate) async fn copy_out(&mut self, mut rows: Rows, options: &Options) -> Result<()> {
        let format = CopyFormat::of(options)?;
        let (overall, count, each) = formats(&format, rows.columns.len());
        self.socket.send(Backend::CopyOutResponse(CopyOutResponse::new(overall, count, each)))?;
        let (mut writer, mut count) = (CopyWriter::start(format, &rows.columns, &mut self.socket.output), 0);
        while let Some(batch) = self.session.interrupt().guard(rows.stream.try_next()).await? {
            writer.write(&batch, &mut self.socket.output)?;
            count += batch.num_rows();
            self.socket.flush_if_full().await?;
        }
        writer.finish(&mut self.socket.output);
        self.socket.send(Backend::CopyDone(CopyDone::new()))?;
        self.complete(format!("COPY {count}"))
    }
}

impl Incoming<'_> {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        if self.done {
            return Ok(None);
        }
        while !self.done && !self.assembler.is_full() {
            let message = self.socket.read().await?;
            self.done = matches!(message, Frontend::CopyDone(_));
            let sink = &mut |record: &_| self.assembler.push(record);
            match (message, &mut self.cutter) {
                (Frontend::CopyData(data), Cutter::Lines(lines)) => lines.feed(&data.data, sink)?,
                (Frontend::CopyData(data), Cutter::Binary(tuples)) => tuples.feed(&data.data, sink)?,
                (Frontend::CopyDone(_), Cutter::Lines(lines)) => lines.finish(sink)?,
                (Frontend::CopyDone(_), Cutter::Binary(tuples)) => tuples.finish()?,
                (Frontend::CopyFail(fail), _) => refuse!(Cancelled, "The client gave up the COPY: {}", fail.message),
                // A driver may have sent these before it knew that the statement was a COPY.
                (Frontend::Flush(_) | Frontend::Sync(_), _) => {}
                _ => refuse!(ProtocolViolation, "The client sent a message that is out of place in a COPY."),
            }
        }
        Ok(Some((self.assembler.take()?, self)))
    }
}
