//! `segment(model, image)`, and the models that this process has loaded.

use super::description::{Description, Kind};
use super::failure::{LoadFailure, to_datafusion};
use crate::lake::cells::{image, mask};
use crate::lake::entries::Model;
use crate::lake::{Snapshot, Store, models};
use crate::model::device::{self, Device};
use crate::model::{Segmenter, builtin};
use anyhow::{Context, Result};
use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};
use tokio::sync::Mutex;

pub static DESCRIPTION: Description = Description {
    name: "segment",
    revision: 1,
    parameters: &[("model", Kind::Text), ("image", Kind::Image)],
    about: "The mask that the newest version of a model gives for the image. The name must be written in quotes.\n\n\
        `label` runs the model once for each frame. A query runs it once for each call written in it, so call it once,\n\
        in a CTE, and use the result by name. Put filters inside that CTE, to keep other frames from the model. `ORDER BY`\n\
        with `LIMIT` spares them only from a CTE before it. An embedded query reports how many frames it ran.",
    example: "WITH found AS (SELECT frame, segment('builtin/fragments', image) AS m FROM frames WHERE frame < 10)\n\
        SELECT frame, mask_area(m), mask_to_rle(m, 'rows') FROM found WHERE mask_area(m) > 0",
};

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
pub struct Segment {
    pub store: Arc<Store>,
    pub models: Arc<Models>,
}

impl Segment {
    pub async fn of(snapshot: &Snapshot) -> Result<Self> {
        let (mut by_name, built_in) = (snapshot.current_models().await?, models::built_in()?);
        by_name.insert(built_in.name.clone(), built_in);
        let models = Models { lake_id: snapshot.manifest.lake_id.clone(), device: device::requested(), by_name };
        Ok(Self { store: snapshot.store.clone(), models: Arc::new(models) })
    }

    /// The model that a call's first argument names, if it is a literal.
    pub fn model(&self, argument: Option<&ScalarValue>) -> datafusion::error::Result<&Model> {
        let name = argument.and_then(|value| value.try_as_str()?);
        let name =
            name.ok_or_else(|| plan_datafusion_err!("argument 1 of segment must be a model's name in single quotes"))?;
        self.models.by_name.get(name).ok_or_else(|| {
            let names = self.models.by_name.keys().join(", ");
            plan_datafusion_err!(
                "the lake has no model '{name}': add it with `framelake model add`, or use one of: {names}"
            )
        })
    }

    async fn load(&self, model: &Model) -> Result<Arc<Segmenter>> {
        static LOADED: Mutex<Vec<(String, Arc<Segmenter>)>> = Mutex::const_new(Vec::new());
        let device = device::satisfying(self.models.device)?;
        let mut loaded = LOADED.lock().await;
        if let Some((_, segmenter)) = loaded.iter().find(|(hash, _)| *hash == model.hash) {
            return Ok(segmenter.clone());
        }
        if let Some(idle) = loaded
            .iter()
            .position(|(_, segmenter)| Arc::strong_count(segmenter) == 1)
            .filter(|_| loaded.len() >= KEPT_MODELS)
        {
            loaded.remove(idle);
        }
        if model.name != builtin::NAME {
            self.store.expect_lake(&self.models.lake_id).await?;
        }
        let (bundle, signature) = models::fetch(&self.store, model).await?;
        let segmenter = Arc::new(Segmenter::load(&bundle, signature, device)?);
        tracing::debug!("loaded the model '{}', version {}", model.name, model.version);
        loaded.push((model.hash.clone(), segmenter.clone()));
        Ok(segmenter)
    }

    fn run(&self, model: &Model, images: &ArrayRef) -> Result<ArrayRef> {
        let segmenter = tokio::runtime::Handle::current()
            .block_on(self.load(model))
            .with_context(|| LoadFailure(model.name.clone()))?;
        let frames = (0..images.len()).map(|row| image::encoded(images, row)).collect::<Result<Vec<_>>>()?;
        let mut masks = segmenter.segment(&frames.iter().flatten().copied().collect_vec())?.into_iter();
        Ok(mask::to_array(&frames.iter().map(|frame| frame.and_then(|_| masks.next())).collect_vec()))
    }
}

impl PartialEq for Segment {
    fn eq(&self, other: &Self) -> bool {
        self.models == other.models
    }
}

impl Eq for Segment {}

impl Hash for Segment {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.models.lake_id.hash(state);
    }
}

impl ScalarUDFImpl for Segment {
    fn name(&self) -> &str {
        DESCRIPTION.name
    }

    fn signature(&self) -> &Signature {
        // The function is deterministic, but the optimiser copies a call into filters unless it
        // is called volatile.
        static VOLATILE: LazyLock<Signature> = LazyLock::new(|| Signature::user_defined(Volatility::Volatile));
        &VOLATILE
    }

    fn coerce_types(&self, given: &[DataType]) -> datafusion::error::Result<Vec<DataType>> {
        DESCRIPTION.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(mask::data_type())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> datafusion::error::Result<FieldRef> {
        self.model(call.scalar_arguments.first().copied().flatten())?;
        Ok(Arc::new(Field::new(self.name(), mask::data_type(), true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let model = self.model(if let ColumnarValue::Scalar(name) = &call.args[0] { Some(name) } else { None })?;
        let images = call.args[1].to_array(call.number_rows)?;
        // Inference is long, so the runtime must hand this thread's other tasks to another.
        tokio::task::block_in_place(|| self.run(model, &images)).map(ColumnarValue::Array).map_err(to_datafusion)
    }
}
