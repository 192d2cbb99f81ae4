//! The commit protocol, on a store that fails as real ones do.

use async_trait::async_trait;
use framelake::lake::entries::Run;
use framelake::lake::{Draft, Snapshot, Store, Writer};
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use std::sync::{Arc, Mutex};

#[derive(Debug, Clone, Copy)]
enum Fault {
    /// The request never arrives.
    Dropped,
    /// It lands, and the reply is lost.
    LostReply,
    /// It lands, and the client's own retry is told that the file exists.
    RetriedReply,
}

/// Meets the next creates of a manifest with the faults in its list.
#[derive(Debug, Default)]
struct Flaky {
    inner: InMemory,
    faults: Mutex<Vec<Fault>>,
}

impl std::fmt::Display for Flaky {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("flaky")
    }
}

#[async_trait]
impl ObjectStore for Flaky {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let fault = path.as_ref().starts_with("manifests/").then(|| self.faults.lock().unwrap().pop()).flatten();
        let timeout = Err(Error::Generic { store: "flaky", source: "timed out".into() });
        if let Some(Fault::LostReply | Fault::RetriedReply) = fault {
            self.inner.put_opts(path, payload.clone(), options.clone()).await?;
        }
        match fault {
            Some(Fault::Dropped | Fault::LostReply) => timeout,
            _ => self.inner.put_opts(path, payload, options).await,
        }
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.inner.get_opts(path, options).await
    }

    fn delete_stream(&self, _: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        panic!("a commit deletes nothing")
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        panic!("neither a commit nor a reader lists the store")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        panic!("neither a commit nor a reader lists the store")
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}

fn flaky(faults: &[Fault]) -> Arc<Store> {
    Store::over("flaky", Arc::new(Flaky { faults: Mutex::new(faults.to_vec()), ..Flaky::default() }))
}

async fn latest(store: &Arc<Store>) -> Arc<Snapshot> {
    Snapshot::latest(store.clone()).await.unwrap()
}

async fn commit_from(base: Arc<Snapshot>, name: &str) -> anyhow::Result<Arc<Snapshot>> {
    let draft = async |latest: &Snapshot| {
        let run = Run { version: latest.manifest.version + 1, column_name: name.into(), ..Run::default() };
        Ok(Draft { run: Some(run), ..Draft::default() })
    };
    Writer::begin(&base, "test")?.commit(base.clone(), draft).await
}

async fn names(store: &Arc<Store>) -> Vec<String> {
    latest(store).await.runs().await.unwrap().values().map(|run| run.column_name.clone()).collect()
}

#[tokio::test]
async fn a_commit_lands_once_whatever_happens_to_its_reply() {
    for fault in [Fault::Dropped, Fault::LostReply, Fault::RetriedReply] {
        let store = flaky(&[fault]);
        commit_from(latest(&store).await, "only").await.unwrap();
        assert_eq!(names(&store).await, ["only"], "{fault:?}");
    }
}

#[tokio::test]
async fn a_commit_that_never_lands_is_an_error() {
    let store = flaky(&[Fault::Dropped; 10]);
    assert!(commit_from(latest(&store).await, "none").await.is_err());
    assert_eq!(latest(&store).await.manifest.version, 0);
}

#[tokio::test]
async fn writers_that_start_together_all_land_on_every_store() {
    let folder = tempfile::tempdir().unwrap();
    for store in [flaky(&[]), Store::open(folder.path().to_str().unwrap(), true).unwrap()] {
        let (base, wanted) = (latest(&store).await, ('a'..='o').map(String::from).collect::<Vec<_>>());
        futures::future::try_join_all(wanted.iter().map(|name| commit_from(base.clone(), name))).await.unwrap();
        let mut landed = names(&store).await;
        landed.sort();
        assert_eq!((latest(&store).await.manifest.version, landed), (15, wanted));
    }
}

#[tokio::test]
async fn small_index_parts_are_merged_and_the_newest_version_is_found() {
    let store = flaky(&[]);
    for version in 1..=150 {
        commit_from(latest(&store).await, &version.to_string()).await.unwrap();
        assert_eq!(latest(&store).await.manifest.version, version);
    }
    let rows: Vec<i64> = latest(&store).await.manifest.runs.iter().map(|part| part.rows).collect();
    assert_eq!(rows, [64, 64, 8, 8, 1, 1, 1, 1, 1, 1]);
    assert_eq!(names(&store).await, (1..=150).map(|i| i.to_string()).collect::<Vec<_>>());
}

/// A lake whose second version was written by some later framelake.
async fn with_successor(change: fn(&mut serde_json::Value)) -> (Arc<Store>, Arc<Snapshot>) {
    let store = flaky(&[]);
    let first = commit_from(latest(&store).await, "first").await.unwrap();
    let mut manifest = serde_json::to_value(&first.manifest).unwrap();
    (manifest["version"], manifest["run_id"], manifest["a_later_field"]) = (2.into(), "later".into(), true.into());
    change(&mut manifest);
    store.create("manifests/000000000002.json", manifest.to_string().into()).await.unwrap();
    (store, first)
}

#[tokio::test]
async fn a_newer_format_is_refused_as_far_as_it_says() {
    let (store, _) = with_successor(|manifest| manifest["min_reader"] = 2.into()).await;
    assert!(format!("{:#}", Snapshot::latest(store).await.unwrap_err()).contains("upgrade framelake"));

    let (store, first) = with_successor(|manifest| manifest["min_writer"] = 2.into()).await;
    assert_eq!(names(&store).await, ["first"]);
    assert!(commit_from(first, "late").await.unwrap_err().to_string().contains("upgrade framelake"));
}

#[tokio::test]
async fn a_run_from_below_the_floor_cannot_commit() {
    let (store, first) = with_successor(|manifest| manifest["floor"] = 2.into()).await;
    assert!(commit_from(first, "late").await.unwrap_err().to_string().contains("last collected"));
    commit_from(latest(&store).await, "fresh").await.unwrap();
    assert_eq!(names(&store).await, ["first", "fresh"]);
}
