//! Checks a plan's predictions: first against the CPU, and then by samples against the plain graph.

use super::agreement::{FLOAT32_MARGIN, FP16_MARGIN, Tally};
use super::schedule::{Schedule, Signs};
use crate::backend::program::{Limit, RunFailure};
use crate::backend::{Place, Target};
use crate::postprocess::{Prediction, Wanted};
use crate::preprocess::input::Input;
use crate::{Pipeline, Plan, Task};
use anyhow::Result;
use framelake_analysis::words::describe;
use itertools::Itertools;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

/// The evidence for one plan on frames of one size, within one job.
pub struct Proof {
    pipeline: Arc<Pipeline>,
    plan: Plan,
    /// It has agreed with the CPU on a frame with something in it.
    is_proven: AtomicBool,
    /// How a check has found it wrong. Further ones are then of no use.
    refutation: OnceLock<String>,
    has_warmed_up: AtomicBool,
    /// Until the plan is proven, calls wait here for the one that is being checked.
    proving: futures::lock::Mutex<()>,
    schedule: Mutex<Schedule>,
    checked: Mutex<Checked>,
}

#[derive(Clone, Copy, Default)]
pub struct Checked {
    pub frames: u64,
    pub tally: Tally,
}

/// Why a call's predictions cannot be used.
pub enum Rejection {
    /// The CPU fails on the frame too, so it is no fault of the plan's.
    Frame(anyhow::Error),
    /// The plan does not run.
    Broken(String),
    /// The plan runs, and its results are wrong.
    Wrong(String),
}

impl Proof {
    pub fn new(pipeline: Arc<Pipeline>, plan: Plan) -> Self {
        Self {
            pipeline,
            plan,
            is_proven: false.into(),
            refutation: OnceLock::new(),
            has_warmed_up: false.into(),
            proving: Default::default(),
            schedule: Mutex::default(),
            checked: Mutex::default(),
        }
    }

    pub fn is_proven(&self) -> bool {
        self.is_proven.load(Ordering::Relaxed)
    }

    pub fn checked(&self) -> Checked {
        *self.checked.lock().expect("nothing panics under this lock")
    }

    /// On the first call, has the reference plan its graph while the plan does, so that no sample waits for that.
    pub async fn warm_up(&self, input: &Input) {
        if self.plan != Plan::Plain && !self.has_warmed_up.swap(true, Ordering::Relaxed) {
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
            match result {
                Ok(prediction) => predictions.push(prediction),
                Err(error) => return Err(self.blame(input, error).await),
            }
        }
        let signs = predictions.iter().zip(inputs).map(|(own, input)| Signs::of(own, input.appearance())).collect_vec();
        if !self.is_proven() {
            let _turn = self.proving.lock().await;
            if !self.is_proven() {
                return self.prove(inputs, &predictions, &signs).await.map(|()| predictions);
            }
        }
        let started = Instant::now();
        // Samples are taken one at a time. An extreme frame does not wait for that, since it would have gone by.
        let turn = self.proving.try_lock();
        let picked = {
            let schedule = self.schedule();
            let extreme = schedule.extreme(&signs).filter(|_| self.plan.uses_fp16());
            extreme.or(turn.as_ref().and_then(|_| schedule.sample(inputs.len(), started)))
        };
        if let Some(frame) = picked {
            self.sample(&inputs[frame], &predictions[frame]).await?;
            tracing::debug!("a sample of the plan {} took {:.6} s", self.plan, started.elapsed().as_secs_f64());
            self.schedule().record([signs[frame]], started.elapsed(), Instant::now());
        }
        Ok(predictions)
    }

    fn schedule(&self) -> MutexGuard<'_, Schedule> {
        self.schedule.lock().expect("nothing panics under this lock")
    }

    /// Finds whose fault it is that a frame has failed.
    async fn blame(&self, input: &Input, error: anyhow::Error) -> Rejection {
        match self.reference(Place::Cpu, input).await {
            Err(error) => Rejection::Frame(error),
            Ok(_) if error.is::<RunFailure>() => Rejection::Broken(describe(&error)),
            Ok(_) => Rejection::Wrong(format!("{}, but not on the CPU", describe(&error))),
        }
    }

    async fn prove(&self, inputs: &[Input], predictions: &[Prediction], signs: &[Signs]) -> Result<(), Rejection> {
        if let Some(cause) = self.refutation.get() {
            return Err(Rejection::Wrong(cause.clone()));
        }
        let started = Instant::now();
        let frames = self.schedule().first_frames(signs, started);
        let mut has_evidence = false;
        for &frame in &frames {
            let tally =
                self.compare(Place::Cpu, &inputs[frame], &predictions[frame]).await.map_err(Rejection::Frame)?;
            self.record(tally)?;
            // A classifier has a result even for a flat frame.
            has_evidence |= tally.has_evidence() && (self.task() != Task::Classify || signs[frame].activity > 0.0);
        }
        if !frames.is_empty() {
            self.schedule().record(frames.iter().map(|&frame| signs[frame]), started.elapsed(), Instant::now());
        }
        // From here on the reference is the GPU's plain graph, which is far quicker than the CPU.
        if has_evidence && self.plan != Plan::Plain {
            self.schedule().end_rest();
        }
        self.is_proven.store(has_evidence, Ordering::Relaxed);
        Ok(())
    }

    /// Only the CPU can find a frame wrong, since it may be the GPU's reference that is.
    async fn sample(&self, input: &Input, prediction: &Prediction) -> Result<(), Rejection> {
        if self.plan != Plan::Plain
            && let Ok(tally) = self.compare(Place::Reference, input, prediction).await
            && !tally.fails_alone(self.task())
        {
            return self.record(tally);
        }
        self.record(self.compare(Place::Cpu, input, prediction).await.map_err(Rejection::Frame)?)
    }

    /// Float32 is the last resort, so differences that its scores explain never refuse it, however many they are.
    fn record(&self, tally: Tally) -> Result<(), Rejection> {
        let task = self.task();
        let mut checked = self.checked.lock().expect("nothing panics under this lock");
        checked.frames += 1;
        checked.tally += tally;
        let cause = if tally.fails_alone(task) {
            format!("in one frame, {}", tally.describe(task))
        } else if self.plan.uses_fp16() && checked.tally.fails_pooled(task) {
            format!("in {} frame(s), {}", checked.frames, checked.tally.describe(task))
        } else {
            return Ok(());
        };
        let cause = self.refutation.get_or_init(|| format!("it does not agree with the plain graph: {cause}"));
        Err(Rejection::Wrong(cause.clone()))
    }

    async fn compare(&self, place: Place, input: &Input, prediction: &Prediction) -> Result<Tally> {
        let margin = if self.plan.uses_fp16() || self.is_low_precision() { FP16_MARGIN } else { FLOAT32_MARGIN };
        Tally::of(self.pipeline.card(), prediction, &self.reference(place, input).await?, margin)
    }

    async fn reference(&self, place: Place, input: &Input) -> Result<Prediction> {
        let target = Target::new(place, &self.pipeline.model, Limit::NONE);
        self.pipeline.predict(target, std::slice::from_ref(input), Wanted::Probabilities).await?.remove(0)
    }

    fn task(&self) -> Task {
        self.pipeline.card().task
    }

    fn is_low_precision(&self) -> bool {
        self.pipeline.model.members.iter().any(|member| member.is_low_precision)
    }
}
