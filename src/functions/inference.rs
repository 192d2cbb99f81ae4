//! The models that a query may name, and those that this process has loaded.

use super::failure::LoadFailure;
use super::volumes;
use crate::model::{self, builtin};
use anyhow::{Context, Result};
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use framelake_analysis::image::planes::{self, Encoded};
use framelake_infer::device::{self, Device};
use framelake_infer::{Ensemble, Segmenter, Task, Volume};
use framelake_lake::cells::verdict::Verdict;
use framelake_lake::cells::{boxes, image, mask};
use framelake_lake::entries::Model;
use framelake_lake::pixels::Reader;
use framelake_lake::{Manifest, Snapshot, Store, rows};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, OnceCell};

/// A long-lived executor keeps this many models. Loading another drops the oldest idle one.
const KEPT_MODELS: usize = 8;

/// The models of one lake version. It travels in plans, so that executors use the client's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Models {
    pub lake_id: String,
    pub lake_version: i64,
    pub device: Device,
    pub by_name: BTreeMap<String, Model>,
}

#[derive(Debug, Clone)]
pub struct Inference {
    store: Arc<Store>,
    pub models: Arc<Models>,
    /// That version of the lake, once a stack has been read from it.
    snapshot: Arc<OnceCell<Arc<Snapshot>>>,
}

enum Loaded {
    Direct(Box<Segmenter>),
    Steps(Box<Ensemble>),
}

impl Inference {
    pub fn new(store: Arc<Store>, models: Arc<Models>) -> Self {
        Self { store, models, snapshot: Arc::default() }
    }

    pub async fn of(snapshot: &Snapshot) -> Result<Self> {
        let (mut by_name, built_in) = (snapshot.current_models().await?, model::built_in()?);
        by_name.insert(built_in.name.clone(), built_in);
        let (lake_id, lake_version) = (snapshot.manifest.lake_id.clone(), snapshot.manifest.version);
        Ok(Self::new(
            snapshot.store.clone(),
            Arc::new(Models { lake_id, lake_version, device: device::requested(), by_name }),
        ))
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
        let (bundle, signatures) = model::fetch(&self.store, model).await?;
        let ready = Arc::new(match signatures[..] {
            [only] if bundle.card.is_direct() && !only.is_coarse => {
                Loaded::Direct(Segmenter::load(&bundle, only, device)?.into())
            }
            _ => Loaded::Steps(Ensemble::load(&bundle, &signatures, device)?.into()),
        });
        tracing::debug!("loaded the model '{}', version {}", model.name, model.version);
        loaded.push((model.hash.clone(), ready.clone()));
        Ok(ready)
    }

    /// `arguments` are the images, or for a model that takes a stack, the videos and the frames.
    pub(super) fn run(&self, model: &Model, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let loaded = Handle::current().block_on(self.load(model)).with_context(|| LoadFailure(model.name.clone()))?;
        let ensemble = match &*loaded {
            Loaded::Steps(ensemble) => ensemble,
            Loaded::Direct(segmenter) => {
                let rows = encoded(&arguments[0])?;
                let mut masks = segmenter.segment(&rows.iter().flatten().copied().collect_vec())?.into_iter();
                return Ok(mask::to_array(&rows.iter().map(|frame| frame.and_then(|_| masks.next())).collect_vec()));
            }
        };
        match ensemble.card.task {
            Task::Segment => Ok(mask::to_array(&self.map(ensemble, arguments, |volume| ensemble.segment(volume))?)),
            Task::Detect => Ok(boxes::to_array(&self.map(ensemble, arguments, |volume| ensemble.detect(volume))?)),
            Task::Classify => {
                let verdict = |volume: &Volume| Ok(Verdict::new(&ensemble.card.classes, &ensemble.classify(volume)?));
                rows::to_structs(self.map(ensemble, arguments, verdict)?)
            }
        }
    }

    fn map<T: Send>(
        &self,
        ensemble: &Ensemble,
        arguments: &[ArrayRef],
        run: impl Fn(&Volume) -> Result<T> + Sync,
    ) -> Result<Vec<Option<T>>> {
        let [videos, frames] = arguments else {
            let one = |(shape, data): Encoded<'_>| run(&ensemble.open([planes::decode(shape, data)])?);
            return encoded(&arguments[0])?
                .into_par_iter()
                .with_max_len(1)
                .map(|frame| frame.map(one).transpose())
                .collect();
        };
        let open = async || {
            self.store.expect_lake(&self.models.lake_id).await?;
            let manifest =
                Manifest::read(&self.store, self.models.lake_version).await?.context("the lake's version is gone")?;
            anyhow::Ok(Snapshot::new(self.store.clone(), manifest))
        };
        let snapshot = Handle::current().block_on(self.snapshot.get_or_try_init(open))?;
        let places = videos
            .as_string::<i32>()
            .iter()
            .zip(frames.as_primitive::<Int64Type>())
            .map(|(video, frame)| video.zip(frame));
        volumes::map(ensemble, &mut Reader::new(snapshot), &places.collect_vec(), run)
    }
}

fn encoded(images: &ArrayRef) -> Result<Vec<Option<Encoded<'_>>>> {
    (0..images.len()).map(|row| image::encoded(images, row)).collect()
}
