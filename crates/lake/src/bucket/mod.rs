//! Opens a prefix of an S3 bucket as an object store, set up from the `AWS_*` variables.

mod listing;
mod requests;

pub(crate) use requests::{MAX_ATTEMPTS, backoff};
pub use requests::{if_present, with_retries};

use anyhow::{Context, Result, anyhow, ensure};
use listing::InvalidKeys;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use std::sync::Arc;
use std::time::Duration;

/// An open `s3://bucket/prefix`.
pub struct Bucket {
    /// The objects, with keys relative to the prefix.
    pub objects: Arc<dyn ObjectStore>,
    prefix: Key,
    invalid_keys: InvalidKeys,
}

impl Bucket {
    /// The keys below the prefix that listings have left out since the last call, since no request can name them.
    pub fn invalid_keys(&self) -> Vec<String> {
        let prefix = format!("{}/", self.prefix);
        self.invalid_keys.take().iter().map(|key| key.strip_prefix(&prefix).unwrap_or(key).into()).collect()
    }
}

/// Opens `location`, or returns `None` if it is not S3's. As in the AWS CLI, all after the bucket's name is literal,
/// such as `#` or `%20`.
///
/// Send the bucket's requests through [`with_retries`] with the same `patience`, which is how long they are retried.
pub fn open(location: &str, patience: Duration) -> Result<Option<Bucket>> {
    let Some(rest) = location.strip_prefix("s3://") else { return Ok(None) };
    // The location is printed, so it is refused without being repeated.
    let has_keys = |url: &str| url.split('/').next().is_some_and(|host| host.contains([':', '@']));
    ensure!(!has_keys(rest), "an S3 location is s3://bucket/prefix: its keys and endpoint go in the AWS_* variables");
    let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    ensure!(is_name, "an S3 location is written s3://bucket/prefix");
    let prefix = Key::parse(prefix).with_context(|| format!("{location} cannot be used"))?;
    let invalid_keys = InvalidKeys::default();
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(3), ..BackoffConfig::default() };
    let retry =
        RetryConfig { backoff, max_retries: usize::MAX, retry_timeout: patience.min(requests::TIME_PER_SIGNATURE) };
    let mut builder =
        AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry).with_http_connector(invalid_keys.clone());
    if let Some(endpoint) = builder.get_config_value(&AmazonS3ConfigKey::Endpoint) {
        ensure!(!endpoint.contains('@'), "the S3 endpoint must not hold a user or a password, since errors name it");
        if endpoint.starts_with("http://") {
            builder = builder.with_allow_http(true);
        }
    }
    let objects = Arc::new(PrefixStore::new(builder.build()?, prefix.clone()));
    Ok(Some(Bucket { objects, prefix, invalid_keys }))
}

/// Cuts an S3 error off after its message. What follows may quote the request, with its session token.
pub fn redact(error: impl std::fmt::Display) -> anyhow::Error {
    let text = error.to_string().replace(&format!(" max_retries: {},", usize::MAX), "");
    anyhow!("{}", text.split_inclusive("</Message>").next().unwrap_or_default())
}
