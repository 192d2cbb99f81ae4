//! Compares the distributions of groups of shots, on shared bins. A shot is one video of a shattered pellet.

use super::distribution::{Axes, Distribution};
use super::fragments::{Fragment, Quantity, ShotFragments};
use super::json::short;
use super::tables::VideoRow;
use anyhow::{Result, ensure};
use framelake_analysis::measure::smallest_fitted;
use framelake_analysis::messages::suggestion;
use framelake_analysis::stats::Bins;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};
use std::cmp::Ordering;
use std::sync::Arc;

/// More curves than this cannot be told apart.
const MAX_GROUPS: usize = 21;
/// The chart of size against speed has at most this many points.
pub const MAX_POINTS: usize = 2000;

/// A shot that has figures.
#[derive(Clone)]
pub struct Member<'a> {
    pub video: &'a VideoRow,
    pub shot: Arc<ShotFragments>,
}

/// The front end's `Comparison`.
#[derive(Serialize)]
pub struct Comparison {
    /// The column of `videos` by which the shots are grouped, or `None` if they are pooled.
    by: Option<String>,
    #[serde(flatten)]
    axes: Axes,
    groups: Vec<ShotGroup>,
    /// Why there are no groups, although there are shots with figures.
    problem: Option<String>,
}

#[derive(Serialize)]
struct ShotGroup {
    value: Value,
    videos: Vec<Value>,
    #[serde(flatten)]
    distribution: Distribution,
    /// An even sample of the fragments, each as the front end's `Point`.
    points: Vec<Value>,
}

/// Refuses a name that is no column of `videos`.
pub fn check_grouping(by: &str, videos: &[VideoRow]) -> Result<()> {
    let Some(row) = videos.first() else { return Ok(()) };
    let names = row.keys().join(", ");
    ensure!(row.contains_key(by), "videos has no column '{by}'; it has: {names}{}", suggestion(by, row.keys()));
    Ok(())
}

impl Member<'_> {
    fn mm_per_px(&self) -> Option<f64> {
        self.video["mm_per_px"].as_f64()
    }
}

impl Comparison {
    /// Groups `members` by a column that they all have. If any has a scale, those without one are left out. The pixels
    /// of different shots are not comparable, so they are never pooled.
    pub fn new(mut members: Vec<Member>, by: Option<&str>, max_points: usize) -> Self {
        let has_scale = members.iter().any(|member| member.mm_per_px().is_some());
        members.retain(|member| member.mm_per_px().is_some() == has_scale);
        let value = |member: &Member| by.map_or(Value::Null, |by| member.video[by].clone());
        members.sort_by(|a, b| order(&value(a), &value(b)));
        let mut groups = members.chunk_by(|a, b| value(a) == value(b)).collect_vec();
        let is_pooled = groups.iter().any(|group| group.len() > 1);
        let problem = match by {
            Some(by) if groups.len() > MAX_GROUPS => {
                Some(format!("{by} has {} values, and at most {MAX_GROUPS} groups can be overlaid.", groups.len()))
            }
            _ if is_pooled && !has_scale => {
                Some("No shot has a scale, and pixels of different shots are not pooled.".into())
            }
            _ => None,
        };
        if problem.is_some() {
            groups.clear();
        }
        let axes = axes(&groups, has_scale, is_pooled);
        let total: usize = members.iter().map(|member| member.shot.fragments.len()).sum();
        let stride = total.div_ceil(max_points.max(1)).max(1);
        let group = |own: &&[Member]| {
            let fragments = own.iter().flat_map(|member| &member.shot.fragments).collect_vec();
            ShotGroup {
                value: value(&own[0]),
                videos: own.iter().map(|member| member.video["video"].clone()).collect(),
                distribution: Distribution::new(&fragments, &axes),
                points: points(own, &axes, stride),
            }
        };
        let groups = groups.par_iter().map(group).collect();
        Self { by: by.map(String::from), axes, groups, problem }
    }
}

/// Orders the values of one column of `videos`, with NULL last.
fn order(a: &Value, b: &Value) -> Ordering {
    let key = |value: &'_ Value| (value.is_null(), value.as_f64(), value.as_str().map(String::from));
    key(a).partial_cmp(&key(b)).unwrap_or(Ordering::Equal)
}

/// The units, the bins and the start of Parks' fit for these groups. The fit starts where every shot's own does.
fn axes(groups: &[&[Member]], has_scale: bool, is_pooled: bool) -> Axes {
    let members = || groups.iter().copied().flatten();
    let fragments = || members().flat_map(|member| &member.shot.fragments);
    let has_rate = fragments().any(|fragment| fragment.speed_m_s.is_some());
    let size = if has_scale { Quantity::DiameterMm } else { Quantity::DiameterPx };
    let speed = if has_rate || is_pooled { Quantity::SpeedMS } else { Quantity::SpeedPxFrame };
    let sample_size = fragments().count() / groups.len().max(1);
    let bins = |quantity: Quantity| {
        let values = || fragments().filter_map(|fragment| fragment.value(quantity));
        [false, true].into_iter().filter_map(|is_log| Bins::covering(values(), sample_size, is_log)).collect()
    };
    let smallest = |member: &Member| {
        let diameters = member.shot.fragments.iter().map(|fragment| fragment.diameter_px);
        smallest_fitted(diameters) * member.mm_per_px().unwrap_or(1.0)
    };
    let smallest = members().filter(|member| !member.shot.fragments.is_empty()).map(smallest).fold(0.0, f64::max);
    Axes { size, speed, size_bins: bins(size), speed_bins: bins(speed), smallest }
}

/// Every `stride`th fragment of a group.
fn points(group: &[Member], axes: &Axes, stride: usize) -> Vec<Value> {
    let all =
        group.iter().enumerate().flat_map(|(index, member)| member.shot.fragments.iter().map(move |f| (index, f)));
    let point = |(index, fragment): (usize, &Fragment)| {
        let [size, speed] = [axes.size, axes.speed].map(|quantity| fragment.value(quantity).map(short));
        json!([index, fragment.track, fragment.frame, size, speed, u8::from(fragment.size_is_estimated)])
    };
    all.step_by(stride).map(point).collect()
}
