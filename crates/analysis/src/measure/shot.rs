//! Summarises a shot, which is one video of a shattered pellet: the fragments' sizes and speeds, and figures that say
//! how far to trust them.

use super::frames::{Frame, State};
use super::sighting::Sighting;
use super::status::Status;
use super::tracks::{Track, sphere};
use crate::stats::{Sample, mean_angle, parks};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A row of the `shots` table, whose columns `docs/physics.md` defines. Until [`Self::calibrate`] is called, a pixel
/// counts as a millimetre.
///
/// `d20`, `d50` and `d80` are percentiles of diameter, by number or with `volume_` by volume. `low` and `high` bound a
/// 95% bootstrap interval. The `half_pixel` fields are the relative changes if every edge were half a pixel further
/// out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shot {
    pub video: String,
    /// False if a selected frame has no mask. The fragments' figures are then `None`.
    pub complete: bool,
    pub fragments: Option<i64>,
    pub volume_mm3: Option<f64>,
    pub volume_low_mm3: Option<f64>,
    pub volume_high_mm3: Option<f64>,
    pub pellet_share: Option<f64>,
    pub d20_mm: Option<f64>,
    pub d50_mm: Option<f64>,
    pub d80_mm: Option<f64>,
    pub d50_low_mm: Option<f64>,
    pub d50_high_mm: Option<f64>,
    pub volume_d20_mm: Option<f64>,
    pub volume_d50_mm: Option<f64>,
    pub volume_d80_mm: Option<f64>,
    pub volume_d50_low_mm: Option<f64>,
    pub volume_d50_high_mm: Option<f64>,
    pub mean_speed_m_s: Option<f64>,
    pub mean_speed_low_m_s: Option<f64>,
    pub mean_speed_high_m_s: Option<f64>,
    pub speed_spread_m_s: Option<f64>,
    pub volume_mean_speed_m_s: Option<f64>,
    pub volume_speed_spread_m_s: Option<f64>,
    pub mean_angle_deg: Option<f64>,
    pub spray_angle_deg: Option<f64>,
    pub parks_beta_per_mm: Option<f64>,
    pub parks_beta_error_per_mm: Option<f64>,
    pub parks_smallest_mm: Option<f64>,
    pub parks_p_value: Option<f64>,
    pub d50_px: Option<f64>,
    pub volume_d50_px: Option<f64>,
    pub mean_speed_px_frame: Option<f64>,
    pub used_frames: i64,
    pub unlabelled_frames: i64,
    pub excluded_frames: i64,
    pub outside_window_frames: i64,
    pub corrected_frames: i64,
    pub outside_roi_share: Option<f64>,
    pub untracked_share: Option<f64>,
    pub fragment_share: Option<f64>,
    pub still_share: Option<f64>,
    pub dust_share: Option<f64>,
    pub merged_share: Option<f64>,
    pub short_share: Option<f64>,
    pub mid_view_starts: Option<i64>,
    pub largest_share: Option<f64>,
    pub estimated_share: Option<f64>,
    pub half_pixel_volume_change: Option<f64>,
    pub half_pixel_d50_change: Option<f64>,
    pub half_pixel_volume_d50_change: Option<f64>,
    /// Why the video could not be measured.
    #[serde(default)]
    pub problems: Option<String>,
}

/// The smallest diameter, in pixels, to which Parks' distribution of fragment sizes is fitted, since from there on
/// every fragment is taken to be seen. It is 3, or more if the masks hold hardly any fragment that small.
pub fn smallest_fitted(diameters: impl IntoIterator<Item = f64>) -> f64 {
    Sample::unweighted(diameters).quantile(0.02).map_or(0.0, |low| 1.25 * low).max(3.0)
}

