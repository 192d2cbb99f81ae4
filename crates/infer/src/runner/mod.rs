//! One job's use of a model. The runner picks a GPU execution plan, validates its results against a reference, falls
//! back to a slower plan on a mismatch, and shrinks batches when memory runs out.
//!
//! A plan is one way to run a graph on a GPU: a precision and an execution provider. A job is one caller's work, such
//! as labelling a column. A card is the TOML file that describes a model's preprocessing and postprocessing.

mod agreement;
mod fallback;
mod schedule;
mod validator;

pub use fallback::Retraction;

use crate::backend::program::{MemoryLimit, RunFailure};
use crate::backend::{ExecutionMode, Target};
use crate::postprocess::{Prediction, PredictionKind};
use crate::preprocess::input::Input;
use crate::preprocess::layout::Layout;
use crate::preprocess::volume::frame_size;
use crate::runtime::device::Device;
use crate::{DeviceFailure, Pipeline, Plan};
use agreement::DiffCounts;
use anyhow::{Result, anyhow};
use clap::ValueEnum;
use fallback::{FallbackChain, Fault, Stop};
use futures::FutureExt;
use futures::future::{join, try_join_all};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};
use validator::{Mismatch, Rejection, Validator};

/// A frame's height and width.
type Size = [usize; 2];

/// What is known of a job before it starts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    /// The number of frames that are due, for the job's commonest sizes. Frames of other sizes are counted as they
    /// come.
    pub frames: Vec<(Size, u64)>,
    /// Treats the job as just long enough for this plan, for tests and benchmarks.
    pub as_if_for: Option<Plan>,
}

/// Runs one model for one job. Many threads may call it at once.
pub struct Runner {
    pipeline: Arc<Pipeline>,
    workload: Workload,
    state: Mutex<State>,
    /// Held while the fallback plans are tried on a frame that has mismatched, so that no new call starts meanwhile.
    fallback_lock: futures::lock::Mutex<()>,
}

/// What a runner learns during its job.
struct State {
    /// The bound on batches, which falls when the device runs out of memory.
    limit: MemoryLimit,
    fallback: FallbackChain,
    frames_done: BTreeMap<Size, u64>,
    /// A validator for each plan and frame size that the job has used.
    validators: BTreeMap<(Plan, Size), Arc<Validator>>,
}

/// What became of a plan during a job, in one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PlanOutcome {
    /// The plan's predictions have been returned to the caller.
    Used,
    /// The plan has given wrong results.
    Refuted,
}

/// What a job's validation has shown so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ValidationReport {
    /// The names of the plans whose predictions were used.
    pub plans: Vec<String>,
    pub frames_checked: i64,
    /// The agreement over all checked frames: the masks' IoU, the share of boxes that match, or 1 less the mean of the
    /// largest change in a class's probability. Frames with nothing in them give `None`.
    pub agreement: Option<f64>,
}

