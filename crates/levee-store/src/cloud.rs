//! Clients for S3, Azure and GCS, and keeping their secrets out of messages.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use levee_error::{Result, error, refuse};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use parking_lot::Mutex;
use url::Url;

/// By scheme and bucket, so that their connections and tokens are shared.
static CLIENTS: Mutex<BTreeMap<String, Arc<dyn ObjectStore>>> = Mutex::new(BTreeMap::new());

pub(crate) fn client(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let bucket = &url[..url::Position::BeforePath];
    let mut clients = CLIENTS.lock();
    if let Some(known) = clients.get(bucket) {
        return Ok(known.clone());
    }
    // object_store would keep trying for three minutes, while a client waits for its answer.
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 5, retry_timeout: Duration::from_secs(4) };
    let built: object_store::Result<Arc<dyn ObjectStore>> = match url.scheme() {
        "s3" | "s3a" => s3()?.with_url(bucket).with_retry(retry).build().map(|s| Arc::new(s) as _),
        "az" | "abfs" | "abfss" => {
            MicrosoftAzureBuilder::from_env().with_url(bucket).with_retry(retry).build().map(|s| Arc::new(s) as _)
        }
        "gs" => {
            GoogleCloudStorageBuilder::from_env().with_url(bucket).with_retry(retry).build().map(|s| Arc::new(s) as _)
        }
        other => refuse!(Unsupported, "There is no store for {other}://; use a path, s3://, az:// or gs://."),
    };
    let built = built.map_err(|cause| error!(Storage, "Cannot reach {bucket}: {}", redacted(&cause)))?;
    Ok(clients.entry(bucket.to_owned()).or_insert(built).clone())
}

/// Without keys the client would ask Amazon's metadata service, which no other store has.
fn s3() -> Result<AmazonS3Builder> {
    use AmazonS3ConfigKey::*;
    let builder = AmazonS3Builder::from_env();
    let has = |keys: &[AmazonS3ConfigKey]| {
        keys.iter().any(|key| builder.get_config_value(key).is_some_and(|value| value != "false"))
    };
    let is_amazon = [Endpoint, S3Endpoint]
        .iter()
        .filter_map(|key| builder.get_config_value(key))
        .all(|at| at.contains(".amazonaws.com"));
    if !is_amazon && !has(&[AccessKeyId, SkipSignature, WebIdentityTokenFile]) {
        refuse!(Storage, "AWS_ENDPOINT is set, and so AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must be too.");
    }
    Ok(builder)
}

/// A store's words without URLs' queries, where signatures travel, and without the keys that it may echo.
pub(crate) fn redacted(cause: &object_store::Error) -> String {
    let is_secret = |name: &str| {
        ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|cloud| name.starts_with(cloud))
            && ["KEY", "SECRET", "TOKEN", "SAS"].iter().any(|word| name.contains(word))
    };
    let secrets = std::env::vars_os().filter(|(name, value)| is_secret(&name.to_string_lossy()) && value.len() >= 8);
    let text = secrets.fold(cause.to_string(), |text, (_, secret)| text.replace(&*secret.to_string_lossy(), "…"));
    let words =
        text.split(' ').map(|word| if word.contains("://") { word.split('?').next().unwrap_or(word) } else { word });
    words.collect::<Vec<_>>().join(" ")
}
