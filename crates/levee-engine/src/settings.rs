//! A connection's settings: one table behind SET, RESET, SHOW and `current_setting`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::TimestampMicrosecondType;
use levee_catalog::{SchemaName, User};
use levee_error::{Error, Result, error, refuse, suggestion};
use levee_schema::{DataType, Evolution, Isolation, Properties, fold};
use levee_sql::{Dialect, Modes};
use levee_values::{Style, Zone, arrow_type, cast, render};

const SERVER_VERSION: &str = concat!("15.0 (Levee ", env!("CARGO_PKG_VERSION"), ")");
pub(crate) const SEARCH_PATH: &str = "search_path";
pub(crate) const DEFAULT_ISOLATION: &str = "default_transaction_isolation";
pub(crate) const DEFAULT_READ_ONLY: &str = "default_transaction_read_only";
const AUTO_MERGE: &str = "spark.databricks.delta.schema.autoMerge.enabled";
const OVERWRITE_MODE: &str = "spark.sql.sources.partitionOverwriteMode";
const RETENTION_CHECK: &str = "spark.databricks.delta.retentionDurationCheck.enabled";
const USER_METADATA: &str = "spark.databricks.delta.commitInfo.userMetadata";
const RETRY: &str = "levee.retry_on_schema_change";
pub(crate) const DIALECT: &str = "levee.dialect";
const SCHEMA_AS_OF: &str = "levee.schema_as_of";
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
    /// A time, or nothing. It is kept in UTC.
    Moment,
    /// It tells a fact.
    Shown,
}

/// Each setting's name, default and legal values.
const KNOWN: &[(&str, &str, Legal)] = &[
    ("application_name", "", Legal::Any),
    ("bytea_output", "hex", Legal::Fixed(&[])),
    // A body is always checked, and there are no XML values or tablespaces to choose from. A dump sets these at its head.
    ("check_function_bodies", "on", Legal::Boolean),
    ("default_tablespace", "", Legal::Fixed(&["pg_default"])),
    ("xmloption", "content", Legal::OneOf(&["content", "document"])),
    // SQL_ASCII asks for no conversion, and psql sends it under the C locale.
    ("client_encoding", "UTF8", Legal::Fixed(&["utf-8", "'utf-8'", "unicode", "sql_ascii"])),
    ("client_min_messages", "notice", Legal::OneOf(&["debug", "log", "notice", "warning", "error"])),
    ("default_table_access_method", "delta", Legal::Fixed(&["heap"])),
    // Every transaction reads a snapshot, which is at least what the first three ask for.
    (
        DEFAULT_ISOLATION,
        "repeatable read",
        Legal::OneOf(&["read uncommitted", "read committed", "repeatable read", "serializable"]),
    ),
    (DEFAULT_READ_ONLY, "off", Legal::Boolean),
    ("DateStyle", "ISO, MDY", Legal::Fixed(&["iso", "iso,mdy", "iso, dmy", "iso, ymd"])),
    // Any positive value means the shortest exact digits, as in Postgres.
    ("extra_float_digits", "1", Legal::OneOf(&["1", "2", "3"])),
    ("idle_in_transaction_session_timeout", "0", Legal::Fixed(&[])),
    ("in_hot_standby", "off", Legal::Shown),
    ("integer_datetimes", "on", Legal::Shown),
    ("is_superuser", "off", Legal::Shown),
    ("IntervalStyle", "postgres", Legal::Fixed(&[])),
    // This permits compiling a query, and no more.
    ("jit", "off", Legal::Boolean),
    ("lc_collate", "C", Legal::Shown),
    ("lc_ctype", "C", Legal::Shown),
    (DIALECT, "mixed", Legal::OneOf(&["mixed", "postgres", "databricks"])),
    // Only an advisory lock is ever waited for.
    ("lock_timeout", "0", Legal::Duration),
    ("max_identifier_length", "255", Legal::Shown),
    ("max_index_keys", "32", Legal::Shown),
    ("password_encryption", "scram-sha-256", Legal::Fixed(&[])),
    ("row_security", "on", Legal::Boolean),
    (RETRY, "off", Legal::Boolean),
    (SCHEMA_AS_OF, "", Legal::Moment),
    (SEARCH_PATH, "\"default\"", Legal::Any),
    ("server_encoding", "UTF8", Legal::Shown),
    ("server_version", SERVER_VERSION, Legal::Shown),
    ("server_version_num", "150000", Legal::Shown),
    ("session_authorization", "", Legal::Shown),
    (USER_METADATA, "", Legal::Any),
    (RETENTION_CHECK, "true", Legal::Boolean),
    (AUTO_MERGE, "false", Legal::Boolean),
    (OVERWRITE_MODE, "static", Legal::OneOf(&["static", "dynamic"])),
    ("standard_conforming_strings", "on", Legal::Fixed(&["true"])),
    ("statement_timeout", "0", Legal::Duration),
    // This permits a scan to start in the middle, and no more.
    ("synchronize_seqscans", "on", Legal::Boolean),
    ("synchronous_commit", "on", Legal::Fixed(&["true"])),
    ("TimeZone", "UTC", Legal::TimeZone),
    ("transaction_isolation", "", Legal::Shown),
    ("transaction_read_only", "", Legal::Shown),
    ("transaction_timeout", "0", Legal::Fixed(&[])),
];

