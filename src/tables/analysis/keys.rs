//! The upkeep of the cache: joining videos' files into their groups', and listing the entries that garbage collection
//! must keep. A background is a video's median image.

use super::events::EventAnalysis;
use super::group::Group;
use super::texture::TextureAnalysis;
use super::tracks::TrackAnalysis;
use super::video_analysis::VideoAnalysis;
use crate::tables::background::Background;
use anyhow::Result;
use framelake_analysis::boxes::DEFAULT_MIN_SCORE;
use framelake_analysis::events::{Advice, Event};
use framelake_analysis::measure::{Doubt, Shot, Track};
use framelake_lake::Snapshot;
use itertools::Itertools;
use std::collections::HashSet;

/// The keys of what the cache may hold for this version: backgrounds, and analyses with their default parameters.
pub async fn cache_keys(snapshot: &Snapshot) -> Result<HashSet<String>> {
    let segments = snapshot.segments().await?.values().collect_vec();
    let videos = segments.chunk_by(|a, b| a.video == b.video);
    let mut keys: HashSet<_> = videos.map(|segments| Background::of(segments).key).collect();
    keys.extend(keys_of::<TrackAnalysis>(snapshot, ()).await?);
    keys.extend(keys_of::<TextureAnalysis>(snapshot, ()).await?);
    keys.extend(keys_of::<EventAnalysis>(snapshot, DEFAULT_MIN_SCORE).await?);
    Ok(keys)
}

/// The keys of one analysis for every video, and every column that it can read.
async fn keys_of<A: VideoAnalysis>(snapshot: &Snapshot, parameters: A::Parameters) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for (name, column) in &snapshot.manifest.columns {
        if column.data_type()? == A::CELL_TYPE() {
            let analyses = A::list(snapshot, name, parameters, |_| true).await?;
            keys.extend(Group::split(&analyses)?.into_iter().filter_map(|group| group.key));
            for analysis in analyses {
                keys.push(analysis.key()?);
            }
        }
    }
    Ok(keys)
}

/// Joins the cached results of a column's analysis by groups of videos, for the tables that have few rows in a video.
pub async fn join_cached(snapshot: &Snapshot, column: &str) -> Result<()> {
    let store = &*snapshot.store;
    if snapshot.column(column)?.data_type()? == EventAnalysis::CELL_TYPE() {
        let analyses = EventAnalysis::list(snapshot, column, DEFAULT_MIN_SCORE, |_| true).await?;
        for group in Group::split(&analyses)? {
            futures::try_join!(group.join::<Event>(store), group.join::<Advice>(store))?;
        }
        return Ok(());
    }
    let analyses = TrackAnalysis::list(snapshot, column, (), |_| true).await?;
    for group in Group::split(&analyses)? {
        futures::try_join!(group.join::<Shot>(store), group.join::<Track>(store), group.join::<Doubt>(store))?;
    }
    Ok(())
}
