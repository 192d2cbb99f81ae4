//! Measures each track of a video: its size, its velocity and its status.
//!
//! A sighting is one region of one frame's mask. It is clean if it is neither merged with another object nor cut by the
//! border. The plume is the pellet's fragments as they fly together.

use super::frames::{Frame, State};
use super::motion::LinearMotion;
use super::occlusion::{Occlusion, SizeFrom};
use super::sighting::{Sighting, most_reliable};
use super::status::Status;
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
    pub volume_mm3: Option<f64>,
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
    /// The mean ratio of the minor axis to the major one.
    pub roundness: Option<f64>,
    pub sightings: i64,
    pub clean_sightings: i64,
    pub first_frame: i64,
    pub last_frame: i64,
    pub first_time_s: Option<f64>,
    pub mean_x: f64,
    pub mean_y: f64,
    /// Whether the track begins where nothing could have hidden it before.
    pub starts_mid_view: bool,
    /// False if the track's video is only partly labelled.
    pub complete: bool,
}

/// The volume of a sphere.
pub fn sphere(diameter: f64) -> f64 {
    std::f64::consts::PI / 6.0 * diameter.powi(3)
}

impl Track {
    /// Converts from pixels to millimetres, and must be called only once. Without a scale, the figures that need one
    /// become `None`.
    pub fn calibrate(&mut self, mm_per_px: Option<f64>) {
        for length in
            [&mut self.diameter_mm, &mut self.diameter_error_mm, &mut self.speed_m_s, &mut self.speed_error_m_s]
        {
            *length = length.zip(mm_per_px).map(|(length, scale)| length * scale);
        }
        self.volume_mm3 = self.diameter_mm.map(sphere);
    }

    /// Whether the size had to be taken from sightings that are merged or cut by the border.
    pub fn size_is_estimated(&self) -> bool {
        self.size_from != SizeFrom::Clean
    }
}

/// Makes a [`Track`] of each of `tracks`, which are indices into `sightings`, with its entry in `occlusions`.
/// `plume_speed` is in pixels a frame.
pub(super) fn describe(
    frames: &[Frame],
    sightings: &[Sighting],
    tracks: &[Vec<usize>],
    occlusions: &[Occlusion],
    plume_speed: Option<f64>,
) -> Vec<Track> {
    let complete = frames.iter().all(|frame| frame.state != State::Unlabelled);
    let describe = |(number, (members, occlusion)): (i64, (&Vec<usize>, &Occlusion))| {
        let own = members.iter().map(|&i| &sightings[i]).collect_vec();
        let first = own[0];
        let last = own[own.len() - 1];
        let fitted = most_reliable(sightings, members);
        let fit = |time: fn(&Sighting) -> Option<f64>| {
            LinearMotion::fit(&fitted.iter().map(|s| Some((time(s)?, s.place()))).collect::<Option<Vec<_>>>()?)
        };
        let by_tick = fit(|s| Some(s.tick as f64));
        let by_time = fit(|s| s.time_s);
        let heading = by_time.or(by_tick).filter(|line| line.speed() > 0.0);
        let diameter = track::Sighting::diameter_of(occlusion.area);
        let clean = Sample::unweighted(own.iter().filter(|s| s.clean).map(|s| s.equivalent_diameter));
        let mean = |value: fn(&Sighting) -> f64| own.iter().map(|s| value(s)).sum::<f64>() / own.len() as f64;
        Track {
            video: first.video.clone(),
            track: number,
            status: Status::of(sightings, members, occlusion, plume_speed),
            diameter_mm: Some(diameter),
            // The standard error of a median is a quarter more than that of a mean.
            diameter_error_mm: clean
                .spread()
                .filter(|_| clean.total() > 1.0)
                .map(|sd| 1.253 * sd / (clean.total() - 1.0).sqrt()),
            volume_mm3: Some(sphere(diameter)),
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
            roundness: Sample::unweighted(
                own.iter().filter(|s| s.major_axis > 0.0).map(|s| s.minor_axis / s.major_axis),
            )
            .mean(),
            sightings: own.len() as i64,
            clean_sightings: clean.total() as i64,
            first_frame: first.frame,
            last_frame: last.frame,
            first_time_s: first.time_s,
            mean_x: mean(|s| s.x),
            mean_y: mean(|s| s.y),
            starts_mid_view: occlusion.starts_mid_view,
            complete,
        }
    };
    (1..).zip(tracks.iter().zip(occlusions)).map(describe).collect()
}
