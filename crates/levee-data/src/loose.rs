//! A Parquet file that no Delta log describes, read as it is stored.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use futures::stream::BoxStream;
use levee_delta::{DataFile, StoredFile};
use levee_error::Result;
use levee_store::{Folder, ObjectMeta};
use levee_values::Leaf;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::LogicalType;

use crate::BATCH_ROWS;
use crate::calendar::julian_reader;
use crate::footers::footer;
use crate::groups::{Groups, Rows};

/// The key and value in a field's metadata by which `arrow-avro` marks a UUID too.
const UUID: (&str, &str) = ("logicalType", "uuid");

/// A file whose footer has been read.
pub struct LooseFile {
    file: Arc<DataFile>,
    source: StoredFile,
    footer: ArrowReaderMetadata,
}

/// Whether the bytes of a file's field are a UUID.
pub fn is_uuid(field: &Field) -> bool {
    field.metadata().get(UUID.0).is_some_and(|kind| kind == UUID.1)
}

impl LooseFile {
    /// Fails with `Corrupt` if it is no Parquet file, or if its footer contradicts itself.
    pub async fn open(folder: &Folder, meta: &ObjectMeta) -> Result<Self> {
        let (file, mut source) =
            (DataFile::unlogged(meta), StoredFile::open(folder, meta.location.clone(), meta.size).await?);
        Ok(Self { footer: footer(&mut source, &file).await?, file, source })
    }

    /// Its columns, in which each UUID is [marked](is_uuid).
    pub fn columns(&self) -> Fields {
        let leaves = self.footer.parquet_schema().columns().iter();
        let mut uuids = leaves.map(|leaf| matches!(leaf.logical_type_ref(), Some(LogicalType::Uuid)));
        self.footer.schema().fields().iter().map(|field| marked(field, &mut uuids)).collect()
    }

    /// How many it has.
    pub fn rows(&self) -> u64 {
        self.footer.metadata().file_metadata().num_rows().unsigned_abs()
    }

    /// How its values are read, if its dates are not in the usual calendar.
    pub fn calendar(&self) -> Option<Leaf> {
        julian_reader(self.footer.metadata().file_metadata())
    }

    /// The columns at these positions, of the row groups that start within a range of bytes.
    pub fn read(self, bytes: Range<u64>, columns: Vec<usize>) -> Result<BoxStream<'static, Result<Rows>>> {
        let groups = Groups::within(&self.footer, bytes, &BTreeSet::new(), columns);
        groups.read((self.source, self.footer), self.file, BATCH_ROWS)
    }
}

/// `uuids` says of each leaf in turn whether it is one.
fn marked(field: &FieldRef, uuids: &mut impl Iterator<Item = bool>) -> FieldRef {
    let unmarked = Field::clone(field);
    Arc::new(match field.data_type() {
        DataType::Struct(fields) => {
            unmarked.with_data_type(DataType::Struct(fields.iter().map(|part| marked(part, uuids)).collect()))
        }
        DataType::List(item) => unmarked.with_data_type(DataType::List(marked(item, uuids))),
        DataType::Map(entry, sorted) => unmarked.with_data_type(DataType::Map(marked(entry, uuids), *sorted)),
        _ if uuids.next() == Some(true) => {
            unmarked.with_metadata(HashMap::from([(UUID.0.to_owned(), UUID.1.to_owned())]))
        }
        _ => unmarked,
    })
}
