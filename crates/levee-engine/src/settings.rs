//! A connection's settings: one table behind SET, RESET, SHOW and `current_setting`.

use std::collections::BTreeMap;
use std::time::Duration;

use levee_rows::Zone;
use levee_schema::{Error, Evolution, Properties, Result, error, fold, refuse, suggestion};

pub(crate) const SERVER_VERSION: &str = concat!("15.0 (Levee ", env!("CARGO_PKG_VERSION"), ")");
pub(crate) const SEARCH_PATH: &str = "search_path";
const AUTO_MERGE: &str = "spark.databricks.delta.schema.autoMerge.enabled";
const OVERWRITE_MODE: &str = "spark.sql.sources.partitionOverwriteMode";
const RETENTION_CHECK: &str = "spark.databricks.delta.retentionDurationCheck.enabled";
const RETRY: &str = "levee.retry_on_schema_change";
const TABLE_DEFAULTS: &str = "spark.databricks.delta.properties.defaults.";

#[derive(Clone, Copy)]
enum Legal {
    Any,
    Boolean,
    OneOf(&'static [&'static str]),
    /// Levee has only the default, which may be asked for by any of these spellings.
    Fixed(&'static [&'static str]),
    TimeZone,
    Duration,
}

/// Each setting's name, default and legal values.
const KNOWN: &[(&str, &str, Legal)] = &[
    ("application_name", "", Legal::Any),
    ("bytea_output", "hex", Legal::Fixed(&[])),
    // SQL_ASCII asks for no conversion, and psql sends it under the C locale.
    ("client_encoding", "UTF8", Legal::Fixed(&["utf-8", "'utf-8'", "unicode", "sql_ascii"])),
    ("client_min_messages", "notice", Legal::OneOf(&["notice", "warning", "error"])),
    ("DateStyle", "ISO, MDY", Legal::Fixed(&["iso", "iso,mdy", "iso, dmy", "iso, ymd"])),
    // Any positive value means the shortest exact digits, as in Postgres.
    ("extra_float_digits", "1", Legal::OneOf(&["1", "2", "3"])),
    ("integer_datetimes", "on", Legal::Fixed(&[])),
    ("IntervalStyle", "postgres", Legal::Fixed(&[])),
    ("jit", "off", Legal::Fixed(&["false"])),
    (RETRY, "off", Legal::Boolean),
    (SEARCH_PATH, "\"default\"", Legal::Any),
    ("server_encoding", "UTF8", Legal::Fixed(&[])),
    ("server_version", SERVER_VERSION, Legal::Fixed(&[])),
    ("server_version_num", "150000", Legal::Fixed(&[])),
    (RETENTION_CHECK, "true", Legal::Boolean),
    (AUTO_MERGE, "false", Legal::Boolean),
    (OVERWRITE_MODE, "static", Legal::OneOf(&["static", "dynamic"])),
    ("standard_conforming_strings", "on", Legal::Fixed(&["true"])),
    ("statement_timeout", "0", Legal::Duration),
    ("TimeZone", "UTC", Legal::TimeZone),
    ("transaction_isolation", "repeatable read", Legal::Fixed(&[])),
];

/// The settings whose values a client is told of, at the start and after each change.
pub(crate) const REPORTED: [&str; 9] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "integer_datetimes",
    "IntervalStyle",
    "server_encoding",
    "server_version",
    "standard_conforming_strings",
    "TimeZone",
];

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub user: String,
    pub catalog: String,
    /// What differs from the defaults, by folded name.
    values: BTreeMap<String, String>,
}

fn standard_name(name: &str) -> String {
    fold(name).replace("spark.sql.session.timezone", "timezone")
}

fn known(name: &str) -> Option<&'static (&'static str, &'static str, Legal)> {
    KNOWN.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name))
}

fn unknown(name: &str) -> Error {
    error!(UnknownSetting, "There is no setting `{name}`.{}", suggestion(name, KNOWN.iter().map(|(known, ..)| known)))
}

impl Settings {
    pub(crate) fn new(user: &str, catalog: &str) -> Self {
        Self { user: user.to_owned(), catalog: catalog.to_owned(), values: BTreeMap::new() }
    }

    pub(crate) fn get(&self, name: &str) -> Result<&str> {
        let key = standard_name(name);
        self.values
            .get(&key)
            .map(String::as_str)
            .or(known(&key).map(|(_, default, _)| *default))
            .ok_or_else(|| unknown(name))
    }

