//! Measures each track of a video: its size, its velocity and its status.
//!
//! A sighting is one region of one frame's mask. It is clean if it is neither merged with another object nor cut by the
//! border. The plume is the pellet's fragments as they fly together.

use super::frames::Frame;
use super::motion::LinearMotion;
use super::occlusion::{Occlusion, SizeFrom};
use super::selection::Anchor;
use super::sighting::{Sighting, most_reliable};
use super::status::Status;
use super::volume::{ShapeEvidence, sphere};
use crate::stats::Sample;
use crate::track;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A row of the `tracks` table, whose columns `docs/physics.md` defines. Until [`Self::calibrate`] is called, a pixel
/// counts as a millimetre. The `error` fields are standard errors.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Track {
    pub video: String,
    pub track: i64,
    pub status: Status,
    pub diameter_mm: Option<f64>,
    pub diameter_error_mm: Option<f64>,
    /// The volume as estimated from the silhouettes' shapes, and that of a sphere of the track's diameter.
    pub volume_mm3: Option<f64>,
    pub sphere_volume_mm3: Option<f64>,
    pub mass_mg: Option<f64>,
    pub size_from: SizeFrom,
    pub speed_m_s: Option<f64>,
    pub speed_error_m_s: Option<f64>,
    /// The direction of travel: 0 is to the right, and positive is upwards.
    pub angle_deg: Option<f64>,
    pub angle_error_deg: Option<f64>,
    pub diameter_px: f64,
    pub speed_px_frame: Option<f64>,
    /// How far the object moves during one exposure.
    pub blur_px: Option<f64>,
    /// The factor by which the masks' area was multiplied, to undo that blur.
    pub blur_correction: f64,
    /// The mean ratio of the minor axis to the major one.
    pub roundness: Option<f64>,
    /// These two are those of `Appearance`, in one frame.
    pub contrast: Option<f64>,
    pub sharpness: Option<f64>,
    pub sightings: i64,
    pub clean_sightings: i64,
    pub first_frame: i64,
    pub last_frame: i64,
    pub first_time_s: Option<f64>,
    pub mean_time_s: Option<f64>,
    pub mean_x: f64,
    pub mean_y: f64,
    /// Whether the track begins where nothing could have hidden it before.
    pub starts_mid_view: bool,
    /// False if the track's video is only partly labelled.
    pub complete: bool,
    /// The track that this one broke off from.
    pub parent: Option<i64>,
    /// A frame and a pixel of the object, by which a user can reject the track.
    pub anchor: String,
    /// Whether the track's shot is left out, by its verdict or by the user.
    pub left_out: bool,
}

/// What a user has said about a video, which is applied as its rows are read.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct ShotSettings {
    pub mm_per_px: Option<f64>,
    /// The volume of the unbroken pellet.
    pub pellet_mm3: Option<f64>,
    pub density_kg_m3: Option<f64>,
    /// The user's decision to count the shot or to leave it out, which overrules the verdict.
    pub accepted: Option<bool>,
}

impl ShotSettings {
    /// Whether the shot stays out of all figures, given whether its verdict is bad.
    pub(super) fn leaves_out(&self, is_bad: bool) -> bool {
        !self.accepted.unwrap_or(!is_bad)
    }

    /// The mass of a volume in mg, if the density is known.
    pub(super) fn mass_mg(&self, volume_mm3: Option<f64>) -> Option<f64> {
        Some(volume_mm3? * self.density_kg_m3? / 1000.0)
    }
}

impl Track {
    /// Converts from pixels to millimetres, and must be called only once. Without a scale, the figures that need one
    /// become `None`.
    pub fn calibrate(&mut self, settings: ShotSettings) {
        let mm_per_px = settings.mm_per_px;
        for length in
            [&mut self.diameter_mm, &mut self.diameter_error_mm, &mut self.speed_m_s, &mut self.speed_error_m_s]
        {
            *length = length.zip(mm_per_px).map(|(length, scale)| length * scale);
        }
        self.volume_mm3 = self.volume_mm3.zip(mm_per_px).map(|(volume, scale)| volume * scale.powi(3));
        self.sphere_volume_mm3 = self.diameter_mm.map(sphere);
        self.mass_mg = settings.mass_mg(self.volume_mm3);
        self.left_out = settings.leaves_out(self.left_out);
    }

    /// Whether the size had to be taken from sightings that are merged or cut by the border.
    pub fn size_is_estimated(&self) -> bool {
        self.size_from != SizeFrom::Clean
    }

