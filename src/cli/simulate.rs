use super::{console, positive};
use crate::formats::extension;
use crate::simulate::{Settings, Shot};
use crate::transfer::simulated;
use anyhow::{Result, ensure};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Simulate {
    /// The .cine file to write. The truth goes beside it, in .masks.csv, .circles.csv and .fragments.csv
    film: PathBuf,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 120)]
    frames: u32,
    #[arg(long, default_value_t = 40)]
    fragments: u32,
    #[arg(long, default_value_t = 1280)]
    width: u32,
    #[arg(long, default_value_t = 608)]
    height: u32,
    #[arg(long, default_value_t = 30000.0, value_parser = positive)]
    fps: f64,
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
}

impl Simulate {
    pub fn run(self) -> Result<()> {
        ensure!(extension(&self.film) == "cine", "the film's name must end in .cine");
        let shot = Shot::new(Settings {
            seed: self.seed,
            width: self.width,
            height: self.height,
            frames: self.frames,
            fragments: self.fragments,
            fps: self.fps,
            mm_per_px: self.mm_per_px,
            mean_diameter_mm: self.mean_diameter_mm,
            speed_m_s: self.speed_m_s,
            speed_spread: self.speed_spread,
            angle_deg: self.angle_deg,
            spread_deg: self.spread_deg,
            light: self.light,
            unevenness: self.unevenness,
            front_light: self.front_light,
            dust_density: if self.dust { self.dust_density } else { 0.0 },
            structure: self.structure,
            exposure_s: self.exposure_us / 1e6,
        })?;
        let Self { film, frames, fragments, mm_per_px, .. } = self;
        simulated::write(&shot, &film, &console::progress(true))?;
        console::print(format!(
            "wrote {}: {frames} frames, {fragments} fragments. Ingest it with --mm-per-px {mm_per_px}",
            film.display()
        ))
    }
}
