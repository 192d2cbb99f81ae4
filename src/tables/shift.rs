//! The table `shift`, which shows distribution shift: how each campaign's unseen videos differ in appearance from those
//! that a column's model was trained on. A campaign is a named group of videos.

use super::analysis::{EventAnalysis, VideoAnalysis, labelled_frames};
use super::profiles;
use crate::model;
use anyhow::{Result, ensure};
use framelake_analysis::boxes::DEFAULT_MIN_SCORE;
use framelake_analysis::events::shift::{Appearance, Group, MIN_VIDEOS, Shift, compare};
use framelake_lake::Snapshot;
use framelake_lake::cells::mask;
use framelake_lake::entries::Video;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use std::collections::{BTreeMap, HashSet};

/// The error that there are no reference videos to compare with.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoReference(String);

/// The rows of `shift` for a column of boxes or masks. With `campaign`, that campaign's videos are the reference.
pub async fn rows(snapshot: &Snapshot, column: &str, campaign: Option<&str>) -> Result<Vec<Shift>> {
    let videos = snapshot.videos().await?.values();
    let seen: HashSet<String> = match campaign {
        Some(_) => {
            videos.filter(|video| video.campaign.as_deref() == campaign).map(|video| video.video.clone()).collect()
        }
        None => training_videos(snapshot, column).await?,
    };
    let appearances = appearances(snapshot, column).await?;
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (video, appearance) in appearances {
        groups.entry((seen.contains(&video.video), video.campaign.clone())).or_default().push(appearance);
    }
    let group = |((is_seen, campaign), videos)| {
        if is_seen { Ok(Group { campaign, videos }) } else { Err(Group { campaign, videos }) }
    };
    let (mut references, new): (Vec<Group>, Vec<Group>) = groups.into_iter().map(group).partition_result();
    references.retain(|reference| reference.videos.len() >= MIN_VIDEOS);
    let which =
        campaign.map_or("one campaign that its model learned from".into(), |name| format!("the campaign '{name}'"));
    ensure!(
        !references.is_empty(),
        NoReference(format!("shift needs the column '{column}' on at least {MIN_VIDEOS} videos of {which}"))
    );
    Ok(new.iter().flat_map(|group| compare(group, &references)).collect())
}

/// The statistics of each video that has labels in `column`.
async fn appearances(snapshot: &Snapshot, column: &str) -> Result<Vec<(Video, Vec<Appearance>)>> {
    if snapshot.column(column)?.data_type()? == mask::data_type() {
        let profiles = profiles::of_masks(snapshot, column).await?;
        return Ok(profiles.into_iter().map(|profile| (profile.video, profile.appearance)).collect());
    }
    let labelled = labelled_frames(snapshot, column).await?;
    let analyses =
        EventAnalysis::list(snapshot, column, DEFAULT_MIN_SCORE, |video| labelled.contains_key(video)).await?;
    let mut reads = Vec::new();
    for analysis in analyses {
        reads.push(async move {
            let appearance = analysis.rows::<Appearance>(&snapshot.store).await?;
            anyhow::Ok((analysis.input.video, appearance))
        });
    }
    futures::stream::iter(reads).buffered(4).try_collect().await
}

/// The videos in the training records of the models behind `column`.
async fn training_videos(snapshot: &Snapshot, column: &str) -> Result<HashSet<String>> {
    let definitions = snapshot.manifest.lineage(column).into_values().flat_map(|column| &column.definition);
    let hashes = definitions.flat_map(|definition| definition.models.values()).collect_vec();
    let used = snapshot.models().await?.values().filter(|model| hashes.contains(&&model.hash));
    let mut videos = HashSet::new();
    for file in used.flat_map(|model| &model.training).collect_vec() {
        videos.extend(model::training(&snapshot.store, file).await?.videos.into_iter().map(|video| video.video));
    }
    let advice = format!("name the campaign to compare with, as in shift('{column}', 'spring')");
    ensure!(
        !videos.is_empty(),
        NoReference(format!("the column '{column}' is from no model that framelake-train or finetune made: {advice}"))
    );
    Ok(videos)
}
