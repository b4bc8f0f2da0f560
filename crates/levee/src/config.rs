//! The server's settings. A flag beats a `LEVEE_*` variable, which beats the configuration file.

use std::path::{Path, PathBuf};

use serde::Deserialize;

#[derive(clap::Args, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Flags {
    /// A folder, or an s3://, az:// or gs:// URL [default: ./warehouse]
    #[arg(long, env = "LEVEE_WAREHOUSE", value_name = "LOCATION")]
    warehouse: Option<String>,

    /// The loopback address and port to listen on [default: 127.0.0.1:5432]
    #[arg(long, env = "LEVEE_LISTEN", value_name = "ADDRESS")]
    listen: Option<String>,

    /// A prefix under which a table's LOCATION may point; repeatable
    #[arg(long, env = "LEVEE_ALLOW_LOCATION", value_name = "PREFIX", value_delimiter = ',')]
    allow_location: Vec<String>,

    /// The memory that sorts, joins and aggregates may hold before they spill [default: 2048]
    #[arg(long, env = "LEVEE_MEMORY_LIMIT_MB", value_name = "MB")]
    memory_limit_mb: Option<usize>,

    /// What to log: error, warn, info, debug, or a tracing filter [default: info]
    #[arg(long, env = "LEVEE_LOG", value_name = "FILTER")]
    log: Option<String>,

    /// A TOML file with any of these settings, and [table_defaults]
    #[arg(long, env = "LEVEE_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,

    #[arg(skip)]
    table_defaults: toml::Table,
}

pub(crate) struct Settings {
    pub warehouse: String,
    pub listen: String,
    pub log: String,
    pub engine: levee_engine::Config,
}

impl Settings {
    pub(crate) fn resolve(flags: Flags) -> Result<Self, String> {
        let file = flags.config.as_deref().map(read).transpose()?.unwrap_or_default();
        let megabytes = flags.memory_limit_mb.or(file.memory_limit_mb);
        Ok(Self {
            warehouse: flags.warehouse.or(file.warehouse).unwrap_or("warehouse".to_owned()),
            listen: flags.listen.or(file.listen).unwrap_or("127.0.0.1:5432".to_owned()),
            log: flags.log.or(file.log).unwrap_or("info".to_owned()),
            engine: levee_engine::Config {
                allowed_locations: if flags.allow_location.is_empty() {
                    file.allow_location
                } else {
                    flags.allow_location
                },
                table_defaults: dotted("", &file.table_defaults),
                memory_limit: megabytes
                    .map_or(levee_engine::Config::default().memory_limit, |limit| limit.saturating_mul(1 << 20)),
            },
        })
    }
}

fn read(path: &Path) -> Result<Flags, String> {
    let text = std::fs::read_to_string(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    toml::from_str(&text).map_err(|cause| {
        let line = cause.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        format!("{}, line {line}: {}", path.display(), cause.message())
    })
}

/// TOML reads `delta.appendOnly = true` as nested tables, and `"delta.appendOnly"` as one key. Both mean the same here.
fn dotted(prefix: &str, table: &toml::Table) -> Vec<(String, String)> {
    let entry = |(key, value): (&String, &toml::Value)| match value {
        toml::Value::Table(inner) => dotted(&format!("{prefix}{key}."), inner),
        toml::Value::String(text) => vec![(format!("{prefix}{key}"), text.clone())],
        other => vec![(format!("{prefix}{key}"), other.to_string())],
    };
    table.iter().flat_map(entry).collect()
}
