//! Table properties: which `delta.*` keys exist, what they may hold, and what they mean.
//!
//! What a user sets is checked strictly, so that a misspelt key cannot be taken for a setting that is in force. What
//! another program wrote is read leniently: a value that does not parse counts as the default. But a
//! retention that does not parse has no end, since the default might delete what was to be kept.

use std::collections::BTreeMap;
use std::time::Duration;

use levee_error::{Result, error, refuse, suggestion};
use serde::{Deserialize, Serialize};

use crate::{Mapping, fold};

pub(crate) const CONSTRAINTS: &str = "delta.constraints.";
pub(crate) const TABLE_KEYS: &str = "levee.keys.";
const FEATURES: &str = "delta.feature.";
pub(crate) const MAPPING: &str = "delta.columnMapping.mode";
const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";
const CODEC: &str = "delta.parquet.compression.codec";
const PARQUET_VERSION: &str = "delta.parquet.format.version";
const DAY: u64 = 24 * 60 * 60;

#[derive(Clone, Copy)]
enum Allowed {
    Boolean,
    /// An integer no less than this.
    AtLeast(i64),
    Interval,
    Size,
    ParquetVersion,
    OneOf(&'static [&'static str]),
    Any,
    /// Delta defines the key, but Levee honours only this value of it.
    Only(&'static str),
    /// Levee sets it.
    Internal,
}

const KEYS: &[(&str, Allowed)] = &[
    ("delta.appendOnly", Allowed::Boolean),
    ("delta.autoOptimize.autoCompact", Allowed::OneOf(&["true", "false", "auto"])),
    ("delta.autoOptimize.optimizeWrite", Allowed::Boolean),
    ("delta.checkpoint.writeStatsAsJson", Allowed::Boolean),
    ("delta.checkpoint.writeStatsAsStruct", Allowed::Boolean),
    ("delta.checkpointInterval", Allowed::AtLeast(1)),
    ("delta.checkpointPolicy", Allowed::OneOf(&["classic", "v2"])),
    ("delta.checkpointRetentionDuration", Allowed::Interval),
    (MAX_COLUMN_ID, Allowed::Internal),
    (MAPPING, Allowed::OneOf(&["none", "name", "id"])),
    ("delta.compatibility.symlinkFormatManifest.enabled", Allowed::Only("false")),
    ("delta.dataSkippingNumIndexedCols", Allowed::AtLeast(-1)),
    ("delta.dataSkippingStatsColumns", Allowed::Any),
    ("delta.deletedFileRetentionDuration", Allowed::Interval),
    ("delta.enableChangeDataFeed", Allowed::Boolean),
    ("delta.enableDeletionVectors", Allowed::Boolean),
    ("delta.enableExpiredLogCleanup", Allowed::Boolean),
    ("delta.enableIcebergCompatV1", Allowed::Only("false")),
    ("delta.enableIcebergCompatV2", Allowed::Only("false")),
    (IN_COMMIT_TIMESTAMPS, Allowed::Boolean),
    ("delta.enableRowTracking", Allowed::Boolean),
    ("delta.enableTypeWidening", Allowed::Boolean),
    ("delta.enableVariantShredding", Allowed::Boolean),
    ("delta.inCommitTimestampEnablementTimestamp", Allowed::Internal),
    ("delta.inCommitTimestampEnablementVersion", Allowed::Internal),
    ("delta.isolationLevel", Allowed::OneOf(&["WriteSerializable", "Serializable"])),
    ("delta.logRetentionDuration", Allowed::Interval),
    ("delta.minReaderVersion", Allowed::OneOf(&["1", "2", "3"])),
    ("delta.minWriterVersion", Allowed::OneOf(&["1", "2", "3", "4", "5", "6", "7"])),
    (CODEC, Allowed::OneOf(&["none", "uncompressed", "snappy", "gzip", "lz4", "lz4_raw", "zstd"])),
    (PARQUET_VERSION, Allowed::ParquetVersion),
    ("delta.randomizeFilePrefixes", Allowed::Only("false")),
    ("delta.randomPrefixLength", Allowed::AtLeast(1)),
    (PROTECTED_BEFORE, Allowed::Internal),
    ("delta.rowTracking.materializedRowCommitVersionColumnName", Allowed::Internal),
    ("delta.rowTracking.materializedRowIdColumnName", Allowed::Internal),
    ("delta.rowTrackingSuspended", Allowed::Only("false")),
    ("delta.setTransactionRetentionDuration", Allowed::Interval),
    ("delta.targetFileSize", Allowed::Size),
    ("delta.tuneFileSizesForRewrites", Allowed::Only("false")),
    ("delta.universalFormat.enabledFormats", Allowed::Only("")),
    ("levee.schemaChanges", Allowed::OneOf(&["abort", "online"])),
    ("levee.schemaEvolution", Allowed::OneOf(&["on", "off"])),
];