/// The settings whose values a client is told of, at the start and after each change.
pub(crate) const REPORTED: [&str; 13] = [
    DEFAULT_READ_ONLY,
    "in_hot_standby",
    "is_superuser",
    "session_authorization",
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

/// A SET. No value resets the setting.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub name: String,
    pub value: Option<String>,
    /// Whether it ends with the transaction.
    pub local: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// What BEGIN or SET TRANSACTION has said of the open transaction.
    pub modes: Modes,
    pub user: Arc<User>,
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
    pub(crate) fn new(user: User, catalog: &str) -> Self {
        Self { modes: Modes::default(), user: Arc::new(user), catalog: catalog.to_owned(), values: BTreeMap::new() }
    }

    pub(crate) fn get(&self, name: &str) -> Result<&str> {
        let key = standard_name(name);
        match key.as_str() {
            "session_authorization" => return Ok(&self.user.name),
            "transaction_read_only" => return Ok(if self.is_read_only() { "on" } else { "off" }),
            "transaction_isolation" if self.isolation() == Isolation::Serializable => return Ok("serializable"),
            "transaction_isolation" => return Ok("repeatable read"),
            SEARCH_PATH if !self.values.contains_key(&key) && self.implicit_schema().is_some() => {
                return Ok(self.dialect().home_schema);
            }
            _ => {}
        }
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
            (Some((name, default, legal)), _) => legal.admit(name, default, value, &self.zone())?,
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

    pub(crate) fn has_values_of(&self, other: &Self) -> bool {
        self.values == other.values
    }

    /// Every statement asks for several, so this is quick for a name as [`KNOWN`] spells it.
    pub(crate) fn value(&self, name: &str) -> &str {
        let own = self.values.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str());
        let is_derived = name.starts_with("transaction_")
            || name == "session_authorization"
            || (name == SEARCH_PATH && own.is_none() && self.implicit_schema().is_some());
        let default = || KNOWN.iter().find(|(known, ..)| *known == name).map(|(_, default, _)| *default);
        own.or_else(default).filter(|_| !is_derived).unwrap_or_else(|| self.get(name).unwrap_or_default())
    }

    fn is_on(&self, name: &str) -> bool {
        parse_boolean(self.value(name)) == Some(true)
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.values.get(DIALECT).and_then(|name| Dialect::named(name)).unwrap_or(Dialect::MIXED)
    }

    /// The dialect's home schema, unless that is the one which each catalog starts with.
    pub(crate) fn implicit_schema(&self) -> Option<SchemaName> {
        let home = self.dialect().home_schema;
        (home != Dialect::MIXED.home_schema)
            .then(|| SchemaName { catalog: self.catalog.clone(), name: home.to_owned() })
    }

    pub(crate) fn lock_timeout(&self) -> Option<Duration> {
        parse_duration(self.value("lock_timeout")).filter(|timeout| !timeout.is_zero())
    }

    pub(crate) fn zone(&self) -> Zone {
        Zone::of_setting(self.value("TimeZone")).unwrap_or_else(|_| Zone::utc())
    }

    /// The schemas in which a bare table name is looked up. Never empty.
    pub(crate) fn search_path(&self) -> Vec<String> {
        let listed = self.value(SEARCH_PATH).split(',').map(|schema| schema.trim().trim_matches('"'));
        listed.map(|schema| if schema == "$user" { &self.user.name } else { schema }.to_owned()).collect()
    }

    pub(crate) fn isolation(&self) -> Isolation {
        let default = (self.value(DEFAULT_ISOLATION) == "serializable").then_some(Isolation::Serializable);
        self.modes.isolation.or(default).unwrap_or_default()
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.modes.read_only.unwrap_or_else(|| self.is_on(DEFAULT_READ_ONLY))
    }

    pub(crate) fn statement_timeout(&self) -> Option<Duration> {
        parse_duration(self.value("statement_timeout")).filter(|timeout| !timeout.is_zero())
    }

    pub(crate) fn shows(&self, severity: levee_error::Severity) -> bool {
        let least = self.value("client_min_messages");
        least != "error" && (least != "warning" || severity == levee_error::Severity::Warning)
    }

    pub(crate) fn evolution(&self) -> Evolution {
        if self.is_on(AUTO_MERGE) { Evolution::On } else { Evolution::Off }
    }

    pub(crate) fn overwrites_dynamically(&self) -> bool {
        self.value(OVERWRITE_MODE) == "dynamic"
    }

    /// What the history is to say of each of its commits.
    pub(crate) fn commit_note(&self) -> Option<String> {
        Some(self.value(USER_METADATA)).filter(|note| !note.is_empty()).map(str::to_owned)
    }

    pub(crate) fn checks_retention(&self) -> bool {
        self.is_on(RETENTION_CHECK)
    }

    pub(crate) fn retries_on_schema_change(&self) -> bool {
        self.is_on(RETRY)
    }

    /// The time, in milliseconds, whose shape each table is to have.
    pub(crate) fn schema_as_of(&self) -> Option<i64> {
        let text = Some(self.value(SCHEMA_AS_OF)).filter(|text| !text.is_empty())?;
        Some(parse_time(text, &Zone::utc()).ok()?.as_primitive::<TimestampMicrosecondType>().value(0).div_euclid(1000))
    }

    /// The properties that this connection gives to new tables.
    pub(crate) fn table_defaults(&self) -> impl Iterator<Item = (String, &str)> {
        self.values
            .iter()
            .filter_map(|(name, value)| Some((format!("delta.{}", name.strip_prefix(TABLE_DEFAULTS)?), value.as_str())))
    }
}

