//! The look at each file that comes before any row is read: how it is written, and which columns it has.
//!
//! It reads as little as it can. A file is read to its end only if the type of a column is told from its values. Else
//! it is left as soon as nothing is open, which is mostly after its first chunk.

use std::sync::Arc;

use futures::stream;
use futures::{StreamExt, TryStreamExt};
use levee_data::LooseFile;
use levee_error::{Class, Error, Notice, Result, error};
use levee_schema::{AliasUse, ColumnPath, DataType, Field, find_by_any_name, same_name};

use crate::avro::{AvroFile, Run};
use crate::csv::Csv;
use crate::header::{Sample, check_start, names};
use crate::inference::{Inference, settle_dates};
use crate::objects::{self, Objects, with_quoted_non_finite};
use crate::seen::Seen;
use crate::source::{Pieces, in_file};
use crate::stored::Picked;
use crate::{
    Chunk, Clues, Dialect, Expected, File, Findings, Format, Meter, Others, Purpose, Quoting, Records, Source,
};
use crate::{in_parallel, sniff};

const PARALLEL_FILES: usize = 8;

/// Files that are ready to be read.
pub struct Survey {
    /// Without those that were skipped as corrupt.
    pub source: Source,
    /// What they are read as. The names of `name=value` folders follow the files' own, and the rescued column is last.
    pub columns: Vec<Field>,
    /// Whether any has a header or a row.
    pub has_content: bool,
    /// The new columns and fields that are left out because they have no value.
    pub waiting: Vec<ColumnPath>,
    /// The first column or field that a file calls by an alias.
    pub alias: Option<AliasUse>,
    /// How many files were skipped as corrupt.
    pub skipped: usize,
    /// What the user is told of them.
    pub notices: Vec<Notice>,
}

/// The survey of one file.
struct Look {
    findings: Findings,
    root: Seen,
    has_content: bool,
    /// Whether a part was left that could have another column.
    is_partial: bool,
}

struct Surveyor<'a> {
    source: &'a Source,
    expected: &'a Expected,
    blank: Seen,
}

fn unmetered() -> Meter {
    Arc::new(|_| ())
}

impl Source {
    /// Looks at each file. Fails, and names the file, if one cannot be read or can be read in two ways.
    pub async fn survey(mut self, expected: &Expected) -> Result<Survey> {
        let mut notices = Vec::new();
        let skipped = self.skip_corrupt_files(&mut notices).await?;
        let surveyor = Surveyor { source: &self, expected, blank: expected.root() };
        let (mut all, findings) = surveyor.look_at_all().await?;
        notices.extend(told(&self.files, &findings, &self.reading.layout.dialect));
        self.files.iter_mut().zip(findings).for_each(|(file, findings)| file.findings = findings);

        let (reading, top) = (self.reading.clone(), ColumnPath::default());
        let inference = |is_provisional| Inference {
            reading: &reading,
            is_complete: !all.is_partial,
            is_provisional,
            waiting: Vec::new(),
            alias: None,
        };
        let (mut provisional, mut inference) = (inference(true), inference(false));
        let mut unknown = provisional.fields(&all.root, &top)?;
        let known = Inference { is_provisional: false, ..provisional }.fields(&all.root, &top)?;
        unknown.retain(|column| !known.contains(column));
        self.observe_numbers(&mut all.root, &unknown).await?;

        let mut columns = inference.fields(&all.root, &top)?;
        if let Some(name) = &reading.rescued_column {
            columns.retain(|column| !same_name(&column.name, name));
            inference.waiting.retain(|path| !same_name(&path.0[0], name));
            columns.push(Field::new(name, DataType::String));
        }
        let drops_nothing = reading.rescued_column.is_some();
        self.ignores_other_fields = expected.others == Others::Passed && !drops_nothing;
        self.ignores_other_columns = self.ignores_other_fields || (expected.is_closed && !drops_nothing);
        let Inference { waiting, alias, .. } = inference;
        Ok(Survey { source: self, columns, has_content: all.has_content, waiting, alias, skipped, notices })
    }

    /// Reads the numbers whose declared types leave open which one holds them all. They are text in `columns`.
    async fn observe_numbers(&self, root: &mut Seen, columns: &[Field]) -> Result<()> {
        let wanted = Vec::from_iter(0..columns.len());
        for number in (0..self.files.len()).filter(|_| !columns.is_empty()) {
            let mut batches = self.read((number, 0..u64::MAX), (columns, &wanted), None, unmetered()).await?;
            while let Some(rows) = batches.try_next().await? {
                columns
                    .iter()
                    .zip(&rows.columns)
                    .try_for_each(|(column, values)| root.observe_numbers(column, values))?;
            }
        }
        Ok(())
    }