/// Which concurrent commits a transaction may commit after. The stricter level compares as greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isolation {
    /// A blind append never fails a transaction that read where it wrote, unless that changes the definition.
    #[default]
    WriteSerializable,
    /// The order of the log is a serial order of the transactions.
    Serializable,
}

/// A table's properties, by key. Change them through [`Self::set`], which checks them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Properties(pub BTreeMap<String, String>);

impl Properties {
    /// Sets a property on a user's behalf, in its standard spelling, or refuses the key or the value.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let folded = fold(key);
        if folded.starts_with(CONSTRAINTS) {
            return Err(error!(ConstraintAsProperty, "A constraint cannot be set as the property `{key}`.")
                .with_hint("Use ALTER TABLE … ADD CONSTRAINT name CHECK (…), which checks the rows that are there."));
        }
        let key = Self::standard_key(key);
        let value = match KEYS.iter().find(|(known, _)| *known == key) {
            Some((_, allowed)) => allowed.validate(&key, value.trim())?,
            None if folded.starts_with(FEATURES) => Allowed::OneOf(&["supported", "enabled"]).validate(&key, value)?,
            None if folded.starts_with("delta.") || folded.starts_with("levee.") => {
                let nearest = suggestion(&key, KEYS.iter().map(|(known, _)| known));
                refuse!(UnknownProperty, "There is no table property `{key}`.{nearest}")
            }
            None => value.to_owned(),
        };
        self.0.insert(key, value);
        Ok(())
    }

    /// Those that a user could have set.
    pub fn declared(&self) -> Vec<(String, String)> {
        self.0.clone().into_iter().filter(|(key, value)| Self::default().set(key, value).is_ok()).collect()
    }

    /// The property that asks for a feature of the protocol.
    pub fn requesting(feature: &str) -> (String, String) {
        (format!("{FEATURES}{feature}"), "supported".to_owned())
    }

    /// Removes a property, if it is there. Fails for those that Levee keeps itself, and for an enforced key.
    pub fn unset(&mut self, key: &str) -> Result<()> {
        let key = Self::standard_key(key);
        if KEYS.iter().any(|(known, allowed)| *known == key && matches!(allowed, Allowed::Internal)) {
            refuse!(InvalidProperty, "Levee keeps `{key}` itself.");
        } else if self.enforced_keys().any(|enforced| key.strip_prefix(TABLE_KEYS) == Some(&fold(&enforced.name))) {
            return Err(error!(InvalidProperty, "`{key}` holds an enforced key.").with_hint("Use DROP CONSTRAINT."));
        }
        self.0.remove(&key);
        Ok(())
    }

    /// The spelling under which a key is stored.
    pub fn standard_key(key: &str) -> String {
        let prefixed = |prefix: &str| key.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        match KEYS.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)) {
            Some((known, _)) => (*known).to_owned(),
            None if prefixed(CONSTRAINTS) => fold(key),
            None if prefixed(FEATURES) => format!("{FEATURES}{}", &key[FEATURES.len()..]),
            None => key.to_owned(),
        }
    }

    /// The value of a key that is given in its [standard spelling](Self::standard_key).
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|held| held.eq_ignore_ascii_case(value))
    }

    fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    /// Removes the keys that ask for a protocol, which Delta does not store. Returns reader, writer and features.
    pub fn take_protocol_request(&mut self) -> (u8, u8, Vec<String>) {
        let mut version = |key| self.0.remove(key).and_then(|text| text.parse().ok()).unwrap_or(1);
        let reader = version("delta.minReaderVersion");
        let writer = version("delta.minWriterVersion");
        let features = self.0.extract_if(.., |key, _| key.starts_with(FEATURES));
        (reader, writer, features.map(|(key, _)| key[FEATURES.len()..].to_owned()).collect())
    }

    /// Each CHECK constraint's name and expression.
    pub fn checks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(key, expression)| Some((key.strip_prefix(CONSTRAINTS)?, expression.as_str())))
    }

    /// The key under which a CHECK constraint is stored.
    pub fn check_key(name: &str) -> String {
        format!("{CONSTRAINTS}{}", fold(name))
    }

    /// How columns are found in files. By default there is no mapping.
    pub fn mapping(&self) -> Mapping {
        match self.get(MAPPING).map(fold).as_deref() {
            Some("name") => Mapping::Name,
            Some("id") => Mapping::Id,
            _ => Mapping::None,
        }
    }

    /// The highest column id that was ever given out, or 0.
    pub fn max_column_id(&self) -> i64 {
        self.number(MAX_COLUMN_ID).unwrap_or(0)
    }

    /// Records that an id was given out. The record never goes down, so no id is used twice.
    pub fn raise_max_column_id(&mut self, id: i64) {
        if id > self.max_column_id() {
            self.0.insert(MAX_COLUMN_ID.to_owned(), id.to_string());
        }
    }

    /// Whether rows may not be removed or changed. Off by default.
    pub fn append_only(&self) -> bool {
        self.is("delta.appendOnly", "true")
    }

    /// Whether a column's type may be widened. Off by default.
    pub fn type_widening(&self) -> bool {
        self.is("delta.enableTypeWidening", "true")
    }

    /// Whether deleted rows may be marked, so that their files need not be rewritten. Off unless it is set.
    pub fn deletion_vectors(&self) -> bool {
        self.is("delta.enableDeletionVectors", "true")
    }

    /// Whether commits record which rows they change. Off by default.
    pub fn change_data_feed(&self) -> bool {
        self.is("delta.enableChangeDataFeed", "true")
    }

    /// Whether each row keeps an id through its changes. Off by default.
    pub fn row_tracking(&self) -> bool {
        self.is("delta.enableRowTracking", "true")
    }

    /// Whether another program is taking row tracking away, so that new files get no ids.
    pub fn suspends_row_tracking(&self) -> bool {
        self.is("delta.rowTrackingSuspended", "true")
    }

    /// Whether checkpoints follow the second specification. Off by default.
    pub fn v2_checkpoints(&self) -> bool {
        self.is("delta.checkpointPolicy", "v2")
    }

    /// Whether writers may shred variants, which Levee never does. Off by default.
    pub fn variant_shredding(&self) -> bool {
        self.is("delta.enableVariantShredding", "true")
    }

    /// The version before which the log may be cleaned up only all at once, or 0.
    pub fn protected_before(&self) -> u64 {
        self.number(PROTECTED_BEFORE).unwrap_or(0)
    }

    /// Whether each commit must carry its own time. Off by default.
    pub fn in_commit_timestamps(&self) -> bool {
        self.is(IN_COMMIT_TIMESTAMPS, "true")
    }

    /// Whether small files are compacted in the background. On by default.
    pub fn auto_compact(&self) -> bool {
        !self.is("delta.autoOptimize.autoCompact", "false")
    }

    /// Whether expired log entries are deleted. On by default.
    pub fn log_cleanup(&self) -> bool {
        !self.is("delta.enableExpiredLogCleanup", "false")
    }

    /// Whether only ALTER TABLE may change the schema, and no write.
    pub fn forbids_evolution(&self) -> bool {
        self.is("levee.schemaEvolution", "off")
    }

    /// Whether writers and streams go on across a change of the definition. By default it ends them.
    pub fn is_online(&self) -> bool {
        self.is("levee.schemaChanges", "online")
    }

    /// The least level at which transactions on the table commit.
    pub fn isolation(&self) -> Isolation {
        if self.is("delta.isolationLevel", "Serializable") { Isolation::Serializable } else { Isolation::default() }
    }

    /// How many commits pass between chances for a checkpoint: 100 by default, and never 0.
    pub fn checkpoint_interval(&self) -> u64 {
        self.number("delta.checkpointInterval").unwrap_or(100).max(1)
    }

    /// Whether a checkpoint holds statistics as JSON text. On by default.
    pub fn checkpoints_statistics_as_json(&self) -> bool {
        !self.is("delta.checkpoint.writeStatsAsJson", "false")
    }

    /// Whether a checkpoint holds statistics and partition values in their own types. Off by default.
    pub fn checkpoints_statistics_as_struct(&self) -> bool {
        self.is("delta.checkpoint.writeStatsAsStruct", "true")
    }

    /// The name, in lower case, of the codec for new Parquet files: `snappy` by default.
    pub fn codec(&self) -> String {
        fold(self.get(CODEC).unwrap_or("snappy"))
    }

    /// Whether new Parquet files have the second version of data pages. Off by default.
    pub fn writes_parquet_2(&self) -> bool {
        self.get(PARQUET_VERSION).is_some_and(is_parquet_2)
    }

    /// Whether the table asks for the first version in so many words. Then its files have no later encoding either.
    pub fn keeps_to_parquet_1(&self) -> bool {
        self.get(PARQUET_VERSION).is_some_and(|version| !is_parquet_2(version))
    }

    /// How many leaf columns get statistics.
    pub fn indexed_columns(&self) -> usize {
        usize::try_from(self.number("delta.dataSkippingNumIndexedCols").unwrap_or(32_i64)).unwrap_or(usize::MAX)
    }

    /// The dotted names of the columns that get statistics, if the table lists them.
    pub fn statistics_columns(&self) -> Option<Vec<String>> {
        let listed = self.get("delta.dataSkippingStatsColumns")?;
        Some(listed.split(',').map(|name| fold(name.replace('`', "").trim())).collect())
    }

    /// The size in bytes at which a data file is closed: 128 MiB by default.
    pub fn target_file_size(&self) -> u64 {
        self.get("delta.targetFileSize").and_then(parse_size).unwrap_or(128 << 20)
    }

    /// How long VACUUM leaves a removed file: 7 days by default.
    pub fn file_retention(&self) -> Duration {
        self.retention("delta.deletedFileRetentionDuration", 7)
    }

    /// How long log entries are kept: 30 days by default.
    pub fn log_retention(&self) -> Duration {
        self.retention("delta.logRetentionDuration", 30)
    }

    fn retention(&self, key: &str, default_days: u64) -> Duration {
        let read = |text| parse_interval(text).unwrap_or(Duration::MAX);
        self.get(key).map_or(Duration::from_secs(default_days * DAY), read)
    }

    /// Takes from a table's latest properties those that describe its log, which a RESTORE does not take back.
    pub fn continue_from(&mut self, latest: &Self) {
        self.0.remove(IN_COMMIT_TIMESTAMPS);
        self.0.extend(latest.0.get_key_value(IN_COMMIT_TIMESTAMPS).map(|(key, value)| (key.clone(), value.clone())));
        self.raise_max_column_id(latest.max_column_id());
    }
}

