//! Checks a plan's predictions: first against the CPU, and then by samples against the plain graph.

use super::agreement::{FLOAT32_MARGIN, FP16_MARGIN, LOW_PRECISION_MARGIN, Tally, have_same_scores};
use super::schedule::{Schedule, Signs};
use crate::backend::program::{Limit, RunFailure};
use crate::backend::{Place, Target};
use crate::postprocess::{Prediction, Wanted};
use crate::preprocess::input::Input;
use crate::{Pipeline, Plan, Task};
use anyhow::Result;
use framelake_analysis::words::describe;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

/// The evidence for one plan on frames of one size, within one job.
pub struct Proof {
    pipeline: Arc<Pipeline>,
    plan: Plan,
    /// Calls take turns to check on the CPU, and to take a sample that is due.
    turn: futures::lock::Mutex<()>,
    evidence: Mutex<Evidence>,
}

#[derive(Default)]
struct Evidence {
    /// The GPUs on which the plan has agreed with the CPU, in a frame with something in it.
    proven_gpus: BTreeSet<usize>,
    /// Further checks are of no use once there is one.
    refutation: Option<Refutation>,
    has_warmed_up: bool,
    /// Whether the GPU's plain graph has given the CPU's scores for a frame, once that has been tried.
    trusts_reference: Option<bool>,
    schedule: Schedule,
    checked: Checked,
}

#[derive(Clone, Copy, Default)]
pub struct Checked {
    pub frames: u64,
    pub tally: Tally,
}

#[derive(Clone)]
pub struct Refutation {
    pub cause: String,
    /// The input that the plan has got wrong.
    pub input: Input,
}

/// Why a call's predictions cannot be used.
pub enum Rejection {
    /// The CPU fails on the frame too, so it is no fault of the plan's.
    Frame(anyhow::Error),
    /// The plan does not run.
    Broken(String),
    Wrong(Refutation),
}

/// One frame of a call.
struct Case<'a> {
    input: &'a Input,
    prediction: &'a Prediction,
    signs: Signs,
}

impl Proof {
    pub fn new(pipeline: Arc<Pipeline>, plan: Plan) -> Self {
        Self { pipeline, plan, turn: Default::default(), evidence: Mutex::default() }
    }

    pub fn is_proven(&self) -> bool {
        self.evidence().proven_gpus.len() == self.pipeline.backend.gpu_count()
    }

    pub fn checked(&self) -> Checked {
        self.evidence().checked
    }

    /// On the first call, has the reference plan its graph while the plan does, so that no sample waits for that.
    pub async fn warm_up(&self, input: &Input) {
        if self.plan != Plan::Plain && !std::mem::replace(&mut self.evidence().has_warmed_up, true) {
            drop(self.reference(Place::Reference, input).await);
        }
    }

    /// Lets a call's predictions through, after whichever checks are due.
    pub async fn verify(
        &self,
        inputs: &[Input],
        results: Vec<Result<Prediction>>,
    ) -> Result<Vec<Prediction>, Rejection> {
        let mut predictions = Vec::new();
        for (input, result) in inputs.iter().zip(results) {
            predictions.push(self.unless_failed(input, result).await?);
        }
        let cases = inputs.iter().zip(&predictions);
        let cases = cases.map(|(input, prediction)| Case {
            input,
            prediction,
            signs: Signs::of(prediction, input.appearance()),
        });
        let cases = cases.collect_vec();
        let mut has_checked = false;
        for gpu in inputs.iter().flat_map(Input::gpus).unique() {
            let own = cases.iter().filter(|case| case.input.gpus().contains(&gpu)).collect_vec();
            has_checked |= self.prove(gpu, &own).await?;
        }
        if !has_checked {
            self.sample(&cases).await?;
        }
        Ok(predictions)
    }

    /// Checks one input's result on the CPU, whatever is due.
    pub async fn confirm(&self, input: &Input, result: Result<Prediction>) -> Result<(), Rejection> {
        let prediction = self.unless_failed(input, result).await?;
        self.check_on_cpu(input, &prediction).await.map(drop)
    }