/// `part / whole`, or `None` if there is no whole.
fn share(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

impl Shot {
    /// Summarises a video from its frames, its sightings (each one region in one frame) and its tracks.
    pub(super) fn new(video: &str, frames: &[Frame], sightings: &[Sighting], tracks: &[Track]) -> Self {
        let count = |state: State| frames.iter().filter(|frame| frame.state == state).count() as i64;
        let area = sightings.iter().map(|sighting| sighting.area).sum::<i64>() as f64;
        let area_of = |status: Option<Status>| {
            let own = sightings.iter().filter(|s| s.track.map(|number| tracks[number as usize - 1].status) == status);
            share(own.map(|sighting| sighting.area).sum::<i64>() as f64, area)
        };
        let outside = frames.iter().fold(0.0, |sum, frame| sum + frame.area_outside_roi);
        let complete = count(State::Unlabelled) == 0;
        let fragments = tracks.iter().filter(|track| track.status == Status::Fragment).collect_vec();
        Self {
            video: video.into(),
            complete,
            used_frames: count(State::Used),
            unlabelled_frames: count(State::Unlabelled),
            excluded_frames: count(State::Excluded),
            outside_window_frames: count(State::OutsideWindow),
            corrected_frames: frames.iter().filter(|frame| frame.corrected && frame.state == State::Used).count()
                as i64,
            outside_roi_share: share(outside, outside + area),
            untracked_share: area_of(None),
            fragment_share: area_of(Some(Status::Fragment)),
            still_share: area_of(Some(Status::Still)),
            dust_share: area_of(Some(Status::Dust)),
            merged_share: area_of(Some(Status::Merged)),
            short_share: area_of(Some(Status::Short)),
            // Under three frames can show no fragment, which is not the same as there being none.
            ..if complete && count(State::Used) >= 3 { Self::of_fragments(&fragments) } else { Self::default() }
        }
    }

    /// Computes the figures that depend only on the fragments, and leaves the others at their defaults.
    fn of_fragments(fragments: &[&Track]) -> Self {
        let diameters = || fragments.iter().map(|fragment| fragment.diameter_px);
        let volume_of = |fragment: &&Track| sphere(fragment.diameter_px);
        let by_number = Sample::unweighted(diameters());
        let by_volume = Sample::new(diameters().map(|d| (d, sphere(d))));
        // Half a pixel on every edge is one pixel of diameter.
        let grown = Sample::new(diameters().map(|d| (d + 1.0, sphere(d + 1.0))));
        let speeds = Sample::unweighted(fragments.iter().filter_map(|fragment| fragment.speed_m_s));
        let volume_speeds = Sample::new(fragments.iter().filter_map(|f| Some((f.speed_m_s?, volume_of(f)))));
        let angles = fragments.iter().filter_map(|fragment| fragment.angle_deg).collect_vec();
        let mean_angle_deg = mean_angle(&angles);
        let deviations = angles.iter().map(|angle| (angle - mean_angle_deg.unwrap_or(0.0) + 180.0).rem_euclid(360.0));
        let deviations = Sample::unweighted(deviations);
        let fit = parks::fit(diameters(), smallest_fitted(diameters()));
        let volume = by_volume.total();
        let d50 = by_number.quantile(0.5);
        let volume_d50 = by_volume.quantile(0.5);
        let [volume_low_mm3, volume_high_mm3] = by_volume.interval(|sample| Some(sample.total()));
        let [d50_low_mm, d50_high_mm] = by_number.interval(|sample| sample.quantile(0.5));
        let [volume_d50_low_mm, volume_d50_high_mm] = by_volume.interval(|sample| sample.quantile(0.5));
        let [mean_speed_low_m_s, mean_speed_high_m_s] = speeds.interval(Sample::mean);
        let estimated = fragments.iter().filter(|fragment| fragment.size_is_estimated());
        Self {
            fragments: Some(fragments.len() as i64),
            volume_mm3: Some(volume),
            volume_low_mm3,
            volume_high_mm3,
            d20_mm: by_number.quantile(0.2),
            d50_mm: d50,
            d80_mm: by_number.quantile(0.8),
            d50_low_mm,
            d50_high_mm,
            volume_d20_mm: by_volume.quantile(0.2),
            volume_d50_mm: volume_d50,
            volume_d80_mm: by_volume.quantile(0.8),
            volume_d50_low_mm,
            volume_d50_high_mm,
            mean_speed_m_s: speeds.mean(),
            mean_speed_low_m_s,
            mean_speed_high_m_s,
            speed_spread_m_s: speeds.spread(),
            volume_mean_speed_m_s: volume_speeds.mean(),
            volume_speed_spread_m_s: volume_speeds.spread(),
            mean_angle_deg,
            spray_angle_deg: deviations.quantile(0.95).zip(deviations.quantile(0.05)).map(|(high, low)| high - low),
            parks_beta_per_mm: fit.map(|fit| fit.beta),
            parks_beta_error_per_mm: fit.map(|fit| fit.beta_error),
            parks_smallest_mm: fit.map(|fit| fit.smallest),
            parks_p_value: fit.and_then(|fit| fit.p_value),
            d50_px: d50,
            volume_d50_px: volume_d50,
            mean_speed_px_frame: Sample::unweighted(fragments.iter().filter_map(|f| f.speed_px_frame)).mean(),
            mid_view_starts: Some(fragments.iter().filter(|fragment| fragment.starts_mid_view).count() as i64),
            largest_share: share(fragments.iter().map(volume_of).fold(0.0, f64::max), volume),
            estimated_share: share(estimated.fold(0.0, |sum, fragment| sum + volume_of(fragment)), volume),
            half_pixel_volume_change: share(grown.total() - volume, volume),
            half_pixel_d50_change: d50.map(f64::recip),
            half_pixel_volume_d50_change: grown.quantile(0.5).zip(volume_d50).map(|(grown, now)| grown / now - 1.0),
            ..Self::default()
        }
    }

    /// Converts from pixels to millimetres, and must be called only once. Without a scale, the figures that need one
    /// become `None`. `pellet_mm3` is the volume of the unbroken pellet.
    pub fn calibrate(&mut self, mm_per_px: Option<f64>, pellet_mm3: Option<f64>) {
        let scale = |power: i32, figures: &mut [&mut Option<f64>]| {
            for figure in figures {
                **figure = figure.zip(mm_per_px).map(|(figure, scale)| figure * scale.powi(power));
            }
        };
        scale(3, &mut [&mut self.volume_mm3, &mut self.volume_low_mm3, &mut self.volume_high_mm3]);
        scale(
            1,
            &mut [&mut self.d20_mm, &mut self.d50_mm, &mut self.d80_mm, &mut self.d50_low_mm, &mut self.d50_high_mm],
        );
        scale(1, &mut [&mut self.volume_d20_mm, &mut self.volume_d50_mm, &mut self.volume_d80_mm]);
        scale(1, &mut [&mut self.volume_d50_low_mm, &mut self.volume_d50_high_mm, &mut self.parks_smallest_mm]);
        scale(1, &mut [&mut self.mean_speed_m_s, &mut self.mean_speed_low_m_s, &mut self.mean_speed_high_m_s]);
        scale(1, &mut [&mut self.speed_spread_m_s, &mut self.volume_mean_speed_m_s, &mut self.volume_speed_spread_m_s]);
        scale(-1, &mut [&mut self.parks_beta_per_mm, &mut self.parks_beta_error_per_mm]);
        self.pellet_share = self.volume_mm3.zip(pellet_mm3).and_then(|(volume, pellet)| share(volume, pellet));
    }
}
