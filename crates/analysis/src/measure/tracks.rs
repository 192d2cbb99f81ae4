//! Each track's size, velocity and status.

use super::merges::{Occlusion, SizeFrom, steadiest};
use super::motion::Line;
use super::{Frame, Sighting, State, Status};
use crate::stats::Sample;
use crate::track;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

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
    pub angle_deg: Option<f64>,
    pub angle_error_deg: Option<f64>,
    pub diameter_px: f64,
    pub speed_px_frame: Option<f64>,
    pub blur_px: Option<f64>,
    pub roundness: Option<f64>,
    pub sightings: i64,
    pub clean_sightings: i64,
    pub first_frame: i64,
    pub last_frame: i64,
    pub first_time_s: Option<f64>,
    pub mean_x: f64,
    pub mean_y: f64,
    pub starts_mid_view: bool,
    /// False if its video is only partly labelled.
    pub complete: bool,
}

pub fn sphere(diameter: f64) -> f64 {
    std::f64::consts::PI / 6.0 * diameter.powi(3)
}

impl Track {
    pub fn calibrate(&mut self, mm_per_px: Option<f64>) {
        for length in
            [&mut self.diameter_mm, &mut self.diameter_error_mm, &mut self.speed_m_s, &mut self.speed_error_m_s]
        {
            *length = length.zip(mm_per_px).map(|(length, scale)| length * scale);
        }
        self.volume_mm3 = self.diameter_mm.map(sphere);
    }

    pub fn size_is_estimated(&self) -> bool {
        self.size_from != SizeFrom::Clean
    }
}

pub(super) fn describe(
    frames: &[Frame],
    sightings: &[Sighting],
    tracks: &[Vec<usize>],
    passages: &[Occlusion],
    plume: Option<f64>,
) -> Vec<Track> {
    let complete = frames.iter().all(|frame| frame.state != State::Unlabelled);
    let describe = |(number, (members, passage)): (i64, (&Vec<usize>, &Occlusion))| {
        let own = members.iter().map(|&i| &sightings[i]).collect_vec();
        let (first, last, fitted) = (own[0], own[own.len() - 1], steadiest(sightings, members));
        let fit = |time: fn(&Sighting) -> Option<f64>| {
            Line::fit(&fitted.iter().map(|s| Some((time(s)?, s.place()))).collect::<Option<Vec<_>>>()?)
        };
        let (by_tick, by_time) = (fit(|s| Some(s.tick as f64)), fit(|s| s.time_s));
        let heading = by_time.or(by_tick).filter(|line| line.speed() > 0.0);
        let diameter = track::Sighting::diameter_of(passage.area);
        let clean = Sample::unweighted(own.iter().filter(|s| s.clean).map(|s| s.equivalent_diameter));
        let mean = |value: fn(&Sighting) -> f64| own.iter().map(|s| value(s)).sum::<f64>() / own.len() as f64;
        Track {
            video: first.video.clone(),
            track: number,
            status: Status::of(sightings, members, passage, plume),
            diameter_mm: Some(diameter),
            // The standard error of a median is a quarter more than that of a mean.
            diameter_error_mm: clean
                .spread()
                .filter(|_| clean.total() > 1.0)
                .map(|sd| 1.253 * sd / (clean.total() - 1.0).sqrt()),
            volume_mm3: Some(sphere(diameter)),
            size_from: passage.size_from,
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
            starts_mid_view: passage.mid_view[0],
            complete,
        }
    };
    (1..).zip(tracks.iter().zip(passages)).map(describe).collect()
}
