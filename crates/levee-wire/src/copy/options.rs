//! A COPY's format, from its options.

use levee_schema::{Result, error, fold, refuse};
use levee_sql::Options;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Header {
    Absent,
    Present,
    /// Its names must be the columns'.
    Match,
}

#[derive(Clone, Debug)]
pub(super) struct CopyFormat {
    pub kind: Kind,
    pub header: Header,
    pub delimiter: u8,
    pub null: String,
    pub quote: u8,
    pub escape: u8,
}

impl CopyFormat {
    pub(super) fn of(options: &Options) -> Result<Self> {
        let given = |name: &str| options.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str());
        let (kind, keys): (_, &[&str]) = match given("format").map(fold).as_deref() {
            None | Some("text") => (Kind::Text, &["format", "encoding", "header", "delimiter", "null"]),
            Some("csv") => (Kind::Csv, &["format", "encoding", "header", "delimiter", "null", "quote", "escape"]),
            Some("binary") => (Kind::Binary, &["format"]),
            Some(other) => refuse!(IllegalOption, "COPY's format is text, csv or binary, not {other}."),
        };
        for (index, (key, _)) in options.iter().enumerate() {
            if !keys.contains(&key.as_str()) || options[..index].iter().any(|(earlier, _)| earlier == key) {
                refuse!(
                    IllegalOption,
                    "In this format COPY takes each of {} once, and so not this `{key}`.",
                    keys.join(", ")
                );
            }
        }
        if let Some(encoding) = given("encoding").filter(|name| !["utf8", "utf-8"].contains(&fold(name).as_str())) {
            return Err(error!(Unsupported, "COPY reads and writes UTF-8, not {encoding}.")
                .with_hint("Convert the file, for example with iconv."));
        }
        let header = match given("header").map(fold).as_deref() {
            None | Some("false" | "off" | "0") => Header::Absent,
            Some("true" | "on" | "1") => Header::Present,
            Some("match") => Header::Match,
            Some(other) => refuse!(IllegalOption, "HEADER is true, false or match, not {other}."),
        };
        let character =
            |name: &str, default: u8| match given(name).map(str::as_bytes) {
                None => Ok(default),
                Some(&[byte]) if byte != b'\n' && byte != b'\r' => Ok(byte),
                Some(_) => Err(error!(IllegalOption, "COPY's {name} is one ASCII character.")
                    .with_hint("A tab is written E'\\t'.")),
            };
        let (delimiter, quote) =
            (character("delimiter", if kind == Kind::Csv { b',' } else { b'\t' })?, character("quote", b'"')?);
        let clashes = if kind == Kind::Csv {
            delimiter == quote
        } else {
            delimiter == b'\\' || delimiter.is_ascii_alphanumeric()
        };
        if clashes {
            refuse!(IllegalOption, "The delimiter {} has another meaning in this format.", char::from(delimiter));
        }
        let null = given("null").unwrap_or(if kind == Kind::Csv { "" } else { "\\N" }).to_owned();
        Ok(Self { kind, header, delimiter, null, quote, escape: character("escape", quote)? })
    }
}
