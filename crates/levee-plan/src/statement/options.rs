//! The options of an INSERT, joined with the connection's settings.

use levee_error::{Result, refuse};
use levee_schema::{Evolution, OptionList};
use levee_sql::Insert;

use crate::connection::Connection;

const KEYS: [&str; 9] = [
    "mergeSchema",
    "overwriteSchema",
    "partitionOverwriteMode",
    "partitionBy",
    "quarantine",
    "maxErrors",
    "userMetadata",
    "txnAppId",
    "txnVersion",
];

pub(super) struct WriteOptions {
    pub evolution: Evolution,
    /// Only ever set for INSERT OVERWRITE, like `dynamic`.
    pub overwrite_schema: bool,
    pub dynamic: bool,
    pub partition_by: Option<Vec<String>>,
    pub has_quarantine: bool,
    pub note: Option<String>,
    /// `txnAppId` and `txnVersion`.
    pub application: Option<(String, i64)>,
}

impl WriteOptions {
    pub(super) fn of(insert: &Insert, connection: &dyn Connection) -> Result<Self> {
        let given = OptionList::new(&insert.options, &KEYS, "INSERT")?;
        let (merge_schema, overwrite_schema) = (given.flag("mergeSchema")?, given.flag("overwriteSchema")?);
        let dynamic = given.choice("partitionOverwriteMode", ["static", "dynamic"])?;
        if insert.replace_where.is_some() && dynamic == Some(true) {
            refuse!(
                ReplaceWhereDynamic,
                "REPLACE WHERE and dynamic partition overwrite each say what is replaced; use one."
            );
        }
        let application = match (given.text("txnAppId"), given.count("txnVersion")?.map(i64::try_from)) {
            (None, None) => None,
            (Some(id), _) if id.starts_with("levee") => refuse!(IllegalOption, "A `txnAppId` cannot start with levee."),
            (Some(id), Some(Ok(version))) => Some((id.to_owned(), version)),
            _ => refuse!(IllegalOption, "`txnAppId` and `txnVersion` go together, and the second is a BIGINT."),
        };
        let options = Self {
            application,
            note: given.text("userMetadata").map(str::to_owned),
            evolution: match merge_schema {
                _ if insert.evolve => Evolution::On,
                Some(true) => Evolution::On,
                Some(false) => Evolution::Off,
                None => connection.evolution(),
            },
            overwrite_schema: insert.overwrite && overwrite_schema == Some(true),
            dynamic: insert.overwrite && dynamic.unwrap_or(connection.overwrites_dynamically()),
            has_quarantine: given.text("quarantine").is_some(),
            partition_by: given.text("partitionBy").map(|names| {
                names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
            }),
        };
        if options.overwrite_schema && options.dynamic {
            refuse!(OverwriteSchemaDynamic, "overwriteSchema replaces every row, so it cannot run in dynamic mode.");
        }
        Ok(options)
    }
}
