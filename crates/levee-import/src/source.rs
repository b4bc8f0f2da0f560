//! Some files of one format, and reading their rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, Scalar, StringArray};
use arrow::compute::kernels::zip::zip;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use levee_data::LooseFile;
use levee_error::{Error, Result};
use levee_schema::{ColumnPath, DataType, Field, find_by_any_name, same_name};
use levee_store::Folder;
use levee_values::Arrow;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::avro::{AvroFile, Run};
use crate::compression::decompressed;
use crate::converted::Misfit;
use crate::csv::Csv;
use crate::stored::Picked;
use crate::typed::Converter;
use crate::{Chunk, Decoded, File, FileRows, Format, Handling, ReadOptions, Text, Trace, Tracing};
use crate::{in_parallel, json, objects};

pub(crate) type Pieces<T> = BoxStream<'static, Result<T>>;

/// Is told of each so many stored bytes that have been read.
pub type Meter = Arc<dyn Fn(u64) + Send + Sync>;

/// Files that are read as one table. It can be sent to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// The folder that the files were listed in.
    pub folder: Folder,
    /// How they are read.
    pub reading: Arc<ReadOptions>,
    /// The files, of which none is empty.
    pub files: Vec<File>,
    /// Whether the statement has no use for the columns that it does not read. Else each value there is a misfit.
    pub(crate) ignores_other_columns: bool,
    /// The same for fields.
    pub(crate) ignores_other_fields: bool,
}

/// What is wanted of one file.
struct Order {
    reading: Arc<ReadOptions>,
    file: File,
    /// The columns to decode, which the rescued one is not among.
    wanted: Vec<Field>,
    notes_other_columns: bool,
    ignores_other_fields: bool,
    tracing: Option<(usize, Tracing)>,
}

pub(crate) fn in_file(file: &File) -> impl Fn(Error) -> Error + use<> {
    let location = file.location.clone();
    move |bad| if bad.message.contains(&location) { bad } else { bad.adding(format_args!("The file is {location}.")) }
}

impl Source {
    /// A source of these files, without the empty ones. It has to be [surveyed](Self::survey) before it is read.
    pub fn new(folder: Folder, reading: ReadOptions, mut files: Vec<File>) -> Self {
        files.retain(|file| file.meta.size > 0);
        Self { folder, reading: Arc::new(reading), files, ignores_other_columns: true, ignores_other_fields: true }
    }

    fn is_rescued(&self, column: &Field) -> bool {
        self.reading.rescued_column.as_ref().is_some_and(|name| same_name(name, &column.name))
    }

    /// The type of the [`Trace`] of rows that are read as these columns.
    pub fn trace_type(&self, columns: &[Field], tracing: Tracing) -> DataType {
        let own: Vec<_> = columns.iter().filter(|column| !self.is_rescued(column)).map(Field::plain).collect();
        let as_text = |column: &Field| Field::new(&column.name, DataType::String);
        let rescued = self.reading.rescued_column.iter().map(|name| Field::new(name, DataType::String));
        let original = match (tracing, self.reading.format) {
            (Tracing::Places, _) | (_, Format::Json) => DataType::String,
            (_, Format::Csv) => DataType::Struct(own.iter().map(as_text).chain(rescued).collect()),
            _ => DataType::Struct(own.iter().cloned().chain(rescued).collect()),
        };
        Trace::data_type(&own, original)
    }

    /// Reads the `wanted` ones of `columns` from the file with this number. Ranges of bytes that tile it read it once.
    ///
    /// Only Parquet can be entered in the middle. Any other file is read whole by the range that starts at 0, and its
    /// pieces are decoded on all cores. An error names the file, and for a bad value its line.
    pub async fn read(
        &self,
        (number, bytes): (usize, Range<u64>),
        (columns, wanted): (&[Field], &[usize]),
        tracing: Option<Tracing>,
        meter: Meter,
    ) -> Result<Pieces<FileRows>> {
        let (file, is_rescued) = (&self.files[number], |position: &usize| self.is_rescued(&columns[*position]));
        let own: Vec<_> = (0..columns.len()).filter(|position| !is_rescued(position)).collect();
        let needs_all = tracing.is_some() || wanted.iter().any(is_rescued);
        let decoded = if needs_all { own.clone() } else { wanted.to_vec() };
        let places: Vec<_> =
            wanted.iter().map(|at| decoded.iter().position(|other| other == at).unwrap_or(decoded.len())).collect();
        let order = Order {
            reading: self.reading.clone(),
            file: file.clone(),
            wanted: decoded.iter().map(|position| columns[*position].clone()).collect(),
            notes_other_columns: !self.ignores_other_columns && decoded.len() == own.len(),
            ignores_other_fields: self.ignores_other_fields,
            tracing: tracing.map(|tracing| (number, tracing)),
        };
        let rows = self.rows(order, bytes, meter).await.map_err(in_file(file))?;
        let select = move |rows: FileRows| FileRows {
            columns: places.iter().map(|at| rows.columns[*at].clone()).collect(),
            ..rows
        };
        Ok(rows.map_ok(select).map_err(in_file(file)).boxed())
    }

