//! The models that a query may name, and running them on Arrow's columns.
//!
//! A job is one query or label run. A plan is a way to run a model on a GPU, such as in half precision, and a runner
//! checks a plan's results for one job. A stack is several frames that a model takes as one input.

use super::failure::LoadFailure;
use super::predict;
use crate::model::{self, ModelRuntime, builtin};
use anyhow::{Context, Result};
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use framelake_infer::device::Device;
use framelake_infer::{Background, Frame, Input, Pipeline, Plan, Prediction, PredictionKind, Runner, Task, Workload};
use framelake_lake::cells::classification::Classification;
use framelake_lake::cells::{boxes, image, mask};
use framelake_lake::entries::Model;
use framelake_lake::pixels::FrameReader;
use framelake_lake::{Manifest, Snapshot, Store, rows};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

/// The plans that models may still use, by their hashes. One that is not listed may use any.
pub type PlansLeft = BTreeMap<String, Vec<Plan>>;

/// The models of one lake version, for one job. They travel in query plans, so that executors use the client's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Models {
    pub lake_id: String,
    pub lake_version: i64,
    pub device: Device,
    pub by_name: BTreeMap<String, Model>,
    /// The job's id. Each job checks its plans anew, on its own frames.
    pub job_id: String,
    pub workload: Workload,
    pub plans_left: PlansLeft,
}

/// Loads and runs one job's models in this process.
#[derive(Debug, Clone)]
pub struct Inference {
    runtime: Arc<ModelRuntime>,
    store: Arc<Store>,
    pub models: Arc<Models>,
    /// The job's version of the lake, opened when the first stack is read.
    snapshot: Arc<OnceCell<Arc<Snapshot>>>,
}

impl Inference {
    pub fn new(runtime: Arc<ModelRuntime>, store: Arc<Store>, models: Arc<Models>) -> Self {
        Self { runtime, store, models, snapshot: Arc::default() }
    }

    /// Starts a new job with the snapshot's current models and the built-in one.
    pub async fn of(runtime: Arc<ModelRuntime>, snapshot: &Snapshot) -> Result<Self> {
        let mut by_name = snapshot.current_models().await?;
        by_name.insert(builtin::NAME.into(), model::built_in()?);
        let models = Models {
            lake_id: snapshot.manifest.lake_id.clone(),
            lake_version: snapshot.manifest.version,
            device: runtime.device.requested(),
            by_name,
            job_id: uuid::Uuid::new_v4().to_string(),
            workload: Workload { frames: vec![], as_if_for: runtime.first_plan },
            plans_left: PlansLeft::new(),
        };
        Ok(Self::new(runtime, snapshot.store.clone(), Arc::new(models)))
    }

    /// This job's runner of a model, which is loaded unless the cache has it.
    async fn runner(&self, model: &Model) -> Result<Arc<Runner>> {
        let Models { lake_id, device, job_id, workload, plans_left, .. } = &*self.models;
        self.runtime.device.start_as(*device)?;
        let load = async || {
            if model.name != builtin::NAME {
                self.store.expect_lake(lake_id).await?;
            }
            let (bundle, signatures) = model::fetch(&self.store, model).await?;
            let pipeline = Pipeline::load(&self.runtime.device, &bundle, &signatures)?;
            tracing::debug!("loaded the model '{}', version {}", model.name, model.version);
            Ok(pipeline)
        };
        let start = |pipeline| Runner::new(pipeline, workload.clone(), plans_left.get(&model.hash).map(Vec::as_slice));
        self.runtime.cache.runner(&model.hash, job_id, load, start).await
    }

    /// The runner of each model that this job has run in this process, with the model's hash.
    pub async fn runners(&self) -> Vec<(String, Arc<Runner>)> {
        self.runtime.cache.runners_of_job(&self.models.job_id).await
    }

    /// Runs a model on each row. `arguments` are the images with any backgrounds, or for a model that takes a stack,
    /// the videos and the frames.
    pub(super) fn run(&self, task: Task, model: &Model, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let runner = Handle::current().block_on(self.runner(model)).with_context(|| LoadFailure(model.name.clone()))?;
        let predictions = match arguments {
            [videos, frames] if runner.pipeline().card().stack.is_some() => {
                self.predict_stacks(&runner, videos, frames)?
            }
            _ => predict::for_inputs(&runner, inputs(&arguments[0], arguments.get(1))?, PredictionKind::Mask)?,
        };
        let predictions = predictions.into_iter();
        let card = runner.pipeline().card();
        match task {
            Task::Segment if card.task == Task::Detect => {
                let instances = |(row, found): (usize, Option<Prediction>)| {
                    let both = found.zip(image::encoded(&arguments[0], row)?);
                    both.map_or(Ok(None), |(found, (shape, _))| found.into_instances(card, shape))
                };
                Ok(mask::to_array(&predictions.enumerate().map(instances).collect::<Result<Vec<_>>>()?))
            }
            Task::Segment => Ok(mask::to_array(&predictions.map(|found| found?.into_mask()).collect_vec())),
            Task::Detect => Ok(boxes::to_array(&predictions.map(|found| found?.into_boxes()).collect_vec())),
            Task::Classify => rows::to_structs(
                predictions.map(|found| Some(Classification::new(&card.classes, &found?.into_classes()?))).collect(),
            ),
        }
    }

    fn predict_stacks(&self, runner: &Runner, videos: &ArrayRef, frames: &ArrayRef) -> Result<Vec<Option<Prediction>>> {
        let open = async || {
            self.store.expect_lake(&self.models.lake_id).await?;
            let manifest =
                Manifest::read(&self.store, self.models.lake_version).await?.context("the lake's version is gone")?;
            anyhow::Ok(Snapshot::new(self.store.clone(), manifest))
        };
        let snapshot = Handle::current().block_on(self.snapshot.get_or_try_init(open))?;
        let frame_ids = videos
            .as_string::<i32>()
            .iter()
            .zip(frames.as_primitive::<Int64Type>())
            .map(|(video, frame)| video.zip(frame));
        let reader = &mut FrameReader::new(snapshot);
        predict::for_frames(runner, reader, &frame_ids.collect_vec(), &Background::default(), PredictionKind::Mask)
    }
}

/// An input for each image that is not NULL. Consecutive rows with one background share it.
fn inputs(images: &ArrayRef, backgrounds: Option<&ArrayRef>) -> Result<Vec<Option<Input>>> {
    let mut last_cell = None;
    let mut background = Background::default();
    let input = |row: usize| {
        let cell = backgrounds.map_or(Ok(None), |backgrounds| image::encoded_bytes(backgrounds, row))?;
        // Borrowed cells of one background have the same address, which spares comparing their bytes.
        let address = |cell: &Option<Frame>| cell.as_ref().map(|(_, bytes)| bytes.as_ptr_range());
        if address(&cell) != address(&last_cell) && cell != last_cell {
            background = cell.clone().into();
            last_cell = cell;
        }
        Ok(image::encoded_bytes(images, row)?.map(|frame| Input::from(frame).with_background(background.clone())))
    };
    (0..images.len()).map(input).collect()
}