    pub(crate) fn all(&self) -> Vec<(&str, &str)> {
        let builtin = KNOWN.iter().map(|(name, default, _)| (*name, self.get(name).unwrap_or(default)));
        let custom = self.values.iter().filter(|(name, _)| known(name).is_none());
        builtin.chain(custom.map(|(name, value)| (name.as_str(), value.as_str()))).collect()
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let key = standard_name(name);
        let value = match (known(&key), key.strip_prefix(TABLE_DEFAULTS)) {
            (Some((name, default, legal)), _) => legal.admit(name, default, value)?,
            (_, Some(property)) => {
                Properties::default().set(&format!("delta.{property}"), value).map(|()| value.to_owned())?
            }
            // As in Postgres, an application may keep its own values under a prefix.
            _ if key.split_once('.').is_some_and(|(prefix, _)| !["spark", "levee", "delta"].contains(&prefix)) => {
                value.to_owned()
            }
            _ => return Err(unknown(name)),
        };
        self.values.insert(key, value);
        Ok(())
    }

    /// Gives a setting the value that it has in `other`.
    pub(crate) fn restore(&mut self, name: &str, other: &Self) -> Result<()> {
        let key = standard_name(name);
        if known(&key).is_none() && !key.contains('.') {
            return Err(unknown(name));
        }
        self.values.remove(&key);
        self.values.extend(other.values.get(&key).map(|value| (key, value.clone())));
        Ok(())
    }

    fn value(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    fn is_on(&self, name: &str) -> bool {
        parse_boolean(self.value(name)) == Some(true)
    }

    pub(crate) fn zone(&self) -> Zone {
        Zone::parse(self.value("TimeZone")).unwrap_or_else(|_| Zone::utc())
    }

    /// The schemas in which a bare table name is looked up. Never empty.
    pub(crate) fn search_path(&self) -> Vec<String> {
        self.value(SEARCH_PATH).split(',').map(|schema| schema.trim().trim_matches('"').to_owned()).collect()
    }

    pub(crate) fn statement_timeout(&self) -> Option<Duration> {
        parse_duration(self.value("statement_timeout")).filter(|timeout| !timeout.is_zero())
    }

    pub(crate) fn shows(&self, severity: levee_schema::Severity) -> bool {
        let least = self.value("client_min_messages");
        least == "notice" || (least == "warning" && severity == levee_schema::Severity::Warning)
    }

    pub(crate) fn evolution(&self) -> Evolution {
        if self.is_on(AUTO_MERGE) { Evolution::On } else { Evolution::Off }
    }

    pub(crate) fn overwrites_dynamically(&self) -> bool {
        self.value(OVERWRITE_MODE) == "dynamic"
    }

    pub(crate) fn checks_retention(&self) -> bool {
        self.is_on(RETENTION_CHECK)
    }

    pub(crate) fn retries_on_schema_change(&self) -> bool {
        self.is_on(RETRY)
    }

    /// The properties that this connection gives to new tables.
    pub(crate) fn table_defaults(&self) -> impl Iterator<Item = (String, &str)> {
        self.values
            .iter()
            .filter_map(|(name, value)| Some((format!("delta.{}", name.strip_prefix(TABLE_DEFAULTS)?), value.as_str())))
    }
}

impl Legal {
    fn admit(self, name: &str, default: &str, value: &str) -> Result<String> {
        let folded = fold(value);
        let wanted = match self {
            Self::Any => return Ok(value.to_owned()),
            Self::TimeZone => return Ok(Zone::parse(value)?.label().to_string()),
            Self::Boolean if parse_boolean(value).is_some() => return Ok(folded),
            Self::Duration if parse_duration(value).is_some() => return Ok(folded),
            Self::OneOf(words) if words.contains(&folded.as_str()) => return Ok(folded),
            Self::Fixed(others) if others.contains(&folded.as_str()) || folded == fold(default) => {
                return Ok(default.to_owned());
            }
            Self::Boolean => "true or false".to_owned(),
            Self::Duration => "milliseconds, or a number with ms, s, min or h".to_owned(),
            Self::OneOf(words) => format!("one of {}", words.join(", ")),
            Self::Fixed(_) => format!("{default} in Levee"),
        };
        refuse!(InvalidSetting, "`{name}` must be {wanted}, not '{value}'.")
    }
}

fn parse_boolean(text: &str) -> Option<bool> {
    match fold(text).as_str() {
        "true" | "on" | "yes" | "1" => Some(true),
        "false" | "off" | "no" | "0" => Some(false),
        _ => None,
    }
}

fn parse_duration(text: &str) -> Option<Duration> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let millis = match &text[digits.len()..] {
        "" | "ms" => 1,
        "s" => 1000,
        "min" => 60_000,
        "h" => 3_600_000,
        _ => return None,
    };
    Duration::from_millis(millis).checked_mul(digits.trim().parse().ok()?)
}
