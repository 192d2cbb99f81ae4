//! Detects distribution shift: whether the videos of a campaign (a named group of videos) differ from those that a
//! model learned from.
//!
//! Frames of one video are alike, so each video gives one value of each statistic, and videos are compared.

use super::hot_spot::HotSpot;
use crate::image::texture;
use crate::stats::median;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The fewest videos in a reference. Fewer have no spread to speak of.
pub const MIN_VIDEOS: usize = 3;
/// The chance that a campaign with no shift has any statistic marked as moved.
const FALSE_ALARM_RATE: f64 = 0.01;
/// The least effect size, in spreads of the reference. With many videos, a harmless difference would be significant.
const MIN_DISTANCE: f64 = 2.0;

/// A number that describes a video, and how its values are compared.
#[derive(Clone, Copy)]
struct Statistic {
    name: &'static str,
    /// A value below this is as good as 0. It is added before the logarithm is taken.
    floor: f64,
    /// The least spread that videos are taken to have, as a share.
    min_spread: f64,
}

/// The statistics of the images, and then those of boxes and of masks. A model is surer of the videos that it learned
/// from, so the labels' statistics are allowed more spread.
const STATISTICS: [Statistic; 10] = [
    Statistic { name: texture::NAMES[0], floor: 1.0, min_spread: 0.02 },
    Statistic { name: texture::NAMES[1], floor: 1.0, min_spread: 0.02 },
    Statistic { name: texture::NAMES[2], floor: 0.1, min_spread: 0.02 },
    Statistic { name: texture::NAMES[3], floor: 0.1, min_spread: 0.05 },
    Statistic { name: texture::NAMES[4], floor: 0.01, min_spread: 0.02 },
    Statistic { name: "hot_spots", floor: 0.1, min_spread: 0.1 },
    Statistic { name: "hot_spot_size", floor: 1.0, min_spread: 0.1 },
    Statistic { name: "objects", floor: 0.1, min_spread: 0.1 },
    Statistic { name: "object_size", floor: 1.0, min_spread: 0.1 },
    Statistic { name: "doubt", floor: 0.1, min_spread: 0.2 },
];
/// A video has this many of the statistics, since its labels are either boxes or masks.
const TESTS: f64 = 8.0;
/// Videos that differ by more than this many spreads are equally new to a model.
const MAX_NOVELTY: f64 = 3.0;
/// This many videos are ordered by variety, which takes a pass over all videos for each. The rest follow by doubt.
const MAX_VARIED: usize = 200;

/// One video's value of one statistic.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Appearance {
    statistic: String,
    value: f64,
}

/// A campaign, with the statistics of each of its videos.
pub struct Group {
    pub campaign: Option<String>,
    pub videos: Vec<Vec<Appearance>>,
}

/// A row of the `shift` table: one statistic of a campaign beside that of its reference. The values are geometric
/// means, and `distance` is in standard deviations of the reference's logarithms.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shift {
    pub campaign: Option<String>,
    pub statistic: String,
    pub moved: bool,
    pub value: f64,
    pub reference_value: f64,
    pub distance: f64,
    pub p_value: f64,
    pub videos: i64,
    pub reference_campaign: Option<String>,
    pub reference_videos: i64,
}

/// Computes one video's statistics, from the image statistics (`textures`) of some frames and the detections (`spots`)
/// of all labelled frames. `doubts` has each labelled frame's number, and the detector's uncertainty in it.
pub fn appearance(
    textures: &[[f64; texture::NAMES.len()]],
    spots: &[HotSpot],
    doubts: &[(i64, f64)],
) -> Vec<Appearance> {
    let per_frame = |total: f64| (!doubts.is_empty()).then(|| total / doubts.len() as f64);
    let of_boxes = [
        ("hot_spots", per_frame(spots.len() as f64)),
        ("hot_spot_size", median(spots.iter().map(|spot| spot.area.sqrt()))),
        ("doubt", per_frame(doubts.iter().map(|frame| frame.1).sum())),
    ];
    [of_images(textures), named(of_boxes)].concat()
}

/// One video's statistics of its images, from those of some frames.
pub fn of_images(textures: &[[f64; texture::NAMES.len()]]) -> Vec<Appearance> {
    let of_frames = |(i, name)| (name, median(textures.iter().map(|texture| texture[i])));
    named(texture::NAMES.into_iter().enumerate().map(of_frames))
}

/// One video's statistics of its masks. `tracks` has each track's number of sightings and its diameter in pixels.
pub fn of_masks(tracks: &[(i64, f64)], doubts: &[(i64, f64)]) -> Vec<Appearance> {
    let per_frame = |total: f64| (!doubts.is_empty()).then(|| total / doubts.len() as f64);
    named([
        ("objects", per_frame(tracks.iter().map(|track| track.0 as f64).sum())),
        ("object_size", median(tracks.iter().map(|track| track.1))),
        ("doubt", per_frame(doubts.iter().map(|frame| frame.1).sum())),
    ])
}

