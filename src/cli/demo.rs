//! `framelake demo`, which runs the program's own commands on a simulated shot (a video of a shattered pellet), and
//! prints each command with its output.

use super::console;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::path::PathBuf;
use std::process::Command;

/// The CSV table of metadata that gives the simulated video its scale and its pellet's size.
const SHEET: &str = "video,mm_per_px,pellet_diameter_mm,pellet_length_mm,shatter_angle_deg\nshot,0.1,8,12.6,25\n";
/// The query for the true figures, to set beside the measured ones.
const TRUTH: &str = "-- The same figures from what was simulated.
SELECT count(*) AS fragments, round(sum(volume_mm3), 1) AS volume_mm3,
    round(weighted_quantile(diameter_mm, volume_mm3, 0.5), 2) AS volume_d50_mm, round(avg(speed_m_s), 1) AS mean_speed_m_s
FROM 'shot.fragments.csv'
";
/// The files that the demo's commands read, by name.
const FILES: [(&str, &str); 3] =
    [("shots.csv", SHEET), ("summary.sql", include_str!("../../sql/examples/summary.sql")), ("simulated.sql", TRUTH)];
/// The arguments of each command that the demo runs.
const STEPS: &[&[&str]] = &[
    &["simulate", "shot.cine", "--fragments", "350", "--frames", "60", "--realistic", "--intact-pellet"],
    &["ingest", "shot.cine", "--sheet", "shots.csv"],
    &["label", "mask", "segment('builtin/fragments', image)"],
    &["import", "truth", "shot.masks.csv"],
    &["import", "circles", "shot.circles.csv", "--format", "circles"],
    &["status"],
    &["sql", "SELECT round(pixel_scores(truth, mask)['iou'], 3) AS iou FROM frames"],
    &["sql", "-f", "summary.sql"],
    &["sql", "-f", "simulated.sql"],
    &["report", "--output", "report.html"],
];

#[derive(clap::Args)]
pub struct Demo {
    /// A new or empty folder for the film, the lake and the report
    #[arg(default_value = "framelake-demo")]
    folder: PathBuf,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        // A missing ONNX Runtime should show before anything is written.
        framelake_infer::library::library()?;
        let folder = self.folder.display();
        std::fs::create_dir_all(&self.folder).with_context(|| format!("cannot make {folder}"))?;
        ensure!(self.folder.read_dir()?.next().is_none(), "{folder} is not empty: name another folder, or delete it");
        FILES.iter().try_for_each(|(name, text)| std::fs::write(self.folder.join(name), text))?;
        console::print("The demo's film is simulated, and its model learned from simulated shots alone.")?;
        for step in STEPS {
            let quoted = |word: &&str| if word.contains(' ') { format!("\"{word}\"") } else { word.to_string() };
            console::print(format!("\n$ framelake {}", step.iter().map(quoted).join(" ")))?;
            // The demo must never reach the user's own lake or cluster.
            let options = ["--lake=lake", "--cluster=", "--device=cpu"];
            let status =
                Command::new(std::env::current_exe()?).args(options).args(*step).current_dir(&self.folder).status()?;
            ensure!(status.success(), "the demo's `{}` failed", step[0]);
        }
        console::print(format!(
            "\nOpen {folder}/report.html in a browser. To ask more: framelake sql --lake {folder}/lake"
        ))
    }
}
