//! Some files of one format: their columns, and their rows.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray, UInt32Array, UInt64Array};
use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use levee_data::FileReader;
use levee_delta::DataFile;
use levee_error::{Error, Result, error};
use levee_schema::{DataType, Field, fold, same_name};
use levee_store::Folder;
use levee_values::Arrow;
use serde::{Deserialize, Serialize};

use crate::columns::merge_columns;
use crate::{Chunk, File, Format, ReadOptions, csv, in_parallel, json};

const PARALLEL_FILES: usize = 8;
/// This much gzip swells to at most a few megabytes.
const GZIP_PIECE: usize = 8 << 10;

/// Files that are read as one table. It can be sent to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// The folder that the files were listed in.
    pub folder: Folder,
    /// How they are read.
    pub reading: Arc<ReadOptions>,
    /// The files, of which none is empty.
    pub files: Vec<File>,
}

/// A batch of one file's rows.
pub struct FileRows {
    /// The wanted columns, in the order in which they were asked for.
    pub columns: Vec<ArrayRef>,
    /// Each row's line, or in Parquet its position, from 1.
    pub lines: UInt64Array,
}

type Pieces<T> = BoxStream<'static, Result<T>>;

fn in_file(file: &File) -> impl Fn(Error) -> Error + use<> {
    let location = file.location.clone();
    move |bad| if bad.message.contains(&location) { bad } else { bad.adding(format_args!("The file is {location}.")) }
}

impl Source {
    /// A source of these files, without the empty ones.
    pub fn new(folder: Folder, reading: ReadOptions, mut files: Vec<File>) -> Self {
        files.retain(|file| file.meta.size > 0);
        Self { folder, reading: Arc::new(reading), files }
    }

    /// The union of the files' columns. For JSON, and for CSV with inferSchema, this reads every row.
    ///
    /// The names of `name=value` folders follow the files' own columns. Fails if a file is malformed, or if Parquet
    /// files disagree about a type.
    pub async fn columns(&self) -> Result<Vec<Field>> {
        let of_file = |index: usize| async move {
            let file = &self.files[index];
            self.columns_of(file).await.map(|columns| (file, columns)).map_err(in_file(file))
        };
        let mut each = stream::iter(0..self.files.len()).map(of_file).buffered(PARALLEL_FILES).boxed();
        let mut all = Vec::new();
        let mut folders = Vec::new();
        while let Some((file, columns)) = each.try_next().await? {
            merge_columns(&mut all, &columns, self.reading.format).map_err(in_file(file))?;
            for (name, value) in &file.partition {
                let data_type = self.reading.spelling.type_of(value.as_deref().unwrap_or_default());
                merge_columns(&mut folders, &[Field::new(name, data_type)], Format::Csv)?;
            }
        }
        folders.retain(|folder| levee_schema::find_field(&all, &folder.name).is_none());
        Ok([all, folders].concat())
    }

    async fn columns_of(&self, file: &File) -> Result<Vec<Field>> {
        let reading = self.reading.clone();
        let mut parts = match reading.format {
            Format::Parquet => return self.parquet(Vec::new()).stored_columns(&DataFile::unlogged(&file.meta)).await,
            Format::Json => in_parallel(self.chunks(file).await?, json::columns),
            Format::Csv => match self.named_chunks(file).await? {
                (names, chunks) if reading.infers_types => {
                    in_parallel(chunks, move |chunk| csv::columns(chunk, &reading, &names))
                }
                (names, _) => return Ok(names.into_iter().map(|name| Field::new(name, DataType::String)).collect()),
            },
        };
        let mut columns = Vec::new();
        while let Some(part) = parts.try_next().await? {
            merge_columns(&mut columns, &part, self.reading.format)?;
        }
        Ok(columns)
    }

    /// Reads the `wanted` ones of `columns` from a file. Ranges of bytes that tile it read it once.
    ///
    /// A text file is read whole by the range that starts at 0. An error names the file, and for a bad value its line.
    pub async fn read(
        &self,
        file: &File,
        bytes: Range<u64>,
        columns: &[Field],
        wanted: &[usize],
    ) -> Result<Pieces<FileRows>> {
        let picked: Vec<_> = wanted.iter().map(|index| columns[*index].clone()).collect();
        let from_folder = |column: &Field| {
            let (_, text) = file.partition.iter().find(|(name, _)| same_name(name, &column.name))?;
            Some(self.reading.spelling.parse(&StringArray::from(vec![text.clone()]), &column.data_type))
        };
        let constants = picked.iter().map(|column| from_folder(column).transpose()).collect::<Result<Vec<_>>>();
        let constants = constants.map_err(in_file(file))?;
        let rows = self.stored_rows(file, bytes, columns, picked).await.map_err(in_file(file))?;
        Ok(rows.map(move |rows| fill(rows?, &constants)).map_err(in_file(file)).boxed())
    }

