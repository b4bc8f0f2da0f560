//! Streaming a result to the client, one batch at a time.

use arrow::array::RecordBatch;
use bytes::BytesMut;
use futures::TryStreamExt;
use levee_engine::{Ending, Rows, Tag};
use levee_error::{Result, error, refuse};
use levee_pgtypes::types::{Label, type_modifier, type_size};
use levee_pgtypes::{Format, RowEncoder, message};
use levee_schema::Field;
use pgwire::messages::PgWireBackendMessage as Backend;
use pgwire::messages::data::{FieldDescription, RowDescription};
use pgwire::messages::extendedquery::PortalSuspended;

use crate::connection::Connection;
use crate::portal::Sending;

/// In rows.
const MIN_PARALLEL_ROWS: usize = 2048;

/// Columns past the end of `formats` are text.
pub(crate) fn row_description(columns: &[Field], formats: &[Format]) -> Backend {
    let field = |(index, column): (usize, &Field)| {
        let binary = formats.get(index) == Some(&Format::Binary);
        let Label { type_oid, table, number } = Label::of(column);
        let size = type_size(type_oid);
        let modifier = type_modifier(&column.data_type);
        // A NUL would end the name early, and the rest would be read as numbers.
        FieldDescription::new(
            column.name.replace('\0', "\\0"),
            table.cast_signed(),
            number,
            type_oid,
            size,
            modifier,
            binary.into(),
        )
    };
    Backend::RowDescription(RowDescription::new(columns.iter().enumerate().map(field).collect()))
}

impl Connection<'_> {
    /// Before it waits for a table's next commit, the client gets all that there is. Its leaving ends the wait.
    pub(crate) async fn next_batch(&mut self, rows: &mut Rows) -> Result<Option<RecordBatch>> {
        let interrupt = self.session.interrupt();
        let watch = async {
            self.socket.flush().await?;
            tokio::select! {
                () = self.stopping.cancelled() => refuse!(Shutdown, "The server is shutting down."),
                lost = self.socket.closed() => Err(lost),
            }
        };
        tokio::select! {
            biased;
            batch = interrupt.guard(rows.stream.try_next()) => batch,
            ended = watch, if rows.endless => ended,
        }
    }

    /// Sends up to `limit` rows, and then says whether the result has ended.
    pub(crate) async fn send_rows(&mut self, sending: &mut Sending, limit: usize) -> Result<()> {
        let mut sent = 0;
        while sent < limit {
            let batch = match sending.rest.take() {
                Some(rest) => Some(rest),
                None => self.next_batch(&mut sending.rows).await?,
            };
            let Some(batch) = batch else {
                return self.complete(match &sending.rows.tag {
                    Tag::Plain(words) => words.clone(),
                    Tag::Counted(word) => format!("{word} {sent}"),
                });
            };
            let count = batch.num_rows().min(limit - sent);
            sending.rest = (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
            self.send_batch(batch.slice(0, count), sending).await?;
            sent += count;
            self.socket.flush_if_full().await?;
        }
        self.session.end_statement(Ending::Done(Some(sent as u64)));
        self.socket.send(Backend::PortalSuspended(PortalSuspended::new()))
    }

    /// Half of a large batch is encoded on another core.
    async fn send_batch(&mut self, batch: RecordBatch, sending: &mut Sending) -> Result<()> {
        let half = batch.num_rows() / 2;
        let columns = &sending.rows.columns;
        let formats = &sending.formats;
        if half < MIN_PARALLEL_ROWS {
            return data_rows(&batch, columns, formats, &mut self.socket.output);
        }
        let rest = batch.slice(half, batch.num_rows() - half);
        let own_columns = columns.clone();
        let own_formats = formats.clone();
        let rest = tokio::task::spawn_blocking(move || {
            let mut out = BytesMut::with_capacity(rest.num_rows() * rest.num_columns() * 16);
            data_rows(&rest, &own_columns, &own_formats, &mut out).map(|()| out)
        });
        data_rows(&batch.slice(0, half), columns, formats, &mut self.socket.output)?;
        self.socket.flush().await?;
        self.socket.output.unsplit(rest.await.map_err(|fault| error!(Internal, "{fault}"))??);
        Ok(())
    }
}

fn data_rows(batch: &RecordBatch, columns: &[Field], formats: &[Format], out: &mut BytesMut) -> Result<()> {
    let mut encoder = RowEncoder::new(batch, columns, formats)?;
    (0..batch.num_rows()).for_each(|row| message(b'D', out, |out| encoder.write(row, out)));
    Ok(())
}
