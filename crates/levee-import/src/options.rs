//! A format and its options.

use levee_error::{Result, error, refuse};
use levee_schema::{OptionList, fold};
use levee_values::Zone;
use serde::{Deserialize, Serialize};

use crate::compression::without_ending;
use crate::{Dialect, Layout, Quoting, ValueFormat};

/// A format that files can be read in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// Delimited text.
    Csv,
    /// JSON objects, one after another or in an array.
    Json,
    /// Parquet files that no Delta log describes.
    Parquet,
    /// Avro's container files.
    Avro,
}

/// Who reads the files. That decides some defaults, and what a misfit means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// COPY INTO. By default a CSV file has no header, and its types are not inferred.
    CopyInto,
    /// `read_files`. By default a CSV file has a header, and its types are inferred.
    ReadFiles,
    /// A table without enforcement: CSV goes by position, and what does not parse is NULL.
    Table,
}

/// A format with its options, checked and with defaults filled in.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The format of all the files.
    pub format: Format,
    pub(crate) purpose: Purpose,
    pub(crate) layout: Layout,
    /// How dates and numbers are written in them.
    pub spelling: ValueFormat,
    /// Whether a CSV file's first record names its columns.
    pub header: bool,
    /// Whether the user has said so, or the opposite.
    pub(crate) states_header: bool,
    /// Whether the user has said what stands for NULL.
    pub(crate) states_null: bool,
    /// Whether a CSV column may be other than STRING.
    pub(crate) infers_types: bool,
    /// The name of the column for what does not fit.
    pub rescued_column: Option<String>,
    /// The name of the VARIANT column that takes each JSON object whole.
    pub variant_column: Option<String>,
    /// The text of `schemaHints`.
    pub hints: Option<String>,
    /// Whether a file that cannot be read at all is left out.
    pub skips_corrupt_files: bool,
    options: Vec<(String, String)>,
}

/// As what it was made from.
impl Serialize for ReadOptions {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        (self.format, &self.options, self.purpose, &self.spelling.zone).serialize(out)
    }
}

impl<'de> Deserialize<'de> for ReadOptions {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (format, options, purpose, zone): (_, Vec<_>, _, _) = Deserialize::deserialize(from)?;
        Self::new(format, &options, purpose, zone).map_err(serde::de::Error::custom)
    }
}

impl Format {
    /// The format of this name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Csv, Self::Json, Self::Parquet, Self::Avro].into_iter().find(|format| format.name() == fold(name))
    }

    /// The format's name, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Parquet => "parquet",
            Self::Avro => "avro",
        }
    }

    /// The format that a file's name tells.
    pub fn of_file(name: &str) -> Option<Self> {
        match without_ending(name).rsplit_once('.')?.1 {
            "tsv" => Some(Self::Csv),
            "jsonl" | "ndjson" => Some(Self::Json),
            extension => Self::named(extension),
        }
    }

    /// Whether its files are text, and so have no types of their own.
    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Json)
    }

    /// What places in its files are counted in.
    pub fn unit(self) -> &'static str {
        if self.is_text() { "line" } else { "row" }
    }

    /// `mergeSchema` is among them since Databricks asks for it; the files' schemas are always merged.
    fn options(self, purpose: Purpose) -> Vec<&'static str> {
        let mut known = vec!["mergeSchema", "inferSchema", "dateFormat", "timestampFormat"];
        if purpose != Purpose::Table {
            known.extend(["rescuedDataColumn", "schemaHints", "ignoreCorruptFiles"]);
        }
        if self.is_text() {
            known.extend(["encoding", "skipRows", "multiLine"]);
        }
        if self == Self::Json && purpose != Purpose::Table {
            known.push("singleVariantColumn");
        }
        if self == Self::Csv {
            known.extend(["header", "delimiter", "sep", "quote", "escape", "nullValue", "decimalSeparator"]);
            known.push("ignoreLeadingWhiteSpace");
        }
        known
    }
}

/// An option that is one ASCII character, where `\t` stands for a tab. Fails with `IllegalOption` for anything else,
/// and for a line break.
pub fn character(given: OptionList<'_>, key: &str) -> Result<Option<u8>> {
    match given.text(key).map(str::as_bytes) {
        None => Ok(None),
        Some(&[byte]) if byte != b'\n' && byte != b'\r' => Ok(Some(byte)),
        Some(b"\\t") => Ok(Some(b'\t')),
        Some(_) => Err(error!(IllegalOption, "The option `{key}` is one ASCII character.")),
    }
}

impl ReadOptions {
    /// Checks a user's options. Fails if the format does not have one of them, or cannot honour its value.
    pub fn new(format: Format, options: &[(String, String)], purpose: Purpose, zone: Zone) -> Result<Self> {
        let given = OptionList::new(options, &format.options(purpose), &format!("The format {}", format.name()))?;
        let always = ["mergeSchema", "multiLine"].into_iter().chain((format != Format::Csv).then_some("inferSchema"));
        for key in always {
            if given.flag(key)? == Some(false) {
                refuse!(Unsupported, "For the format {}, `{key}` is always true.", format.name());
            }
        }
        let delimiter = match (character(given, "delimiter")?, character(given, "sep")?) {
            (Some(_), Some(_)) => refuse!(IllegalOption, "`delimiter` and `sep` are one option."),
            (one, other) => one.or(other),
        };
        let quote = character(given, "quote")?.unwrap_or(b'"');
        if delimiter.unwrap_or(b',') == quote {
            refuse!(IllegalOption, "The delimiter and the quote must differ.");
        }
        if given.text("rescuedDataColumn").is_some_and(|name| name.trim().is_empty()) {
            refuse!(IllegalOption, "`rescuedDataColumn` is the name of a column, such as '_rescued_data'.");
        }
        let quotes = Quoting::Quotes { quote, escape: character(given, "escape")?.unwrap_or(quote) };
        let dialect = Dialect {
            delimiter: delimiter.unwrap_or(b','),
            quoting: if format == Format::Csv { quotes } else { Quoting::None },
            nulls: given.text("nullValue").into_iter().chain([""]).map(str::to_owned).collect(),
            is_padded: false,
        };
        Ok(Self {
            format,
            purpose,
            layout: Layout::new(dialect, given)?,
            spelling: ValueFormat::new(given, zone)?,
            header: given.flag("header")?.unwrap_or(purpose == Purpose::ReadFiles),
            infers_types: given.flag("inferSchema")?.unwrap_or(purpose == Purpose::ReadFiles),
            states_header: given.text("header").is_some(),
            states_null: given.text("nullValue").is_some(),
            rescued_column: given.text("rescuedDataColumn").map(str::to_owned),
            variant_column: given.text("singleVariantColumn").map(str::to_owned),
            hints: given.text("schemaHints").map(str::to_owned),
            skips_corrupt_files: given.flag("ignoreCorruptFiles")? == Some(true),
            options: options.to_vec(),
        })
    }

    pub(crate) fn is_lenient(&self) -> bool {
        self.purpose == Purpose::Table && self.format.is_text()
    }

    /// Whether a column's type is told from its values.
    pub(crate) fn types_by_values(&self) -> bool {
        self.format == Format::Json || (self.format == Format::Csv && self.infers_types)
    }
}
