//! A user's decisions on what to measure in one video, and their undoing. Each is one version of the lake.
//!
//! A decision is made while looking at some version, and others may have committed since. It is applied by a three-way
//! merge: rejected tracks are added and removed one by one, and any other setting that both sides changed is a conflict.

use super::annotate::{self, Annotated, Author};
use super::settings::{Setting, VideoSettings};
use anyhow::{Context, Result, ensure};
use framelake_analysis::measure::Anchor;
use framelake_lake::entries::Video;
use framelake_lake::metadata::{ACCEPT_SHOT, EXCLUDE, MIN_DIAMETER, REJECT_TRACKS, ROI, WINDOW_END, WINDOW_START};
use framelake_lake::{Draft, Manifest, Snapshot, Writer};
use itertools::Itertools;
use std::sync::Arc;

/// The settings that a decision may change.
const SETTINGS: [&str; 7] = [ROI, WINDOW_START, WINDOW_END, EXCLUDE, MIN_DIAMETER, REJECT_TRACKS, ACCEPT_SHOT];
/// The word that begins the id of a decision's run.
const RUN_KIND: &str = "decision";

/// The error of a decision that would overwrite a change which its maker has not seen.
#[derive(Debug, thiserror::Error)]
#[error("{0}, so nothing was saved")]
pub struct Conflict(pub(super) String);

/// Whether a version was made by [`decide`] or [`undo`].
pub fn is_decision(manifest: &Manifest) -> bool {
    manifest.run_id.starts_with(RUN_KIND)
}

/// Commits settings for a video, which its user chose while looking at the version `seen`. Returns the new version, or
/// `None` if the lake has those values already.
pub async fn decide(
    latest: &Arc<Snapshot>,
    seen: i64,
    video: &str,
    settings: &[Setting],
) -> Result<Option<Arc<Snapshot>>> {
    let seen = latest.at(seen).await?;
    let base = seen.video(video).await?;
    let mut wanted = base.clone();
    for setting in settings {
        ensure!(SETTINGS.contains(&setting.name.as_str()), "{} is not a decision: use `framelake set`", setting.name);
        setting.apply(&mut wanted);
    }
    commit(latest, base, &wanted, "").await
}

/// Commits the reverse of the decision that made `version`, and keeps all later ones.
pub async fn undo(latest: &Arc<Snapshot>, version: i64) -> Result<Option<Arc<Snapshot>>> {
    let after = latest.at(version).await?;
    ensure!(is_decision(&after.manifest), "version {version} is not a decision: see `framelake restore`");
    let before = latest.at(version - 1).await?;
    let pairs = after.videos().await?.values().zip(before.videos().await?.values());
    let (base, wanted) = pairs.into_iter().find(|(new, old)| new != old).context("that version changed no video")?;
    commit(latest, base, wanted, &format!("undo version {version}: ")).await
}

/// Commits the changes from `base` to `wanted`, which are two states of one video. `prefix` begins their description.
async fn commit(latest: &Arc<Snapshot>, base: &Video, wanted: &Video, prefix: &str) -> Result<Option<Arc<Snapshot>>> {
    let mut outcome = Annotated::default();
    let draft = async |latest: &Snapshot| {
        let current = latest.video(&base.video).await?;
        let settings = merge(base, wanted, current)?;
        let words: Vec<_> = settings.iter().map(|setting| describe(setting, current)).try_collect()?;
        let change = format!("{prefix}in '{}', {}", base.video, words.join(", "));
        let entry = VideoSettings { place: RUN_KIND.into(), video: base.video.clone(), settings, columns: [].into() };
        Ok(Draft { change, ..annotate::draft(latest, &[entry], Author::User, |_| true, &mut outcome).await? })
    };
    let committed = Writer::change(latest, RUN_KIND, draft).await?;
    Ok((outcome.changed > 0).then_some(committed))
}

/// The settings that bring the changes from `base` to `wanted` into `current`.
fn merge(base: &Video, wanted: &Video, current: &Video) -> Result<Vec<Setting>> {
    let video = &base.video;
    ensure!(base.content == current.content, Conflict(format!("the frames of '{video}' have changed meanwhile")));
    let mut settings = Vec::new();
    for name in SETTINGS {
        let old = base.metadata_value(name);
        let new = wanted.metadata_value(name);
        let now = current.metadata_value(name);
        if new == old || new == now {
            continue;
        }
        ensure!(
            current.from_sheet.iter().all(|origin| origin.name != name),
            "a job's sheet gives the {name} of '{video}', and the job's next run would overwrite this: change the sheet"
        );
        let value = if name == REJECT_TRACKS {
            merge_anchors(&anchors(old)?, &anchors(new)?, anchors(now)?)
        } else {
            let state = now.map_or("cleared".into(), |value| format!("set to {value}"));
            ensure!(now == old, Conflict(format!("the {name} of '{video}' has been {state} meanwhile")));
            new.map(String::from)
        };
        settings.push(Setting { name: name.into(), value });
    }
    Ok(settings)
}

fn anchors(text: Option<&str>) -> Result<Vec<Anchor>> {
    Anchor::parse_list(text.unwrap_or_default())
}

/// The setting's text for the anchors `now`, with those added that only `new` has and those removed that only `old` has.
fn merge_anchors(old: &[Anchor], new: &[Anchor], mut now: Vec<Anchor>) -> Option<String> {
    now.retain(|anchor| new.contains(anchor) || !old.contains(anchor));
    for anchor in new {
        if !old.contains(anchor) && !now.contains(anchor) {
            now.push(*anchor);
        }
    }
    (!now.is_empty()).then(|| now.iter().join(" "))
}

/// What a setting does to a video, in words for `history`.
fn describe(Setting { name, value }: &Setting, video: &Video) -> Result<String> {
    Ok(match (name.as_str(), value.as_deref()) {
        (REJECT_TRACKS, value) => {
            let old = anchors(video.metadata_value(name))?;
            let new = anchors(value)?;
            let added = new.iter().filter(|anchor| !old.contains(anchor)).map(|at| format!("reject the track at {at}"));
            let gone = old.iter().filter(|anchor| !new.contains(anchor)).map(|at| format!("restore the track at {at}"));
            added.chain(gone).join(", ")
        }
        (ACCEPT_SHOT, Some("yes")) => "accept the shot".into(),
        (ACCEPT_SHOT, Some(_)) => "leave the shot out".into(),
        (_, Some(value)) => format!("set {name} to {value}"),
        (_, None) => format!("clear {name}"),
    })
}
