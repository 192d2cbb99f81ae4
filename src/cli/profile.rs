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

/// One line of the printed table.
struct StageRow {
    name: &'static str,
    /// The bottleneck that this stage counts towards.
    cause: &'static str,
    spent: Spent,
}

/// Prints the profile of a run that computed `frames` frames.
pub fn print(profile: &Profile, frames: i64) -> Result<()> {
    let whole = profile.of(Stage::Whole);
    if frames == 0 || whole.seconds == 0.0 {
        return console::print("no frame was computed, so there is no profile: label a new column");
    }
    let rows = stage_rows(|stage| profile.of(stage));
    output::print_table(["stage", "ms a frame", "busy"], rows.iter().map(|row| row.cells(whole, frames)).collect())?;
    console::print(match bottleneck(&rows) {
        REST => {
            "The bottleneck is the rest: other functions, loading the model, or too few frames for the cores.".into()
        }
        cause => format!("The bottleneck is {cause}."),
    })
}

impl StageRow {
    /// The name, the milliseconds for each frame, and the share of the whole run's time.
    fn cells(&self, whole: Spent, frames: i64) -> [String; 3] {
        let each = 1e3 * self.spent.seconds / frames as f64;
        let share = 100.0 * self.spent.wall_seconds / whole.wall_seconds;
        [self.name.into(), format!("{each:.2}"), format!("{share:.0}%")]
    }
}

/// A row for each stage, and a last one for the time that is in none.
fn stage_rows(spent_in: impl Fn(Stage) -> Spent) -> Vec<StageRow> {
    let whole = spent_in(Stage::Whole);
    let mut rows = Vec::from(STAGES.map(|(stage, name, cause)| StageRow { name, cause, spent: spent_in(stage) }));
    let left = (1.0 - rows.iter().map(|row| row.spent.wall_seconds).sum::<f64>() / whole.wall_seconds).max(0.0);
    let spent = Spent { seconds: left * whole.seconds, wall_seconds: left * whole.wall_seconds };
    rows.push(StageRow { name: REST, cause: REST, spent });
    rows
}

/// The cause whose stages together take the most time.
fn bottleneck(rows: &[StageRow]) -> &'static str {
    let weight = |cause| rows.iter().filter(|row| row.cause == cause).map(|row| row.spent.wall_seconds).sum::<f64>();
    rows.iter().map(|row| row.cause).max_by(|&a, &b| weight(a).total_cmp(&weight(b))).unwrap_or(REST)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_two_cores(wall_seconds: f64) -> Spent {
        Spent { seconds: 2.0 * wall_seconds, wall_seconds }
    }

    /// The rows of a run of ten seconds, in which each of `stages` took the given seconds.
    fn rows(stages: &[(Stage, f64)]) -> Vec<StageRow> {
        stage_rows(|stage| match stages.iter().find(|(listed, _)| *listed == stage) {
            Some(&(_, seconds)) => on_two_cores(seconds),
            None if stage == Stage::Whole => on_two_cores(10.0),
            None => Spent::default(),
        })
    }

    #[test]
    fn the_cause_whose_stages_take_longest_together_is_blamed() {
        use Stage::*;
        assert_eq!(bottleneck(&rows(&[(Storage, 3.0), (Checking, 2.0), (Model, 4.0)])), "storage");
        assert_eq!(bottleneck(&rows(&[(Decoding, 2.0), (Scaling, 1.5), (Masks, 1.5), (Model, 4.0)])), "decoding");
        assert_eq!(bottleneck(&rows(&[(Decoding, 1.0), (Model, 8.5)])), "the model");
        assert_eq!(bottleneck(&rows(&[(Decoding, 1.0), (Model, 4.0)])), REST);
    }

    #[test]
    fn a_row_has_the_time_of_all_cores_for_a_frame_and_its_share_of_the_run() {
        let rows = rows(&[(Stage::Model, 9.0)]);
        assert_eq!(rows[4].cells(on_two_cores(10.0), 100), ["model", "180.00", "90%"]);
        assert_eq!(rows[6].cells(on_two_cores(10.0), 100), [REST, "20.00", "10%"]);
    }
}
