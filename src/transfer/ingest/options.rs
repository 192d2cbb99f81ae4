//! The inputs of an ingest: the source of each video, and the user's options for all of them.

use anyhow::Result;
use framelake_formats::video::{Clock, Quantisation, Source};
use framelake_lake::entries::Video;
use framelake_lake::metadata;

/// The user's options, which apply to every video of one command.
#[derive(Default)]
pub struct IngestOptions {
    pub campaign: Option<String>,
    pub fps: Option<f64>,
    pub mm_per_px: Option<f64>,
    /// Whether a job file gave the options. They then apply to new videos only, so that they do not undo what was set
    /// since, and videos that a user removed are left out.
    pub from_job: bool,
    /// Whether to add a video even if the lake has its frames under another name.
    pub duplicates: bool,
    pub quantisation: Quantisation,
}

/// A camera file or an image sequence, with the name that its video will have.
pub struct VideoSource {
    pub name: String,
    pub source: Source,
    /// A fingerprint of the source's files, by which a job recognises them next time.
    pub origin: Option<String>,
}

impl IngestOptions {
    /// `video` with these options set. A frame rate that conflicts with the file's own, or is missing, adds to `notes`.
    pub(super) fn apply_to(&self, mut video: Video, notes: &mut Vec<String>) -> Result<Video> {
        video.campaign = self.campaign.clone().or(video.campaign);
        video.mm_per_px = self.mm_per_px.or(video.mm_per_px);
        video.check_scale()?;
        let stepped = self.quantisation.step.map(|step| [step, self.quantisation.offset]);
        for (names, values) in [(metadata::STEPPED, stepped), (metadata::LINEAR, self.quantisation.celsius())] {
            for (name, value) in names.into_iter().zip(values.into_iter().flatten()) {
                video.set_metadata(name, Some(value.to_string()));
            }
        }
        let timing = &mut video.timing;
        match (timing.clock, self.fps) {
            (Clock::Camera, given) => {
                notes.extend(given.and_then(|given| Some(format!("--fps {}", timing.overruled(given)?))))
            }
            (_, None) => notes.extend(timing.playback_fps().map(|fps| {
                format!("it plays at {fps:.2} frames a second, which need not be the camera's rate, so it has no times or speeds until it is given --fps")
            })),
            (clock, given) => {
                let stated = timing.film_fps.filter(|_| clock == Clock::Header);
                if let Some((given, stated)) =
                    given.zip(stated).filter(|(given, stated)| (given / stated - 1.0).abs() > 0.001)
                {
                    notes.push(format!("--fps {given} replaces the {stated:.1} frames a second in its header"));
                }
                timing.given_fps = given.or(timing.given_fps)
            }
        }
        Ok(video)
    }
}
