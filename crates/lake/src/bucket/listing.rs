//! Takes the keys that `object_store` cannot name, such as `a//b`, out of S3's listings. One such key would fail its
//! whole page.

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::path::Path as Key;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

/// The keys that have been taken out of listings. As an HTTP connector, it installs the filter that collects them.
#[derive(Debug, Clone, Default)]
pub struct InvalidKeys(Arc<Mutex<BTreeSet<String>>>);

/// An HTTP client that filters the responses to ListObjectsV2, and passes all others on.
#[derive(Debug)]
struct ListingFilter {
    client: HttpClient,
    invalid_keys: InvalidKeys,
}

impl InvalidKeys {
    /// Returns the keys collected so far, and forgets them.
    pub fn take(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.0.lock().expect("nothing panics under this lock"))
    }

    /// Returns a listing's page without its invalid keys, and records those. Returns `None` for a page that is no XML,
    /// which `object_store` then reports.
    fn remove_from(&self, page: &[u8]) -> Option<String> {
        let page = str::from_utf8(page).ok()?;
        let document = roxmltree::Document::parse(page).ok()?;
        let mut kept = page.to_string();
        for entry in document.root_element().children().rev() {
            let key = entry.children().find(|field| ["Key", "Prefix"].contains(&field.tag_name().name()));
            if let Some(key) = key.and_then(|key| key.text()).filter(|key| Key::parse(key).is_err()) {
                self.0.lock().expect("nothing panics under this lock").insert(key.into());
                kept.replace_range(entry.range(), "");
            }
        }
        Some(kept)
    }
}

impl HttpConnector for InvalidKeys {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(ListingFilter {
            client: ReqwestConnector::default().connect(options)?,
            invalid_keys: self.clone(),
        }))
    }
}

#[async_trait]
impl HttpService for ListingFilter {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "list-type=2"));
        let response = self.client.execute(request).await?;
        if !is_listing || !response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let page = body.bytes().await?;
        let page = self.invalid_keys.remove_from(&page).map_or(page, Into::into);
        Ok(HttpResponse::from_parts(head, page.into()))
    }
}
