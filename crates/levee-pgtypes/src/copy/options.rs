//! A COPY's options say how its data is formatted. This file checks them and fills in Postgres's defaults.

use levee_error::{Result, refuse};
use levee_import::{Dialect, Layout, Quoting, Tracing, ValueFormat, character};
use levee_schema::{OptionList, fold};
use levee_sql::Options;
use levee_values::Zone;

const KEYS: [&str; 15] = [
    "format",
    // It spares Postgres a later pass over the rows, and Levee makes none.
    "freeze",
    "quarantine",
    "maxErrors",
    "header",
    "delimiter",
    "null",
    "encoding",
    "skipRows",
    "dateFormat",
    "timestampFormat",
    "decimalSeparator",
    "quote",
    "escape",
    "ignoreLeadingWhiteSpace",
];

/// The value of the FORMAT option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A line for each row, with backslash escapes. By default, tabs separate the values and `\N` is NULL.
    Text,
    /// Values that are quoted where needed. By default, commas separate them and an unquoted empty one is NULL.
    Csv,
    /// Each value in Postgres's binary encoding, after its length.
    Binary,
}

/// The value of the HEADER option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    /// The data starts with its first row.
    Absent,
    /// The first line names the columns. Its names are ignored, unless they show that the columns are out of order.
    Present,
    /// The first line must name exactly the columns, in their order.
    Match,
}

/// How the data of one COPY is formatted, in either direction.
#[derive(Clone, Debug)]
pub struct CopyFormat {
    /// Whether it is text, CSV or binary.
    pub kind: Kind,
    /// Whether a line of column names comes first.
    pub header: Header,
    /// How the bytes divide into rows and fields. The binary format does not use it.
    pub layout: Layout,
    /// How dates, timestamps and decimal numbers are spelled.
    pub spelling: ValueFormat,
    /// What becomes of a row that cannot be read.
    pub(super) tracing: Tracing,
}

impl CopyFormat {
    /// The format that a COPY's options ask for. `zone` is the time zone of timestamps that name none.
    ///
    /// It fails on an option that is unknown, does not belong to the format or has an illegal value.
    pub fn of(options: &Options, zone: Zone) -> Result<Self> {
        let name = OptionList::new(options, &KEYS, "COPY")?.text("format").map_or("text".to_owned(), fold);
        let (kind, keys) = match name.as_str() {
            "text" => (Kind::Text, &KEYS[..KEYS.len() - 3]),
            "csv" => (Kind::Csv, &KEYS[..]),
            "binary" => (Kind::Binary, &KEYS[..4]),
            other => refuse!(IllegalOption, "COPY's format is text, csv or binary, not {other}."),
        };
        let given = OptionList::new(options, keys, &format!("COPY's format {name}"))?;
        let header = match given.text("header").map(fold).as_deref() {
            None | Some("false" | "off" | "0") => Header::Absent,
            Some("true" | "on" | "1") => Header::Present,
            Some("match") => Header::Match,
            Some(other) => refuse!(IllegalOption, "HEADER is true, false or match, not {other}."),
        };
        let (quote, is_csv) = (character(given, "quote")?.unwrap_or(b'"'), kind == Kind::Csv);
        let delimiter = character(given, "delimiter")?.unwrap_or(if is_csv { b',' } else { b'\t' });
        if if is_csv { delimiter == quote } else { delimiter == b'\\' || delimiter.is_ascii_alphanumeric() } {
            refuse!(IllegalOption, "The delimiter {} has another meaning in this format.", char::from(delimiter));
        }
        let quotes = Quoting::Quotes { quote, escape: character(given, "escape")?.unwrap_or(quote) };
        let null = given.text("null").unwrap_or(if is_csv { "" } else { "\\N" }).to_owned();
        let dialect = Dialect {
            delimiter,
            quoting: if is_csv { quotes } else { Quoting::Backslash },
            nulls: vec![null],
            is_padded: false,
        };
        let mut spelling = ValueFormat::new(given, zone)?;
        spelling.truncates_to_days = true;
        let tracing = given.text("quarantine").or(given.text("maxErrors")).map_or(Tracing::Places, |_| Tracing::Faults);
        Ok(Self { kind, header, layout: Layout::new(dialect, given)?, spelling, tracing })
    }

    /// Whether it has none of the options that are only for COPY FROM.
    pub fn can_write(&self) -> bool {
        self.layout.is_plain() && self.spelling.is_plain() && self.tracing == Tracing::Places
    }
}
