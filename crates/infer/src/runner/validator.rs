//! Validates a GPU plan's predictions while a job runs.
//!
//! Each GPU's first frames are compared with the CPU's results, until one with something in it agrees. From then on,
//! sampled frames are compared with the reference: the unoptimised float32 graph on a GPU. A *call* is one set of
//! frames that the runner has been given.
//!
//! A plan is one way to run a graph on a GPU: a precision and an execution provider.

use super::agreement::{DiffCounts, FLOAT32_MARGIN, FP16_MARGIN, LOW_PRECISION_MARGIN, have_same_scores};
use super::schedule::{CheckSchedule, FrameStats};
use crate::backend::program::{MemoryLimit, RunFailure};
use crate::backend::{ExecutionMode, Target};
use crate::postprocess::{Prediction, PredictionKind};
use crate::preprocess::input::Input;
use crate::{Pipeline, Plan, Task};
use anyhow::Result;
use framelake_analysis::messages::describe;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

/// The validation of one plan on frames of one size, within one job.
pub struct Validator {
    pipeline: Arc<Pipeline>,
    plan: Plan,
    /// Lets one call at a time check on the CPU, or take a sample that is due.
    check_lock: futures::lock::Mutex<()>,
    state: Mutex<ValidationState>,
}

/// What a validator has found so far.
#[derive(Default)]
struct ValidationState {
    /// The GPUs on which the plan has agreed with the CPU, in a frame with something in it.
    validated_gpus: BTreeSet<usize>,
    /// The first mismatch, after which further checks are of no use.
    mismatch: Option<Mismatch>,
    has_warmed_up: bool,
    /// Whether the GPU's reference has given the CPU's scores for a frame, once that has been tried.
    trusts_reference: Option<bool>,
    schedule: CheckSchedule,
    checked: CheckTotals,
}

/// The number of checked frames, and the sum of their differences.
#[derive(Clone, Copy, Default)]
pub struct CheckTotals {
    pub frames: u64,
    pub diff: DiffCounts,
}

/// A frame on which the plan's result differs from the CPU's beyond the tolerance.
#[derive(Clone)]
pub struct Mismatch {
    pub cause: String,
    /// The input that the plan has got wrong.
    pub input: Input,
}

/// Why a call's predictions cannot be used.
pub enum Rejection {
    /// The CPU fails on the frame too, so the plan is not at fault.
    Frame(anyhow::Error),
    /// The plan does not run.
    RunFailed(String),
    /// The plan runs, and its result is wrong.
    Mismatch(Mismatch),
}

/// One frame of a call, with the plan's prediction for it.
struct FrameResult<'a> {
    input: &'a Input,
    prediction: &'a Prediction,
    stats: FrameStats,
}

impl Validator {
    pub fn new(pipeline: Arc<Pipeline>, plan: Plan) -> Self {
        Self { pipeline, plan, check_lock: Default::default(), state: Mutex::default() }
    }

    /// Whether the plan has agreed with the CPU on every GPU.
    pub fn is_validated(&self) -> bool {
        self.state().validated_gpus.len() == self.pipeline.backend.gpu_count()
    }

    pub fn checked(&self) -> CheckTotals {
        self.state().checked
    }

    /// On the first call, runs the reference once. Its slow start then overlaps with the plan's, and delays no sample.
    pub async fn warm_up(&self, input: &Input) {
        if self.plan != Plan::Plain && !std::mem::replace(&mut self.state().has_warmed_up, true) {
            drop(self.reference(ExecutionMode::Reference, input).await);
        }
    }

    /// Returns a call's predictions, after whichever checks are due.
    pub async fn verify(
        &self,
        inputs: &[Input],
        results: Vec<Result<Prediction>>,
    ) -> Result<Vec<Prediction>, Rejection> {
        let mut predictions = Vec::new();
        for (input, result) in inputs.iter().zip(results) {
            predictions.push(self.attribute_failure(input, result).await?);
        }
        let frame_results = inputs.iter().zip(&predictions);
        let frame_results = frame_results.map(|(input, prediction)| FrameResult {
            input,
            prediction,
            stats: FrameStats::of(prediction, input.input_stats()),
        });
        let frame_results = frame_results.collect_vec();
        let mut has_checked = false;
        for gpu in inputs.iter().flat_map(Input::gpus).unique() {
            let own =
                frame_results.iter().filter(|frame_result| frame_result.input.gpus().contains(&gpu)).collect_vec();
            has_checked |= self.validate_on_gpu(gpu, &own).await?;
        }
        if !has_checked {
            self.sample(&frame_results).await?;
        }
        Ok(predictions)
    }