    /// Under `ignoreCorruptFiles` each file is first read through, since rows that are loaded cannot be taken back.
    async fn skip_corrupt_files(&mut self, notices: &mut Vec<Notice>) -> Result<usize> {
        if !self.reading.skips_corrupt_files {
            return Ok(0);
        }
        let checks = stream::iter(0..self.files.len()).map(|number| self.read_through(&self.files[number]));
        let verdicts: Vec<_> = checks.buffered(PARALLEL_FILES).boxed().collect().await;
        let count = self.files.len();
        for (file, verdict) in std::mem::take(&mut self.files).into_iter().zip(verdicts) {
            match verdict {
                Ok(()) => self.files.push(file),
                Err(cause) if is_the_files_fault(&cause) => {
                    let message =
                        format!("A file that cannot be read is skipped. {}", in_file(&file)(cause.clone()).message);
                    notices.push(Notice::warning(message, cause.hint.clone()));
                }
                Err(cause) => return Err(in_file(&file)(cause)),
            }
        }
        Ok(count - self.files.len())
    }

    async fn read_through(&self, file: &File) -> Result<()> {
        let pieces: Pieces<()> = match self.reading.format {
            Format::Parquet => {
                let parquet = LooseFile::open(&self.folder, &file.meta).await?;
                let all = Vec::from_iter(0..parquet.columns().len());
                parquet.read(0..u64::MAX, all)?.map_ok(drop).boxed()
            }
            Format::Avro => {
                let avro = AvroFile::open(self.bytes(file, unmetered()).await?).await?;
                in_parallel(avro.runs(), |run: &Run| run.decode().map(drop))
            }
            Format::Csv => {
                let lines = Dialect { quoting: Quoting::None, ..self.reading.layout.dialect.clone() };
                self.text(file, unmetered()).await?.records(lines).map_ok(drop).boxed()
            }
            Format::Json => {
                let (is_array, chunks) = self.json_chunks(file).await?;
                in_parallel(chunks, move |chunk: &Chunk| each_object(chunk, is_array, |_| Ok(()))?.map_or(Ok(()), Err))
            }
        };
        pieces.try_collect().await
    }

    /// Whether a JSON file is an array, and its chunks.
    async fn json_chunks(&self, file: &File) -> Result<(bool, Pieces<Chunk>)> {
        let text = self.text(file, unmetered()).await?;
        Ok((text.head().trim_ascii_start().starts_with('['), text.chunks(objects::last_boundary)))
    }
}

fn is_the_files_fault(cause: &Error) -> bool {
    matches!(cause.class, Class::Corrupt | Class::BadCopyData | Class::InvalidEncoding | Class::LimitExceeded)
}

/// Each thing that was found is told once, with the first file that shows it.
fn told(files: &[File], findings: &[Arc<Findings>], given: &Dialect) -> Vec<Notice> {
    let mut notices = Vec::<(Notice, &str, usize)>::new();
    for (file, findings) in files.iter().zip(findings) {
        for notice in findings.notices(given) {
            match notices.iter_mut().find(|(known, ..)| *known == notice) {
                Some((.., more)) => *more += 1,
                None => notices.push((notice, &file.location, 0)),
            }
        }
    }
    let located = |(notice, file, more): (Notice, _, _)| match more {
        0 => Notice::new(format!("{} The file is {file}.", notice.message)),
        more => Notice::new(format!("{} The files are {file} and {more} more.", notice.message)),
    };
    notices.into_iter().map(located).collect()
}

