//! What `label --profile` prints: the time spent in each stage of labelling, and the bottleneck.

use super::{console, output};
use anyhow::Result;
use framelake_analysis::profile::{Profile, Spent, Stage};

/// Each stage's name, and the bottleneck of which it is a part.
const STAGES: [(Stage, &str, &str); 6] = [
    (Stage::Storage, "waiting for storage", "storage"),
    (Stage::Checking, "checking files", "storage"),
    (Stage::Decoding, "decoding", "decoding"),
    (Stage::Scaling, "scaling", "decoding"),
    (Stage::Model, "model", "the model"),
    (Stage::Masks, "masks", "decoding"),
];
/// The name for time that is in none of the stages.
const REST: &str = "the rest";

/// Prints the profile of a run that computed `frames` frames.
pub fn print(profile: &Profile, frames: i64) -> Result<()> {
    let whole = profile.of(Stage::Whole);
    if frames == 0 || whole.seconds == 0.0 {
        return console::print("no frame was computed, so there is no profile: label a new column");
    }
    let mut rows = STAGES.map(|(stage, name, cause)| (name, cause, profile.of(stage))).to_vec();
    let left = (1.0 - rows.iter().map(|row| row.2.wall_seconds).sum::<f64>() / whole.wall_seconds).max(0.0);
    rows.push((REST, REST, Spent { seconds: left * whole.seconds, wall_seconds: left * whole.wall_seconds }));
    let cells = |&(name, _, spent): &(&str, &str, Spent)| {
        let each = 1e3 * spent.seconds / frames as f64;
        let share = 100.0 * spent.wall_seconds / whole.wall_seconds;
        [name.into(), format!("{each:.2}"), format!("{share:.0}%")]
    };
    output::print_table(["stage", "ms a frame", "busy"], rows.iter().map(cells).collect())?;

    let weight = |cause: &str| rows.iter().filter(|row| row.1 == cause).map(|row| row.2.wall_seconds).sum::<f64>();
    let bottleneck = rows.iter().map(|row| row.1).max_by(|a, b| weight(a).total_cmp(&weight(b)));
    console::print(match bottleneck.unwrap_or(REST) {
        REST => {
            "The bottleneck is the rest: other functions, loading the model, or too few frames for the cores.".into()
        }
        cause => format!("The bottleneck is {cause}."),
    })
}
