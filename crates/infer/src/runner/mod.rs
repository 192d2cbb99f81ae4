//! One job's use of a model: it picks a plan, backs off when memory runs out, and lets no unchecked plan through.

mod agreement;
mod proof;
mod schedule;

use crate::backend::program::{Limit, RunFailure};
use crate::backend::{Place, Target};
use crate::postprocess::{Prediction, Wanted};
use crate::preprocess::input::Input;
use crate::preprocess::layout::Layout;
use crate::preprocess::volume::size_of_frame;
use crate::runtime::device::Device;
use crate::{DeviceFailure, FRAMES_RUN, Pipeline, Plan};
use agreement::Tally;
use anyhow::{Result, anyhow};
use clap::ValueEnum;
use futures::future::{join, try_join_all};
use itertools::Itertools;
use proof::{Proof, Rejection};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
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
}

struct State {
    /// It falls when the device runs out of memory.
    limit: Limit,
    /// The plans that the card and the device allow, and that have not been dropped.
    plans: Vec<Plan>,
    /// The plans whose predictions have been given out.
    released: BTreeSet<Plan>,
    frames_done: BTreeMap<Size, u64>,
    proofs: BTreeMap<(Plan, Size), Arc<Proof>>,
    /// Why the job cannot go on.
    failure: Option<String>,
    retraction: Option<Retraction>,
}

