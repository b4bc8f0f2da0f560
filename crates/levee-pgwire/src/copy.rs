//! The COPY sub-protocol, in both directions.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use levee_engine::{Rows, Sequence};
use levee_error::{Result, refuse};
use levee_pgtypes::{CopyFormat, CopyWriter, Kind};
use levee_sql::{Options, Parsed};
use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};

use crate::connection::Connection;
use crate::socket::Socket;

/// The overall format, the column count and each column's format, as both responses give them.
fn formats(format: &CopyFormat, columns: usize) -> (i8, i16, Vec<i16>) {
    let binary = format.kind == Kind::Binary;
    (binary.into(), columns as i16, vec![binary.into(); columns])
}

impl Connection<'_> {
    pub(crate) async fn copy_in(&mut self, parsed: &Parsed, options: &Options, sequence: Sequence) -> Result<()> {
        let format = CopyFormat::of(options, self.session.zone())?;
        let columns = self.session.copy_columns(parsed).await?;
        let (overall, count, each) = formats(&format, columns.len());
        self.socket.send(Backend::CopyInResponse(CopyInResponse::new(overall, count, each)))?;
        self.socket.flush().await?;
        let (mut found, progress) = (Vec::new(), self.session.interrupt());
        let bytes = stream::try_unfold(&mut *self.socket, next_data)
            .inspect_ok(move |data| progress.count_copied(0, data.len() as u64));
        let tag = self.session.copy_in(parsed, format.read(columns, bytes.boxed(), &mut found), sequence).await?;
        self.session.notify_first(found);
        self.complete(tag)
    }

    pub(crate) async fn copy_out(&mut self, mut rows: Rows, options: &Options) -> Result<()> {
        let format = CopyFormat::of(options, self.session.zone())?;
        if !format.can_write() {
            refuse!(Unsupported, "COPY TO writes UTF-8 and Postgres's own spellings; those options are for COPY FROM.");
        }
        let (overall, count, each) = formats(&format, rows.columns.len());
        self.socket.send(Backend::CopyOutResponse(CopyOutResponse::new(overall, count, each)))?;
        let mut writer = CopyWriter::start(format, &rows.columns, &mut self.socket.output);
        let mut count = 0;
        while let Some(batch) = self.next_batch(&mut rows).await? {
            writer.write(&batch, &rows.columns, &mut self.socket.output)?;
            count += batch.num_rows();
            self.socket.flush_if_full().await?;
        }
        writer.finish(&mut self.socket.output);
        self.socket.send(Backend::CopyDone(CopyDone::new()))?;
        self.complete(format!("COPY {count}"))
    }
}

async fn next_data(socket: &mut Socket) -> Result<Option<(Bytes, &mut Socket)>> {
    loop {
        match socket.read().await? {
            Frontend::CopyData(message) => return Ok(Some((message.data, socket))),
            Frontend::CopyDone(_) => return Ok(None),
            Frontend::CopyFail(fail) => refuse!(Cancelled, "The client gave up the COPY: {}", fail.message),
            // A driver may have sent these before it knew that the statement was a COPY.
            Frontend::Flush(_) | Frontend::Sync(_) => {}
            _ => refuse!(ProtocolViolation, "The client sent a message that is out of place in a COPY."),
        }
    }
}
