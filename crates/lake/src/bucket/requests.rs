//! Sends requests again with new signatures, and tells a missing key from a forbidden one.

use futures::{StreamExt, TryStreamExt};
use object_store::client::HttpError;
use object_store::path::Path as Key;
use object_store::{Error, ObjectStore, Result};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// `object_store` retries with a request's first signature, which expires. So it is only given this long.
pub(super) const TIME_PER_SIGNATURE: Duration = Duration::from_secs(5);
/// How often a request is sent when its connection breaks.
const ATTEMPTS: u32 = 5;

/// Sends a request anew for as long as the store is down or busy, until `patience` is over.
///
/// It also does so when a reply is lost to a request that may have changed something, which `object_store` does not.
/// All of ours can be sent twice.
pub async fn persist<T, F: Future<Output = Result<T>>>(patience: Duration, send: impl Fn() -> F) -> Result<T> {
    let started = Instant::now();
    let mut attempt = 1;
    loop {
        let signed = Instant::now();
        match send().await {
            outcome if started.elapsed() >= patience => return outcome,
            Err(Error::Generic { .. }) if signed.elapsed() >= TIME_PER_SIGNATURE => {}
            Err(error) if is_in_transit(&error) && attempt < ATTEMPTS => {
                sleep(Duration::from_millis(50 << attempt)).await;
                attempt += 1;
            }
            outcome => return outcome,
        }
    }
}

fn is_in_transit(error: &(dyn std::error::Error + 'static)) -> bool {
    error.is::<HttpError>() || error.source().is_some_and(is_in_transit)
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
