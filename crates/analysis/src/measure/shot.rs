//! The summary of a shot, which is one video of a shattered pellet: the fragments' sizes and speeds, the diagnostics
//! that say how far to trust them, and the verdict.

use super::tracks::ShotSettings;
use serde::{Deserialize, Serialize};

/// A row of the `shots` table, whose columns `docs/physics.md` defines. Until [`Self::calibrate`] is called, a pixel
/// counts as a millimetre.
///
/// `d20`, `d50` and `d80` are percentiles of diameter, by number or with `volume_` by volume. `low` and `high` bound a
/// 95% interval. The `half_pixel` fields are the relative changes if every edge were half a pixel further
/// out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shot {
    pub video: String,
    /// False if a selected frame has no mask. The fragments' figures are then `None`.
    pub complete: bool,
    /// The verdict, which a shot with no figures lacks.
    pub quality: Option<Quality>,
    /// The reasons for the verdict, or why the video could not be measured.
    pub problems: Option<String>,
    /// Whether the shot is left out, by a bad verdict or by the user. Its figures are then `None`.
    pub left_out: bool,
    /// The user's decision to count the shot or to leave it out, if there is one.
    pub accepted: Option<bool>,
    pub fragments: Option<i64>,
    pub volume_mm3: Option<f64>,
    pub volume_low_mm3: Option<f64>,
    pub volume_high_mm3: Option<f64>,
    pub sphere_volume_mm3: Option<f64>,
    pub mass_mg: Option<f64>,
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
    pub d32_mm: Option<f64>,
    pub dv10_mm: Option<f64>,
    pub dv50_mm: Option<f64>,
    pub dv90_mm: Option<f64>,
    pub span: Option<f64>,
    pub log_normal_median_mm: Option<f64>,
    pub log_normal_gsd: Option<f64>,
    pub rosin_rammler_size_mm: Option<f64>,
    pub rosin_rammler_n: Option<f64>,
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
    pub smallest_seen_px: Option<f64>,
    pub smallest_seen_mm: Option<f64>,
    pub occluded_share: Option<f64>,
    pub blob_share: Option<f64>,
    pub stray_share: Option<f64>,
    pub noise_share: Option<f64>,
    pub missed_share: Option<f64>,
    pub break_up_share: Option<f64>,
    pub late_share: Option<f64>,
    pub blur_px: Option<f64>,
    pub contrast: Option<f64>,
    pub sharpness: Option<f64>,
    pub signal_to_noise: Option<f64>,
    pub dust_depth: Option<f64>,
}

/// How far a shot's figures can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quality {
    Good,
    Doubtful,
    Bad,
}

/// `part / whole`, or `None` if there is no whole.
pub(super) fn share(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

impl Shot {
    /// Converts from pixels to millimetres, and must be called only once. Without a scale, the figures that need one
    /// become `None`. So do all figures of a shot that is left out.
    pub fn calibrate(&mut self, settings: ShotSettings) {
        let ShotSettings { mm_per_px, pellet_mm3, .. } = settings;
        self.left_out = settings.leaves_out(self.left_out);
        if self.left_out {
            *self = self.without_figures();
        }
        self.accepted = settings.accepted;
        let scale = |power: i32, figures: &mut [&mut Option<f64>]| {
            for figure in figures {
                **figure = figure.zip(mm_per_px).map(|(figure, scale)| figure * scale.powi(power));
            }
        };
        scale(
            3,
            &mut [
                &mut self.volume_mm3,
                &mut self.volume_low_mm3,
                &mut self.volume_high_mm3,
                &mut self.sphere_volume_mm3,
            ],
        );
        scale(1, &mut [&mut self.d32_mm, &mut self.dv10_mm, &mut self.dv50_mm, &mut self.dv90_mm]);
        scale(1, &mut [&mut self.log_normal_median_mm, &mut self.rosin_rammler_size_mm, &mut self.smallest_seen_mm]);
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
        self.mass_mg = settings.mass_mg(self.volume_mm3);
    }

    /// A copy with only the verdict and the diagnostics.
    fn without_figures(&self) -> Self {
        Self {
            video: self.video.clone(),
            problems: self.problems.clone(),
            complete: self.complete,
            quality: self.quality,
            left_out: self.left_out,
            used_frames: self.used_frames,
            unlabelled_frames: self.unlabelled_frames,
            excluded_frames: self.excluded_frames,
            outside_window_frames: self.outside_window_frames,
            corrected_frames: self.corrected_frames,
            outside_roi_share: self.outside_roi_share,
            untracked_share: self.untracked_share,
            fragment_share: self.fragment_share,
            still_share: self.still_share,
            dust_share: self.dust_share,
            merged_share: self.merged_share,
            short_share: self.short_share,
            mid_view_starts: self.mid_view_starts,
            estimated_share: self.estimated_share,
            smallest_seen_px: self.smallest_seen_px,
            occluded_share: self.occluded_share,
            blob_share: self.blob_share,
            stray_share: self.stray_share,
            noise_share: self.noise_share,
            missed_share: self.missed_share,
            break_up_share: self.break_up_share,
            late_share: self.late_share,
            blur_px: self.blur_px,
            contrast: self.contrast,
            sharpness: self.sharpness,
            signal_to_noise: self.signal_to_noise,
            dust_depth: self.dust_depth,
            ..Self::default()
        }
    }
}
