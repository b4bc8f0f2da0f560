//! Cutting the binary format into records.

use bytes::{Buf, BytesMut};
use levee_schema::{Result, refuse};

use super::records::{Record, Sink};
use crate::value::binary_to_text;

pub(super) const SIGNATURE: &[u8] = b"PGCOPY\n\xFF\r\n\0";
const MAX_TUPLE: usize = 256 << 20;

pub(super) struct Tuples {
    oids: Vec<u32>,
    buffer: BytesMut,
    record: Record,
    started: bool,
    ended: bool,
}

impl Tuples {
    pub(super) fn new(oids: Vec<u32>) -> Self {
        Self { oids, buffer: BytesMut::new(), record: Record::default(), started: false, ended: false }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], sink: &mut Sink<'_>) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        while !self.ended
            && let Some(used) = if self.started { self.tuple(sink)? } else { self.header()? }
        {
            self.buffer.advance(used);
            self.started = true;
        }
        if self.buffer.len() > MAX_TUPLE {
            refuse!(LimitExceeded, "A row of the binary data is over {MAX_TUPLE} bytes.");
        }
        Ok(())
    }

    pub(super) fn finish(&self) -> Result<()> {
        if !self.started || !self.buffer.is_empty() {
            refuse!(BadCopyData, "The binary data does not end where a row does.");
        }
        Ok(())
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
    fn tuple(&mut self, sink: &mut Sink<'_>) -> Result<Option<usize>> {
        let (mut rest, mut fields) = (&self.buffer[..], Vec::new());
        let Ok(count) = rest.try_get_i16() else { return Ok(None) };
        self.ended = count == -1;
        if !self.ended && usize::try_from(count) != Ok(self.oids.len()) {
            refuse!(
                BadCopyData,
                "Row {} has {count} fields, and {} are expected.",
                self.record.line + 1,
                self.oids.len()
            );
        }
        for _ in 0..count {
            let Ok(length) = rest.try_get_i32() else { return Ok(None) };
            match usize::try_from(length).map(|length| rest.split_off(..length)) {
                Ok(None) => return Ok(None),
                field => fields.push(field.ok().flatten()),
            }
        }
        if !self.ended {
            self.record.restart(self.record.line + 1);
            for (field, oid) in fields.into_iter().zip(&self.oids) {
                self.record
                    .bytes
                    .extend(field.map(|bytes| binary_to_text(bytes, *oid)).transpose()?.unwrap_or_default().bytes());
                self.record.ends.push((self.record.bytes.len(), field.is_none()));
            }
            sink(&self.record)?;
        }
        Ok(Some(self.buffer.len() - rest.len()))
    }
}
