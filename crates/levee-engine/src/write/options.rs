//! The options of an INSERT, joined with the connection's settings.

use levee_schema::{Evolution, Result, fold, refuse, suggestion};
use levee_sql::Insert;

use crate::settings::Settings;

const KEYS: [&str; 4] = ["mergeSchema", "overwriteSchema", "partitionOverwriteMode", "partitionBy"];

pub(super) struct WriteOptions {
    pub evolution: Evolution,
    /// Only ever set for INSERT OVERWRITE, like `dynamic`.
    pub overwrite_schema: bool,
    pub dynamic: bool,
    pub partition_by: Option<Vec<String>>,
}

impl WriteOptions {
    pub(super) fn of(insert: &Insert, settings: &Settings) -> Result<Self> {
        let mut given: [Option<&str>; 4] = [None; 4];
        for (key, value) in &insert.options {
            let Some(index) = KEYS.iter().position(|known| known.eq_ignore_ascii_case(key)) else {
                refuse!(IllegalOption, "There is no write option `{key}`.{}", suggestion(key, KEYS))
            };
            if given[index].replace(value).is_some() {
                refuse!(IllegalOption, "The option `{key}` is given twice.");
            }
        }
        let choice = |index: usize, [no, yes]: [&str; 2]| match given[index].map(fold) {
            Some(value) if value != no && value != yes => {
                refuse!(IllegalOption, "`{}` must be {yes} or {no}, not '{value}'.", KEYS[index])
            }
            value => Result::Ok(value.map(|value| value == yes)),
        };
        let (merge_schema, overwrite_schema) = (choice(0, ["false", "true"])?, choice(1, ["false", "true"])?);
        let dynamic = choice(2, ["static", "dynamic"])?;
        if insert.replace_where.is_some() && dynamic == Some(true) {
            refuse!(
                ReplaceWhereDynamic,
                "REPLACE WHERE and dynamic partition overwrite each say what is replaced; use one."
            );
        }
        let options = Self {
            evolution: match merge_schema {
                _ if insert.evolve => Evolution::On,
                Some(true) => Evolution::On,
                Some(false) => Evolution::Off,
                None => settings.evolution(),
            },
            overwrite_schema: insert.overwrite && overwrite_schema == Some(true),
            dynamic: insert.overwrite && dynamic.unwrap_or(settings.overwrites_dynamically()),
            partition_by: given[3].map(|names| {
                names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
            }),
        };
        if options.overwrite_schema && options.dynamic {
            refuse!(OverwriteSchemaDynamic, "overwriteSchema replaces every row, so it cannot run in dynamic mode.");
        }
        Ok(options)
    }
}
