//! One job's use of a model: it picks a plan, backs off when memory runs out, and lets no unchecked plan through.

mod agreement;
mod ladder;
mod proof;
mod schedule;

pub use ladder::Retraction;

use crate::backend::program::{Limit, RunFailure};
use crate::backend::{Place, Target};
use crate::postprocess::{Prediction, Wanted};
use crate::preprocess::input::Input;
use crate::preprocess::layout::Layout;
use crate::preprocess::volume::size_of_frame;
use crate::runtime::device::Device;
use crate::{DeviceFailure, Pipeline, Plan};
use agreement::Tally;
use anyhow::{Result, anyhow};
use clap::ValueEnum;
use futures::FutureExt;
use futures::future::{join, try_join_all};
use itertools::Itertools;
use ladder::{Fault, Ladder, Stop};
use proof::{Proof, Refutation, Rejection};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};

/// A frame's height and width.
type Size = [usize; 2];

/// What is known of a job before it starts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    /// How many frames of its commonest sizes are due. Others count as they come.
    pub frames: Vec<(Size, u64)>,
    /// The job counts as just long enough for this plan, for tests and benchmarks.
    pub as_if_for: Option<Plan>,
}

pub struct Runner {
    pipeline: Arc<Pipeline>,
    workload: Workload,
    state: Mutex<State>,
    /// No call starts while the plans after a wrong one are tried on the frame that has shown it up.
    refuting: futures::lock::Mutex<()>,
}

struct State {
    /// It falls when the device runs out of memory.
    limit: Limit,
    ladder: Ladder,
    frames_done: BTreeMap<Size, u64>,
    proofs: BTreeMap<(Plan, Size), Arc<Proof>>,
}

/// What a job has made of a plan in one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// Its predictions have been given out.
    Used,
    /// It has given wrong results.
    Refuted,
}

/// What a job's checks have shown so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub plans: Vec<String>,
    pub frames_checked: i64,
    /// Over all those frames: the masks' IoU, the share of boxes that match, or 1 less the mean of the largest change
    /// in a class's probability. None if they had nothing in them.
    pub agreement: Option<f64>,
}

