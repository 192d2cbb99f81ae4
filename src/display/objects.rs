//! One video's tracked objects, which are tracks for a column of masks and thermal events for one of boxes, and the
//! details of each that a user can pick.

use super::json::{short, tenths};
use crate::tables::analysis::{EventAnalysis, TrackAnalysis, VideoAnalysis};
use anyhow::{Context, Result};
use framelake_analysis::events::{Event, HotSpot};
use framelake_analysis::measure::{Doubt, Sighting, Track};
use framelake_lake::Store;
use itertools::Itertools;
use serde_json::{Value, json};

/// Doubtful frames of one video are at least this far apart, since neighbours share their faults.
const MIN_FRAME_GAP: usize = 3;
/// How many of a video's most doubtful frames are singled out.
pub const MAX_DOUBTFUL_FRAMES: usize = 6;

pub struct VideoTracks {
    /// The sightings are in order of their frames.
    sightings: Vec<Sighting>,
    pub tracks: Vec<Track>,
    /// For each track, the indices of its sightings.
    members: Vec<Vec<usize>>,
    /// For each frame, how badly the tracks explain its mask.
    pub doubts: Vec<Doubt>,
}

pub struct VideoEvents {
    pub hot_spots: Vec<HotSpot>,
    pub events: Vec<Event>,
}

impl VideoTracks {
    pub async fn read(store: &Store, analysis: &TrackAnalysis) -> Result<Self> {
        let tracks: Vec<Track> = analysis.rows(store).await?;
        let sightings: Vec<Sighting> = analysis.rows(store).await?;
        let mut members = vec![Vec::new(); tracks.len()];
        for (index, sighting) in sightings.iter().enumerate() {
            if let Some(number) = sighting.track {
                members[number as usize - 1].push(index);
            }
        }
        Ok(Self { sightings, tracks, members, doubts: analysis.rows(store).await? })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.sightings[..]) + size_of_val(&self.tracks[..]) + size_of_val(&self.doubts[..])
    }

    pub fn in_frame(&self, frame: i64) -> &[Sighting] {
        let start = self.sightings.partition_point(|sighting| sighting.frame < frame);
        &self.sightings[start..self.sightings.partition_point(|sighting| sighting.frame <= frame)]
    }

    /// A sighting as the front end's `Mark`, with its track's previous and next positions.
    pub fn mark(&self, sighting: &Sighting) -> Value {
        let index = sighting.track.map(|number| number as usize - 1);
        let own = index.map_or(&[][..], |index| &self.members[index]);
        let at = own.partition_point(|&other| self.sightings[other].frame < sighting.frame);
        let place = |at: usize| own.get(at).map(|&other| self.sightings[other].place().map(tenths));
        json!([
            tenths(sighting.x),
            tenths(sighting.y),
            tenths(sighting.equivalent_diameter),
            sighting.track,
            index.map(|index| self.tracks[index].status),
            u8::from(sighting.clean),
            at.checked_sub(1).and_then(place),
            place(at + 1),
        ])
    }

    /// The frames in which the track with this number is seen.
    pub fn frames_of(&self, number: i64) -> Result<Vec<i64>> {
        Ok(self.members[self.index_of(number)?].iter().map(|&member| self.sightings[member].frame).dedup().collect())
    }

    fn index_of(&self, number: i64) -> Result<usize> {
        let index = usize::try_from(number.saturating_sub(1)).ok().filter(|&index| index < self.tracks.len());
        index.with_context(|| format!("the video has no track {number}"))
    }

    /// The track with this number, as the front end's `TrackDetail`.
    pub fn detail(&self, number: i64) -> Result<Value> {
        let index = self.index_of(number)?;
        let track = &self.tracks[index];
        let step = |&member: &usize| {
            let Sighting { frame, x, y, major_axis, clean, .. } = self.sightings[member];
            json!([frame, tenths(x), tenths(y), tenths(major_axis), u8::from(clean)])
        };
        let pieces = self.tracks.iter().filter(|piece| piece.parent == Some(number)).map(|piece| piece.track);
        let mut detail = json!({
            "track": number,
            "status": track.status,
            "size_from": track.size_from,
            "anchor": track.anchor,
            "parent": track.parent,
            "pieces": pieces.collect_vec(),
            "left_out": track.left_out,
            "path": self.members[index].iter().map(step).collect_vec(),
        });
        let figures = [
            ("diameter_mm", track.diameter_mm),
            ("diameter_error_mm", track.diameter_error_mm),
            ("diameter_px", Some(track.diameter_px)),
            ("volume_mm3", track.volume_mm3),
            ("mass_mg", track.mass_mg),
            ("speed_m_s", track.speed_m_s),
            ("speed_error_m_s", track.speed_error_m_s),
            ("speed_px_frame", track.speed_px_frame),
            ("angle_deg", track.angle_deg),
            ("contrast", track.contrast),
        ];
        for (name, value) in figures {
            detail[name] = json!(value.map(short));
        }
        Ok(detail)
    }
}

/// The numbers of a video's most doubtful frames, the worst first.
pub fn doubtful_frames(doubts: &[Doubt]) -> Vec<usize> {
    let candidates = doubts.iter().positions(|doubt| doubt.doubt > 0.0);
    let mut worst: Vec<usize> = Vec::new();
    for frame in candidates.sorted_by(|&a, &b| doubts[b].doubt.total_cmp(&doubts[a].doubt)) {
        if worst.len() < MAX_DOUBTFUL_FRAMES && worst.iter().all(|other| other.abs_diff(frame) >= MIN_FRAME_GAP) {
            worst.push(frame);
        }
    }
    worst
}

impl VideoEvents {
    pub async fn read(store: &Store, analysis: &EventAnalysis) -> Result<Self> {
        Ok(Self { events: analysis.rows(store).await?, hot_spots: analysis.rows(store).await? })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.hot_spots[..]) + size_of_val(&self.events[..])
    }

    /// The event with this number, as the front end's `EventDetail`.
    pub fn detail(&self, number: i64) -> Result<Value> {
        let event = self.events.iter().find(|event| event.event == number);
        let mut detail = json!(event.with_context(|| format!("the video has no event {number}"))?);
        detail["spots"] = super::json::table(self.hot_spots.iter().filter(|spot| spot.event == number))?;
        Ok(detail)
    }
}

/// Orders events from the hottest down. Those with a temperature come before those with only counts.
pub fn hottest_first(a: &Event, b: &Event) -> std::cmp::Ordering {
    let heat = |event: &Event| (event.peak_c.is_some(), event.peak_c, event.peak);
    heat(b).partial_cmp(&heat(a)).unwrap_or(std::cmp::Ordering::Equal)
}
