//! The SQL aggregate `class_scores`, which scores a classifier against the true classes.

use super::aggregate::{Aggregate, AggregateState};
use super::description::{Description, Kind};
use anyhow::Result;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use framelake_lake::rows;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// For each class, the number of frames that are true positives, that truly have it, and that are predicted to.
#[derive(Debug, Default, Serialize, Deserialize)]
struct ClassCounts(BTreeMap<String, [i64; 3]>);

/// The aggregate's result. The fields are optional so that they can be NULL when the whole struct is NULL.
#[derive(Default, Serialize, Deserialize)]
struct Scores {
    accuracy: Option<f64>,
    precision: Option<f64>,
    recall: Option<f64>,
    f1: Option<f64>,
    frames: Option<i64>,
    classes: Option<Vec<ClassScores>>,
}

/// One class's entry in the result.
#[derive(Serialize, Deserialize)]
struct ClassScores {
    class: String,
    precision: f64,
    recall: f64,
    f1: f64,
    frames: i64,
}

pub const CLASS_SCORES: Aggregate = Aggregate {
    description: Description {
        name: "class_scores",
        revision: 1,
        parameters: &[("truth", Kind::Text), ("found", Kind::Text)],
        about: "An aggregate over the rows in which neither class is NULL: a struct of `accuracy`, `frames`, and the plain means of\n\
            `precision`, `recall` and `f1` over the classes that are true or found anywhere. `classes` is a list with each one's\n\
            `class`, its three scores and its true `frames`. A ratio of nothing to nothing is 0, as in scikit-learn.",
        example: "SELECT class_scores(truth, classify('dust', image)['class'])['f1'] FROM frames",
    },
    returns: || DataType::Struct(rows::fields::<Scores>()),
    new_state: || Box::<ClassCounts>::default(),
};

impl AggregateState for ClassCounts {
    fn add_row(&mut self, arguments: &[ArrayRef], row: usize) -> Result<()> {
        if arguments.iter().all(|classes| classes.is_valid(row)) {
            let [truth, found] = [0, 1].map(|side| arguments[side].as_string::<i32>().value(row));
            let counts = self.0.entry(truth.into()).or_default();
            counts[0] += i64::from(truth == found);
            counts[1] += 1;
            self.0.entry(found.into()).or_default()[2] += 1;
        }
        Ok(())
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self)?)
    }

    fn merge_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        let other: Self = serde_json::from_slice(bytes)?;
        for (class, theirs) in other.0 {
            self.0.entry(class).or_default().iter_mut().zip(theirs).for_each(|(count, more)| *count += more);
        }
        Ok(())
    }

    fn finish(&mut self, _: &Description) -> Result<Option<ArrayRef>> {
        let ratio = |part: i64, whole: i64| part as f64 / whole.max(1) as f64;
        let class = |(class, &[right, truly, found]): (&String, &[i64; 3])| ClassScores {
            class: class.clone(),
            precision: ratio(right, found),
            recall: ratio(right, truly),
            f1: ratio(2 * right, truly + found),
            frames: truly,
        };
        let classes = self.0.iter().map(class).collect::<Vec<_>>();
        let [right, frames] = [0, 1].map(|i| self.0.values().map(|counts| counts[i]).sum());
        let mean = |of: fn(&ClassScores) -> f64| {
            (frames > 0).then(|| classes.iter().map(of).sum::<f64>() / classes.len() as f64)
        };
        let scores = Scores {
            accuracy: (frames > 0).then(|| ratio(right, frames)),
            precision: mean(|class| class.precision),
            recall: mean(|class| class.recall),
            f1: mean(|class| class.f1),
            frames: Some(frames),
            classes: Some(classes),
        };
        rows::to_structs(vec![Some(scores)]).map(Some)
    }

    fn heap_bytes(&self) -> usize {
        self.0.keys().map(|class| class.len() + size_of::<(String, [i64; 3])>()).sum()
    }
}
