//! This file reads COPY's binary format into the text of each value.
//!
//! The data is a header and then tuples. A tuple is a count of fields, and each field is a length and that many bytes.
//! A length of -1 is NULL, and a count of -1 ends the data. Bytes are buffered until a tuple is whole.

use bytes::{Buf, BytesMut};
use levee_error::{Result, refuse};
use levee_import::Cells;
use levee_schema::Field;

use crate::types::type_oid;
use crate::value::binary_to_text;

pub(super) const SIGNATURE: &[u8] = b"PGCOPY\n\xFF\r\n\0";
const MAX_TUPLE: usize = 256 << 20;
const BATCH_BYTES: usize = 512 << 10;

pub(super) struct Tuples {
    columns: Vec<Field>,
    buffer: BytesMut,
    rows: u64,
    started: bool,
    ended: bool,
}

impl Tuples {
    pub(super) fn new(columns: Vec<Field>) -> Self {
        Self { columns, buffer: BytesMut::new(), rows: 0, started: false, ended: false }
    }

    /// Takes more bytes, or nothing at the end. Returns rows once there are enough.
    pub(super) fn feed(&mut self, bytes: Option<&[u8]>) -> Result<Option<Cells>> {
        self.buffer.extend_from_slice(bytes.unwrap_or_default());
        if bytes.is_some() && self.buffer.len() < BATCH_BYTES {
            return Ok(None);
        }
        let mut cells = Cells::new(self.columns.len(), "");
        while !self.ended
            && let Some(used) = if self.started { self.tuple(&mut cells)? } else { self.header()? }
        {
            self.buffer.advance(used);
            self.started = true;
        }
        if self.buffer.len() > MAX_TUPLE {
            refuse!(LimitExceeded, "A row of the binary data is over {MAX_TUPLE} bytes.");
        }
        if bytes.is_none() && !(self.started && self.buffer.is_empty()) {
            refuse!(BadCopyData, "The binary data does not end where a row does.");
        }
        Ok((!cells.is_empty()).then_some(cells))
    }

    /// The header's length, once it is all there.
    fn header(&self) -> Result<Option<usize>> {
        let Some((signature, mut rest)) = self.buffer.split_at_checked(SIGNATURE.len()) else { return Ok(None) };
        let (Ok(flags), Ok(extension)) = (rest.try_get_u32(), rest.try_get_u32()) else { return Ok(None) };
        if signature != SIGNATURE || flags >> 16 != 0 {
            refuse!(BadCopyData, "The data does not start with the header of COPY's binary format.");
        }
        Ok(Some(SIGNATURE.len() + 8 + extension as usize).filter(|length| *length <= self.buffer.len()))
    }

    /// The next tuple's length, once it is all there.
    fn tuple(&mut self, cells: &mut Cells) -> Result<Option<usize>> {
        let (mut rest, mut fields) = (&self.buffer[..], Vec::new());
        let Ok(count) = rest.try_get_i16() else { return Ok(None) };
        self.ended = count == -1;
        if !self.ended && usize::try_from(count) != Ok(self.columns.len()) {
            refuse!(BadCopyData, "Row {} has {count} fields, and {} are expected.", self.rows + 1, self.columns.len());
        }
        for _ in 0..count {
            let Ok(length) = rest.try_get_i32() else { return Ok(None) };
            match usize::try_from(length).map(|length| rest.split_off(..length)) {
                Ok(None) => return Ok(None),
                Err(_) if length != -1 => refuse!(BadCopyData, "Row {} has a field of length {length}.", self.rows + 1),
                field => fields.push(field.ok().flatten()),
            }
        }
        if !self.ended {
            let text = |(field, column): (Option<&[u8]>, &Field)| {
                field.map(|bytes| binary_to_text(bytes, type_oid(&column.data_type))).transpose()
            };
            let texts = fields.into_iter().zip(&self.columns).map(text).collect::<Result<Vec<_>>>()?;
            self.rows += 1;
            cells.push(self.rows, texts.iter().map(Option::as_deref));
        }
        Ok(Some(self.buffer.len() - rest.len()))
    }
}
