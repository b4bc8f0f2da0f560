//! A COPY's format, from its options.

use levee_error::{Result, refuse};
use levee_import::{Dialect, Layout, Quoting, ValueFormat, character};
use levee_schema::{OptionList, fold};
use levee_sql::Options;
use levee_values::Zone;

const KEYS: [&str; 11] = [
    "format",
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
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    Absent,
    Present,
    /// Its names must be the columns'.
    Match,
}

#[derive(Clone, Debug)]
pub struct CopyFormat {
    pub kind: Kind,
    pub header: Header,
    pub layout: Layout,
    pub spelling: ValueFormat,
}

impl CopyFormat {
    pub fn of(options: &Options, zone: Zone) -> Result<Self> {
        let name = OptionList::new(options, &KEYS, "COPY")?.text("format").map_or("text".to_owned(), fold);
        let (kind, keys) = match name.as_str() {
            "text" => (Kind::Text, &KEYS[..KEYS.len() - 2]),
            "csv" => (Kind::Csv, &KEYS[..]),
            "binary" => (Kind::Binary, &KEYS[..1]),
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
        let dialect =
            Dialect { delimiter, quoting: if is_csv { quotes } else { Quoting::Backslash }, nulls: vec![null] };
        Ok(Self { kind, header, layout: Layout::new(dialect, given)?, spelling: ValueFormat::new(given, zone)? })
    }
}