    async fn rows(&self, order: Order, bytes: Range<u64>, meter: Meter) -> Result<Pieces<FileRows>> {
        let (file, findings) = (&order.file.clone(), order.file.findings.clone());
        Ok(match self.reading.format {
            Format::Parquet => {
                let parquet = LooseFile::open(&self.folder, &file.meta).await?;
                let (picked, calendar) = (order.pick(&parquet.columns())?, parquet.calendar());
                let bytes_per_row = file.meta.size as f64 / parquet.rows().max(1) as f64;
                let batches = parquet.read(bytes, picked.positions.clone())?;
                let decode = move |rows: levee_data::Rows| {
                    meter((rows.positions.len() as f64 * bytes_per_row) as u64);
                    let positions = rows.positions.values().iter().map(|position| position + 1).collect();
                    order.settle(picked.decode((&rows.batch, positions), calendar, order.converter(), &order.wanted)?)
                };
                batches.map(move |rows| decode(rows?)).boxed()
            }
            _ if bytes.start > 0 => stream::empty().boxed(),
            Format::Avro => {
                let mut avro = AvroFile::open(self.bytes(file, meter).await?).await?;
                let picked = order.pick(avro.schema().await?.fields())?;
                in_parallel(avro.runs(), move |run: &Run| {
                    let batch = run.decode()?.project(&picked.positions).or_internal()?;
                    let positions = run.positions.clone().collect();
                    order.settle(picked.decode((&batch, positions), None, order.converter(), &order.wanted)?)
                })
            }
            Format::Json => {
                in_parallel(self.text(file, meter).await?.chunks(objects::last_boundary), move |chunk: &Chunk| {
                    let keeps_originals = matches!(order.tracing, Some((_, Tracing::Faults)));
                    order.settle(json::decode(
                        chunk,
                        order.converter(),
                        (&order.wanted, order.notes_other_columns),
                        keeps_originals,
                    )?)
                })
            }
            Format::Csv => {
                let dialect = findings.dialect.as_ref().unwrap_or(&self.reading.layout.dialect).clone();
                in_parallel(self.text(file, meter).await?.records(dialect), move |chunk: &Chunk| {
                    let csv = Csv { reading: &order.reading, findings: &findings };
                    order.settle(csv.decode(chunk, &order.wanted, order.notes_other_columns)?)
                })
            }
        })
    }

    pub(crate) async fn bytes(&self, file: &File, meter: Meter) -> Result<Pieces<Bytes>> {
        Ok(self.folder.stream(&file.meta.location).await?.inspect_ok(move |piece| meter(piece.len() as u64)).boxed())
    }

    pub(crate) async fn text(&self, file: &File, meter: Meter) -> Result<Text<'static>> {
        self.reading.layout.open(decompressed(self.bytes(file, meter).await?).await?).await
    }
}

impl Order {
    fn converter(&self) -> Converter<'_> {
        let Self { reading, file, ignores_other_fields, .. } = self;
        let is_text = reading.format.is_text();
        Converter {
            spelling: &reading.spelling,
            findings: &file.findings,
            is_text,
            ignores_other_fields: *ignores_other_fields,
        }
    }

    fn pick(&self, stored: &arrow::datatypes::Fields) -> Result<Picked> {
        Picked::of(stored, |name| self.notes_other_columns || find_by_any_name(&self.wanted, name).is_some())
    }

    fn settle(&self, mut decoded: Decoded) -> Result<FileRows> {
        for (name, text) in &self.file.partition {
            text.iter().try_for_each(|text| self.add_folder(&mut decoded, name, text))?;
        }
        let handling = Handling {
            rescue: self.reading.rescued_column.as_deref().map(|name| (name, self.file.location.as_str())),
            is_lenient: self.reading.is_lenient(),
            tracing: self.tracing,
            unit: self.reading.format.unit(),
        };
        decoded.settle(&self.wanted, handling)
    }

    /// Gives the rows that leave a column empty the value in the name of a folder that the file lies in.
    fn add_folder(&self, decoded: &mut Decoded, name: &str, text: &str) -> Result<()> {
        let (rows, json) = (decoded.lines.len(), Value::from(text).to_string());
        let Some(position) = find_by_any_name(&self.wanted, name) else {
            let other = |row| Misfit::unknown(row, &ColumnPath::default(), name, json.clone());
            decoded.others.extend((0..rows).filter(|_| self.notes_other_columns).map(other));
            return Ok(());
        };
        let (column, to) = (&mut decoded.columns[position], &self.wanted[position].data_type);
        let mut is_empty: Vec<_> = (0..rows).map(|row| column.values.is_null(row)).collect();
        column.misfits.iter().for_each(|misfit| is_empty[misfit.row] = false);
        let (is_empty, text) = (BooleanArray::from(is_empty), StringArray::from(vec![text]));
        let value = self.converter().parse(&text, to, &ColumnPath::of(name), |_| Ok(String::new()))?;
        if let Some((_, cause)) = value.refusals().next() {
            let misfit = |row| Misfit::unfit(row, json.clone(), cause.clone());
            column.misfits.extend(is_empty.values().set_indices().map(misfit));
        }
        column.values = zip(&is_empty, &Scalar::new(value.values), &column.values).or_internal()?;
        Ok(())
    }
}
