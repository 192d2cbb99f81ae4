//! A video's metadata: the named values that users give it, such as its pellet's size, the part to measure and its
//! temperature calibration.

use super::entries::Video;
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::image::thermal::Calibration;
use framelake_analysis::measure::{Anchor, Roi, Selection, ShotSettings, frame_ranges};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub use super::entries::MetadataEntry;

// The names of the entries that framelake itself reads.
pub const PELLET_DIAMETER: &str = "pellet_diameter_mm";
pub const PELLET_LENGTH: &str = "pellet_length_mm";
pub const ROI: &str = "roi";
pub const WINDOW_START: &str = "window_start";
pub const WINDOW_END: &str = "window_end";
pub const EXCLUDE: &str = "exclude_frames";
pub const DENSITY: &str = "density_kg_m3";
pub const MIN_DIAMETER: &str = "min_diameter_px";
pub const REJECT_TRACKS: &str = "reject_tracks";
pub const ACCEPT_SHOT: &str = "accept_shot";
/// The entries for measuring that are columns of `videos` only once a video has them.
pub const OPTIONAL: [&str; 4] = [DENSITY, MIN_DIAMETER, REJECT_TRACKS, ACCEPT_SHOT];
/// The step and the offset by which a video's wide samples became counts.
pub const STEPPED: [&str; 2] = ["value_per_count", "value_at_zero"];
/// The coefficients of a linear temperature calibration.
pub const LINEAR: [&str; 2] = ["celsius_per_count", "celsius_at_zero"];
/// The coefficients of a temperature calibration by Planck's law.
pub const PLANCK: [&str; 4] = ["planck_r", "planck_b", "planck_f", "planck_o"];

/// The metadata that measuring a shattered pellet's video reads. `videos` always has these columns.
pub const BUILT_IN: [(&str, MetadataType); 6] = [
    (PELLET_DIAMETER, MetadataType::Number),
    (PELLET_LENGTH, MetadataType::Number),
    (ROI, MetadataType::Text),
    (WINDOW_START, MetadataType::Number),
    (WINDOW_END, MetadataType::Number),
    (EXCLUDE, MetadataType::Text),
];

/// The type that a metadata column has in SQL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MetadataType {
    Number,
    Text,
}

/// Parses a metadata value as a number. `0441` is a name and no number, and so is a row of digits too long to keep
/// exactly.
pub fn as_number(text: &str) -> Option<f64> {
    let digits = text.chars().all(|c| c.is_ascii_digit());
    let is_name = digits && (text.len() > 15 || (text.len() > 1 && text.starts_with('0')));
    text.parse().ok().filter(|number: &f64| number.is_finite() && !is_name)
}

impl Video {
    pub fn metadata_value(&self, name: &str) -> Option<&str> {
        self.metadata.iter().find(|entry| entry.name == name).map(|entry| entry.value.as_str())
    }

    /// Sets an entry, or with `None` removes it.
    pub fn set_metadata(&mut self, name: &str, value: Option<String>) {
        self.metadata.retain(|entry| entry.name != name);
        self.metadata.extend(value.map(|value| MetadataEntry { name: name.into(), value }));
        self.metadata.sort_by(|a, b| a.name.cmp(&b.name));
    }

    /// Refuses an `mm_per_px` on a video whose pixels are not square.
    pub fn check_scale(&self) -> Result<()> {
        let Some(aspect) = self.pixel_aspect.filter(|_| self.mm_per_px.is_some()) else { return Ok(()) };
        bail!(
            "its pixels are {aspect:.3} times as wide as high, so no one mm_per_px fits: resample it to square pixels"
        )
    }

    /// What turns the video's measurements into its figures.
    pub fn shot_settings(&self) -> ShotSettings {
        ShotSettings {
            mm_per_px: self.mm_per_px,
            pellet_mm3: self.pellet_mm3(),
            density_kg_m3: self.metadata_value(DENSITY).and_then(as_number),
            accepted: self.metadata_value(ACCEPT_SHOT).map(|answer| answer == "yes"),
        }
    }

    /// The pellet's volume as a cylinder, if its diameter and length are given.
    fn pellet_mm3(&self) -> Option<f64> {
        let [diameter, length] = [PELLET_DIAMETER, PELLET_LENGTH].map(|name| as_number(self.metadata_value(name)?));
        Some(std::f64::consts::FRAC_PI_4 * diameter?.powi(2) * length?)
    }

