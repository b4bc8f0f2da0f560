//! The server's settings. A flag beats a `LEVEE_*` variable, which beats the configuration file.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use levee_catalog::{Account, Accounts, Role, Verifier};
use levee_engine::Dialect;
use levee_pgwire::Tls;
use serde::Deserialize;

#[derive(clap::Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(rustdoc::broken_intra_doc_links, reason = "the comments are the text of --help, where brackets are no links")]
pub(crate) struct Flags {
    /// A folder, or an s3://, az:// or gs:// URL [default: ./warehouse]
    #[arg(long, env = "LEVEE_WAREHOUSE", value_name = "LOCATION")]
    warehouse: Option<String>,

    /// The address and port to listen on; without users, a loopback one [default: 127.0.0.1:5432]
    #[arg(long, env = "LEVEE_LISTEN", value_name = "ADDRESS")]
    listen: Option<String>,

    /// Where to serve /health and /metrics
    #[arg(long, env = "LEVEE_HTTP", value_name = "ADDRESS")]
    http: Option<String>,

    /// Also serve the reading half of Unity Catalog's API at --http, so that other engines find tables by name
    #[arg(long, env = "LEVEE_UNITY_CATALOG")]
    unity_catalog: bool,

    /// A PEM certificate chain. With it, clients must use TLS
    #[arg(long, env = "LEVEE_TLS_CERTIFICATE", value_name = "FILE")]
    tls_certificate: Option<PathBuf>,

    /// That certificate's PEM key
    #[arg(long, env = "LEVEE_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// A prefix under which clients may name files and tables; repeatable
    #[arg(long, env = "LEVEE_ALLOW_LOCATION", value_name = "PREFIX", value_delimiter = ',')]
    allow_location: Vec<String>,

    /// The SQL of a connection that asks for none: mixed, postgres or databricks [default: mixed]
    #[arg(long, env = "LEVEE_DIALECT", value_name = "NAME")]
    dialect: Option<String>,

    /// The memory that caches and statements may hold between them [default: 2048]
    #[arg(long, env = "LEVEE_MEMORY_LIMIT_MB", value_name = "MB")]
    memory_limit_mb: Option<usize>,

    /// How many clients may be logged in [default: 1000]
    #[arg(long, env = "LEVEE_MAX_CONNECTIONS", value_name = "COUNT")]
    max_connections: Option<usize>,

    /// How long a client may take to log in [default: 60]
    #[arg(long, env = "LEVEE_LOGIN_SECONDS", value_name = "SECONDS")]
    login_seconds: Option<u32>,

    /// How long statements and transactions get to finish at shutdown [default: 10]
    #[arg(long, env = "LEVEE_DRAIN_SECONDS", value_name = "SECONDS")]
    drain_seconds: Option<u32>,

    /// A worker's host:port, where a name stands for all its addresses; repeatable
    #[arg(long, env = "LEVEE_CLUSTER_PEER", value_name = "ADDRESS", value_delimiter = ',')]
    cluster_peer: Vec<String>,

    /// Where this server takes work from others. It needs LEVEE_CLUSTER_SECRET
    #[arg(long, env = "LEVEE_CLUSTER_LISTEN", value_name = "ADDRESS")]
    cluster_listen: Option<String>,

    /// The PEM certificates that workers' own are checked against. With it, servers talk under TLS
    #[arg(long, env = "LEVEE_CLUSTER_CA", value_name = "FILE")]
    cluster_ca: Option<PathBuf>,

    /// A statement that reads less than this runs on its own server [default: 256]
    #[arg(long, env = "LEVEE_CLUSTER_THRESHOLD_MB", value_name = "MB")]
    cluster_threshold_mb: Option<u64>,

    /// What to log: error, warn, info, debug, or a tracing filter [default: info]
    #[arg(long, env = "LEVEE_LOG", value_name = "FILTER")]
    log: Option<String>,

    /// How to log [default: text]
    #[arg(long, env = "LEVEE_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,

    /// A TOML file with any of these settings, [users] and [table_defaults]
    #[arg(long, env = "LEVEE_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,

    #[arg(skip)]
    users: BTreeMap<String, UserEntry>,

    #[arg(skip)]
    table_defaults: toml::Table,
}

#[derive(Clone, Copy, Default, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UserEntry {
    /// Any value, since a complaint about its type would quote it.
    password: toml::Value,
    role: Role,
}

pub(crate) struct Settings {
    pub warehouse: String,
    pub listen: String,
    pub http: Option<String>,
    pub unity_catalog: bool,
    pub log: String,
    pub log_format: LogFormat,
    pub wire: levee_pgwire::Options,
    pub engine: levee_engine::Config,
    pub cluster: Option<levee_cluster::Options>,
}