impl Runner {
    /// With `allowed`, it uses no other plans.
    pub fn new(pipeline: Arc<Pipeline>, workload: Workload, allowed: Option<&[Plan]>) -> Self {
        let can_use_fp16 = pipeline.model.members.iter().any(|member| member.can_use_fp16);
        let is_possible = |plan: &Plan| {
            let suits_card =
                pipeline.card().fp16.map_or(can_use_fp16 || !plan.uses_fp16(), |fp16| fp16 == plan.uses_fp16());
            let suits_device = plan.uses_tensorrt() || pipeline.backend.device != Device::Tensorrt;
            suits_card && suits_device && allowed.is_none_or(|allowed| allowed.contains(plan))
        };
        let ladder = Ladder::new(Plan::value_variants().iter().copied().filter(is_possible).collect());
        let state = State { limit: Limit::NONE, ladder, frames_done: BTreeMap::new(), proofs: BTreeMap::new() };
        Self { pipeline, workload, state: Mutex::new(state), refuting: Default::default() }
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// A prediction for each input. It blocks, so it must run on no thread of rayon's or of an async runtime's.
    pub fn run(&self, inputs: &[Input], wanted: Wanted) -> Result<Vec<Prediction>> {
        self.run_with(inputs, wanted, self.pipeline.backend.has_gpus())
    }

    /// The same with no check, for measuring what a card's shortcuts change.
    pub(crate) fn run_unchecked(&self, inputs: &[Input]) -> Result<Vec<Prediction>> {
        self.run_with(inputs, Wanted::Mask, false)
    }

    fn run_with(&self, inputs: &[Input], wanted: Wanted, checks: bool) -> Result<Vec<Prediction>> {
        let calls = inputs.chunk_by(|a, b| a.shape() == b.shape()).map(|alike| self.call(alike, wanted, checks));
        let predictions = futures::executor::block_on(try_join_all(calls))?;
        self.pipeline.backend.frames_run.fetch_add(inputs.len() as u64, Ordering::Relaxed);
        Ok(predictions.into_iter().flatten().collect())
    }

    pub fn retraction(&self) -> Option<Retraction> {
        self.state().ladder.stop.as_ref()?.retraction.clone()
    }

    pub fn standings(&self) -> Vec<(Plan, Standing)> {
        let ladder = &self.state().ladder;
        let used = ladder.released.iter().map(|&plan| (plan, Standing::Used));
        used.chain(ladder.refuted.iter().map(|&plan| (plan, Standing::Refuted))).collect()
    }

    pub fn report(&self) -> Report {
        let state = self.state();
        let mut report =
            Report { plans: state.ladder.released.iter().map(Plan::to_string).collect(), ..Report::default() };
        let mut tally = Tally::default();
        for (_, proof) in state.proofs.iter().filter(|((plan, _), _)| state.ladder.released.contains(plan)) {
            let checked = proof.checked();
            report.frames_checked += checked.frames as i64;
            tally += checked.tally;
        }
        Report { agreement: tally.agreement(), ..report }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    /// The inputs have one shape. If their plan is dropped, they are done again with the next.
    async fn call(&self, inputs: &[Input], wanted: Wanted, checks: bool) -> Result<Vec<Prediction>> {
        let size = size_of_frame(inputs[0].shape());
        if !checks {
            let plan = self.pipeline.backend.has_gpus().then(|| self.plan(size, inputs.len())).transpose()?;
            return self.predict(plan.map_or(Place::Cpu, Place::Gpus), inputs, wanted).await?.into_iter().collect();
        }
        loop {
            let plan = self.refuting.lock().map(|_turn| self.plan(size, inputs.len())).await?;
            let proof = self.proof(plan, size);
            let is_proven = proof.is_proven();
            let inputs = inputs.iter().map(|input| input.watched(!is_proven)).collect_vec();
            let predict = self.predict(Place::Gpus(plan), &inputs, wanted);
            let warm_up = proof.warm_up(&inputs[0]);
            let (results, ()) = join(predict, warm_up).await;
            match proof.verify(&inputs, results?).await {
                Ok(predictions) if self.release(plan, size, inputs.len()) => return Ok(predictions),
                Ok(_) => {}
                Err(Rejection::Frame(error)) => return Err(error),
                Err(Rejection::Broken(cause)) => drop(self.drop_plan(plan, Fault::Broken, &cause)),
                Err(Rejection::Wrong(refutation)) => self.refute(plan, refutation, inputs.len(), wanted).await?,
            }
        }
    }

    /// Halves the batches until they fit the device's memory, or cannot shrink.
    async fn predict(&self, place: Place, inputs: &[Input], wanted: Wanted) -> Result<Vec<Result<Prediction>>> {
        loop {
            let target = Target::new(place, &self.pipeline.model, self.state().limit);
            let results = self.pipeline.predict(target, inputs, wanted).await?;
            let failures = results.iter().filter_map(|result| result.as_ref().err()?.downcast_ref::<RunFailure>());
            match failures.filter(|failure| failure.is_out_of_memory).find_map(|failure| failure.smaller) {
                Some(smaller) => self.back_off(smaller),
                None => return Ok(results),
            }
        }
    }

    /// Drops a wrong plan, and each next one that gets the same frame wrong. Their own checks might pass it by.
    async fn refute(
        &self,
        plan: Plan,
        Refutation { cause, input }: Refutation,
        frames: usize,
        wanted: Wanted,
    ) -> Result<()> {
        let _turn = self.refuting.lock().await;
        let size = size_of_frame(input.shape());
        let mut has_dropped = self.drop_plan(plan, Fault::Wrong, &cause);
        while has_dropped && let Ok(next) = self.plan(size, frames) {
            let result = self.predict(Place::Gpus(next), std::slice::from_ref(&input), wanted).await?.remove(0);
            has_dropped = match self.proof(next, size).confirm(&input, result).await {
                Ok(()) => false,
                Err(Rejection::Frame(error)) => return Err(error),
                Err(Rejection::Broken(cause)) => self.drop_plan(next, Fault::Broken, &cause),
                Err(Rejection::Wrong(refutation)) => self.drop_plan(next, Fault::Wrong, &refutation.cause),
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

        let ladder = &self.state().ladder;
        let plans = ladder.plans().iter().copied().filter(|plan| has_tensorrt || !plan.uses_tensorrt()).collect_vec();
        Plan::choose(&plans, pixels)
            .ok_or_else(|| anyhow!(self.explain(ladder.stop.as_ref())).context(DeviceFailure(backend.device)))
    }

    /// Why no plan is left, and what to do.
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

    fn proof(&self, plan: Plan, size: Size) -> Arc<Proof> {
        let start = || {
            tracing::info!("plan: {plan}, for frames of {}x{}", size[1], size[0]);
            Arc::new(Proof::new(self.pipeline.clone(), plan))
        };
        self.state().proofs.entry((plan, size)).or_insert_with(start).clone()
    }

    fn back_off(&self, smaller: Limit) {
        let mut state = self.state();
        let limit = state.limit.within(smaller);
        if std::mem::replace(&mut state.limit, limit) != limit {
            let remedy = if smaller.fuses { "batches are halved" } else { "each tile is now sent by itself" };
            tracing::warn!("{} ran out of memory: {remedy}", self.pipeline.backend.device);
            self.pipeline.backend.unload();
        }
    }

    fn release(&self, plan: Plan, size: Size, frames: usize) -> bool {
        let mut state = self.state();
        let stands = state.ladder.release(plan);
        if stands {
            *state.frames_done.entry(size).or_default() += frames as u64;
        }
        stands
    }

    /// Gives false if another call has found this fault already.
    fn drop_plan(&self, plan: Plan, fault: Fault, cause: &str) -> bool {
        let backend = &self.pipeline.backend;
        let ladder = &mut self.state().ladder;
        let is_new = ladder.drop_plan(plan, fault, cause, backend.device == Device::Tensorrt);
        if is_new && ladder.stop.is_none() {
            tracing::warn!("the plan {plan} is dropped: {cause}");
        }
        if is_new {
            backend.unload();
        }
        is_new
    }
}
