//! An object store for tests, which injects faults into one simulated process's requests to a shared in-memory store.

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::client::{HttpError, HttpErrorKind};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use std::sync::{Arc, Mutex};

/// What can go wrong with one request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The store turns the request down for good.
    Refused,
    /// The request never arrives.
    Dropped,
    /// The request lands, and the reply is lost.
    LostReply,
    /// The request lands twice, and the reply is to the client's own retry.
    Repeated,
    /// Other tasks get this many turns before the request lands, and again before the reply.
    Delayed(u32),
    /// The request lands, and the process dies before the reply. All its later requests are refused.
    Crash,
}

/// The kind of a request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verb {
    Put,
    Get,
    List,
    Delete,
}

/// Chooses the fault, if any, for a request of this kind to this path.
type Script = dyn FnMut(Verb, &str) -> Option<Fault> + Send;

/// One process's connection to the shared store.
#[derive(Clone)]
pub struct FaultyStore {
    shared: Arc<InMemory>,
    /// The process's script, or None once the process is dead.
    script: Arc<Mutex<Option<Box<Script>>>>,
}

impl FaultyStore {
    pub fn new(shared: &Arc<InMemory>, script: impl FnMut(Verb, &str) -> Option<Fault> + Send + 'static) -> Self {
        Self { shared: shared.clone(), script: Arc::new(Mutex::new(Some(Box::new(script)))) }
    }

    pub fn is_dead(&self) -> bool {
        self.script.lock().unwrap().is_none()
    }

    /// Sends a request, with the fault that the script chooses for it.
    async fn inject<T, F: Future<Output = Result<T>>>(
        &self,
        verb: Verb,
        path: &Path,
        send: impl Fn() -> F,
    ) -> Result<T> {
        let refused = Err(Error::Generic { store: "faulty", source: "injected".into() });
        let timeout = HttpError::new(HttpErrorKind::Timeout, std::io::Error::other("injected"));
        let timeout = Err(Error::Generic { store: "faulty", source: timeout.into() });
        let fault =
            self.script.lock().unwrap().as_mut().map_or(Some(Fault::Refused), |script| script(verb, path.as_ref()));
        match fault {
            None => send().await,
            Some(Fault::Refused) => refused,
            Some(Fault::Dropped) => timeout,
            Some(Fault::LostReply) => send().map(|_| timeout).await,
            Some(Fault::Repeated) => send().then(|_| send()).await,
            Some(Fault::Delayed(turns)) => {
                pause(turns).await;
                let reply = send().await;
                pause(turns).await;
                reply
            }
            Some(Fault::Crash) => {
                self.script.lock().unwrap().take();
                send().map(|_| refused).await
            }
        }
    }
}

/// Yields to other tasks this many times.
pub async fn pause(turns: u32) {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
}

impl std::fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("faulty")
    }
}

impl std::fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self}")
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.inject(Verb::Put, path, || self.shared.put_opts(path, payload.clone(), options.clone())).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.inject(Verb::Get, path, || self.shared.get_opts(path, options.clone())).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |path: Path| {
            let this = this.clone();
            async move { this.inject(Verb::Delete, &path, || this.shared.delete(&path)).await.map(|()| path.clone()) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let this = self.clone();
        let prefix = prefix.cloned().unwrap_or_default();
        let list = async move {
            let files =
                this.inject(Verb::List, &prefix, || this.shared.list(Some(&prefix)).collect::<Vec<_>>().map(Ok)).await;
            files.map(futures::stream::iter)
        };
        futures::stream::once(list).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inject(Verb::List, &prefix.cloned().unwrap_or_default(), || self.shared.list_with_delimiter(prefix)).await
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        panic!("a lake's files are written whole")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        panic!("a lake's files are never copied by the store")
    }
}