impl Allowed {
    /// The value as it is stored.
    fn validate(self, key: &str, value: &str) -> Result<String> {
        let (fits, wanted) = match self {
            Self::Boolean => return Self::OneOf(&["true", "false"]).validate(key, value),
            Self::OneOf(words) => match words.iter().find(|word| word.eq_ignore_ascii_case(value)) {
                Some(word) => return Ok((*word).to_owned()),
                None => (false, format!("one of {}", words.join(", "))),
            },
            Self::AtLeast(least) => (value.parse().is_ok_and(|n: i64| n >= least), format!("an integer from {least}")),
            Self::Interval => (parse_interval(value).is_some(), "an interval such as 'interval 2 days'".to_owned()),
            Self::Size => (parse_size(value).is_some(), "a size such as '64mb'".to_owned()),
            Self::ParquetVersion => {
                (value == "1.0.0" || is_parquet_2(value), "1.0.0, or 2.x.x such as 2.12.0".to_owned())
            }
            Self::Only(word) if !word.eq_ignore_ascii_case(value) => {
                refuse!(Unsupported, "Levee cannot honour `{key}` = '{value}'.")
            }
            Self::Internal => refuse!(InvalidProperty, "Levee keeps `{key}` itself."),
            Self::Any | Self::Only(_) => (true, String::new()),
        };
        match (fits, key) {
            (true, _) => Ok(value.to_owned()),
            (false, "delta.isolationLevel") => refuse!(InvalidIsolation, "`{key}` must be {wanted}, not '{value}'."),
            (false, _) => refuse!(InvalidProperty, "`{key}` must be {wanted}, not '{value}'."),
        }
    }
}

