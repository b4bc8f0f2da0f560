//! Patterns to print and parse values by: Java's `dd/MM/yyyy`, Postgres's `DD Mon YYYY`, and both systems' `9,999.00`.

mod java;
mod number;
mod postgres;
mod postgres_parse;
mod postgres_print;
mod spark_number;

use chrono::NaiveDateTime;
use levee_error::{Result, error};

pub use number::NumberPattern;
pub use spark_number::SparkNumberPattern;

use crate::Place;

/// A pattern for dates and times. One with a field that Levee does not know is refused.
#[derive(Clone, Debug)]
pub struct DatePattern {
    written: String,
    parts: Parts,
}

#[derive(Clone, Debug)]
enum Parts {
    Java(Vec<java::Part>),
    Postgres(Vec<postgres::Part>),
}

impl DatePattern {
    /// Reads a pattern as Databricks does.
    pub fn java(pattern: &str) -> Result<Self> {
        Ok(Self { written: pattern.to_owned(), parts: Parts::Java(java::parts(pattern)?) })
    }

    /// Reads a pattern as Postgres does.
    pub fn postgres(pattern: &str) -> Result<Self> {
        Ok(Self { written: pattern.to_owned(), parts: Parts::Postgres(postgres::parts(pattern)) })
    }

    /// Only Java's patterns put a small `yy` beside a capital `M`.
    pub fn either(pattern: &str) -> Result<Self> {
        let is_java = pattern.contains("yy") && pattern.contains('M') && !pattern.contains("MI");
        if is_java { Self::java(pattern) } else { Self::postgres(pattern) }
    }

    /// The same for a file's values, where a letter that means nothing is a mistake.
    pub fn of_file(pattern: &str) -> Result<Self> {
        let pattern = Self::either(pattern)?;
        match &pattern.parts {
            Parts::Postgres(parts) if let Some(letter) = parts.iter().find_map(postgres::Part::stray_letter) => {
                Err(error!(Unsupported, "The date pattern `{}` has a `{letter}` that means nothing.", pattern.written))
            }
            _ => Ok(pattern),
        }
    }

    /// A wall clock as text. That of an instant comes with its zone's seconds east and abbreviation.
    pub fn print(&self, local: NaiveDateTime, zone: Option<(i32, Option<String>)>) -> Result<String> {
        match &self.parts {
            Parts::Java(parts) => java::print(parts, local, zone),
            Parts::Postgres(parts) => Ok(postgres_print::print(parts, local, zone)),
        }
    }

    /// The wall clock that a text shows, and the zone if it has one. Only a `lenient` reading takes `97` for the year
    /// 97, and passes over what follows the last field, as Postgres does.
    pub fn parse(&self, text: &str, lenient: bool) -> Result<(NaiveDateTime, Option<Place>)> {
        let moment = match &self.parts {
            Parts::Java(parts) => java::parse(parts, text.trim()),
            Parts::Postgres(parts) => postgres_parse::parse(parts, text, lenient),
        };
        let early = |(local, _): &(NaiveDateTime, _)| {
            let year = chrono::Datelike::year(local);
            !lenient && (0..1000).contains(&year) && !text.contains(&format!("{year:04}"))
        };
        moment
            .and_then(
                |moment| if early(&moment) { Err("the year has fewer than four digits".into()) } else { Ok(moment) },
            )
            .map_err(|cause| error!(CastInvalidInput, "'{text}' does not fit the pattern '{}': {cause}.", self.written))
    }
}
