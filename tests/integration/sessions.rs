//! Sessions as a library's caller has them: several in one process, with progress, cancellation and typed errors.

use crate::lakes::{self, add_video, squares};
use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use framelake::engine::label::LabelRequest;
use framelake::progress::{Activity, ProgressEvent, ProgressListener};
use framelake::session::{Error, Session, Settings, SqlContext};
use framelake::transfer::import::{FrameMask, ImportTarget};
use framelake_analysis::mask::{Mask, Runs};
use framelake_infer::device::Device;
use futures::{StreamExt, TryStreamExt};
use std::sync::{Arc, Mutex, OnceLock};
use tempfile::{TempDir, tempdir};

const SEGMENT: LabelRequest =
    LabelRequest { column: "mask", expression: "segment('builtin/fragments', image)", predicate: None };
const FRAMES: u16 = 5;

/// A folder whose lake has so many videos, `v0`, `v1` and so on, each of one segment.
async fn lake_of(videos: u16) -> TempDir {
    let folder = tempdir().unwrap();
    let session = Session::new(lakes::settings(folder.path()));
    for video in 0..videos {
        add_video(&session, folder.path(), &format!("v{video}"), FRAMES, 30_000 + 100 * video).await;
    }
    folder
}

async fn numbers(session: &Session, query: &str) -> Result<Vec<i64>, Error> {
    let statement = SqlContext::parse(query)?.remove(0);
    let batches: Vec<_> = session.sql().await?.execute(statement).await?.try_collect().await?;
    Ok(batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec()).collect())
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_sessions_in_one_process_one_is_cancelled_and_the_other_finishes() {
    let first_lake = lake_of(20).await;
    let second_lake = lake_of(3).await;

    // The first session labels one segment at a time, and is cancelled as soon as one is done.
    let to_cancel = Arc::new(OnceLock::<Session>::new());
    let handle = to_cancel.clone();
    let cancel_on_progress = ProgressListener::new(true, move |event| {
        if event.done > 0 {
            handle.get().unwrap().cancel();
        }
    });
    let first = Session::new(Settings {
        max_segments: Some(1),
        progress: cancel_on_progress,
        ..lakes::settings(first_lake.path())
    });
    to_cancel.get_or_init(|| first.clone());

    // The second takes the GPU's path, and has its events recorded.
    let events = Arc::new(Mutex::new(Vec::new()));
    let recorded = events.clone();
    let record = ProgressListener::new(true, move |event| recorded.lock().unwrap().push(event));
    let second = Session::new(Settings { cpu_as_gpus: 1, progress: record, ..lakes::settings(second_lake.path()) });

    let (cancelled, finished) = tokio::join!(first.label(&SEGMENT), second.label(&SEGMENT));

    assert!(matches!(cancelled, Err(Error::Cancelled)));
    assert!(matches!(first.status().await, Err(Error::Cancelled)));
    let run = finished.unwrap().run;
    assert_eq!((run.frames_computed, run.frames_failed), (15, 0));
    assert_eq!(run.plan.as_deref(), Some("plain"));
    assert_eq!(second.frames_run(), 15);
    assert_eq!(numbers(&second, "SELECT count(mask) FROM frames").await.unwrap(), [15]);
    let last = ProgressEvent { task: 0, activity: Activity::Label, done: 15, total: Some(15), is_last: true };
    let events = events.lock().unwrap().clone();
    assert_eq!(events.last(), Some(&last));
    assert_eq!(events.iter().map(|event| event.done).collect::<Vec<_>>(), [0, 0, 5, 10, 15, 15]);

    // The cancelled label has committed nothing, and a new session reuses what it had finished.
    let again = Session::new(lakes::settings(first_lake.path()));
    assert!(again.status().await.unwrap().columns.unwrap().is_empty());
    let run = again.label(&SEGMENT).await.unwrap().run;
    assert_eq!(run.frames_computed + run.frames_reused, 100);
    assert!(run.frames_reused >= 5 && run.frames_computed >= 5, "{} frames were reused", run.frames_reused);
    assert_eq!(run.plan, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_session_has_its_own_memory_limit() {
    let folder = lake_of(1).await;
    let join = "SELECT count(*) FROM range(300000) a JOIN range(300000) b ON a.value = b.value";
    let small = Session::new(Settings { memory_bytes: Some(1 << 20), ..lakes::settings(folder.path()) });
    let large = Session::new(lakes::settings(folder.path()));
    let (refused, answered) = tokio::join!(numbers(&small, join), numbers(&large, join));
    assert!(refused.unwrap_err().to_string().contains("the query needs more than 1.00 MiB"));
    assert_eq!(answered.unwrap(), [300_000]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rows_of_a_cancelled_query_end_with_an_error() {
    let folder = lake_of(1).await;
    let session = Session::new(lakes::settings(folder.path()));
    let endless = SqlContext::parse("SELECT * FROM range(1000000000000)").unwrap().remove(0);
    let mut batches = session.sql().await.unwrap().execute(endless).await.unwrap();
    assert!(batches.next().await.unwrap().is_ok());
    session.cancel();
    assert!(matches!(batches.next().await.unwrap().map_err(Error::from), Err(Error::Cancelled)));
    assert!(batches.next().await.is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn errors_have_types() {
    let folder = lake_of(1).await;
    let session = Session::new(lakes::settings(folder.path()));
    let nowhere = LabelRequest { predicate: Some("video = 'v9'"), ..SEGMENT };
    assert!(matches!(session.label(&nowhere).await, Err(Error::NoVideoMatches(_))));
    assert!(matches!(numbers(&session, "SELECT nonsense").await, Err(Error::Other(_))));

    // The CPU's build of ONNX Runtime cannot start CUDA, and that leaves other sessions as they were.
    let on_gpu = Session::new(Settings { device: Device::Cuda, ..lakes::settings(folder.path()) });
    assert!(matches!(on_gpu.label(&SEGMENT).await, Err(Error::ModelRuntime(_))));
    assert_eq!(session.start_device().unwrap(), Device::Cpu);

    let earlier = Session::new(Settings { version: Some(1), ..lakes::settings(folder.path()) });
    let refusal = earlier.label(&SEGMENT).await.err().unwrap();
    assert_eq!(refusal.to_string(), "this session reads version 1, so it cannot change the lake");

    // With a file in the place of the folder `data`, the store fails every read.
    let data = folder.path().join("lake/data");
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::write(&data, "").unwrap();
    let impatient = Session::new(Settings { wait: std::time::Duration::ZERO, ..lakes::settings(folder.path()) });
    assert!(matches!(impatient.label(&SEGMENT).await, Err(Error::Store(_))));
    assert!(matches!(numbers(&impatient, "SELECT count(*) FROM videos").await, Err(Error::Store(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn corrections_come_from_memory_whole_or_not_at_all() {
    let folder = lake_of(1).await;
    let session = Session::new(lakes::settings(folder.path()));
    let empty = LabelRequest { expression: "mask_from_rle('', 64, 48, 'rows')", ..SEGMENT };
    session.label(&empty).await.unwrap();
    let areas =
        async || numbers(&session, "SELECT CAST(mask_area(mask) AS BIGINT) FROM frames ORDER BY frame").await.unwrap();
    let correct = async |masks| session.import_masks("mask", masks, ImportTarget::Corrections).await;

    let imported =
        correct(vec![squares("v0", 1, &[[2, 2, 3]]), squares("v0", 3, &[[0, 0, 4], [10, 10, 2]])]).await.unwrap();
    assert_eq!(imported.frames, 2);
    assert_eq!(areas().await, [0, 9, 0, 20, 0]);

    let with_mask = |mask| FrameMask { mask, ..squares("v0", 2, &[]) };
    let overlong: Runs = std::iter::once(3000..3073).collect();
    let refusals = [
        (squares("v0", 5, &[]), "the video 'v0' has the frames 0 to 4, and no frame 5"),
        (squares("v0", 0, &[]), "frame 0 of 'v0' is given two masks"),
        (with_mask(Mask::plain(8, 8, Runs::default())), "the mask is 8x8, but the frames of 'v0' are 64x48"),
        (with_mask(Mask::plain(64, 48, overlong)), "the mask for frame 2 of 'v0' has runs past its last pixel"),
    ];
    for (bad, message) in refusals {
        assert_eq!(correct(vec![squares("v0", 0, &[[0, 0, 5]]), bad]).await.err().unwrap().to_string(), message);
    }
    assert_eq!(areas().await, [0, 9, 0, 20, 0]);

    // Corrections outlast a new label, until they are undone.
    session.label(&LabelRequest { expression: "mask_from_rle('0 1', 64, 48, 'rows')", ..SEGMENT }).await.unwrap();
    assert_eq!(areas().await, [1, 9, 1, 20, 1]);
    assert_eq!(session.undo_corrections("mask", None).await.unwrap(), 2);
    assert_eq!(areas().await, [1; 5]);
}
