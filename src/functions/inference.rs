//! The models that a query may name, and those that this process has loaded.

use super::failure::LoadFailure;
use crate::image::planes::Encoded;
use crate::lake::cells::{boxes, image, mask};
use crate::lake::entries::Model;
use crate::lake::{Snapshot, Store, models};
use crate::model::device::{self, Device};
use crate::model::{Detector, Segmenter, Task, builtin};
use anyhow::{Context, Result};
use arrow::array::ArrayRef;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::Mutex;

/// A long-lived executor keeps this many models. Loading another drops the oldest idle one.
const KEPT_MODELS: usize = 8;

/// The models of one lake version. It travels in plans, so that executors use the client's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Models {
    pub lake_id: String,
    pub device: Device,
    pub by_name: BTreeMap<String, Model>,
}

#[derive(Debug, Clone)]
pub struct Inference {
    pub store: Arc<Store>,
    pub models: Arc<Models>,
}

enum Loaded {
    Segmenter(Segmenter),
    Detector(Detector),
}

impl Inference {
    pub async fn of(snapshot: &Snapshot) -> Result<Self> {
        let (mut by_name, built_in) = (snapshot.current_models().await?, models::built_in()?);
        by_name.insert(built_in.name.clone(), built_in);
        let models = Models { lake_id: snapshot.manifest.lake_id.clone(), device: device::requested(), by_name };
        Ok(Self { store: snapshot.store.clone(), models: Arc::new(models) })
    }

    async fn load(&self, model: &Model) -> Result<Arc<Loaded>> {
        static LOADED: Mutex<Vec<(String, Arc<Loaded>)>> = Mutex::const_new(Vec::new());
        let device = device::satisfying(self.models.device)?;
        let mut loaded = LOADED.lock().await;
        if let Some((_, ready)) = loaded.iter().find(|(hash, _)| *hash == model.hash) {
            return Ok(ready.clone());
        }
        if let Some(idle) =
            loaded.iter().position(|(_, ready)| Arc::strong_count(ready) == 1).filter(|_| loaded.len() >= KEPT_MODELS)
        {
            loaded.remove(idle);
        }
        if model.name != builtin::NAME {
            self.store.expect_lake(&self.models.lake_id).await?;
        }
        let (bundle, signature) = models::fetch(&self.store, model).await?;
        let ready = Arc::new(match bundle.card.task {
            Task::Segment => Loaded::Segmenter(Segmenter::load(&bundle, signature, device)?),
            Task::Detect => Loaded::Detector(Detector::load(&bundle, signature, device)?),
        });
        tracing::debug!("loaded the model '{}', version {}", model.name, model.version);
        loaded.push((model.hash.clone(), ready.clone()));
        Ok(ready)
    }

    pub(super) fn run(&self, model: &Model, images: &ArrayRef) -> Result<ArrayRef> {
        let loaded = tokio::runtime::Handle::current()
            .block_on(self.load(model))
            .with_context(|| LoadFailure(model.name.clone()))?;
        let rows = (0..images.len()).map(|row| image::encoded(images, row)).collect::<Result<Vec<_>>>()?;
        let frames = rows.iter().flatten().copied().collect_vec();
        Ok(match &*loaded {
            Loaded::Segmenter(model) => mask::to_array(&by_row(&rows, model.segment(&frames)?)),
            Loaded::Detector(model) => boxes::to_array(&by_row(&rows, model.detect(&frames)?)),
        })
    }
}

/// Spreads the results over the rows that have a frame.
fn by_row<T>(rows: &[Option<Encoded<'_>>], results: Vec<T>) -> Vec<Option<T>> {
    let mut results = results.into_iter();
    rows.iter().map(|frame| frame.and_then(|_| results.next())).collect()
}
