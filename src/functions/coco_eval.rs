//! The SQL aggregate `coco_eval`, which scores detections. Its state is a `Tally` of each frame's matches.

use super::aggregate::{Aggregate, AggregateState};
use super::description::{Description, Kind};
use anyhow::{Result, bail};
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use framelake_analysis::boxes::scores::{Overlap, Scores, Tally};
use framelake_lake::cells::boxes;
use framelake_lake::rows;

pub const COCO_EVAL: Aggregate = Aggregate {
    description: Description {
        name: "coco_eval",
        revision: 1,
        parameters: &[("truth", Kind::Boxes), ("found", Kind::Boxes), ("overlap", Kind::Optional(&Kind::Text))],
        about: "An aggregate with COCO's twelve figures, as pycocotools gives them: a struct of `ap`, `ap50`, `ap75`, `ap_small`,\n\
        `ap_medium`, `ap_large`, `ar1`, `ar10`, `ar100`, `ar_small`, `ar_medium` and `ar_large`, with `frames` and\n\
        `unlabelled_frames`. `overlap` is `'boxes'`, the default, or `'masks'`. [Detections](detections.md#scores) has the rules.",
        example: "SELECT campaign, coco_eval(truth, boxes)['ap'] FROM frames JOIN videos USING (video) GROUP BY campaign",
    },
    returns: || DataType::Struct(rows::fields::<Scores>()),
    new_state: || Box::<Tally>::default(),
};

impl AggregateState for Tally {
    fn add_row(&mut self, arguments: &[ArrayRef], row: usize) -> Result<()> {
        if arguments.get(2).is_some_and(|overlaps| overlaps.is_null(row)) {
            return Ok(());
        }
        let overlap = match arguments.get(2).map(|overlaps| overlaps.as_string::<i32>().value(row)) {
            None | Some("boxes") => Overlap::Boxes,
            Some("masks") => Overlap::Masks,
            Some(other) => bail!("the overlap must be 'boxes' or 'masks', but is '{other}'"),
        };
        let Some(truth) = boxes::get(&arguments[0], row)? else { return Ok(()) };
        match boxes::get(&arguments[1], row)? {
            Some(found) => self.add(&truth, &found, overlap)?,
            None => self.unlabelled_frames += 1,
        }
        Ok(())
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    fn merge_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        let other: Self = serde_json::from_slice(bytes)?;
        self.merge(other);
        Ok(())
    }

    fn finish(&mut self, _: &Description) -> Result<Option<ArrayRef>> {
        rows::to_structs(vec![Some(self.scores()?)]).map(Some)
    }

    fn heap_bytes(&self) -> usize {
        self.bytes()
    }
}
