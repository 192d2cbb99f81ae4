//! `framelake finetune`, which adapts a small model to a few labelled frames, or distils a large one into it.

use super::console;
use crate::finetune::{DEFAULT_MINUTES, FinetuneRequest, Trainer};
use crate::model::builtin;
use crate::session::Session;
use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Finetune {
    /// The new model's name
    name: String,
    /// The column of masks to learn from. Of a computed column that has checked areas, those alone count
    #[arg(long, value_name = "COLUMN")]
    labels: String,
    /// The model to start from: the built-in one, or one that finetune made
    #[arg(long, value_name = "MODEL", default_value = builtin::NAME)]
    from: String,
    /// The most time to take
    #[arg(long, value_name = "M", default_value_t = DEFAULT_MINUTES)]
    minutes: f64,
    /// Take all of the column's masks as a teacher's, even if some of its frames are checked, or it was imported
    #[arg(long)]
    distil: bool,
    #[command(flatten)]
    trainer: Trainer,
}

impl Finetune {
    pub async fn run(self, session: &Session) -> Result<()> {
        let request = FinetuneRequest {
            name: &self.name,
            labels: &self.labels,
            from: &self.from,
            minutes: self.minutes,
            distils: self.distil,
            trainer: &self.trainer,
        };
        let outcome = session.finetune(&request).await?;
        console::print(outcome.summary)?;
        ensure!(outcome.is_added, "the model '{}' was not added", self.name);
        Ok(())
    }
}
