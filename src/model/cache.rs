//! The models that a session has loaded, and each job's runner of them. All tasks of a job share its runners.
//!
//! A job is one query or label run. Its runner holds the state of the checks on a GPU's results, so a model that is in
//! use must never be evicted. That rules out a general cache library.

use anyhow::Result;
use framelake_infer::{Pipeline, Runner};
use std::sync::Arc;
use tokio::sync::Mutex;

/// A long-lived executor keeps this many models. Loading another evicts the oldest idle one.
const MAX_MODELS: usize = 8;
/// Each model keeps the runners of this many jobs, and evicts the least recently used.
const MAX_JOBS: usize = 64;

/// The loaded models, oldest first.
#[derive(Default)]
pub struct ModelCache(Mutex<Vec<LoadedModel>>);

/// A model's pipeline, which all jobs share, and their runners of it.
struct LoadedModel {
    hash: String,
    pipeline: Arc<Pipeline>,
    /// Each runner with its job's id. The most recently used comes last.
    runners: Vec<(String, Arc<Runner>)>,
}

impl LoadedModel {
    /// Whether nothing outside the cache holds one of the model's runners.
    fn is_idle(&self) -> bool {
        self.runners.iter().all(|(_, runner)| Arc::strong_count(runner) == 1)
    }
}

impl ModelCache {
    /// A job's runner of the model with this hash. `load` makes the model and `start` the runner, if there is none yet.
    pub async fn runner(
        &self,
        hash: &str,
        job_id: &str,
        load: impl AsyncFnOnce() -> Result<Arc<Pipeline>>,
        start: impl FnOnce(Arc<Pipeline>) -> Runner,
    ) -> Result<Arc<Runner>> {
        let mut models = self.0.lock().await;
        if !models.iter().any(|model| model.hash == hash) {
            if models.len() >= MAX_MODELS
                && let Some(idle) = models.iter().position(LoadedModel::is_idle)
            {
                models.remove(idle);
            }
            let pipeline = load().await?;
            models.push(LoadedModel { hash: hash.into(), pipeline, runners: vec![] });
        }
        let model = models.iter_mut().find(|model| model.hash == hash).expect("the model is loaded");
        let runner = match model.runners.iter().position(|(id, _)| id == job_id) {
            Some(position) => model.runners.remove(position).1,
            None => Arc::new(start(model.pipeline.clone())),
        };
        if model.runners.len() == MAX_JOBS {
            model.runners.remove(0);
        }
        model.runners.push((job_id.into(), runner.clone()));
        Ok(runner)
    }

    /// Each of a job's runners, with its model's hash.
    pub async fn runners_of_job(&self, job_id: &str) -> Vec<(String, Arc<Runner>)> {
        let own = |model: &LoadedModel| {
            let (_, runner) = model.runners.iter().find(|(id, _)| id == job_id)?;
            Some((model.hash.clone(), runner.clone()))
        };
        self.0.lock().await.iter().filter_map(own).collect()
    }
}
