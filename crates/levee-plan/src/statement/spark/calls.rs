//! Calls of functions. One that Spark has with the same meaning stays, under a name that Spark knows.

use levee_error::{Result, refuse};
use levee_schema::{DataType, fold};
use levee_sql::tree::{Expr as Sql, Function};

use super::patterns::pattern_spelling;
use super::template::{arguments, as_count, as_text, call, filled, no_spelling, text};
use crate::binder::Binder;
use crate::function::find_function;

/// The other names of Levee's functions that Spark has too.
const SPARK_ALIASES: [&str; 24] = [
    "array_join",
    "ceiling",
    "char_length",
    "character_length",
    "current_timestamp",
    "date_diff",
    "dateadd",
    "datepart",
    "dayofmonth",
    "endswith",
    "getbit",
    "ifnull",
    "instr",
    "lcase",
    "len",
    "pow",
    "printf",
    "rand",
    "session_user",
    "sha",
    "signum",
    "startswith",
    "try_element_at",
    "ucase",
];

/// Of the spellings that Spark takes, the one that most other engines take too.
pub(super) const STARTS_WITH: &str = "(left($1, length($2)) = $2)";

/// Those that both systems have, each with a meaning of its own.
const UNLIKE: [&str; 6] = ["div", "make_timestamp", "regexp_substr", "to_char", "to_number", "trunc"];

/// Postgres's fields in the pattern of a date, and Spark's.
const FIELDS: [(&str, &str); 6] =
    [("YYYY", "yyyy"), ("MM", "MM"), ("DD", "dd"), ("HH24", "HH"), ("MI", "mm"), ("SS", "ss")];

/// Functions that Spark has otherwise, by their usual name and number of arguments.
const CALLS: [(&str, usize, &str); 18] = [
    ("array_cat", 2, "$1 || $2"),
    ("array_has", 2, "array_contains($1, $2)"),
    ("array_length", 1, "size($1)"),
    ("array_to_string", 2, "array_join($1, $2)"),
    ("btrim", 1, "TRIM($1)"),
    ("btrim", 2, "TRIM(BOTH $2 FROM $1)"),
    ("chr", 1, "chr($1)"),
    ("element_at", 2, "try_element_at($1, $2)"),
    ("ends_with", 2, "endswith($1, $2)"),
    ("log", 1, "log10($1)"),
    ("log", 2, "log($1, $2)"),
    ("ltrim", 1, "ltrim($1)"),
    ("ltrim", 2, "TRIM(LEADING $2 FROM $1)"),
    ("rtrim", 1, "rtrim($1)"),
    ("rtrim", 2, "TRIM(TRAILING $2 FROM $1)"),
    ("starts_with", 2, STARTS_WITH),
    ("strpos", 2, "instr($1, $2)"),
    ("trunc", 1, "($1 - $1 % 1)"),
];

impl Binder<'_> {
    pub(super) fn call_spelling(&mut self, function: &Function) -> Result<Option<Sql>> {
        let written =
            function.name.0.last().and_then(|part| part.as_ident()).map(|name| fold(&name.value)).unwrap_or_default();
        // What is no function is a column that has a function's name, such as `user.id`.
        let (Ok(known), Some(arguments)) = (find_function(&written), arguments(function)) else { return Ok(None) };
        let usual = known.names[0];
        let respelled = match (usual, &arguments[..]) {
            _ if let Some((.., template)) =
                CALLS.iter().find(|(name, count, _)| (*name, *count) == (usual, arguments.len())) =>
            {
                filled(template, &arguments)
            }
            ("concat", _) if self.type_of(&Sql::Function(function.clone()))?.is_text() => {
                let empty = text("");
                call("concat_ws", &[&[&empty], &arguments[..]].concat())
            }
            ("left" | "right", [_, count]) if as_count(count).is_some() => call(usual, &arguments),
            ("regexp_replace", [value, pattern, new, flags])
                if as_text(flags).as_deref() == Some("g")
                    && as_text(new).is_some_and(|new| !new.contains(['\\', '$'])) =>
            {
                filled("array_join(split($1, $2), $3)", &[value, &pattern_spelling(pattern, false)?, new])
            }
            ("array_length" | "array_upper", [array, dimension]) if as_count(dimension) == Some(1) => {
                let is_flat = self.type_of(array)?.element().is_some_and(|element| element.element().is_none());
                filled(if is_flat { "nullif(cardinality($1), 0)" } else { "nullif(size($1), 0)" }, &[array])
            }
            ("left" | "right", [value, count]) => filled(
                &format!("{usual}($1, CASE WHEN $2 < 0 THEN greatest(length($1) + $2, 0) ELSE $2 END)"),
                &[value, count],
            ),
            ("regexp_like" | "rlike", [value, pattern]) => {
                let pattern = pattern_spelling(pattern, false)?;
                self.check_pattern(&pattern).and_then(|()| call(usual, &[value, &pattern]))
            }
            ("timezone", [_, moment]) if self.type_of(moment)? == DataType::Timestamp => {
                call("convert_timezone", &arguments)
            }
            ("decode", [value, format]) if as_text(format).as_deref() == Some("hex") => call("unhex", &[value]),
            ("encode", [value, format]) if as_text(format).as_deref() == Some("hex") => {
                filled("lower(hex($1))", &[value])
            }
            ("to_char" | "to_date" | "to_timestamp", [value, pattern])
                if let Some(pattern) =
                    as_text(pattern).filter(|pattern| pattern.contains("YY") || pattern.contains("HH24")) =>
            {
                call(if usual == "to_char" { "date_format" } else { usual }, &[value, &date_pattern(&pattern)?])
            }
            ("round", [value]) if matches!(self.type_of(value)?, DataType::Float | DataType::Double) => {
                call("rint", &[value])
            }
            ("date_part", [unit, value]) if let Some(unit) = as_text(unit) => return field_spelling(&unit, value),
            _ if !known.dialects.contains("databricks")
                || UNLIKE.contains(&usual) && !self.lexical.dialect.has_databricks_functions =>
            {
                Err(no_spelling(&format_args!("this call of `{written}`")))
            }
            _ if function.name.0.len() == 1 && (written == usual || SPARK_ALIASES.contains(&written.as_str())) => {
                return Ok(None);
            }
            _ => call(usual, &arguments),
        };
        respelled.map(Some)
    }
}

pub(super) fn field_spelling(unit: &str, value: &Sql) -> Result<Option<Sql>> {
    let template = match fold(unit).trim_matches('\'') {
        "year" | "quarter" | "month" | "week" | "day" | "doy" | "hour" | "minute" | "second" => return Ok(None),
        "dow" => "(dayofweek($1) - 1)",
        "isodow" => "(weekday($1) + 1)",
        "epoch" => "(CAST(unix_micros(CAST($1 AS TIMESTAMP)) AS DECIMAL(20,0)) / 1000000)",
        other => refuse!(Unsupported, "Spark has no field `{other}` to extract."),
    };
    filled(template, &[value]).map(Some)
}

/// One of Postgres's patterns, if it has only numeric fields and punctuation.
fn date_pattern(written: &str) -> Result<Sql> {
    let rest = FIELDS.iter().fold(written.to_owned(), |rest, (own, _)| rest.replace(own, ""));
    if !rest.chars().all(|c| " -/:.,".contains(c)) {
        return Err(no_spelling(&format_args!("the pattern '{written}'")));
    }
    Ok(text(&FIELDS.iter().fold(written.to_owned(), |pattern, (own, sparks)| pattern.replace(own, sparks))))
}