fn named(values: impl IntoIterator<Item = (&'static str, Option<f64>)>) -> Vec<Appearance> {
    let row = |(name, value): (&str, Option<f64>)| Some(Appearance { statistic: name.into(), value: value? });
    values.into_iter().filter_map(row).collect()
}

/// A video as a candidate for annotation.
pub struct Candidate<'a> {
    pub appearance: &'a [Appearance],
    /// The doubt of its most doubtful frame.
    pub doubt: f64,
    pub is_annotated: bool,
}

/// Orders videos by farthest-point sampling, weighted by doubt: next comes a doubtful video that looks unlike all
/// earlier and all annotated ones. Returns their indices.
pub fn by_variety(videos: &[Candidate]) -> Vec<usize> {
    let features = STATISTICS.iter().map(|statistic| standardised(videos, statistic)).collect_vec();
    let distance = |a: usize, b: usize| features.iter().map(|logs| (logs[a] - logs[b]).powi(2)).sum::<f64>().sqrt();
    let mut novelty = vec![MAX_NOVELTY; videos.len()];
    let cover = |novelty: &mut [f64], picked: usize| {
        for (other, own) in novelty.iter_mut().enumerate() {
            *own = own.min(distance(other, picked));
        }
    };
    videos.iter().positions(|video| video.is_annotated).take(MAX_VARIED).for_each(|index| cover(&mut novelty, index));
    let mut order = (0..videos.len()).sorted_by(|&a, &b| videos[b].doubt.total_cmp(&videos[a].doubt)).collect_vec();
    for done in 0..order.len().min(MAX_VARIED) {
        let worth = |&at: &usize| (0.1 + videos[order[at]].doubt) * (0.1 + novelty[order[at]]);
        let best = (done..order.len()).rev().max_by(|a, b| worth(a).total_cmp(&worth(b))).unwrap_or(done);
        order[done..=best].rotate_right(1);
        cover(&mut novelty, order[done]);
    }
    order
}

/// Each video's logarithm of a statistic, in spreads from the mean. A video that lacks it is at the mean.
fn standardised(videos: &[Candidate], statistic: &Statistic) -> Vec<f64> {
    let log = |video: &Candidate| {
        let row = video.appearance.iter().find(|row| row.statistic == statistic.name)?;
        Some((row.value + statistic.floor).ln())
    };
    let logs = videos.iter().map(log).collect_vec();
    let count = logs.iter().flatten().count().max(1) as f64;
    let mean = logs.iter().flatten().sum::<f64>() / count;
    let spread = (logs.iter().flatten().map(|log| (log - mean).powi(2)).sum::<f64>() / count).sqrt();
    logs.iter().map(|log| log.map_or(0.0, |log| (log - mean) / spread.max(statistic.min_spread))).collect()
}

/// Tests each statistic of `new` against the reference that it is most like, since a model that has seen two campaigns
/// knows each, and not their mean.
pub fn compare(new: &Group, references: &[Group]) -> Vec<Shift> {
    let against =
        |reference: &Group| STATISTICS.iter().filter_map(|statistic| t_test(new, reference, *statistic)).collect_vec();
    let dissimilarity = |rows: &[Shift]| {
        let squares: f64 = rows.iter().map(|row| row.distance.powi(2)).sum();
        (rows.is_empty(), rows.iter().filter(|row| row.moved).count(), squares)
    };
    let order = |a: &Vec<Shift>, b: &Vec<Shift>| {
        dissimilarity(a).partial_cmp(&dissimilarity(b)).unwrap_or(std::cmp::Ordering::Equal)
    };
    references.iter().map(against).min_by(order).unwrap_or_default()
}

/// Student's t-test on one statistic's logarithms, with the spread of the reference. `None` with too few videos.
fn t_test(new: &Group, reference: &Group, Statistic { name, floor, min_spread }: Statistic) -> Option<Shift> {
    let [new_logs, reference_logs] = [new, reference].map(|group| {
        let appearances = group.videos.iter().flatten().filter(|row| row.statistic == name);
        appearances.map(|row| (row.value + floor).ln()).collect_vec()
    });
    if new_logs.is_empty() || reference_logs.len() < MIN_VIDEOS {
        return None;
    }
    let m = new_logs.len() as f64;
    let n = reference_logs.len() as f64;
    let mean = new_logs.iter().sum::<f64>() / m;
    let reference_mean = reference_logs.iter().sum::<f64>() / n;
    let spread = (reference_logs.iter().map(|log| (log - reference_mean).powi(2)).sum::<f64>() / (n - 1.0))
        .sqrt()
        .max(min_spread);
    let distance = (mean - reference_mean) / spread;
    let t_squared = distance.powi(2) / (1.0 / m + 1.0 / n);
    let p_value = puruspe::betai((n - 1.0) / 2.0, 0.5, (n - 1.0) / (n - 1.0 + t_squared));
    Some(Shift {
        campaign: new.campaign.clone(),
        statistic: name.into(),
        moved: p_value < FALSE_ALARM_RATE / TESTS && distance.abs() > MIN_DISTANCE,
        value: (mean.exp() - floor).max(0.0),
        reference_value: (reference_mean.exp() - floor).max(0.0),
        distance,
        p_value,
        videos: new_logs.len() as i64,
        reference_campaign: reference.campaign.clone(),
        reference_videos: reference_logs.len() as i64,
    })
}
