//! Deletion vectors: the positions of a file's deleted rows, as a Roaring bitmap.
//!
//! A vector file is a version byte, then for each vector its size, its bytes and their CRC-32, all big-endian.

use std::sync::Arc;

use levee_delta::{DataFile, DeletionVector};
use levee_error::{Result, error};
use levee_store::{Folder, new_id};
use roaring::RoaringTreemap;

use crate::Scratch;

const FORMAT_VERSION: u8 = 1;
const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();

/// The vector's bytes, or nothing if they do not decode or fail their checksum.
async fn read_bytes(table: &Folder, vector: &DeletionVector) -> Result<Option<Vec<u8>>> {
    let Some(path) = vector.file(table)? else { return Ok(z85::decode(&vector.path_or_inline_dv).ok()) };
    let start = u64::from(vector.offset.unwrap_or(1)) + 4;
    let range = start..start + u64::from(vector.size_in_bytes) + 4;
    let stored = table.get_ranges(&path, std::slice::from_ref(&range)).await?.concat();
    let intact = stored.split_last_chunk().filter(|(bytes, sum)| crc32fast::hash(bytes) == u32::from_be_bytes(**sum));
    Ok(intact.map(|(bytes, _)| bytes.to_vec()))
}

/// The positions, from 0, of a file's deleted rows. A file without a deletion vector costs no request.
///
/// Fails with `Corrupt` if the vector does not match its checksum or its recorded count.
pub async fn deleted_rows(table: &Folder, file: &DataFile) -> Result<RoaringTreemap> {
    let Some(vector) = &file.add.deletion_vector else { return Ok(RoaringTreemap::new()) };
    let bytes = read_bytes(table, vector).await?;
    let rows = bytes.and_then(|bytes| RoaringTreemap::deserialize_from(bytes.strip_prefix(&MAGIC)?).ok());
    rows.filter(|rows| rows.len() == vector.cardinality).ok_or_else(|| vector.damaged())
}

fn encode(mut rows: RoaringTreemap) -> Result<Vec<u8>> {
    let mut bytes = MAGIC.to_vec();
    rows.optimize();
    rows.serialize_into(&mut bytes).map_err(|cause| error!(Internal, "{cause}"))?;
    Ok(bytes)
}

fn small(size: usize) -> Result<u32> {
    i32::try_from(size).map(i32::cast_unsigned).map_err(|_| error!(LimitExceeded, "Deletion vectors exceed 2 GB."))
}

/// A file with exactly these rows deleted, by a vector that is only in memory. Not every reader knows such inline
/// vectors, so it has to be [stored](write_deletion_vectors) before it is committed.
pub fn with_deleted_rows(file: &DataFile, rows: RoaringTreemap, stored_rows: u64) -> Result<Arc<DataFile>> {
    let (cardinality, bytes) = (rows.len(), encode(rows)?);
    let vector = DeletionVector {
        storage_type: "i".to_owned(),
        path_or_inline_dv: z85::encode(&bytes),
        offset: None,
        size_in_bytes: small(bytes.len())?,
        cardinality,
    };
    Ok(file.with_deletion_vector(vector, stored_rows))
}

/// Stores one vector for each file, given with all its deleted rows and its stored row count. Returns the files
/// under their new vectors.
///
/// All the vectors share one file, so this fails with `LimitExceeded` if they come to over 2 GB.
pub async fn write_deletion_vectors(
    scratch: &Scratch,
    files: Vec<(Arc<DataFile>, RoaringTreemap, u64)>,
) -> Result<Vec<Arc<DataFile>>> {
    let id = new_id();
    let mut stored = vec![FORMAT_VERSION];
    let mut marked = Vec::new();
    for (file, rows, stored_rows) in files {
        let (cardinality, bytes) = (rows.len(), encode(rows)?);
        let vector = DeletionVector {
            storage_type: "u".to_owned(),
            path_or_inline_dv: z85::encode(id.as_bytes()),
            offset: Some(small(stored.len())?),
            size_in_bytes: small(bytes.len())?,
            cardinality,
        };
        stored
            .extend([&vector.size_in_bytes.to_be_bytes(), &bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat());
        marked.push(file.with_deletion_vector(vector, stored_rows));
    }
    if !marked.is_empty() {
        let mut upload = scratch.upload(&DeletionVector::file_name(id))?;
        upload.write(stored.into()).await?;
        scratch.finish(upload).await?;
    }
    Ok(marked)
}