/// Spark's calendar interval, without months: `interval 1 week 2 days`.
fn parse_interval(text: &str) -> Option<Duration> {
    let text = fold(text);
    let words: Vec<_> = text.split_whitespace().skip_while(|word| *word == "interval").collect();
    let term = |pair: &[&str]| {
        let unit = match pair.get(1)?.trim_end_matches('s') {
            "month" | "year" if pair[0] == "0" => Duration::ZERO,
            "week" => Duration::from_secs(7 * DAY),
            "day" => Duration::from_secs(DAY),
            "hour" => Duration::from_secs(3600),
            "minute" => Duration::from_secs(60),
            "second" => Duration::from_secs(1),
            "millisecond" => Duration::from_millis(1),
            "microsecond" => Duration::from_micros(1),
            _ => return None,
        };
        unit.checked_mul(pair[0].parse().ok()?)
    };
    words.chunks(2).map(term).reduce(|a, b| a?.checked_add(b?))?
}

fn is_parquet_2(version: &str) -> bool {
    let numbers = version.strip_prefix("2.").and_then(|rest| rest.split_once('.'));
    numbers.is_some_and(|(minor, patch)| minor.parse::<u32>().is_ok() && patch.parse::<u32>().is_ok())
}

fn parse_size(text: &str) -> Option<u64> {
    let text = fold(text);
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let shift = match text[digits.len()..].trim_end_matches('b') {
        "" => 0,
        "k" => 10,
        "m" => 20,
        "g" => 30,
        _ => return None,
    };
    digits.trim().parse::<u64>().ok()?.checked_mul(1 << shift).filter(|size| *size > 0)
}
