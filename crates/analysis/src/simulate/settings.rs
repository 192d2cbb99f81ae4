//! The settings of a simulated shattered-pellet video: the camera, the plume of fragments and the lighting.

/// All that determines a simulated video. Equal settings give equal pixels.
#[derive(Debug, Clone)]
pub struct Settings {
    pub seed: u64,
    pub width: u32,
    pub height: u32,
    pub frames: u32,
    pub fragments: u32,
    pub fps: f64,
    pub exposure_s: f64,
    pub mm_per_px: f64,
    pub mean_diameter_mm: f64,
    pub speed_m_s: f64,
    /// Speeds are uniform within this share of the mean, either way.
    pub speed_spread: f64,
    /// The plume's mean direction: 0 is to the right, and positive is upwards.
    pub angle_deg: f64,
    /// Directions are uniform within this angle of the mean, either way.
    pub spread_deg: f64,
    /// The backlight's counts above black at its brightest point.
    pub light: f64,
    /// How quickly the backlight falls off from its brightest point. At 0 it is even.
    pub unevenness: f64,
    /// The brightness of an opaque fragment, as a share of the light behind it.
    pub front_light: f64,
    /// The share of the light that a fresh puff of dust takes at its centre.
    pub dust_density: f64,
    /// Whether a dark structure fills the lower right corner.
    pub structure: bool,
    /// If this is set, fragments are 3-D solids, and the seed also picks their material, the window and the sensor.
    pub realism: Option<Realism>,
}

/// The settings that only a realistic video has.
#[derive(Debug, Clone, Copy)]
pub struct Realism {
    /// The standard deviation of a typical fragment's defocus.
    pub defocus_px: f64,
    /// The shares of the fragments that are round drops, and of the larger ones that break up in view.
    pub drop_share: f64,
    pub break_up: f64,
    /// Whether the intact pellet crosses the view ahead of the fragments.
    pub has_intact_pellet: bool,
}

/// The part of the plume's axis that is in view, in pixels. The axis passes through the frame's centre.
pub(super) struct PlumeAxis {
    pub entrance: [f64; 2],
    pub length: f64,
}

impl Settings {
    /// Converts metres a second to pixels a frame.
    pub(super) fn pixels_per_frame(&self, speed_m_s: f64) -> f64 {
        speed_m_s * 1000.0 / self.mm_per_px / self.fps
    }

    pub(super) fn plume_axis(&self) -> PlumeAxis {
        let half_width = f64::from(self.width) / 2.0;
        let half_height = f64::from(self.height) / 2.0;
        let (sin, cos) = self.angle_deg.to_radians().sin_cos();
        let half = (half_width / cos.abs()).min(half_height / sin.abs());
        PlumeAxis { entrance: [half_width - half * cos, half_height + half * sin], length: 2.0 * half }
    }
}
