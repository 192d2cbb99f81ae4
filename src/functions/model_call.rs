//! The SQL functions that run a model: `segment`, `detect` and `classify`.

use super::Inference;
use super::description::{Description, Kind};
use super::failure::to_datafusion;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use framelake_analysis::messages::suggestion;
use framelake_infer::{Card, Task};
use framelake_lake::cells::{boxes, classification, mask};
use framelake_lake::entries::Model;
use itertools::Itertools;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

pub static SEGMENT: Description = Description {
    name: "segment",
    revision: 1,
    parameters: PARAMETERS,
    about: "The mask that the newest version of a model gives for the image. The name must be written in quotes.\n\n\
        `label` runs the model once for each frame. A query runs it once for each call written in it, so call it once,\n\
        in a CTE, and use the result by name. Put filters inside that CTE, to keep other frames from the model. `ORDER BY`\n\
        with `LIMIT` spares them only from a CTE before it. An embedded query reports how many frames it ran.\n\n\
        A model that takes the [background](cards.md#the-background) gets that of the image's video, unless\n\
        the call names one.\n\
        A model that takes a [stack](cards.md#stacks) is called as `segment(model, video, frame)`, and reads its own frames.\n\
        A [detector with masks](detections.md#instance-masks) gives its instances.",
    example: "WITH found AS (SELECT frame, segment('builtin/fragments', image) AS m FROM frames WHERE frame < 10)\n\
        SELECT frame, mask_area(m), mask_to_rle(m, 'rows') FROM found WHERE mask_area(m) > 0",
};

pub static DETECT: Description = Description {
    name: "detect",
    revision: 1,
    parameters: PARAMETERS,
    about: "The [boxes](detections.md#a-column-of-boxes) that the newest version of a detector gives for the image, in the image's\n\
        own pixels, with the highest score first. It is called as `segment` is.",
    example: "SELECT frame, cardinality(boxes_above(detect('wall', image), 0.5)) FROM frames WHERE frame < 10",
};

pub static CLASSIFY: Description = Description {
    name: "classify",
    revision: 1,
    parameters: PARAMETERS,
    about: "What the newest version of a [classifier](classifying.md) takes the image for: a struct of the likeliest `class`, its\n\
        `score`, and `scores`, a map with the probability of each class. It is called as `segment` is.",
    example: "SELECT frame, classify('dust', image)['scores']['dusty'] FROM frames WHERE frame < 10",
};

const PARAMETERS: &[(&str, Kind)] =
    &[("model", Kind::Text), ("image", Kind::Image), ("background", Kind::Optional(&Kind::Image))];
/// The parameters of a call to a model that takes a stack: several frames as one input.
const STACK_PARAMETERS: &[(&str, Kind)] = &[("model", Kind::Text), ("video", Kind::Text), ("frame", Kind::Integer)];

/// The UDF for one of the three tasks, with the models that a call may name.
#[derive(Debug, Clone)]
pub struct ModelCall {
    pub task: Task,
    pub inference: Inference,
}

fn description(task: Task) -> &'static Description {
    match task {
        Task::Segment => &SEGMENT,
        Task::Detect => &DETECT,
        Task::Classify => &CLASSIFY,
    }
}

/// Whether a call's arguments have the form for a stack, with a video's name in place of an image.
fn names_a_stack<'a>(mut types: impl ExactSizeIterator<Item = &'a DataType>) -> bool {
    types.len() == STACK_PARAMETERS.len() && !matches!(types.nth(1), Some(DataType::Struct(_)))
}

fn card_of(model: &Model) -> Result<Card> {
    serde_json::from_str(&model.card).map_err(|error| to_datafusion(error.into()))
}

impl ModelCall {
    /// The image argument of `call`, if that calls a model which takes a background, and gives it none.
    pub fn image_without_background(call: &ScalarFunction) -> Result<Option<&Expr>> {
        let (Some(function), [name, image]) = (call.func.inner().downcast_ref::<Self>(), &call.args[..]) else {
            return Ok(None);
        };
        Ok(card_of(function.model(name.as_literal())?)?.background.then_some(image))
    }

    /// The function for each task.
    pub fn all(inference: &Inference) -> [Self; 3] {
        [Task::Segment, Task::Detect, Task::Classify].map(|task| Self { task, inference: inference.clone() })
    }

    /// The model that a call's first argument names, if it is a literal.
    pub fn model(&self, argument: Option<&ScalarValue>) -> Result<&Model> {
        let name = argument.and_then(|value| value.try_as_str()?);
        let models = &self.inference.models.by_name;
        let name = name.ok_or_else(|| {
            plan_datafusion_err!("argument 1 of {} must be a model's name in single quotes", self.name())
        })?;
        models.get(name).ok_or_else(|| {
            let names = models.keys().join(", ");
            let hint = suggestion(name, models.keys());
            plan_datafusion_err!(
                "the lake has no model '{name}': add it with `framelake model add`, or use one of: {names}{hint}"
            )
        })
    }
}

impl PartialEq for ModelCall {
    fn eq(&self, other: &Self) -> bool {
        self.task == other.task && self.inference.models == other.inference.models
    }
}

impl Eq for ModelCall {}

impl Hash for ModelCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.task, &self.inference.models.lake_id).hash(state);
    }
}

impl ScalarUDFImpl for ModelCall {
    fn name(&self) -> &str {
        description(self.task).name
    }

    fn signature(&self) -> &Signature {
        // The function is deterministic, but the optimiser copies a call into filters unless it
        // is called volatile.
        static VOLATILE: LazyLock<Signature> = LazyLock::new(|| Signature::user_defined(Volatility::Volatile));
        &VOLATILE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let mut description = *description(self.task);
        if names_a_stack(given.iter()) {
            description.parameters = STACK_PARAMETERS;
        }
        description.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match self.task {
            Task::Segment => mask::data_type(),
            Task::Detect => boxes::data_type(),
            Task::Classify => classification::data_type(),
        })
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let model = self.model(call.scalar_arguments.first().copied().flatten())?;
        let card = card_of(model)?;
        let Card { task, stack, background, .. } = card;
        if !card.serves(self.task) {
            return plan_err!(
                "the model '{}' is for {}, and not for {}",
                model.name,
                description(task).name,
                self.name()
            );
        }
        let has_stack = names_a_stack(call.arg_fields.iter().map(|field| field.data_type()));
        let has_background = !has_stack && call.arg_fields.len() == PARAMETERS.len();
        if stack.is_some() != has_stack || (has_background && !background) {
            let (takes, arguments) =
                if stack.is_some() { ("a stack of frames", "video, frame") } else { ("one frame", "image") };
            return plan_err!(
                "the model '{0}' takes {takes}: call it as {1}('{0}', {arguments})",
                model.name,
                self.name()
            );
        }
        Ok(Arc::new(Field::new(self.name(), self.return_type(&[])?, true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let model = self.model(if let ColumnarValue::Scalar(name) = &call.args[0] { Some(name) } else { None })?;
        let arguments: Vec<_> = call.args[1..].iter().map(|value| value.to_array(call.number_rows)).try_collect()?;
        // Inference is long, so the runtime must hand this thread's other tasks to another.
        let values = tokio::task::block_in_place(|| self.inference.run(self.task, model, &arguments));
        values.map(ColumnarValue::Array).map_err(to_datafusion)
    }
}
