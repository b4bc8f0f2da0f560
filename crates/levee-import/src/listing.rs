//! Which files a location stands for.

use std::sync::Arc;

use globset::GlobBuilder;
use levee_error::{Result, error, refuse};
use levee_store::{Folder, ObjectMeta};
use serde::{Deserialize, Serialize};

use crate::Findings;

/// A file that a [`Selection`] has found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    /// Its path in the store, its size and its time.
    #[serde(with = "essentials")]
    pub meta: ObjectMeta,
    /// Its full path or URL.
    pub location: String,
    /// The names and values of the `name=value` folders that it lies in.
    pub partition: Vec<(String, Option<String>)>,
    /// What its survey has found.
    pub(crate) findings: Arc<Findings>,
}

/// Which of a folder's files are wanted. Those whose path has a name that starts with `_` or `.` never are.
#[derive(Clone, Debug)]
pub enum Selection {
    /// Every file, at any depth.
    All,
    /// Paths from the location on.
    Named(Vec<String>),
    /// The files that match a glob, or lie in a folder that does.
    Pattern(String),
}

/// `logs/*/a.csv` as the folder `logs` and a pattern.
pub fn split_pattern(location: &str) -> (&str, Option<&str>) {
    let folder = location.find(['*', '?', '{']).and_then(|wildcard| location[..wildcard].rfind('/'));
    folder.map_or((location, None), |end| (&location[..end], Some(&location[end + 1..])))
}

impl File {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.meta.location.filename().unwrap_or_default()
    }
}

impl Selection {
    /// The files in a folder at any depth, in order of path, or the one file that has the folder's name.
    ///
    /// Fails with `FileNotFound` if a named file is missing, and with `InvalidValue` if the pattern is malformed.
    pub async fn list(&self, folder: &Folder) -> Result<Vec<File>> {
        let mut found: Vec<_> = match folder.as_file().await? {
            Some(only) => vec![(only.location.filename().unwrap_or_default().to_owned(), only)],
            None => {
                let relative =
                    folder.list().await?.into_iter().map(|file| (folder.relative(&file.location).join("/"), file));
                relative.filter(|(path, _)| !path.split('/').any(|name| name.starts_with(['_', '.']))).collect()
            }
        };
        match self {
            Self::All => {}
            Self::Named(names) => {
                if let Some(name) = names.iter().find(|name| found.iter().all(|(path, _)| path != *name)) {
                    folder.check_allowed(name)?;
                    refuse!(FileNotFound, "There is no file {name} to read in {}.", folder.location());
                }
                found.retain(|(path, _)| names.contains(path));
            }
            Self::Pattern(pattern) => {
                let glob = GlobBuilder::new(pattern.trim_end_matches('/')).literal_separator(true).build();
                let glob =
                    glob.map_err(|cause| error!(InvalidValue, "The pattern is unusable: {cause}."))?.compile_matcher();
                // A folder that matches brings all its files.
                found.retain(|(path, _)| {
                    std::path::Path::new(path)
                        .ancestors()
                        .any(|start| !start.as_os_str().is_empty() && glob.is_match(start))
                });
            }
        }
        let unsurveyed = Arc::<Findings>::default();
        let file = |(path, meta): (String, ObjectMeta)| File {
            location: folder.location_of(&meta.location),
            partition: partition(&path),
            findings: unsurveyed.clone(),
            meta,
        };
        Ok(found.into_iter().map(file).collect())
    }
}

fn partition(path: &str) -> Vec<(String, Option<String>)> {
    let plain = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = path.rsplit_once('/').into_iter().flat_map(|(folders, _)| folders.split('/'));
    let pairs = folders.filter_map(|folder| folder.split_once('=')).filter(|(name, _)| !name.is_empty());
    pairs
        .map(|(name, value)| {
            (plain(name), (!["", "__HIVE_DEFAULT_PARTITION__"].contains(&value)).then(|| plain(value)))
        })
        .collect()
}

/// All that reading a file takes.
mod essentials {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub(super) fn serialize<S: Serializer>(meta: &ObjectMeta, out: S) -> Result<S::Ok, S::Error> {
        (meta.location.as_ref(), meta.size, meta.last_modified.timestamp_micros()).serialize(out)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<ObjectMeta, D::Error> {
        let (path, size, micros) = <(String, u64, i64)>::deserialize(from)?;
        let location = levee_store::Path::parse(path).map_err(serde::de::Error::custom)?;
        let last_modified = chrono::DateTime::from_timestamp_micros(micros).unwrap_or_default();
        Ok(ObjectMeta { location, size, last_modified, e_tag: None, version: None })
    }
}