/// Says that a plan has given wrong results, so that nothing which the job has been given may be kept.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Retraction {
    /// The plans with which the job may start again.
    pub plans_left: Vec<Plan>,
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
        let state = State {
            limit: Limit::NONE,
            plans: Plan::value_variants().iter().copied().filter(is_possible).collect(),
            released: BTreeSet::new(),
            frames_done: BTreeMap::new(),
            proofs: BTreeMap::new(),
            failure: None,
            retraction: None,
        };
        Self { pipeline, workload, state: Mutex::new(state) }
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
        FRAMES_RUN.fetch_add(inputs.len() as u64, Ordering::Relaxed);
        Ok(predictions.into_iter().flatten().collect())
    }

    pub fn retraction(&self) -> Option<Retraction> {
        self.state().retraction.clone()
    }

    pub fn report(&self) -> Report {
        let state = self.state();
        let mut report = Report { plans: state.released.iter().map(Plan::to_string).collect(), ..Report::default() };
        let mut tally = Tally::default();
        for (_, proof) in state.proofs.iter().filter(|((plan, _), _)| state.released.contains(plan)) {
            let checked = proof.checked();
            report.frames_checked += checked.frames as i64;
            tally += checked.tally;
        }
        Report { agreement: tally.agreement(), ..report }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    /// The inputs have one shape. Each failure that has a remedy leads to another attempt.
    async fn call(&self, inputs: &[Input], wanted: Wanted, checks: bool) -> Result<Vec<Prediction>> {
        let size = size_of_frame(inputs[0].shape());
        loop {
            let plan = self.pipeline.backend.has_gpus().then(|| self.plan(size, inputs.len())).transpose()?;
            let proof = plan.filter(|_| checks).map(|plan| self.proof(plan, size));
            let target = Target::new(plan.map_or(Place::Cpu, Place::Gpus), &self.pipeline.model, self.state().limit);
            let watch =
                |input: &Input| proof.as_ref().map_or_else(|| input.clone(), |proof| input.watched(!proof.is_proven()));
            let inputs = inputs.iter().map(watch).collect_vec();
            let warm_up = futures::future::OptionFuture::from(proof.as_ref().map(|proof| proof.warm_up(&inputs[0])));
            let results = join(self.pipeline.predict(target, &inputs, wanted), warm_up).await.0?;

            let failures = results.iter().filter_map(|result| result.as_ref().err()?.downcast_ref::<RunFailure>());
            if let Some(smaller) =
                failures.filter(|failure| failure.is_out_of_memory).find_map(|failure| failure.smaller)
            {
                self.back_off(smaller);
                continue;
            }
            let Some((plan, proof)) = plan.zip(proof) else { return results.into_iter().collect() };
            match proof.verify(&inputs, results).await {
                Ok(predictions) if self.release(plan, size, inputs.len()) => return Ok(predictions),
                Ok(_) => {}
                Err(Rejection::Frame(error)) => return Err(error),
                Err(Rejection::Broken(cause)) => self.drop_plan(plan, &cause, None),
                Err(Rejection::Wrong(cause)) => self.drop_plan(plan, &cause, Some(&proof)),
            }
        }
    }

    /// The plan for the next frames of a size. A job of unknown length moves on to faster plans as it grows.
    fn plan(&self, size: Size, next: usize) -> Result<Plan> {
        let each = self.pipeline.model.layouts(size)?.iter().map(Layout::pixels).max().unwrap_or(0) as u64;
        let announced = self.workload.frames.iter().find(|(other, _)| *other == size).map_or(0, |(_, frames)| *frames);
        let frames = announced.max(self.state().frames_done.get(&size).unwrap_or(&0) + next as u64);
        let pixels = self.workload.as_if_for.map_or(frames.saturating_mul(each), Plan::break_even);
        // Finding out whether TensorRT is there takes seconds.
        let backend = self.pipeline.backend;
        let wants_tensorrt = backend.device == Device::Tensorrt || pixels >= Plan::Tensorrt.break_even();
        let has_tensorrt = wants_tensorrt && backend.has_tensorrt();

        let state = self.state();
        let plans = state.plans.iter().copied().filter(|plan| has_tensorrt || !plan.uses_tensorrt()).collect_vec();
        Plan::choose(&plans, pixels).filter(|_| state.failure.is_none()).ok_or_else(|| {
            let failure = state.failure.as_deref().unwrap_or("no plan is left that agrees with the plain graph");
            anyhow!("{failure}").context(DeviceFailure(backend.device))
        })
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

    /// Whether predictions may be given out. They may not if their plan was dropped while they were made.
    fn release(&self, plan: Plan, size: Size, frames: usize) -> bool {
        let mut state = self.state();
        let stands = state.failure.is_none() && state.plans.contains(&plan);
        if stands {
            state.released.insert(plan);
            *state.frames_done.entry(size).or_default() += frames as u64;
        }
        stands
    }

    /// `refuted` is the proof that has found the plan's results wrong. Without one, the plan has failed to run.
    fn drop_plan(&self, plan: Plan, cause: &str, refuted: Option<&Proof>) {
        let mut state = self.state();
        // A plan that had failed to run may yet be found to have been wrong before that.
        if state.retraction.is_some()
            || !(state.plans.contains(&plan) || (refuted.is_some() && state.released.contains(&plan)))
        {
            return;
        }
        // What was right on the first frames, and is wrong on others, has met values that fp16 cannot hold.
        let blames_fp16 = plan.uses_fp16() && refuted.is_some_and(Proof::is_proven);
        state.plans.retain(|&other| other != plan && plan != Plan::Plain && !(blames_fp16 && other.uses_fp16()));
        let on_tensorrt = self.pipeline.backend.device == Device::Tensorrt;
        let is_last = !state.plans.iter().any(|other| on_tensorrt || !other.uses_tensorrt());
        // A sample stands for all the frames that it was drawn from, so none of them is proven any more.
        let retracts =
            refuted.is_some() && (is_last || state.released.iter().any(|other| !state.plans.contains(other)));
        if is_last {
            state.plans.clear();
            let advice = match self.pipeline.card().fp16 {
                Some(true) => "Remove `fp16 = true` from the card, so that float32 may be used",
                _ => "Run `framelake doctor`, or pass --device cpu",
            };
            state.failure = Some(format!("its last plan, {plan}, is dropped: {cause}. {advice}"));
        } else if retracts {
            let advice = "`label` starts again by itself, and for a query, set `fp16 = false` in the card";
            state.failure = Some(format!("the plan {plan} is dropped, with all its results: {cause}. {advice}"));
        } else {
            tracing::warn!("the plan {plan} is dropped: {cause}");
        }
        state.retraction = retracts.then(|| Retraction { plans_left: state.plans.clone() });
        self.pipeline.backend.unload();
    }
}