    /// Measures the track whose sightings have the indices `members`. `plume_speed` is in pixels a frame.
    pub(super) fn new(
        frames: &[Frame],
        sightings: &[Sighting],
        members: &[usize],
        occlusion: &Occlusion,
        plume_speed: Option<f64>,
    ) -> Self {
        let own = members.iter().map(|&i| &sightings[i]).collect_vec();
        let first = own[0];
        let last = own[own.len() - 1];
        let fitted = most_reliable(sightings, members);
        let middle = fitted[fitted.len() / 2];
        let fit = |time: fn(&Sighting) -> Option<f64>| {
            LinearMotion::fit(&fitted.iter().map(|s| Some((time(s)?, s.place()))).collect::<Option<Vec<_>>>()?)
        };
        let by_tick = fit(|s| Some(s.tick as f64));
        let by_time = fit(|s| s.time_s);
        let heading = by_time.or(by_tick).filter(|line| line.speed() > 0.0);
        let diameter = track::Sighting::diameter_of(occlusion.area);
        let clean = Sample::unweighted(own.iter().filter(|s| s.clean).map(|s| s.equivalent_diameter));
        let mean = |value: fn(&Sighting) -> f64| own.iter().map(|s| value(s)).sum::<f64>() / own.len() as f64;
        Self {
            video: first.video.clone(),
            track: first.track.unwrap_or_default(),
            status: Status::of(sightings, members, occlusion, plume_speed),
            diameter_mm: Some(diameter),
            // The standard error of a median is a quarter more than that of a mean.
            diameter_error_mm: clean
                .spread()
                .filter(|_| clean.total() > 1.0)
                .map(|sd| 1.253 * sd / (clean.total() - 1.0).sqrt()),
            volume_mm3: Some(sphere(diameter)),
            sphere_volume_mm3: Some(sphere(diameter)),
            mass_mg: None,
            size_from: occlusion.size_from,
            speed_m_s: by_time.map(|line| line.speed() / 1000.0),
            speed_error_m_s: by_time.and_then(|line| Some(line.error? / 1000.0)),
            angle_deg: heading.map(|line| (0.0 - line.velocity[1]).atan2(line.velocity[0]).to_degrees()),
            angle_error_deg: heading.and_then(|line| Some(line.error?.atan2(line.speed()).to_degrees())),
            diameter_px: diameter,
            speed_px_frame: by_tick.map(|line| line.speed()),
            blur_px: by_time
                .zip(frames[first.frame as usize].exposure_s)
                .map(|(line, exposure)| line.speed() * exposure),
            blur_correction: 1.0,
            roundness: Sample::unweighted(
                own.iter().filter(|s| s.major_axis > 0.0).map(|s| s.minor_axis / s.major_axis),
            )
            .mean(),
            contrast: None,
            sharpness: None,
            sightings: own.len() as i64,
            clean_sightings: clean.total() as i64,
            first_frame: first.frame,
            last_frame: last.frame,
            first_time_s: first.time_s,
            mean_time_s: own.iter().map(|s| s.time_s).sum::<Option<f64>>().map(|sum| sum / own.len() as f64),
            mean_x: mean(|s| s.x),
            mean_y: mean(|s| s.y),
            starts_mid_view: occlusion.starts_mid_view,
            complete: true,
            parent: None,
            anchor: Anchor { frame: middle.frame, x: middle.x.round() as u32, y: middle.y.round() as u32 }.to_string(),
            left_out: false,
        }
    }

    /// Corrects the size for blur.
    pub(super) fn scale_area(&mut self, factor: f64) {
        self.blur_correction = factor;
        self.diameter_px *= factor.sqrt();
        self.diameter_mm = Some(self.diameter_px);
    }

    /// Gives a track of one sighting the speed and direction of a path. `velocity` and `error` are in pixels a frame.
    pub(super) fn assume_velocity(&mut self, frames: &[Frame], [right, down]: [f64; 2], error: f64) {
        let speed = right.hypot(down);
        let pair = frames.windows(2).nth((self.first_frame as usize).saturating_sub(1));
        let rate =
            pair.and_then(|pair| Some((pair[1].tick - pair[0].tick) as f64 / (pair[1].time_s? - pair[0].time_s?)));
        self.speed_px_frame = Some(speed);
        self.speed_m_s = rate.map(|rate| speed * rate / 1000.0);
        self.speed_error_m_s = rate.map(|rate| error * rate / 1000.0);
        self.angle_deg = Some((-down).atan2(right).to_degrees());
        self.blur_px =
            rate.zip(frames[self.first_frame as usize].exposure_s).map(|(rate, exposure)| speed * rate * exposure);
    }
}

/// Replaces each track's volume, which is that of a sphere, with an estimate from its shape. `members` are the indices
/// of each track's sightings, and `shortenings` the factors on their lengths that undo motion blur.
pub(super) fn estimate_volumes(
    tracks: &mut [Track],
    members: &[Vec<usize>],
    sightings: &[Sighting],
    shortenings: &[f64],
) {
    let evidence = |(track, members, &shortening): (&Track, &Vec<usize>, &f64)| {
        let whole = members.iter().map(|&i| &sightings[i]).filter(|s| s.clean && s.joined_area == 0.0);
        ShapeEvidence::of(&whole.collect_vec(), track.diameter_px, track.angle_deg.unwrap_or_default(), shortening)
    };
    let shapes = itertools::izip!(&*tracks, members, shortenings).map(evidence).collect_vec();
    let of_fragments = tracks.iter().zip(&shapes).filter(|(track, _)| track.status == Status::Fragment);
    let typical = ShapeEvidence::pooled(of_fragments.map(|(_, &shape)| shape));
    for (track, shape) in tracks.iter_mut().zip(shapes) {
        track.volume_mm3 = Some(sphere(track.diameter_px) * shape.ratio(typical));
    }
}