    async fn stored_rows(
        &self,
        file: &File,
        bytes: Range<u64>,
        all: &[Field],
        wanted: Vec<Field>,
    ) -> Result<Pieces<FileRows>> {
        let reading = self.reading.clone();
        let text = match reading.format {
            Format::Parquet => {
                let rows = self.parquet(wanted).read_part(&DataFile::unlogged(&file.meta), bytes).await?;
                let numbered = |rows: levee_data::Rows| FileRows {
                    columns: rows.batch.columns().to_vec(),
                    lines: rows.positions.unary(|at| at + 1),
                };
                return Ok(rows.map_ok(numbered).boxed());
            }
            // Text cannot be entered in the middle. Its chunks are parsed on all cores instead.
            _ if bytes.start > 0 => stream::empty().boxed(),
            Format::Json => in_parallel(self.chunks(file).await?, move |chunk| json::rows(chunk, &reading, &wanted)),
            Format::Csv => {
                let declared = || Field::names(all).map(str::to_owned).collect();
                let (names, chunks) = match reading.is_lenient() || reading.by_position {
                    true => (declared(), self.chunks(file).await?),
                    false => self.named_chunks(file).await?,
                };
                let positions = csv::positions(&wanted, &names);
                in_parallel(chunks, move |chunk| csv::rows(chunk, &reading, &wanted, (&positions, names.len())))
            }
        };
        Ok(text.map_ok(|(columns, lines)| FileRows { columns, lines: lines.into() }).boxed())
    }

    fn parquet(&self, columns: Vec<Field>) -> FileReader {
        FileReader::new(self.folder.clone(), Arc::default(), columns, self.reading.spelling.zone.clone())
    }

    async fn chunks(&self, file: &File) -> Result<Pieces<Chunk>> {
        let bytes = self.folder.stream(&file.meta.location).await?;
        Ok(self.reading.layout.chunks(if fold(file.name()).ends_with(".gz") { gunzip(bytes) } else { bytes }))
    }

    async fn named_chunks(&self, file: &File) -> Result<(Vec<String>, Pieces<Chunk>)> {
        let mut chunks = self.chunks(file).await?;
        let first = chunks.try_next().await?;
        let names = first.as_ref().map_or(Ok(Vec::new()), |first| csv::names(first, &self.reading))?;
        Ok((names, stream::iter(first.map(Ok)).chain(chunks).boxed()))
    }
}

/// Gives a column that the file itself leaves empty the value in its folder's name.
fn fill(mut rows: FileRows, constants: &[Option<ArrayRef>]) -> Result<FileRows> {
    for (column, constant) in rows.columns.iter_mut().zip(constants) {
        if let Some(value) = constant.as_ref().filter(|_| column.null_count() == column.len()) {
            *column = arrow::compute::take(value, &UInt32Array::from_value(0, column.len()), None).or_internal()?;
        }
    }
    Ok(rows)
}

fn gunzip(packed: Pieces<Bytes>) -> Pieces<Bytes> {
    let split = |bytes: Bytes| {
        stream::iter(
            (0..bytes.len())
                .step_by(GZIP_PIECE)
                .map(move |at| Ok(Some(bytes.slice(at..bytes.len().min(at + GZIP_PIECE))))),
        )
    };
    let mut decoder = MultiGzDecoder::new(Vec::new());
    let inflate = move |piece: Result<Option<Bytes>>| {
        let outcome = match piece? {
            Some(piece) => decoder.write_all(&piece),
            None => decoder.try_finish(),
        };
        outcome.map_err(|cause| error!(BadCopyData, "The gzip data is damaged or cut short: {cause}."))?;
        Ok(std::mem::take(decoder.get_mut()).into())
    };
    packed.map_ok(split).try_flatten().chain(stream::iter([Ok(None)])).map(inflate).boxed()
}