    /// Checks one input's result on the CPU, whatever is due.
    pub async fn confirm(&self, input: &Input, result: Result<Prediction>) -> Result<(), Rejection> {
        let prediction = self.attribute_failure(input, result).await?;
        self.check_on_cpu(input, &prediction).await.map(drop)
    }

    fn state(&self) -> MutexGuard<'_, ValidationState> {
        self.state.lock().expect("nothing panics under this lock")
    }

    /// Passes a prediction on. If the frame has failed, runs it on the CPU to tell whether the frame or the plan is at
    /// fault.
    async fn attribute_failure(&self, input: &Input, result: Result<Prediction>) -> Result<Prediction, Rejection> {
        let Err(error) = result else { return result.map_err(Rejection::Frame) };
        Err(match self.reference(ExecutionMode::Cpu, input).await {
            Err(error) => Rejection::Frame(error),
            Ok(_) if error.is::<RunFailure>() => Rejection::RunFailed(describe(&error)),
            Ok(_) => self.record_mismatch(format!("{}, but not on the CPU", describe(&error)), input),
        })
    }

    /// Until the plan is validated on this GPU, checks some of the frames that ran there. Returns whether it checked
    /// any.
    async fn validate_on_gpu(&self, gpu: usize, frame_results: &[&FrameResult<'_>]) -> Result<bool, Rejection> {
        let is_validated = || self.state().validated_gpus.contains(&gpu);
        if is_validated() {
            return Ok(false);
        }
        let check_guard = self.check_lock.lock().await;
        if let Some(mismatch) = self.state().mismatch.clone() {
            return Err(Rejection::Mismatch(mismatch));
        }
        if is_validated() {
            return Ok(false);
        }
        let stats = frame_results.iter().map(|frame_result| frame_result.stats).collect_vec();
        let started = Instant::now();
        let mut frames = self.state().schedule.first_frames(&stats, started);
        if frames.is_empty() {
            let busiest = FrameStats::busiest(&stats);
            if self.trusts_reference(frame_results[busiest].input).await {
                drop(check_guard);
                return self.check_on_gpu(frame_results[busiest]).await.map(|()| true);
            }
            frames.push(busiest);
        }
        for frame_result in frames.iter().map(|&frame| frame_results[frame]) {
            let diff = self.check_on_cpu(frame_result.input, frame_result.prediction).await?;
            // A classifier has a result even for a flat frame.
            if diff.has_matches() && (self.task() != Task::Classify || frame_result.stats.activity > 0.0) {
                tracing::debug!("the plan {} is proven on GPU {gpu}", self.plan);
                self.state().validated_gpus.insert(gpu);
            }
        }
        let mut state = self.state();
        state.schedule.record_first(frames.iter().map(|&frame| stats[frame]), started.elapsed(), Instant::now());
        // Samples are compared on the GPU, which is far quicker than the CPU, so the CPU check's long pause is not
        // needed.
        if state.validated_gpus.contains(&gpu) && self.plan != Plan::Plain {
            state.schedule.end_pause();
        }
        Ok(true)
    }

    /// Whether the GPU's reference gives the CPU's scores. Equal empty masks say nothing about a GPU, but equal scores
    /// do.
    async fn trusts_reference(&self, input: &Input) -> bool {
        if let Some(trusts) = self.state().trusts_reference {
            return trusts;
        }
        let on_gpu = self.reference(ExecutionMode::Reference, input).await;
        let on_cpu = self.reference(ExecutionMode::Cpu, input).await;
        let trusts = match (on_gpu, on_cpu) {
            (Ok(on_gpu), Ok(on_cpu)) => have_same_scores(&on_gpu, &on_cpu),
            _ => false,
        };
        *self.state().trusts_reference.insert(trusts)
    }

    /// Checks one frame of a call, if a sample is due or the frame is an outlier.
    async fn sample(&self, frame_results: &[FrameResult<'_>]) -> Result<(), Rejection> {
        let stats = frame_results.iter().map(|frame_result| frame_result.stats).collect_vec();
        let started = Instant::now();
        // An outlier is checked even if another call holds the lock, since it will not come again.
        let check_guard = self.check_lock.try_lock();
        let extreme = self.state().schedule.extreme(&stats).filter(|_| self.plan.uses_fp16());
        let due = check_guard.as_ref().and_then(|_| self.state().schedule.sample(frame_results.len(), started));
        let Some(frame_result) = extreme.or(due).map(|frame| &frame_results[frame]) else { return Ok(()) };
        match self.plan {
            Plan::Plain => drop(self.check_on_cpu(frame_result.input, frame_result.prediction).await?),
            _ => self.check_on_gpu(frame_result).await?,
        }
        tracing::debug!("a sample of the plan {} took {:.6} s", self.plan, started.elapsed().as_secs_f64());
        self.state().schedule.record_sample(frame_result.stats, started.elapsed(), Instant::now());
        Ok(())
    }

    /// Compares a frame with the GPU's reference. A difference goes to the CPU to decide, since the reference may be at
    /// fault.
    async fn check_on_gpu(&self, frame_result: &FrameResult<'_>) -> Result<(), Rejection> {
        match self.compare(ExecutionMode::Reference, frame_result.input, frame_result.prediction).await {
            Ok(diff) if !diff.fails_alone(self.task()) => self.record(diff, frame_result.input),
            _ => self.check_on_cpu(frame_result.input, frame_result.prediction).await.map(drop),
        }
    }

    /// Compares a prediction with the CPU's, and rejects the plan if they differ too much.
    async fn check_on_cpu(&self, input: &Input, prediction: &Prediction) -> Result<DiffCounts, Rejection> {
        let diff = self.compare(ExecutionMode::Cpu, input, prediction).await.map_err(Rejection::Frame)?;
        self.record(diff, input).map(|()| diff)
    }

    /// Adds a frame's differences to the totals, and rejects the plan if they are too many. Float32 is the last
    /// fallback, so differences that its scores explain never reject it.
    fn record(&self, diff: DiffCounts, input: &Input) -> Result<(), Rejection> {
        let task = self.task();
        let checked = {
            let checked = &mut self.state().checked;
            checked.frames += 1;
            checked.diff += diff;
            *checked
        };
        let cause = if diff.fails_alone(task) {
            format!("in one frame, {}", diff.describe(task))
        } else if self.plan.uses_fp16() && checked.diff.fails_pooled(task) {
            format!("in {} frame(s), {}", checked.frames, checked.diff.describe(task))
        } else {
            return Ok(());
        };
        Err(self.record_mismatch(format!("it does not agree with the plain graph: {cause}"), input))
    }

    /// Records a mismatch, unless there is an earlier one, and returns the rejection for the first.
    fn record_mismatch(&self, cause: String, input: &Input) -> Rejection {
        Rejection::Mismatch(self.state().mismatch.get_or_insert(Mismatch { cause, input: input.clone() }).clone())
    }

    /// The differences between a prediction and the one that `mode` gives, with the margin for the plan's precision.
    async fn compare(&self, mode: ExecutionMode, input: &Input, prediction: &Prediction) -> Result<DiffCounts> {
        let margin = match self.plan.uses_fp16() {
            _ if self.pipeline.model.members.iter().any(|member| member.is_low_precision) => LOW_PRECISION_MARGIN,
            true => FP16_MARGIN,
            false => FLOAT32_MARGIN,
        };
        let reference = self.reference(mode, input).await?;
        DiffCounts::of(self.pipeline.card(), prediction, &reference, margin)
    }

    /// The prediction that `mode` gives for an input. A segmenter's is its probabilities.
    async fn reference(&self, mode: ExecutionMode, input: &Input) -> Result<Prediction> {
        let target = Target::new(mode, &self.pipeline.model, MemoryLimit::NONE);
        self.pipeline.predict(target, std::slice::from_ref(input), PredictionKind::Probabilities).await?.remove(0)
    }

    fn task(&self) -> Task {
        self.pipeline.card().task
    }
}