impl Runner {
    /// A runner with every plan that suits the card and the device, or with only those of them that are `allowed`.
    pub fn new(pipeline: Arc<Pipeline>, workload: Workload, allowed: Option<&[Plan]>) -> Self {
        let can_use_fp16 = pipeline.model.members.iter().any(|member| member.can_use_fp16);
        let is_possible = |plan: &Plan| {
            let suits_card =
                pipeline.card().fp16.map_or(can_use_fp16 || !plan.uses_fp16(), |fp16| fp16 == plan.uses_fp16());
            let suits_device = plan.uses_tensorrt() || pipeline.backend.device != Device::Tensorrt;
            suits_card && suits_device && allowed.is_none_or(|allowed| allowed.contains(plan))
        };
        let fallback = FallbackChain::new(Plan::value_variants().iter().copied().filter(is_possible).collect());
        let state =
            State { limit: MemoryLimit::NONE, fallback, frames_done: BTreeMap::new(), validators: BTreeMap::new() };
        Self { pipeline, workload, state: Mutex::new(state), fallback_lock: Default::default() }
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// A prediction for each input. The call blocks, so it must not be made on a thread of rayon or of an async
    /// runtime.
    pub fn run(&self, inputs: &[Input], wanted: PredictionKind) -> Result<Vec<Prediction>> {
        self.run_with(inputs, wanted, self.pipeline.backend.has_gpus())
    }

    /// Predicts a mask for each input with no validation, for measuring what a card's inexact speed-ups change.
    pub(crate) fn run_unchecked(&self, inputs: &[Input]) -> Result<Vec<Prediction>> {
        self.run_with(inputs, PredictionKind::Mask, false)
    }

    /// Runs each stretch of inputs of one shape as a call. `checks` turns validation on.
    fn run_with(&self, inputs: &[Input], wanted: PredictionKind, checks: bool) -> Result<Vec<Prediction>> {
        let calls = inputs.chunk_by(|a, b| a.shape() == b.shape()).map(|alike| self.call(alike, wanted, checks));
        let predictions = futures::executor::block_on(try_join_all(calls))?;
        self.pipeline.backend.frames_run.fetch_add(inputs.len() as u64, Ordering::Relaxed);
        Ok(predictions.into_iter().flatten().collect())
    }

    /// The retraction, if a mismatch has made the job's earlier results unusable.
    pub fn retraction(&self) -> Option<Retraction> {
        self.state().fallback.stop.as_ref()?.retraction.clone()
    }

    /// The plans that were used, and those that mismatched. A plan may be listed as both.
    pub fn plan_outcomes(&self) -> Vec<(Plan, PlanOutcome)> {
        let fallback = &self.state().fallback;
        let used = fallback.released.iter().map(|&plan| (plan, PlanOutcome::Used));
        used.chain(fallback.mismatched.iter().map(|&plan| (plan, PlanOutcome::Refuted))).collect()
    }

    pub fn report(&self) -> ValidationReport {
        let state = self.state();
        let mut report = ValidationReport {
            plans: state.fallback.released.iter().map(Plan::to_string).collect(),
            ..ValidationReport::default()
        };
        let mut diff = DiffCounts::default();
        for (_, validator) in state.validators.iter().filter(|((plan, _), _)| state.fallback.released.contains(plan)) {
            let checked = validator.checked();
            report.frames_checked += checked.frames as i64;
            diff += checked.diff;
        }
        ValidationReport { agreement: diff.agreement(), ..report }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    /// Predicts and validates inputs of one shape. If their plan is dropped, they are run again with the next plan.
    async fn call(&self, inputs: &[Input], wanted: PredictionKind, checks: bool) -> Result<Vec<Prediction>> {
        let size = frame_size(inputs[0].shape());
        if !checks {
            let plan = self.pipeline.backend.has_gpus().then(|| self.plan(size, inputs.len())).transpose()?;
            return self
                .predict(plan.map_or(ExecutionMode::Cpu, ExecutionMode::Gpus), inputs, wanted)
                .await?
                .into_iter()
                .collect();
        }
        loop {
            let plan = self.fallback_lock.lock().map(|_guard| self.plan(size, inputs.len())).await?;
            let validator = self.validator(plan, size);
            let is_validated = validator.is_validated();
            let inputs = inputs.iter().map(|input| input.observed(!is_validated)).collect_vec();
            let predict = self.predict(ExecutionMode::Gpus(plan), &inputs, wanted);
            let warm_up = validator.warm_up(&inputs[0]);
            let (results, ()) = join(predict, warm_up).await;
            match validator.verify(&inputs, results?).await {
                Ok(predictions) if self.release(plan, size, inputs.len()) => return Ok(predictions),
                Ok(_) => {}
                Err(Rejection::Frame(error)) => return Err(error),
                Err(Rejection::RunFailed(cause)) => drop(self.drop_plan(plan, Fault::RunFailed, &cause)),
                Err(Rejection::Mismatch(mismatch)) => self.fall_back(plan, mismatch, inputs.len(), wanted).await?,
            }
        }
    }

    /// Runs the pipeline, and halves the batches until they fit the device's memory or cannot shrink.
    async fn predict(
        &self,
        mode: ExecutionMode,
        inputs: &[Input],
        wanted: PredictionKind,
    ) -> Result<Vec<Result<Prediction>>> {
        loop {
            let target = Target::new(mode, &self.pipeline.model, self.state().limit);
            let results = self.pipeline.predict(target, inputs, wanted).await?;
            let failures = results.iter().filter_map(|result| result.as_ref().err()?.downcast_ref::<RunFailure>());
            match failures.filter(|failure| failure.is_out_of_memory).find_map(|failure| failure.retry_limit) {
                Some(retry_limit) => self.back_off(retry_limit),
                None => return Ok(results),
            }
        }
    }

    /// Drops a plan that has mismatched, and each fallback that gets the same frame wrong. A fallback's own sampling
    /// might miss that frame.
    async fn fall_back(
        &self,
        plan: Plan,
        Mismatch { cause, input }: Mismatch,
        frames: usize,
        wanted: PredictionKind,
    ) -> Result<()> {
        let _guard = self.fallback_lock.lock().await;
        let size = frame_size(input.shape());
        let mut has_dropped = self.drop_plan(plan, Fault::WrongResults, &cause);
        while has_dropped && let Ok(next) = self.plan(size, frames) {
            let result = self.predict(ExecutionMode::Gpus(next), std::slice::from_ref(&input), wanted).await?.remove(0);
            has_dropped = match self.validator(next, size).confirm(&input, result).await {
                Ok(()) => false,
                Err(Rejection::Frame(error)) => return Err(error),
                Err(Rejection::RunFailed(cause)) => self.drop_plan(next, Fault::RunFailed, &cause),
                Err(Rejection::Mismatch(mismatch)) => self.drop_plan(next, Fault::WrongResults, &mismatch.cause),
            };
        }
        Ok(())
    }

    /// The plan for the next frames of a size. A job of unknown length moves on to faster plans as it grows.
    fn plan(&self, size: Size, next: usize) -> Result<Plan> {
        let each = self.pipeline.model.layouts(size)?.iter().map(Layout::pixels).max().unwrap_or(0) as u64;
        let announced = self.workload.frames.iter().find(|(other, _)| *other == size).map_or(0, |(_, frames)| *frames);
        let frames = announced.max(self.state().frames_done.get(&size).unwrap_or(&0) + next as u64);
        let pixels = self.workload.as_if_for.map_or(frames.saturating_mul(each), Plan::break_even);
        // Finding out whether TensorRT is there takes seconds.
        let backend = &self.pipeline.backend;
        let wants_tensorrt = backend.device == Device::Tensorrt || pixels >= Plan::Tensorrt.break_even();
        let has_tensorrt = wants_tensorrt && backend.has_tensorrt();

        let fallback = &self.state().fallback;
        let plans = fallback.plans().iter().copied().filter(|plan| has_tensorrt || !plan.uses_tensorrt()).collect_vec();
        Plan::choose(&plans, pixels)
            .ok_or_else(|| anyhow!(self.explain(fallback.stop.as_ref())).context(DeviceFailure(backend.device)))
    }

    /// The message that says why no plan is left, and what to do.
    fn explain(&self, stop: Option<&Stop>) -> String {
        let advice = match self.pipeline.card().fp16 {
            Some(true) => "Remove `fp16 = true` from the card, so that float32 may be used",
            _ if stop.is_some_and(|stop| !stop.is_last) => {
                "With `fp16 = false` in the card, float32 is used from the start"
            }
            _ => "Run `framelake doctor`, or pass --device cpu",
        };
        match stop {
            Some(Stop { plan, cause, is_last: true, .. }) => {
                format!("its last plan, {plan}, is dropped: {cause}. {advice}")
            }
            Some(Stop { plan, cause, .. }) => {
                format!("the plan {plan} is dropped, with its results: {cause}. {advice}")
            }
            None => format!("no plan is left that agrees with the plain graph. {advice}"),
        }
    }

    /// The validator of a plan and a frame size, which is made on first use.
    fn validator(&self, plan: Plan, size: Size) -> Arc<Validator> {
        let start = || {
            tracing::info!("plan: {plan}, for frames of {}x{}", size[1], size[0]);
            Arc::new(Validator::new(self.pipeline.clone(), plan))
        };
        self.state().validators.entry((plan, size)).or_insert_with(start).clone()
    }

    /// Lowers the memory limit, and unloads the programs that were made under the old one.
    fn back_off(&self, retry_limit: MemoryLimit) {
        let mut state = self.state();
        let limit = state.limit.within(retry_limit);
        if std::mem::replace(&mut state.limit, limit) != limit {
            let remedy = if retry_limit.fuses { "batches are halved" } else { "each tile is now sent by itself" };
            tracing::warn!("{} ran out of memory: {remedy}", self.pipeline.backend.device);
            self.pipeline.backend.unload();
        }
    }

    /// Counts frames as done. Returns false if their plan has been dropped meanwhile.
    fn release(&self, plan: Plan, size: Size, frames: usize) -> bool {
        let mut state = self.state();
        let is_allowed = state.fallback.release(plan);
        if is_allowed {
            *state.frames_done.entry(size).or_default() += frames as u64;
        }
        is_allowed
    }

    /// Drops a plan and unloads the programs. Returns false if another call has found this fault already.
    fn drop_plan(&self, plan: Plan, fault: Fault, cause: &str) -> bool {
        let backend = &self.pipeline.backend;
        let fallback = &mut self.state().fallback;
        let is_new = fallback.drop_plan(plan, fault, cause, backend.device == Device::Tensorrt);
        if is_new && fallback.stop.is_none() {
            tracing::warn!("the plan {plan} is dropped: {cause}");
        }
        if is_new {
            backend.unload();
        }
        is_new
    }
}
