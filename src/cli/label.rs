//! `framelake label`, which computes a column of `frames` from a SQL expression, and prints how the run went.
//!
//! A model on a GPU runs under a plan, such as half precision, whose agreement with the plain model is printed too.

use super::{console, events, profile, status};
use crate::engine::label::{LabelOutcome, LabelRequest};
use crate::session::Session;
use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Label {
    /// The column to make or to bring up to date
    column: String,
    /// SQL over one row of frames, such as "segment('plume', image)"
    #[arg(allow_hyphen_values = true)]
    expression: String,
    /// Label only the videos for which this condition on the `videos` table holds
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
    /// Say where the time went, and whether storage, decoding or the model is the bottleneck
    #[arg(long)]
    profile: bool,
}

impl Label {
    pub async fn run(self, session: &Session) -> Result<()> {
        let request =
            LabelRequest { column: &self.column, expression: &self.expression, predicate: self.predicate.as_deref() };
        let LabelOutcome { run, first_error, snapshot, profile } = session.label(&request).await?;
        events::result(serde_json::to_value(&run)?);
        let on_device = run.device.map(|device| format!(" on {device}")).unwrap_or_default();
        console::print(format!(
            "{}: {} frames computed{on_device}, {} reused, {} failed, in {:.1} s ({:.0} frames/s)",
            self.column,
            run.frames_computed,
            run.frames_reused,
            run.frames_failed,
            run.seconds,
            run.frames_computed as f64 / run.seconds
        ))?;
        if let Some((plan, frames)) = run.plan.zip(run.frames_checked) {
            let agreement = run
                .agreement
                .map_or("which had nothing in them".into(), |share| format!("with an agreement of {share:.4}"));
            console::print(format!("plan: {plan}, checked on {frames} frame(s), {agreement}"))?;
        }
        if self.profile {
            profile::print(&profile, run.frames_computed)?;
        }
        tracing::debug!("models ran on {} frames", session.frames_run());
        status::warn_of_outdated(session.outdated_after(&snapshot, &[&self.column]).await?);
        if let Some(error) = first_error {
            bail!(
                "{} frames failed and are NULL. The table errors lists them, and labelling again retries them. The first: {error}",
                run.frames_failed
            );
        }
        Ok(())
    }
}
