//! `framelake simulate`, which writes a simulated camera file with its ground truth: a shattered pellet, or a wall in
//! infrared.

use super::console;
use super::parsers::positive;
use crate::progress::Activity;
use crate::session::Session;
use crate::transfer::simulated;
use anyhow::{Result, bail, ensure};
use framelake_analysis::simulate::wall::{self, CELSIUS_PER_COUNT, Campaign};
use framelake_analysis::simulate::{Realism, Settings, Shot};
use framelake_formats::extension;
use std::path::PathBuf;

// A campaign here is a preset for the simulated wall and its camera.
#[derive(clap::Args)]
pub struct Simulate {
    /// A .cine file for a shattered pellet, or a .pcr file for a wall in infrared. The truth goes beside it
    film: PathBuf,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 120)]
    frames: u32,
    /// [default: 1280 for a pellet, 640 for a wall]
    #[arg(long)]
    width: Option<u32>,
    /// [default: 608 for a pellet, 512 for a wall]
    #[arg(long)]
    height: Option<u32>,
    /// [default: 30000 for a pellet, 50 for a wall]
    #[arg(long, value_parser = positive)]
    fps: Option<f64>,
    /// For a wall: the state of the machine and its camera [default: a]
    #[arg(long, value_enum, ignore_case = true)]
    campaign: Option<Campaign>,
    #[command(flatten, next_help_heading = "For a pellet")]
    pellet: Pellet,
}

// The options that only a pellet takes. It is a `Parser` so that they can be compared with their defaults.
#[derive(clap::Parser, PartialEq)]
struct Pellet {
    #[arg(long, default_value_t = 40)]
    fragments: u32,
    /// Longer exposures blur more
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    exposure_us: f64,
    #[arg(long, default_value_t = 0.1, value_parser = positive)]
    mm_per_px: f64,
    /// The mean of Parks' size distribution
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    mean_diameter_mm: f64,
    /// The mean speed
    #[arg(long, default_value_t = 225.0, value_parser = positive)]
    speed_m_s: f64,
    /// Speeds are uniform within this share of the mean, either way
    #[arg(long, default_value_t = 0.2)]
    speed_spread: f64,
    /// The mean direction: 0 is to the right, and 90 is up
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    angle_deg: f64,
    /// Directions are uniform within this angle of the mean, either way
    #[arg(long, default_value_t = 10.0)]
    spread_deg: f64,
    /// Counts above black at the brightest point. The sensor saturates at about 4000
    #[arg(long, default_value_t = 2600.0, value_parser = positive)]
    light: f64,
    /// How quickly the light falls off towards the edges: 0 is even
    #[arg(long, default_value_t = 1.0)]
    unevenness: f64,
    /// Light the fragments from the front too, with this share of the light. Above 0.2 they outshine the structure
    #[arg(long, default_value_t = 0.0)]
    front_light: f64,
    /// Add clouds of dust
    #[arg(long)]
    dust: bool,
    /// The share of the light that each of the five clouds takes at first
    #[arg(long, default_value_t = 0.6, requires = "dust")]
    dust_density: f64,
    /// Add a dark structure at the lower right
    #[arg(long)]
    structure: bool,
    /// Draw tumbling 3-D shards. The seed then also picks their clearness, the dirt on the window, shake and the sensor
    #[arg(long)]
    realistic: bool,
    /// The standard deviation of a typical fragment's defocus
    #[arg(long, default_value_t = 0.5, requires = "realistic")]
    defocus_px: f64,
    /// The share of the fragments that are round drops
    #[arg(long, default_value_t = 0.0, requires = "realistic")]
    drops: f64,
    /// The share of the larger fragments that break up in view
    #[arg(long, default_value_t = 0.0, requires = "realistic")]
    break_up: f64,
    /// Let the intact pellet cross the view first
    #[arg(long, requires = "realistic")]
    intact_pellet: bool,
}

impl Simulate {
    pub fn run(self, session: &Session) -> Result<()> {
        match extension(&self.film).as_str() {
            "cine" => self.shot(session),
            "pcr" => self.wall(session),
            _ => bail!("the film's name must end in .cine for a pellet, or in .pcr for a wall"),
        }
    }

    /// Simulates a wall in infrared.
    fn wall(self, session: &Session) -> Result<()> {
        ensure!(
            self.pellet == clap::Parser::parse_from([""]),
            "the options for a pellet need a film whose name ends in .cine"
        );
        let campaign = self.campaign.unwrap_or(Campaign::A);
        let fps = self.fps.unwrap_or(50.0);
        ensure!((1.0..=10_000.0).contains(&fps), "an infrared film has from 1 to 10000 frames a second");
        let video = wall::WallVideo::new(
            self.seed,
            campaign,
            self.width.unwrap_or(640),
            self.height.unwrap_or(512),
            self.frames,
        )?;
        simulated::write_infrared(&video, fps, &self.film, &session.start_task(Activity::Simulate))?;
        console::print(format!(
            "wrote {}: {} frames. Its calibration is celsius_per_count={CELSIUS_PER_COUNT} celsius_at_zero=0",
            self.film.display(),
            self.frames
        ))
    }

    /// Simulates a shattered pellet.
    fn shot(self, session: &Session) -> Result<()> {
        ensure!(self.campaign.is_none(), "--campaign needs a film whose name ends in .pcr");
        let Self { film, frames, pellet, .. } = self;
        let shot = Shot::new(Settings {
            seed: self.seed,
            width: self.width.unwrap_or(1280),
            height: self.height.unwrap_or(608),
            frames,
            fragments: pellet.fragments,
            fps: self.fps.unwrap_or(30000.0),
            mm_per_px: pellet.mm_per_px,
            mean_diameter_mm: pellet.mean_diameter_mm,
            speed_m_s: pellet.speed_m_s,
            speed_spread: pellet.speed_spread,
            angle_deg: pellet.angle_deg,
            spread_deg: pellet.spread_deg,
            light: pellet.light,
            unevenness: pellet.unevenness,
            front_light: pellet.front_light,
            dust_density: if pellet.dust { pellet.dust_density } else { 0.0 },
            structure: pellet.structure,
            exposure_s: pellet.exposure_us / 1e6,
            realism: pellet.realistic.then_some(Realism {
                defocus_px: pellet.defocus_px,
                drop_share: pellet.drops,
                break_up: pellet.break_up,
                has_intact_pellet: pellet.intact_pellet,
            }),
        })?;
        let Pellet { fragments, mm_per_px, .. } = pellet;
        simulated::write(&shot, &film, &session.start_task(Activity::Simulate))?;
        console::print(format!(
            "wrote {}: {frames} frames, {fragments} fragments. Ingest it with --mm-per-px {mm_per_px}",
            film.display()
        ))
    }
}
