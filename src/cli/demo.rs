//! `framelake demo`, which runs the program's own commands on a small simulated campaign, and prints each command with
//! its output. A shot is a video of a shattered pellet.

use super::console;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::path::PathBuf;
use std::process::Command;

/// The CSV table of metadata that gives each simulated video its scale and its shatter angle.
const SHEET: &str = "video,mm_per_px,shatter_angle_deg\nshot,0.1,25\nshot2,0.1,25\nshot3,0.1,15\nshot4,0.1,15\n";
/// The card that adds the built-in model under the name that the stock jobs use.
const CARD: &str = "task = \"segment\"
onnx = \"builtin/fragments\"
output = \"logit\"
pad_multiple = 16
scale = { method = \"range\", low = 0, high = 65535 }
";
/// The query for the first shot's true figures, to set beside the measured ones.
const TRUTH: &str = "-- The same figures from what was simulated for the first shot.
SELECT count(*) AS fragments, round(sum(volume_mm3), 1) AS volume_mm3,
    round(weighted_quantile(diameter_mm, volume_mm3, 0.5), 2) AS volume_d50_mm, round(avg(speed_m_s), 1) AS mean_speed_m_s
FROM 'shot.fragments.csv'
";
/// The files that the demo's commands read, by name.
const FILES: [(&str, &str); 5] = [
    ("shots.csv", SHEET),
    ("plume.toml", CARD),
    ("summary.sql", include_str!("../../sql/examples/summary.sql")),
    ("simulated.sql", TRUTH),
    ("by_shatter_angle.sql", include_str!("../../sql/examples/by_shatter_angle.sql")),
];
/// The first commands, whose arguments hold no spaces. A shallow angle gives fewer, larger and faster fragments.
const SIMULATIONS: [&str; 4] = [
    "simulate shot.cine --fragments 350 --frames 60 --realistic --intact-pellet",
    "simulate shot2.cine --fragments 350 --frames 60 --realistic --seed 2",
    "simulate shot3.cine --fragments 120 --frames 60 --realistic --seed 3 --mean-diameter-mm 1.45 --speed-m-s 250",
    "simulate shot4.cine --fragments 120 --frames 60 --realistic --seed 4 --mean-diameter-mm 1.45 --speed-m-s 250",
];
/// The arguments of each command that follows.
const STEPS: &[&[&str]] = &[
    &["ingest", "shot.cine", "shot2.cine", "shot3.cine", "shot4.cine", "--sheet", "shots.csv"],
    &["label", "mask", "segment('builtin/fragments', image)"],
    &["model", "add", "plume", "plume.toml"],
    &["import", "truth", "shot.masks.csv"],
    &["import", "circles", "shot.circles.csv", "--format", "circles"],
    &["status"],
    &["sql", "SELECT round(pixel_scores(truth, mask)['iou'], 3) AS iou FROM frames"],
    &["sql", "-f", "summary.sql"],
    &["sql", "-f", "simulated.sql"],
    &["sql", "-f", "by_shatter_angle.sql"],
    &["report", "--output", "report.html", "--by", "shatter_angle_deg"],
];

#[derive(clap::Args)]
pub struct Demo {
    /// A new or empty folder for the films, the lake and the report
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
        console::print("The demo's films are simulated, and its model learned from simulated shots alone.")?;
        let simulations = SIMULATIONS.map(|line| line.split(' ').collect_vec());
        for step in simulations.iter().map(Vec::as_slice).chain(STEPS.iter().copied()) {
            let quoted = |word: &&str| if word.contains(' ') { format!("\"{word}\"") } else { word.to_string() };
            console::print(format!("\n$ framelake {}", step.iter().map(quoted).join(" ")))?;
            // The demo must never reach the user's own lake or cluster.
            let options = ["--lake=lake", "--cluster=", "--device=cpu"];
            let status =
                Command::new(std::env::current_exe()?).args(options).args(step).current_dir(&self.folder).status()?;
            ensure!(status.success(), "the demo's `{}` failed", step[0]);
        }
        console::print(format!(
            "\nTo see every frame and compare the two shatter angles, open the viewer:\n  {} view --lake {folder}/lake\n\
            {folder}/report.html has the same comparison in one file. For SQL, put `sql` in the place of `view`.",
            std::env::args().next().unwrap_or_default()
        ))
    }
}
