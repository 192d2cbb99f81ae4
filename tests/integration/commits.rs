//! Tests of the commit protocol on a store that fails as real ones do. A commit creates the next numbered manifest if
//! that is absent, and the floor is the oldest version that gc has kept.

use crate::faulty::{Fault, FaultyStore, Verb};
use framelake_lake::entries::Run;
use framelake_lake::{Draft, Snapshot, Store, Writer};
use object_store::memory::InMemory;
use std::sync::Arc;
use std::time::Duration;

/// A store whose next manifest writes meet these faults, the last first. It does not retry, so the commit sees each
/// fault.
fn flaky(faults: &[Fault]) -> Arc<Store> {
    let mut faults = faults.to_vec();
    let script = move |verb: Verb, path: &str| {
        assert!(verb != Verb::List || !path.starts_with("data"), "neither a commit nor a reader lists the data");
        assert!(verb != Verb::Delete || path.starts_with("leases/"), "a commit deletes nothing");
        (verb == Verb::Put && path.starts_with("manifests/")).then(|| faults.pop()).flatten()
    };
    Store::over("flaky", Arc::new(FaultyStore::new(&Arc::new(InMemory::new()), script)), Duration::ZERO)
}

async fn latest(store: &Arc<Store>) -> Arc<Snapshot> {
    Snapshot::latest(store.clone()).await.unwrap()
}

/// Commits a run called `name`, starting from the version `base`.
async fn commit_from(base: Arc<Snapshot>, name: &str) -> anyhow::Result<Arc<Snapshot>> {
    let draft = async |latest: &Snapshot| {
        let run = Run { version: latest.manifest.version + 1, column_name: name.into(), ..Run::default() };
        Ok(Draft { run: Some(run), ..Draft::default() })
    };
    Writer::run(&base, "test", async |writer| writer.commit(base.clone(), draft).await).await
}

/// The names of the committed runs, in order.
async fn names(store: &Arc<Store>) -> Vec<String> {
    latest(store).await.runs().await.unwrap().values().map(|run| run.column_name.clone()).collect()
}

#[tokio::test]
async fn a_commit_lands_once_whatever_happens_to_its_reply() {
    for fault in [Fault::Dropped, Fault::LostReply, Fault::Repeated] {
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
    for store in [flaky(&[]), Store::open(folder.path().to_str().unwrap(), true, Duration::ZERO).unwrap()] {
        let base = latest(&store).await;
        let wanted = ('a'..='o').map(String::from).collect::<Vec<_>>();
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

/// A lake whose second version was written by some later framelake, with `change` made to its manifest, and the first
/// version.
async fn with_successor(change: fn(&mut serde_json::Value)) -> (Arc<Store>, Arc<Snapshot>) {
    let store = flaky(&[]);
    let first = commit_from(latest(&store).await, "first").await.unwrap();
    let mut manifest = serde_json::to_value(&first.manifest).unwrap();
    manifest["version"] = 2.into();
    manifest["run_id"] = "later".into();
    manifest["a_later_field"] = true.into();
    change(&mut manifest);
    store.create("manifests/000000000002.json", manifest.to_string().into()).await.unwrap();
    (store, first)
}

#[tokio::test]
async fn a_newer_format_is_refused_as_far_as_it_says() {
    let (store, _) = with_successor(|manifest| manifest["min_reader"] = 3.into()).await;
    assert!(format!("{:#}", Snapshot::latest(store).await.unwrap_err()).contains("upgrade framelake"));

    let (store, first) = with_successor(|manifest| manifest["min_writer"] = 3.into()).await;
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
