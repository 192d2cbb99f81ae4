//! The aggregate `coco_eval`.

use super::description::{Description, IMMUTABLE, Kind};
use super::failure::to_datafusion;
use crate::boxes::scores::{Overlap, Scores, Tally};
use crate::lake::cells::boxes;
use crate::lake::rows;
use anyhow::{Context, bail};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};
use std::sync::Arc;

pub static DESCRIPTION: Description = Description {
    name: "coco_eval",
    revision: 1,
    parameters: &[("truth", Kind::Boxes), ("found", Kind::Boxes), ("overlap", Kind::Optional(&Kind::Text))],
    about: "An aggregate with COCO's twelve figures, as pycocotools gives them: a struct of `ap`, `ap50`, `ap75`, `ap_small`,\n\
        `ap_medium`, `ap_large`, `ar1`, `ar10`, `ar100`, `ar_small`, `ar_medium` and `ar_large`, with `frames` and\n\
        `unlabelled_frames`. `overlap` is `'boxes'`, the default, or `'masks'`. [Detections](detections.md#scores) has the rules.",
    example: "SELECT campaign, coco_eval(truth, boxes)['ap'] FROM frames JOIN videos USING (video) GROUP BY campaign",
};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct CocoEval;

impl AggregateUDFImpl for CocoEval {
    fn name(&self) -> &str {
        DESCRIPTION.name
    }

    fn signature(&self) -> &Signature {
        &IMMUTABLE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        DESCRIPTION.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Struct(rows::fields::<Scores>()))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return plan_err!("{} does not take DISTINCT", DESCRIPTION.name);
        }
        Ok(Box::new(Scoring { tally: Tally::default(), has_overlap: call.exprs.len() > 2 }))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[tally]", call.name), DataType::LargeBinary, true))])
    }
}

#[derive(Debug)]
struct Scoring {
    tally: Tally,
    has_overlap: bool,
}

impl Scoring {
    fn add(&mut self, arrays: &[ArrayRef], row: usize) -> anyhow::Result<()> {
        let overlap = match self.has_overlap.then(|| arrays[2].as_string::<i32>().value(row)) {
            None | Some("boxes") => Overlap::Boxes,
            Some("masks") => Overlap::Masks,
            Some(other) => bail!("the overlap must be 'boxes' or 'masks', but is '{other}'"),
        };
        let Some(truth) = boxes::get(&arrays[0], row)? else { return Ok(()) };
        match boxes::get(&arrays[1], row)? {
            Some(found) => self.tally.add(&truth, &found, overlap)?,
            None => self.tally.unlabelled_frames += 1,
        }
        Ok(())
    }
}

impl Accumulator for Scoring {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        (0..arrays[0].len()).try_for_each(|row| self.add(arrays, row)).context(DESCRIPTION.name).map_err(to_datafusion)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let tally = serde_json::to_vec(&self.tally).map_err(|error| to_datafusion(error.into()))?;
        Ok(vec![ScalarValue::LargeBinary(Some(tally))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for tally in states[0].as_binary::<i64>().iter().flatten() {
            self.tally.merge(serde_json::from_slice(tally).map_err(|error| to_datafusion(error.into()))?);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&rows::to_structs(vec![Some(self.tally.scores())]).map_err(to_datafusion)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.tally.bytes()
    }
}