impl Settings {
    pub(crate) fn resolve(flags: Flags) -> Result<Self, String> {
        let file = flags.config.as_deref().map(read).transpose()?.unwrap_or_default();
        let seconds = |given: Option<u32>, default| Duration::from_secs(given.unwrap_or(default).into());
        let megabytes = flags.memory_limit_mb.or(file.memory_limit_mb);
        let dialect = match flags.dialect.as_ref().or(file.dialect.as_ref()) {
            Some(name) => {
                Dialect::named(name).ok_or(format!("the dialect is mixed, postgres or databricks, not `{name}`"))?
            }
            None => Dialect::MIXED,
        };
        let (http, unity_catalog) =
            (flags.http.clone().or(file.http.clone()), flags.unity_catalog || file.unity_catalog);
        if unity_catalog && http.is_none() {
            return Err("--unity-catalog needs an address to be served at; add --http".to_owned());
        }
        Ok(Self {
            cluster: cluster(&flags, &file)?,
            warehouse: flags.warehouse.or(file.warehouse).unwrap_or("warehouse".to_owned()),
            listen: flags.listen.or(file.listen).unwrap_or("127.0.0.1:5432".to_owned()),
            http,
            unity_catalog,
            log: flags.log.or(file.log).unwrap_or("info".to_owned()),
            log_format: flags.log_format.or(file.log_format).unwrap_or_default(),
            wire: levee_pgwire::Options {
                accounts: accounts(file.users)?,
                tls: tls(flags.tls_certificate.or(file.tls_certificate), flags.tls_key.or(file.tls_key))?,
                max_connections: flags.max_connections.or(file.max_connections).unwrap_or(1000),
                login_time: seconds(flags.login_seconds.or(file.login_seconds), 60),
                drain_time: seconds(flags.drain_seconds.or(file.drain_seconds), 10),
            },
            engine: levee_engine::Config {
                allowed_locations: if flags.allow_location.is_empty() {
                    file.allow_location
                } else {
                    flags.allow_location
                },
                table_defaults: dotted("", &file.table_defaults),
                dialect,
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
        // A value may be a password in the wrong place.
        let what = if cause.message().starts_with("invalid type") {
            "the value is of the wrong type"
        } else {
            cause.message()
        };
        format!("{}, line {line}: {what}", path.display())
    })
}

/// The file's users, and the one of `LEVEE_USER` and `LEVEE_PASSWORD`. That is no flag, since any process can
/// read flags.
fn accounts(users: BTreeMap<String, UserEntry>) -> Result<Accounts, String> {
    let mut accounts = BTreeMap::new();
    for (name, UserEntry { password, role }) in users {
        let verifier = password.as_str().and_then(Verifier::parse);
        let verifier = verifier
            .ok_or_else(|| format!("the password of `{name}` is not a hash; make one with `levee hash-password`"))?;
        accounts.insert(name, Account { verifier, role });
    }
    match (std::env::var("LEVEE_USER").ok(), std::env::var("LEVEE_PASSWORD")) {
        (None, Err(std::env::VarError::NotPresent)) => {}
        (name, Ok(password)) if !password.is_empty() => {
            let verifier = Verifier::of_either(&password);
            accounts.insert(name.unwrap_or("levee".to_owned()), Account { verifier, role: Role::Schema });
        }
        _ => return Err("LEVEE_PASSWORD must hold a password or its hash".to_owned()),
    }
    Ok(Accounts::new(accounts))
}

fn pem(path: impl AsRef<Path>) -> Result<Vec<u8>, String> {
    std::fs::read(&path).map_err(|cause| format!("cannot read {}: {cause}", path.as_ref().display()))
}

fn cluster(flags: &Flags, file: &Flags) -> Result<Option<levee_cluster::Options>, String> {
    const SHORTEST_SECRET: usize = 16;
    let peers = if flags.cluster_peer.is_empty() { &file.cluster_peer } else { &flags.cluster_peer };
    let listen = flags.cluster_listen.as_ref().or(file.cluster_listen.as_ref());
    if peers.is_empty() && listen.is_none() {
        return Ok(None);
    } else if let Some(peer) =
        peers.iter().find(|peer| peer.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err()))
    {
        return Err(format!("the peer {peer} has no port; write host:port"));
    }
    let secret = std::env::var("LEVEE_CLUSTER_SECRET").ok().filter(|secret| secret.len() >= SHORTEST_SECRET);
    let secret =
        secret.ok_or(format!("a cluster needs LEVEE_CLUSTER_SECRET, of {SHORTEST_SECRET} characters or more"))?;
    let path = |of: fn(&Flags) -> &Option<PathBuf>| of(flags).as_ref().or(of(file).as_ref()).map(pem).transpose();
    let tls = match (path(|of| &of.cluster_ca)?, path(|of| &of.tls_certificate)?, path(|of| &of.tls_key)?) {
        (None, ..) => None,
        (Some(authority), Some(certificate), Some(key)) => Some(levee_cluster::Tls { authority, certificate, key }),
        _ => return Err("--cluster-ca needs --tls-certificate and --tls-key".to_owned()),
    };
    let bind = |address| {
        TcpListener::bind(address).map_err(|cause| {
            format!("cannot listen on {address}: {cause}; choose another address with --cluster-listen")
        })
    };
    let min_bytes = flags.cluster_threshold_mb.or(file.cluster_threshold_mb).unwrap_or(256).saturating_mul(1 << 20);
    Ok(Some(levee_cluster::Options {
        peers: peers.clone(),
        listener: listen.map(bind).transpose()?,
        secret,
        tls,
        min_bytes,
    }))
}

fn tls(certificate: Option<PathBuf>, key: Option<PathBuf>) -> Result<Option<Tls>, String> {
    match (certificate, key) {
        (None, None) => Ok(None),
        (Some(certificate), Some(key)) => Tls::new(&pem(certificate)?, &pem(key)?)
            .map(Some)
            .map_err(|cause| format!("cannot use TLS: {}", cause.message)),
        _ => Err("TLS needs both --tls-certificate and --tls-key".to_owned()),
    }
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
