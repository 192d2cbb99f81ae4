//! A prefix of an S3 bucket, set up from the `AWS_*` variables.

use anyhow::{Context, Result, anyhow, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use std::sync::Arc;
use std::time::Duration;
use url::Url;

/// None for a location that is not a URL of S3. A request is tried again until `patience` is over.
pub fn open(location: &str, patience: Duration) -> Result<Option<Arc<dyn ObjectStore>>> {
    let Some(rest) = location.strip_prefix("s3://") else { return Ok(None) };
    // The location is printed, so it is refused without being repeated.
    let has_keys = |url: &str| url.split('/').next().is_some_and(|host| host.contains([':', '@']));
    ensure!(!has_keys(rest), "an S3 location is s3://bucket/prefix: its keys and endpoint go in the AWS_* variables");
    let url = Url::parse(location)?;
    let name = url.host_str().context("an S3 location is written s3://bucket/prefix")?;
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(3), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: usize::MAX, retry_timeout: patience };
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
    if let Some(endpoint) = builder.get_config_value(&AmazonS3ConfigKey::Endpoint) {
        ensure!(!endpoint.contains('@'), "the S3 endpoint must not hold a user or a password, since errors name it");
        if endpoint.starts_with("http://") {
            builder = builder.with_allow_http(true);
        }
    }
    Ok(Some(Arc::new(PrefixStore::new(builder.build()?, Key::from_url_path(url.path())?))))
}

/// An error of S3 up to its message. What follows may quote the request, with its session token.
pub fn redact(error: impl std::fmt::Display) -> anyhow::Error {
    let text = error.to_string().replace(&format!(" max_retries: {},", usize::MAX), "");
    anyhow!("{}", text.split_inclusive("</Message>").next().unwrap_or_default())
}
