//! What `shift` and `to_annotate` know of each video that has masks: how it looks, and how doubtful each frame is.

use super::analysis::{Group, TextureAnalysis, TrackAnalysis, VideoAnalysis, labelled_frames};
use anyhow::Result;
use framelake_analysis::events::shift::{self, Appearance};
use framelake_analysis::measure::{Doubt, State, Track};
use framelake_lake::Snapshot;
use framelake_lake::entries::Video;
use itertools::{Itertools, izip};

pub struct VideoProfile {
    pub video: Video,
    pub appearance: Vec<Appearance>,
    /// The number and the doubt of each frame that is measured.
    pub doubts: Vec<(i64, f64)>,
    /// The numbers of the frames that a user has corrected or checked, in order.
    pub checked: Vec<i64>,
}

/// The profile of each video that has any mask in `column`. Videos are tracked now if the cache lacks them.
pub async fn of_masks(snapshot: &Snapshot, column: &str) -> Result<Vec<VideoProfile>> {
    let store = &*snapshot.store;
    let labelled = labelled_frames(snapshot, column).await?;
    let tracking = TrackAnalysis::list(snapshot, column, (), |video| labelled.contains_key(video)).await?;
    let looking = TextureAnalysis::list(snapshot, column, (), |video| labelled.contains_key(video)).await?;
    let mut profiles = Vec::new();
    for (tracked, looked_at) in Group::split(&tracking)?.into_iter().zip(Group::split(&looking)?) {
        let tracks = tracked.rows::<Track>(store, |_| ()).await?;
        let doubts = tracked.rows::<Doubt>(store, |_| ()).await?;
        let textures = looked_at.rows::<Appearance>(store, |_| ()).await?;
        for (analysis, tracks, frames, texture) in izip!(tracked.members, tracks, doubts, textures) {
            let used = (0..).zip(&frames).filter(|(_, frame)| frame.state == State::Used);
            let doubts = used.map(|(number, frame)| (number, frame.doubt)).collect_vec();
            let sizes = tracks.iter().map(|track| (track.sightings, track.diameter_px)).collect_vec();
            profiles.push(VideoProfile {
                video: analysis.input.video.clone(),
                appearance: [texture, shift::of_masks(&sizes, &doubts)].concat(),
                doubts,
                checked: frames.iter().positions(|frame| frame.corrected).map(|number| number as i64).collect(),
            });
        }
    }
    Ok(profiles)
}