    fn evidence(&self) -> MutexGuard<'_, Evidence> {
        self.evidence.lock().expect("nothing panics under this lock")
    }

    /// Finds whose fault it is if a frame has failed.
    async fn unless_failed(&self, input: &Input, result: Result<Prediction>) -> Result<Prediction, Rejection> {
        let Err(error) = result else { return result.map_err(Rejection::Frame) };
        Err(match self.reference(Place::Cpu, input).await {
            Err(error) => Rejection::Frame(error),
            Ok(_) if error.is::<RunFailure>() => Rejection::Broken(describe(&error)),
            Ok(_) => self.refute(format!("{}, but not on the CPU", describe(&error)), input),
        })
    }

    /// Until the plan is proven on a GPU, every call has a check of the frames that ran there. Gives whether it had.
    async fn prove(&self, gpu: usize, cases: &[&Case<'_>]) -> Result<bool, Rejection> {
        let is_proven = || self.evidence().proven_gpus.contains(&gpu);
        if is_proven() {
            return Ok(false);
        }
        let turn = self.turn.lock().await;
        if let Some(refutation) = self.evidence().refutation.clone() {
            return Err(Rejection::Wrong(refutation));
        }
        if is_proven() {
            return Ok(false);
        }
        let signs = cases.iter().map(|case| case.signs).collect_vec();
        let started = Instant::now();
        let mut frames = self.evidence().schedule.first_frames(&signs, started);
        if frames.is_empty() {
            let busiest = Signs::busiest(&signs);
            if self.trusts_reference(cases[busiest].input).await {
                drop(turn);
                return self.check_on_gpu(cases[busiest]).await.map(|()| true);
            }
            frames.push(busiest);
        }
        for case in frames.iter().map(|&frame| cases[frame]) {
            let tally = self.check_on_cpu(case.input, case.prediction).await?;
            // A classifier has a result even for a flat frame.
            if tally.has_evidence() && (self.task() != Task::Classify || case.signs.activity > 0.0) {
                tracing::debug!("the plan {} is proven on GPU {gpu}", self.plan);
                self.evidence().proven_gpus.insert(gpu);
            }
        }
        let mut evidence = self.evidence();
        evidence.schedule.record_first(frames.iter().map(|&frame| signs[frame]), started.elapsed(), Instant::now());
        // From here on the reference is the GPU's plain graph, which is far quicker than the CPU.
        if evidence.proven_gpus.contains(&gpu) && self.plan != Plan::Plain {
            evidence.schedule.end_rest();
        }
        Ok(true)
    }

    /// An empty mask says nothing of a GPU, but the scores behind it do.
    async fn trusts_reference(&self, input: &Input) -> bool {
        if let Some(trusts) = self.evidence().trusts_reference {
            return trusts;
        }
        let on_gpu = self.reference(Place::Reference, input).await;
        let on_cpu = self.reference(Place::Cpu, input).await;
        let trusts = match (on_gpu, on_cpu) {
            (Ok(on_gpu), Ok(on_cpu)) => have_same_scores(&on_gpu, &on_cpu),
            _ => false,
        };
        *self.evidence().trusts_reference.insert(trusts)
    }

    async fn sample(&self, cases: &[Case<'_>]) -> Result<(), Rejection> {
        let signs = cases.iter().map(|case| case.signs).collect_vec();
        let started = Instant::now();
        // An extreme frame does not wait for its turn, since it would have gone by.
        let turn = self.turn.try_lock();
        let extreme = self.evidence().schedule.extreme(&signs).filter(|_| self.plan.uses_fp16());
        let due = turn.as_ref().and_then(|_| self.evidence().schedule.sample(cases.len(), started));
        let Some(case) = extreme.or(due).map(|frame| &cases[frame]) else { return Ok(()) };
        match self.plan {
            Plan::Plain => drop(self.check_on_cpu(case.input, case.prediction).await?),
            _ => self.check_on_gpu(case).await?,
        }
        tracing::debug!("a sample of the plan {} took {:.6} s", self.plan, started.elapsed().as_secs_f64());
        self.evidence().schedule.record_sample(case.signs, started.elapsed(), Instant::now());
        Ok(())
    }

    /// Only the CPU can find a frame wrong, since it may be the GPU's reference that is.
    async fn check_on_gpu(&self, case: &Case<'_>) -> Result<(), Rejection> {
        match self.compare(Place::Reference, case.input, case.prediction).await {
            Ok(tally) if !tally.fails_alone(self.task()) => self.record(tally, case.input),
            _ => self.check_on_cpu(case.input, case.prediction).await.map(drop),
        }
    }

    async fn check_on_cpu(&self, input: &Input, prediction: &Prediction) -> Result<Tally, Rejection> {
        let tally = self.compare(Place::Cpu, input, prediction).await.map_err(Rejection::Frame)?;
        self.record(tally, input).map(|()| tally)
    }

    /// Float32 is the last resort, so differences that its scores explain never refuse it, however many they are.
    fn record(&self, tally: Tally, input: &Input) -> Result<(), Rejection> {
        let task = self.task();
        let checked = {
            let checked = &mut self.evidence().checked;
            checked.frames += 1;
            checked.tally += tally;
            *checked
        };
        let cause = if tally.fails_alone(task) {
            format!("in one frame, {}", tally.describe(task))
        } else if self.plan.uses_fp16() && checked.tally.fails_pooled(task) {
            format!("in {} frame(s), {}", checked.frames, checked.tally.describe(task))
        } else {
            return Ok(());
        };
        Err(self.refute(format!("it does not agree with the plain graph: {cause}"), input))
    }

    fn refute(&self, cause: String, input: &Input) -> Rejection {
        Rejection::Wrong(self.evidence().refutation.get_or_insert(Refutation { cause, input: input.clone() }).clone())
    }

    async fn compare(&self, place: Place, input: &Input, prediction: &Prediction) -> Result<Tally> {
        let margin = match self.plan.uses_fp16() {
            _ if self.pipeline.model.members.iter().any(|member| member.is_low_precision) => LOW_PRECISION_MARGIN,
            true => FP16_MARGIN,
            false => FLOAT32_MARGIN,
        };
        let reference = self.reference(place, input).await?;
        Tally::of(self.pipeline.card(), prediction, &reference, margin)
    }

    async fn reference(&self, place: Place, input: &Input) -> Result<Prediction> {
        let target = Target::new(place, &self.pipeline.model, Limit::NONE);
        self.pipeline.predict(target, std::slice::from_ref(input), Wanted::Probabilities).await?.remove(0)
    }

    fn task(&self) -> Task {
        self.pipeline.card().task
    }
}