impl Legal {
    fn admit(self, name: &str, default: &str, value: &str, zone: &Zone) -> Result<String> {
        let folded = fold(value);
        let wanted = match self {
            Self::Any => return Ok(value.to_owned()),
            Self::TimeZone => return Ok(Zone::of_setting(value)?.label().to_string()),
            Self::Boolean if let Some(truth) = parse_boolean(value) => {
                // Spark's settings say true, and Postgres's on.
                let words = if ["on", "off"].contains(&default) { ["off", "on"] } else { ["false", "true"] };
                return Ok(words[usize::from(truth)].to_owned());
            }
            Self::Shown => refuse!(InvalidSetting, "`{name}` cannot be set."),
            Self::Duration if parse_duration(value).is_some() => return Ok(folded),
            Self::Moment if value.is_empty() => return Ok(String::new()),
            Self::Moment if let Ok(time) = parse_time(value, zone) => {
                return render(&time, 0, Style::Cast).map(|utc| utc + "+00");
            }
            Self::OneOf(words) if words.contains(&folded.as_str()) => return Ok(folded),
            Self::Fixed(others) if others.contains(&folded.as_str()) || folded == fold(default) => {
                return Ok(default.to_owned());
            }
            Self::Boolean => "true or false".to_owned(),
            Self::Moment => "a time, such as '2026-12-01 09:00:00+00', or ''".to_owned(),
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

/// One TIMESTAMP in UTC, from a text that is read in a zone.
fn parse_time(text: &str, zone: &Zone) -> Result<ArrayRef> {
    let in_zone = |values: &ArrayRef, zone: &Zone| cast(values, &arrow_type(&DataType::Timestamp, zone));
    in_zone(&in_zone(&(Arc::new(StringArray::from(vec![text])) as ArrayRef), zone)?, &Zone::utc())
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
