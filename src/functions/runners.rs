//! The models that this process has loaded, and each job's runner of them. All tasks of a job share its runners.

use anyhow::Result;
use framelake_infer::{Pipeline, Runner};
use std::sync::Arc;
use tokio::sync::Mutex;

/// A long-lived executor keeps this many models. Loading another drops the oldest idle one.
const KEPT_MODELS: usize = 8;
/// It keeps the runners of this many jobs for each, and drops the one that has been idle for longest.
const KEPT_JOBS: usize = 64;

struct Loaded {
    hash: String,
    pipeline: Arc<Pipeline>,
    /// Each with its job's id. The most recently used comes last.
    runners: Vec<(String, Arc<Runner>)>,
}

static LOADED: Mutex<Vec<Loaded>> = Mutex::const_new(Vec::new());

/// A job's runner of the model with this hash. `load` and `start` make the model and the runner if there is none yet.
pub async fn get(
    hash: &str,
    job_id: &str,
    load: impl AsyncFnOnce() -> Result<Arc<Pipeline>>,
    start: impl FnOnce(Arc<Pipeline>) -> Runner,
) -> Result<Arc<Runner>> {
    let mut all = LOADED.lock().await;
    if !all.iter().any(|loaded| loaded.hash == hash) {
        let is_idle = |loaded: &Loaded| loaded.runners.iter().all(|(_, runner)| Arc::strong_count(runner) == 1);
        if let Some(idle) = all.iter().position(is_idle).filter(|_| all.len() >= KEPT_MODELS) {
            all.remove(idle);
        }
        all.push(Loaded { hash: hash.into(), pipeline: load().await?, runners: vec![] });
    }
    let Loaded { pipeline, runners, .. } = all.iter_mut().find(|loaded| loaded.hash == hash).expect("it is loaded");
    let runner = match runners.iter().position(|(id, _)| id == job_id) {
        Some(position) => runners.remove(position).1,
        None => Arc::new(start(pipeline.clone())),
    };
    if runners.len() == KEPT_JOBS {
        runners.remove(0);
    }
    runners.push((job_id.into(), runner.clone()));
    Ok(runner)
}

/// Each of a job's runners, with its model's hash.
pub async fn of_job(job_id: &str) -> Vec<(String, Arc<Runner>)> {
    let own = |loaded: &Loaded| {
        let (_, runner) = loaded.runners.iter().find(|(id, _)| id == job_id)?;
        Some((loaded.hash.clone(), runner.clone()))
    };
    LOADED.lock().await.iter().filter_map(own).collect()
}
