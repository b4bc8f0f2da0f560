//! Patterns such as `dd/MM/yyyy`, to print and parse dates and times by.

use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDateTime};
use levee_error::{Result, error, refuse};

/// Each pattern's fields with strftime's letter for them, the longer of two that start alike first.
const JAVA: &str = "yyyy=Y yy=y y=Y MMMM=B MMM=b MM=m M=-m dd=d d=-d D=-j EEEE=A EEE=a E=a HH=H H=-H hh=I h=-I \
                    mm=M m=-M ss=S s=-S SSSSSS=6f SSS=3f a=p";
const POSTGRES: &str = "YYYY=Y yyyy=Y YY=y yy=y FMMonth=B Mon=b MM=m mm=m DDD=j DD=d dd=d FMDay=A Dy=a HH24=H hh24=H \
                        HH12=I hh12=I HH=I hh=I MI=M mi=M SS=S ss=S MS=3f US=6f AM=p PM=p IW=V IYYY=G";

/// A pattern, translated for strftime. One with a field that Levee does not know is refused.
#[derive(Clone, Debug)]
pub struct DatePattern {
    written: String,
    strftime: String,
}

impl DatePattern {
    /// Reads a pattern as Databricks does.
    pub fn java(pattern: &str) -> Result<Self> {
        Ok(Self { written: pattern.to_owned(), strftime: strftime(pattern, JAVA)? })
    }

    /// Reads a pattern as Postgres does.
    pub fn postgres(pattern: &str) -> Result<Self> {
        Ok(Self { written: pattern.to_owned(), strftime: strftime(pattern, POSTGRES)? })
    }

    /// Only Java's patterns put a small `yy` beside a capital `M`.
    pub fn either(pattern: &str) -> Result<Self> {
        let is_java = pattern.contains("yy") && pattern.contains('M') && !pattern.contains("MI");
        if is_java { Self::java(pattern) } else { Self::postgres(pattern) }
    }

    /// A wall clock as text.
    pub fn print(&self, moment: NaiveDateTime) -> Result<String> {
        let mut text = String::new();
        write!(text, "{}", moment.format(&self.strftime)).map_err(|cause| error!(InvalidValue, "{cause}"))?;
        Ok(text)
    }

    /// The wall clock that a text shows, in microseconds.
    pub fn parse(&self, text: &str) -> Result<i64> {
        let misfit = |cause: &dyn std::fmt::Display| {
            error!(CastInvalidInput, "'{text}' does not fit the pattern '{}': {cause}.", self.written)
        };
        let mut parsed = Parsed::new();
        let moment =
            chrono::format::parse(&mut parsed, text.trim(), StrftimeItems::new(&self.strftime)).and_then(|()| {
                // What the pattern leaves out is the first of its kind. Setting a field that it gave fails, and changes nothing.
                let _ = (parsed.set_minute(0), parsed.hour_mod_12().is_none().then(|| parsed.set_hour(0)));
                let _ = parsed.ordinal().is_none().then(|| (parsed.set_month(1), parsed.set_day(1)));
                parsed.to_naive_datetime_with_offset(0)
            });
        let moment = moment.map_err(|cause| misfit(&cause))?;
        if (0..1000).contains(&moment.year()) && !text.contains(&format!("{:04}", moment.year())) {
            return Err(misfit(&"the year has fewer than four digits"));
        }
        Ok(moment.and_utc().timestamp_micros())
    }
}

fn strftime(pattern: &str, fields: &str) -> Result<String> {
    let (mut format, mut rest, quote) = (String::new(), pattern, if fields == JAVA { '\'' } else { '"' });
    while let Some(next) = rest.chars().next() {
        let known = fields
            .split_whitespace()
            .filter_map(|pair| pair.split_once('='))
            .find(|(field, _)| rest.starts_with(field));
        let literal;
        (literal, rest) = match known {
            // `Month` is not `Mon` and then `th`.
            Some((field, letter)) if !rest.starts_with("Month") => {
                format.extend(["%", letter]);
                ("", &rest[field.len()..])
            }
            _ if next == quote => rest[1..].split_once(quote).unwrap_or((&rest[1..], "")),
            _ if next.is_ascii_alphabetic() => {
                refuse!(Unsupported, "Levee knows no date pattern that starts like `{rest}`.")
            }
            _ => rest.split_at(next.len_utf8()),
        };
        format.push_str(&literal.replace('%', "%%"));
    }
    Ok(format)
}
