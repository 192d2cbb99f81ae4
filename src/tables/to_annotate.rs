//! The table `to_annotate` for a column of masks, which ranks frames for active learning.

use super::profiles::{self, VideoProfile};
use anyhow::Result;
use framelake_analysis::events::shift::{Candidate, by_variety};
use framelake_analysis::events::{Advice, advise};
use framelake_lake::Snapshot;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A row of the table.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pick {
    pub video: String,
    pub frame: i64,
    /// The order within the video, from 1.
    pub rank: i64,
    pub doubt: f64,
    /// The order among all videos' frames, from 1.
    pub priority: i64,
}

/// The rows in the order of their priority. Each video has its turn before any has another, and one that has checked
/// frames has had as many turns.
pub async fn rows(snapshot: &Snapshot, column: &str) -> Result<Vec<Pick>> {
    let profiles = profiles::of_masks(snapshot, column).await?;
    let picks = profiles.iter().map(unchecked_picks).collect_vec();
    let candidates = profiles.iter().zip(&picks).map(|(profile, picks)| Candidate {
        appearance: &profile.appearance,
        doubt: picks.first().map_or(0.0, |pick| pick.doubt),
        is_annotated: !profile.checked.is_empty(),
    });
    let order = by_variety(&candidates.collect_vec());
    let turns = order.into_iter().flat_map(|index| {
        let taken = profiles[index].checked.len() as i64;
        picks[index].iter().map(move |pick| (pick.rank + taken, pick))
    });
    let row = |(priority, (_, pick)): (i64, (i64, &Advice))| {
        let Advice { video, frame, rank, doubt } = pick.clone();
        Pick { video, frame, rank, doubt, priority }
    };
    Ok((1..).zip(turns.sorted_by_key(|(turn, _)| *turn)).map(row).collect())
}

fn unchecked_picks(profile: &VideoProfile) -> Vec<Advice> {
    advise(&profile.video.video, &profile.doubts, &profile.checked)
}