/// Gives each object of a chunk to `take`. If a file's first chunk has rows and none is an object, returns why.
fn each_object(
    chunk: &Chunk,
    is_array: bool,
    mut take: impl FnMut(&mut Objects<'_>) -> Result<()>,
) -> Result<Option<Error>> {
    let text = with_quoted_non_finite(&chunk.text);
    let (mut objects, mut first_fault, mut has_object) = (Objects::new(&text, chunk, is_array), None, false);
    while objects.advance()? {
        take(&mut objects)?;
        has_object |= objects.fault.is_none();
        first_fault = first_fault.or(objects.fault.take());
    }
    Ok(first_fault.filter(|_| chunk.first && !has_object).map(|fault| fault.adding("The file holds no object.")))
}

impl Surveyor<'_> {
    fn blank_look(&self) -> Look {
        Look { findings: Findings::default(), root: self.blank.clone(), has_content: false, is_partial: false }
    }

    /// What all the files have together, and each one's findings.
    async fn look_at_all(&self) -> Result<(Look, Vec<Arc<Findings>>)> {
        let files = &self.source.files;
        let look_at =
            |number: usize| async move { self.look_at(&files[number]).await.map_err(in_file(&files[number])) };
        let mut looks = stream::iter(0..files.len()).map(look_at).buffered(PARALLEL_FILES).boxed();
        let (mut all, mut findings) = (self.blank_look(), Vec::<Arc<Findings>>::new());
        while let Some(look) = looks.try_next().await? {
            all.root.merge(look.root)?;
            all.has_content |= look.has_content;
            all.is_partial |= look.is_partial;
            let same = findings.last().filter(|last| ***last == look.findings).cloned();
            findings.push(same.unwrap_or_else(|| Arc::new(look.findings)));
        }
        // With nothing but malformed rows, no column can be said to be missing.
        if all.has_content && all.root.met.is_empty() && self.expected.keeps_faults {
            self.expected.known.iter().try_for_each(|column| all.root.meet(&column.name).map(drop))?;
        }
        let own = all.root.clone();
        let is_own = |name: &str| own.position_of(name).is_some_and(|position| own.parts[position].is_present);
        for (name, value) in files.iter().flat_map(|file| &file.partition).filter(|(name, _)| !is_own(name)) {
            all.root.observe_folder(name, value.as_deref(), &self.source.reading)?;
        }
        Ok((all, findings))
    }

    async fn look_at(&self, file: &File) -> Result<Look> {
        let (source, mut look) = (self.source, self.blank_look());
        let declared = match source.reading.format {
            // Nothing is left to find out about a table's own file.
            Format::Parquet if source.reading.purpose == Purpose::Table && !self.expected.known.is_empty() => {
                return Ok(look);
            }
            Format::Parquet => LooseFile::open(&source.folder, &file.meta).await?.columns(),
            Format::Avro => {
                AvroFile::open(source.bytes(file, unmetered()).await?).await?.schema().await?.fields().clone()
            }
            Format::Csv => return self.look_at_csv(file).await,
            Format::Json => return self.look_at_json(file).await,
        };
        let wants = |name: &str| self.blank.demand.admits_others || self.blank.position_of(name).is_some();
        Picked::of(&declared, wants)?.columns.iter().try_for_each(|column| look.root.observe_declared(column))?;
        Ok(Look { has_content: true, ..look })
    }

    async fn look_at_json(&self, file: &File) -> Result<Look> {
        let (is_array, chunks) = self.source.json_chunks(file).await?;
        let needs_object = !self.expected.keeps_faults && !self.source.reading.is_lenient();
        let variant_column = self.source.reading.variant_column.clone();
        let findings = Findings { is_array, variant_column: variant_column.clone(), ..Findings::default() };
        let observe = move |chunk: &Chunk, root: &mut Seen| {
            let observe = |objects: &mut Objects<'_>| {
                objects.make_single(variant_column.as_deref());
                root.has_value = true;
                root.observe_members(&objects.members, 0)
            };
            each_object(chunk, is_array, observe)?.filter(|_| needs_object).map_or(Ok(()), Err)
        };
        let look = self.observe(findings, chunks, observe).await?;
        Ok(Look { has_content: look.root.has_value, ..look })
    }

    async fn look_at_csv(&self, file: &File) -> Result<Look> {
        let (reading, known) = (self.source.reading.clone(), &self.expected.known);
        let text = self.source.text(file, unmetered()).await?;
        let clues = Clues { has_header: reading.header, columns: known, trusts_width: reading.is_lenient() };
        let dialect = match sniff(text.head(), &reading.layout, clues) {
            Err(_) if reading.is_lenient() && !known.is_empty() => reading.layout.dialect.clone(),
            sniffed => sniffed?,
        };
        let mut chunks = text.records(dialect.clone());
        let Some(first) = chunks.try_next().await? else { return Ok(self.blank_look()) };
        let sample = Sample::of(&first.text, first.line, &dialect);
        let has_content = sample.widths().next().is_some();
        if !reading.is_lenient() || known.is_empty() {
            check_start(&sample, &reading, known)?;
        }
        let (names, renamed) = match self.expected.by_position {
            true => (Field::names(known).map(str::to_owned).collect(), Vec::new()),
            false => names(&first.text, first.line, &dialect, reading.header)?,
        };
        let findings = Findings { dialect: Some(dialect), names, renamed, ..Findings::default() };
        self.check_columns(&findings, &first)?;

        let found = findings.clone();
        let observe =
            move |chunk: &Chunk, root: &mut Seen| Csv { reading: &reading, findings: &found }.observe(chunk, root);
        let look = self.observe(findings, stream::iter([Ok(first)]).chain(chunks).boxed(), observe).await?;
        Ok(Look { has_content, is_partial: false, ..look })
    }

    /// Refuses a CSV file that cannot be meant for the known columns: by position if no row has a value for each, and
    /// by name if every value would be passed over.
    fn check_columns(&self, findings: &Findings, first: &Chunk) -> Result<()> {
        let (Expected { known, others, by_position, .. }, reading) = (self.expected, &*self.source.reading);
        let (csv, names) = (Csv { reading, findings }, &findings.names);
        let mut records =
            Records::new(&first.text, first.line, findings.dialect.as_ref().unwrap_or(&reading.layout.dialect));
        let (mut width, mut fits) = (None, !by_position);
        while !fits && records.advance_to_row(false) {
            fits = csv.has_right_width(&records);
            width.get_or_insert((records.fields.len(), records.line));
        }
        if let Some((width, line)) = width.filter(|_| !fits) {
            let class = if width > known.len() { Class::TooManyColumns } else { Class::NotEnoughColumns };
            let message = format!("There are {width} values on line {line}, for {} columns.", known.len());
            return Err(Error::new(class, message).with_detail(format_args!("The columns are {}.", Field::list(known))));
        }
        let is_known = |name: &String| find_by_any_name(known, name).is_some();
        if *others == Others::Passed && !self.expected.selects && !names.is_empty() && !names.iter().any(is_known) {
            return Err(error!(
                UnresolvedColumn,
                "The header has ({}), and none of {}.",
                names.join(", "),
                Field::list(known)
            )
            .with_hint("Columns match by name. Check the options header and skipRows, or match them by position."));
        }
        Ok(())
    }

    /// Observes a text file's chunks until nothing is open.
    async fn observe(
        &self,
        mut findings: Findings,
        mut chunks: Pieces<Chunk>,
        observe: impl Fn(&Chunk, &mut Seen) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Look> {
        let (blank, first) = (self.blank.clone(), chunks.try_next().await?);
        let observe = Arc::new(move |chunk: &Chunk| {
            let mut root = blank.clone();
            observe(chunk, &mut root).map(|()| (root, chunk.last))
        });
        // The first is observed alone, since mostly no other has to be.
        let run = |chunks: Pieces<Chunk>| {
            let observe = observe.clone();
            in_parallel(chunks, move |chunk| observe(chunk))
        };
        let mut parts = run(stream::iter(first.map(Ok)).boxed()).chain(run(chunks));
        let mut look = self.blank_look();
        while let Some((part, is_last)) = parts.try_next().await? {
            look.root.merge(part)?;
            look.is_partial = !is_last;
            if self.is_settled(&look.root, true) {
                break;
            }
        }
        settle_dates(&mut look.root, &ColumnPath::default(), &self.source.reading, &mut findings.orders)?;
        Ok(Look { findings, ..look })
    }

    /// Whether no further row can change how the parts of this are read.
    fn is_settled(&self, parent: &Seen, is_root: bool) -> bool {
        let (reading, others) = (&self.source.reading, self.expected.others);
        let is_settled = |part: &Seen| match &part.demand.to {
            // A CSV file's columns are all in its header.
            _ if !part.is_present && reading.format == Format::Csv => true,
            None if reading.types_by_values() => {
                others == Others::Refused && self.blank.position_of(&part.field.name).is_none() && is_root
            }
            None => part.has_value || !part.demand.may_wait,
            Some(to) if reading.spelling.leaves_dates_open(to) => part.has_value && part.dates.doubt().is_none(),
            Some(_) => {
                (!is_root || part.is_present || part.demand.is_optional || part.demand.is_hinted)
                    && self.is_settled(part, false)
            }
        };
        let looks_for_more = reading.types_by_values() && matches!(others, Others::Read | Others::Added);
        !looks_for_more && parent.parts.iter().all(is_settled)
    }
}
