//! Retries S3 requests with new signatures, and tells a missing key from a forbidden one.

use futures::{StreamExt, TryStreamExt};
use object_store::client::HttpError;
use object_store::path::Path as Key;
use object_store::{Error, ObjectStore, Result};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long `object_store` may retry by itself. It reuses a request's first signature, which expires.
pub(super) const TIME_PER_SIGNATURE: Duration = Duration::from_secs(5);
/// How often a request is sent when its connection breaks, or when it conflicts with another write.
pub(crate) const MAX_ATTEMPTS: u32 = 5;

/// The exponential backoff after a failed attempt, counted from 1.
pub(crate) fn backoff(attempt: u32) -> Duration {
    Duration::from_millis(50 << attempt)
}

/// Retries a request for as long as the store is down or busy, until `patience` is over.
///
/// A request is also retried when its reply is lost and it may have changed something, which `object_store` does not
/// do. All of framelake's requests can be sent twice.
pub async fn with_retries<T, F: Future<Output = Result<T>>>(patience: Duration, send: impl Fn() -> F) -> Result<T> {
    let started = Instant::now();
    let mut attempt = 1;
    loop {
        let signed = Instant::now();
        match send().await {
            outcome if started.elapsed() >= patience => return outcome,
            Err(Error::Generic { .. }) if signed.elapsed() >= TIME_PER_SIGNATURE => {}
            Err(error) if is_transport_error(&error) && attempt < MAX_ATTEMPTS => {
                sleep(backoff(attempt)).await;
                attempt += 1;
            }
            outcome => return outcome,
        }
    }
}

/// Whether the error, or one of its causes, is a failure of the HTTP connection.
fn is_transport_error(error: &(dyn std::error::Error + 'static)) -> bool {
    error.is::<HttpError>() || error.source().is_some_and(is_transport_error)
}

/// The outcome of a request for `key`, or None if there is no such key.
///
/// To credentials that may list only below a prefix, some stores forbid a missing key. A listing then decides.
pub async fn if_present<T>(objects: &dyn ObjectStore, key: &Key, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::NotFound { .. }) => Ok(None),
        Err(Error::PermissionDenied { .. }) if matches!(is_listed(objects, key).await, Ok(false)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Whether a listing of its folder shows `key`.
async fn is_listed(objects: &dyn ObjectStore, key: &Key) -> Result<bool> {
    let mut before = key.to_string();
    before.pop();
    let folder = key.parts().take(key.parts().count() - 1).collect();
    let mut files = objects.list_with_offset(Some(&folder), &Key::parse(before)?).boxed();
    while let Some(file) = files.try_next().await? {
        if file.location >= *key {
            return Ok(file.location == *key);
        }
    }
    Ok(false)
}