    /// The region, the frames and the tracks to measure, which by default are the whole video.
    pub fn selection(&self) -> Result<Selection> {
        let width = self.width as u32;
        let height = self.height as u32;
        let last = self.frames - 1;
        let in_video = |frame: i64| {
            ensure!((0..=last).contains(&frame), "the video's frames are 0 to {last}");
            Ok(frame)
        };
        let frame = |text: &str| in_video(text.parse().ok().context("it is not a frame's number")?);
        let ranges = |text: &str| {
            let ranges = frame_ranges(text)?;
            ranges.iter().try_for_each(|range| in_video(*range.end()).map(drop)).map(|()| ranges)
        };
        let window =
            self.parse_entry(WINDOW_START, frame)?.unwrap_or(0)..=self.parse_entry(WINDOW_END, frame)?.unwrap_or(last);
        ensure!(!window.is_empty(), "{WINDOW_START} is after {WINDOW_END}");
        let anchors = |text: &str| {
            let anchors = Anchor::parse_list(text)?;
            for anchor in &anchors {
                in_video(anchor.frame)?;
                ensure!(anchor.x < width && anchor.y < height, "{anchor} is beyond the frame of {width}x{height}");
            }
            Ok(anchors)
        };
        Ok(Selection {
            view: self.parse_entry(ROI, |text| Roi::parse(text, width, height))?.unwrap_or(Roi::whole(width, height)),
            min_diameter: self.number_entry(MIN_DIAMETER)?.unwrap_or_default(),
            rejected: self.parse_entry(REJECT_TRACKS, anchors)?.unwrap_or_default(),
            window,
            excluded: self.parse_entry(EXCLUDE, ranges)?.unwrap_or_default(),
        })
    }

    /// The video's temperature calibration, if it has one. Fails if that is incomplete or invalid, or of both kinds.
    pub fn calibration(&self) -> Result<Option<Calibration>> {
        Ok(match (self.all_or_none(LINEAR)?, self.all_or_none(PLANCK)?) {
            (Some(_), Some(_)) => bail!("it has both {} and {}: clear one calibration", LINEAR[0], PLANCK[0]),
            (Some([per_count, _]), _) if per_count <= 0.0 => bail!("{} must be above 0", LINEAR[0]),
            (_, Some([r, b, ..])) if r.min(b) <= 0.0 => bail!("{} and {} must be above 0", PLANCK[0], PLANCK[1]),
            (linear, planck) => linear.map(Calibration::Linear).or(planck.map(Calibration::Planck)),
        })
    }

    /// The numbers under all of `names`, or `None` if none is set. Fails if only some are.
    fn all_or_none<const N: usize>(&self, names: [&str; N]) -> Result<Option<[f64; N]>> {
        let numbers: Vec<f64> = names.iter().map(|name| self.number_entry(name)).flatten_ok().try_collect()?;
        ensure!([0, N].contains(&numbers.len()), "a calibration needs all of {}", names.join(", "));
        Ok(numbers.try_into().ok())
    }

    /// An entry's number, if it is set.
    fn number_entry(&self, name: &str) -> Result<Option<f64>> {
        self.parse_entry(name, |text| as_number(text).context("it is not a number"))
    }

    /// Parses an entry if it is set, and names it in any error.
    fn parse_entry<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.metadata_value(name).map(|text| parse(text).with_context(|| format!("{name} '{text}'"))).transpose()
    }
}

/// Infers the type of each of the users' own columns, which is a number only if all its values are. A column that is
/// mostly numbers but counts as text gets a note.
pub fn types<'a>(videos: impl Iterator<Item = &'a Video>, notes: &mut Vec<String>) -> BTreeMap<String, MetadataType> {
    let own =
        videos.flat_map(|video| &video.metadata).filter(|entry| BUILT_IN.iter().all(|(name, _)| *name != entry.name));
    let mut types = BTreeMap::new();
    for (name, metadata) in own.into_group_map_by(|entry| &entry.name).into_iter().sorted_by_key(|(name, _)| *name) {
        let (numbers, texts): (Vec<_>, Vec<_>) =
            metadata.into_iter().partition(|entry| as_number(&entry.value).is_some());
        if let Some(text) = texts.first().filter(|_| numbers.len() >= texts.len()) {
            notes.push(format!(
                "the column {name} holds text, and sorts as text, since '{}' is not a number",
                text.value
            ));
        }
        types.insert(name.clone(), if texts.is_empty() { MetadataType::Number } else { MetadataType::Text });
    }
    types
}
