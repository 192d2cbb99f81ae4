//! Stores camera files as videos. Each is read and uploaded in segments (files of consecutive frames), and becomes
//! visible only when a commit lists all of them.

mod draft;
mod growth;
mod options;
mod outcome;
mod read;
mod segmenting;

pub use options::{IngestOptions, VideoSource};
pub use outcome::{Change, Ingested, StillChanging};

use crate::progress::Progress;
use anyhow::Result;
use draft::draft;
use framelake_lake::{Snapshot, StoreFailure, Writer};
use futures::StreamExt;
use read::read;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How many videos are read at once, so that one's upload overlaps another's decoding.
const CONCURRENT_READS: usize = 3;
/// Finished videos are committed this often, so that a set of stills does not take a version each.
const COMMIT_EVERY: Duration = Duration::from_secs(5);

/// Ingests the sources, and returns the resulting version. `report` is called for each source once it is committed or
/// has failed. Only a failure of the lake is an error.
pub async fn ingest(
    snapshot: Arc<Snapshot>,
    inputs: Vec<VideoSource>,
    options: &IngestOptions,
    progress: &Progress,
    report: impl FnMut(Result<Ingested>),
) -> Result<Arc<Snapshot>> {
    let work = async |writer: &Writer| ingest_with(writer, &snapshot, inputs, options, progress, report).await;
    Writer::run(&snapshot, "ingest", work).await
}

/// Does the work of `ingest` with an open writer, and then deletes uploads that no commit has listed.
async fn ingest_with(
    writer: &Writer,
    start: &Arc<Snapshot>,
    inputs: Vec<VideoSource>,
    options: &IngestOptions,
    progress: &Progress,
    mut report: impl FnMut(Result<Ingested>),
) -> Result<Arc<Snapshot>> {
    let mut snapshot = start.clone();
    let removed = if options.from_job { start.removed().await? } else { Default::default() };
    let reads = inputs.into_iter().map(|input| read(writer, start, &removed, input, options.quantisation, progress));
    let mut reads = futures::stream::iter(reads).buffered(CONCURRENT_READS);
    let mut ready = Vec::new();
    let mut last_commit = Instant::now();
    let mut listed = HashSet::new();
    let mut has_unused_uploads = false;
    loop {
        let next = reads.next().await;
        let finished = next.is_none();
        match next {
            Some(Ok(input)) => ready.push(input),
            Some(Err(error)) if error.is::<StoreFailure>() => return Err(error),
            Some(Err(error)) => {
                has_unused_uploads = true;
                report(Err(error));
            }
            None => {}
        }
        if finished || last_commit.elapsed() > COMMIT_EVERY {
            let mut outcomes = Vec::new();
            let uploaded: usize = ready.iter().map(|input| input.segments.len()).sum();
            let change = async |latest: &Snapshot| {
                let draft = draft(latest, &ready, options, &mut outcomes).await?;
                has_unused_uploads |= draft.segments.len() < uploaded;
                listed.extend(draft.segments.iter().flat_map(|own| [own.pixels.path.clone(), own.stamps.path.clone()]));
                Ok(draft)
            };
            snapshot = writer.commit(snapshot, change).await?;
            outcomes.into_iter().for_each(&mut report);
            ready.clear();
            last_commit = Instant::now();
        }
        if finished {
            if has_unused_uploads {
                writer.tidy_frames(&listed).await;
            }
            return Ok(snapshot);
        }
    }
}
