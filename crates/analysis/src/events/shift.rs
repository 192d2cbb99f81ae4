//! Whether a campaign differs from the films that a model learned from.
//!
//! Frames of one film are alike, so each film gives one value of each statistic, and films are compared.

use super::HotSpot;
use crate::image::texture;
use crate::stats::median;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Fewer have no spread to speak of.
pub const MIN_FILMS: usize = 3;
/// The chance that a campaign which is as before has any statistic marked.
const FALSE_ALARMS: f64 = 0.01;
/// With many films, a harmless difference would be significant. So it must also be this many times their spread.
const MIN_DISTANCE: f64 = 2.0;

/// Each statistic's name, the value below which it is as good as 0, and the least spread that films are taken to
/// have, as a share. A model is surer of the films that it learned from, so its statistics are given more.
const STATISTICS: [(&str, f64, f64); 8] = [
    (texture::NAMES[0], 1.0, 0.02),
    (texture::NAMES[1], 1.0, 0.02),
    (texture::NAMES[2], 0.1, 0.02),
    (texture::NAMES[3], 0.1, 0.05),
    (texture::NAMES[4], 0.01, 0.02),
    ("hot_spots", 0.1, 0.1),
    ("hot_spot_size", 1.0, 0.1),
    ("doubt", 0.1, 0.2),
];

/// One film's value of one statistic.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Appearance {
    statistic: String,
    value: f64,
}

/// The films of a campaign.
pub struct Group {
    pub campaign: Option<String>,
    pub films: Vec<Vec<Appearance>>,
}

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

/// From the textures of some frames, and the hot spots and doubts of all that are labelled.
pub fn look(textures: &[[f64; texture::NAMES.len()]], spots: &[HotSpot], doubts: &[(i64, f64)]) -> Vec<Appearance> {
    let per_frame = |total: f64| (!doubts.is_empty()).then(|| total / doubts.len() as f64);
    let of_images = (0..texture::NAMES.len()).map(|i| median(textures.iter().map(|texture| texture[i])));
    let of_boxes = [
        per_frame(spots.len() as f64),
        median(spots.iter().map(|spot| spot.area.sqrt())),
        per_frame(doubts.iter().map(|frame| frame.1).sum()),
    ];
    let named = STATISTICS.iter().zip(of_images.chain(of_boxes));
    named.filter_map(|(statistic, value)| Some(Appearance { statistic: statistic.0.into(), value: value? })).collect()
}

/// Against the reference that it is most like, since a model that has seen two campaigns knows each, and not their mean.
pub fn compare(new: &Group, references: &[Group]) -> Vec<Shift> {
    let against =
        |reference: &Group| STATISTICS.iter().filter_map(|statistic| test(new, reference, *statistic)).collect_vec();
    let unlikeness = |rows: &[Shift]| {
        let squares: f64 = rows.iter().map(|row| row.distance.powi(2)).sum();
        (rows.is_empty(), rows.iter().filter(|row| row.moved).count(), squares)
    };
    let order =
        |a: &Vec<Shift>, b: &Vec<Shift>| unlikeness(a).partial_cmp(&unlikeness(b)).unwrap_or(std::cmp::Ordering::Equal);
    references.iter().map(against).min_by(order).unwrap_or_default()
}

/// Student's t on logarithms, with the spread of the reference.
fn test(new: &Group, reference: &Group, (name, floor, least_spread): (&str, f64, f64)) -> Option<Shift> {
    let [ours, theirs] = [new, reference].map(|group| {
        let looks = group.films.iter().flatten().filter(|look| look.statistic == name);
        looks.map(|look| (look.value + floor).ln()).collect_vec()
    });
    if ours.is_empty() || theirs.len() < MIN_FILMS {
        return None;
    }
    let [(m, mean), (n, usual)] =
        [&ours, &theirs].map(|logs| (logs.len() as f64, logs.iter().sum::<f64>() / logs.len() as f64));
    let spread = (theirs.iter().map(|log| (log - usual).powi(2)).sum::<f64>() / (n - 1.0)).sqrt().max(least_spread);
    let distance = (mean - usual) / spread;
    let t_squared = distance.powi(2) / (1.0 / m + 1.0 / n);
    let p_value = puruspe::betai((n - 1.0) / 2.0, 0.5, (n - 1.0) / (n - 1.0 + t_squared));
    Some(Shift {
        campaign: new.campaign.clone(),
        statistic: name.into(),
        moved: p_value < FALSE_ALARMS / STATISTICS.len() as f64 && distance.abs() > MIN_DISTANCE,
        value: (mean.exp() - floor).max(0.0),
        reference_value: (usual.exp() - floor).max(0.0),
        distance,
        p_value,
        videos: ours.len() as i64,
        reference_campaign: reference.campaign.clone(),
        reference_videos: theirs.len() as i64,
    })
}
