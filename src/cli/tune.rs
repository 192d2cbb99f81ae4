//! `framelake tune`, which fits a segmenter's thresholds and minimum areas to true masks. It writes them as a new card,
//! which is the TOML file that describes a model.

use super::parsers::positive;
use super::{console, output};
use crate::session::{Session, TuneRequest, TunedCard};
use anyhow::Result;
use framelake_infer::tuning::{MinAreaRule, Tuned};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Tune {
    /// A segmenter's card, or the name of a model
    card: PathBuf,
    /// The new card to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The column of true masks
    #[arg(long, default_value = "truth")]
    truth: String,
    /// The validation videos: a condition on the table videos. Leave out those that the model learned from, and those for its final score
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
    /// The beta of the F-score to maximise. 1 is Dice, and less favours precision
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    beta: f64,
    /// How to find the minimum areas
    #[arg(long, value_enum, default_value_t = MinAreaRule::Search)]
    min_area: MinAreaRule,
}

impl Tune {
    pub async fn run(self, session: &Session) -> Result<()> {
        let request = TuneRequest {
            card: &self.card,
            output: &self.output,
            truth: &self.truth,
            predicate: self.predicate.as_deref(),
            beta: self.beta,
            min_area: self.min_area,
        };
        let TunedCard { classes, frames } = session.tune(&request).await?;
        let row = |(class, Tuned { threshold, min_area, before, after }): (String, Tuned)| {
            // The threshold is shown as the card has it.
            let threshold = toml::Value::try_from(threshold)?.to_string();
            anyhow::Ok([class, threshold, min_area.to_string(), format!("{before:.4}"), format!("{after:.4}")])
        };
        let rows = classes.into_iter().map(row).collect::<Result<_>>()?;
        output::print_table(["class", "threshold", "min_area", "before", "after"], rows)?;
        console::print(format!("wrote {}, tuned for F{} on {frames} frames", self.output.display(), self.beta))
    }
}
