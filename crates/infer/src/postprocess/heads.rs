//! Decodes the heads of torchvision, DETR and YOLO detectors into boxes, as each family's own postprocessing does.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing.

use super::instances::MaskHead;
use crate::Card;
use crate::card::Output;
use crate::runtime::session;
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::boxes::Rect;
use itertools::{Itertools, izip};

/// A box before NMS, in the pixels of the graph's input.
pub struct Candidate {
    pub class: usize,
    pub score: f64,
    pub rect: Rect,
    /// Its position among the graph's boxes, by which its mask is found.
    pub index: usize,
}

/// A box's class, score and place, as a head gives them.
type Decoded = (usize, f64, Rect);

/// The first four values, which are a box's edges, or its centre and size.
fn box_coordinates(values: &[f32]) -> [f64; 4] {
    std::array::from_fn(|i| values[i].into())
}

/// The index and the value of the highest score. The first of equal scores wins.
fn argmax(scores: impl Iterator<Item = f64>) -> (usize, f64) {
    scores.enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best }).unwrap_or_default()
}

/// The boxes of one row of a batch that are above the card's threshold. `input` is the input's height and width.
pub fn candidates(card: &Card, outputs: &[session::Output], row: usize, input: [usize; 2]) -> Result<Vec<Candidate>> {
    let shapes = || outputs.iter().map(|output| format!("{:?}", output.shape)).join(", ");
    let all =
        read(card, outputs, row, input).with_context(|| format!("the graph's outputs have the shapes {}", shapes()))?;
    let mut values =
        outputs.iter().flat_map(|output| if card.output.is_torchvision() { output.values() } else { output.row(row) });
    ensure!(!values.any(|value| value.is_nan()), "the graph gave NaN");
    let mut kept = Vec::new();
    for (index, (class, score, rect)) in all.into_iter().enumerate() {
        let found = Candidate { class, score, rect, index };
        ensure!(
            card.valid_scores().contains(&(found.score as f32)),
            "the graph gave the score {}, which is no probability",
            found.score
        );
        if found.score > card.threshold() {
            let known = card.classes.len();
            ensure!(found.class < known, "the graph gave the class {}, but `classes` has {known} names", found.class);
            ensure!(found.rect.area().is_finite(), "the graph gave an infinite box");
            kept.push(found);
        }
    }
    Ok(kept)
}

/// Decodes all boxes of one row, by the card's `output`.
fn read(card: &Card, outputs: &[session::Output], row: usize, input: [usize; 2]) -> Result<Vec<Decoded>> {
    let classes = card.classes.len();
    let values = outputs[0].row(row);
    let coefficients = MaskHead::coefficients(outputs);
    ensure!(
        card.output.default_instance_score().is_none() || MaskHead::of(card, outputs, row).is_some(),
        "it has no masks: yolov8-seg also gives prototypes [N, M, H, W], and mask-rcnn masks [K, 1, H, W]"
    );
    Ok(match (card.output, &outputs[0].shape[..]) {
        (Output::Torchvision | Output::MaskRcnn, _) => {
            torchvision(outputs).context("torchvision gives boxes [K, 4], labels [K] and scores [K]")?
        }
        (Output::Detr | Output::DetrSigmoid, _) => {
            let logits = classes + usize::from(card.output == Output::Detr);
            let wanted =
                || format!("for {classes} classes, this `output` is logits [N, Q, {logits}] and boxes [N, Q, 4]");
            detr(outputs, row, classes, logits, input).with_context(wanted)?
        }
        (Output::Yolov5, &[frames, _, length]) if row < frames && length == 5 + classes => {
            let candidate = |row: &[f32]| {
                let (class, score) = argmax(row[5..].iter().map(|&score| f64::from(score * row[4])));
                (class, score, Rect::around(box_coordinates(row)))
            };
            values.chunks_exact(length).map(candidate).collect()
        }
        (Output::Yolov8 | Output::Yolov8Seg, &[frames, length, columns])
            if row < frames && [0, coefficients].iter().any(|more| length == 4 + classes + more) =>
        {
            let candidate = |column: usize| {
                let at = |row: usize| f64::from(values[row * columns + column]);
                let (class, score) = argmax((4..4 + classes).map(at));
                (class, score, Rect::around(std::array::from_fn(at)))
            };
            (0..columns).map(candidate).collect()
        }
        (Output::Yolov10, &[frames, _, 6])
            if row < frames && values.chunks_exact(6).all(|row| row[5] >= 0.0 && row[5].fract() == 0.0) =>
        {
            let candidate = |row: &[f32]| (row[5] as usize, row[4].into(), Rect::between(box_coordinates(row)));
            values.chunks_exact(6).map(candidate).collect()
        }
        _ => bail!(
            "for {classes} classes, yolov5 is [N, A, {}], yolov8 is [N, {}, A], and yolov10 is [N, K, 6] with the class last",
            5 + classes,
            4 + classes
        ),
    })
}

/// Decodes torchvision's boxes, labels and scores. The outputs have no fixed names, so their types and ranks identify
/// them.
fn torchvision(outputs: &[session::Output]) -> Option<Vec<Decoded>> {
    let find = |is_integer: bool, rank: usize| {
        outputs.iter().filter(|output| (output.is_integer, output.shape.len()) == (is_integer, rank)).exactly_one().ok()
    };
    let boxes = find(false, 2)?;
    let labels = find(true, 1)?;
    let scores = find(false, 1)?;
    let fits = boxes.shape == [labels.shape[0], 4] && scores.shape == labels.shape;
    let candidate = |(edges, &label, &score): (&[f32], &f32, &f32)| {
        (label as usize, score.into(), Rect::between(box_coordinates(edges)))
    };
    fits.then(|| izip!(boxes.values().chunks_exact(4), labels.values(), scores.values()).map(candidate).collect())
}

/// Decodes DETR's queries, which have `length` logits each. With a logit for "no object", each query gives its best
/// class of a softmax. Without one, the best pairs of query and class are taken, as many as there are queries.
fn detr(
    outputs: &[session::Output],
    row: usize,
    classes: usize,
    length: usize,
    [height, width]: [usize; 2],
) -> Option<Vec<Decoded>> {
    let [first, second, ..] = outputs else { return None };
    let is_swapped = first.name.contains("box") || second.shape.last() != Some(&4);
    let (logits, boxes) = if is_swapped { (second, first) } else { (first, second) };
    let &[frames, queries, 4] = &boxes.shape[..] else { return None };
    if logits.shape != [frames, queries, length] || row >= frames {
        return None;
    }
    let mut found = Vec::new();
    for (logits, coordinates) in logits.row(row).chunks_exact(length).zip(boxes.row(row).chunks_exact(4)) {
        let rect = Rect::around(std::array::from_fn(|i| f64::from(coordinates[i]) * [width, height][i % 2] as f64));
        let logits = logits.iter().map(|&logit| f64::from(logit));
        if length > classes {
            let (class, best) = argmax(logits.clone().take(classes));
            found.push((class, 1.0 / logits.map(|logit| (logit - best).exp()).sum::<f64>(), rect));
        } else {
            let candidate = |(class, logit): (usize, f64)| (class, 1.0 / (1.0 + (-logit).exp()), rect);
            found.extend(logits.enumerate().map(candidate));
        }
    }
    Some(found.into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1)).take(queries).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A candidate's class, score and edges.
    type Found = (usize, f64, [f64; 4]);

    const NEVER: f32 = f32::NEG_INFINITY;

    fn tensor(shape: &[usize], values: &[f32]) -> session::Output {
        session::Output::for_test("", shape, values)
    }

    /// Decodes one row of a model with two classes and a threshold of 0.25, whose input is 200 wide and 100 high.
    fn decode(output: &str, outputs: &[session::Output], row: usize) -> Result<Vec<Found>> {
        let card = Card::for_test("detect", output, "classes = ['background', 'a']\nthreshold = 0.25")?;
        let found = candidates(&card, outputs, row, [100, 200])?;
        Ok(found.iter().map(|found| (found.class, found.score, found.rect.edges())).collect())
    }

    #[test]
    fn yolov5_multiplies_the_class_by_the_objectness() {
        let anchors = [[10.0, 20.0, 4.0, 8.0, 0.5, 0.25, 0.75], [50.0, 50.0, 2.0, 2.0, 0.5, 0.5, 0.0]];
        let found = decode("yolov5", &[tensor(&[1, 2, 7], anchors.as_flattened())], 0).unwrap();
        assert_eq!(found, [(1, 0.375, [8.0, 16.0, 12.0, 24.0])]);
    }

    #[test]
    fn yolov8_has_a_column_for_each_anchor() {
        let frame = [[10.0, 50.0], [20.0, 60.0], [4.0, 2.0], [8.0, 6.0], [0.5, 0.0], [0.5, 0.75]];
        let batch = [[[0.0; 2]; 6], frame].concat();
        let found = decode("yolov8", &[tensor(&[2, 6, 2], batch.as_flattened())], 1).unwrap();
        assert_eq!(found, [(0, 0.5, [8.0, 16.0, 12.0, 24.0]), (1, 0.75, [49.0, 57.0, 51.0, 63.0])]);
    }

    #[test]
    fn yolov10_and_torchvision_give_edges() {
        let expected = [(1, 0.5, [1.0, 2.0, 3.0, 4.0])];
        assert_eq!(decode("yolov10", &[tensor(&[1, 1, 6], &[1.0, 2.0, 3.0, 4.0, 0.5, 1.0])], 0).unwrap(), expected);
        let labels = tensor(&[1], &[1.0]).into_integers();
        let outputs = [tensor(&[1], &[0.5]), tensor(&[1, 4], &[1.0, 2.0, 3.0, 4.0]), labels];
        assert_eq!(decode("torchvision", &outputs, 0).unwrap(), expected);
    }

    #[test]
    fn detr_counts_no_object_in_its_softmax_and_scales_its_boxes() {
        let logits = tensor(&[1, 2, 3], &[NEVER, 1.0, 1.0, 0.0, 0.0, 9.0]);
        let boxes = tensor(&[1, 2, 4], &[0.5, 0.5, 0.25, 0.5, 0.1, 0.1, 0.1, 0.1]);
        let mut outputs = [logits, boxes];
        let expected = [(1, 0.5, [75.0, 25.0, 125.0, 75.0])];
        assert_eq!(decode("detr", &outputs, 0).unwrap(), expected);
        outputs.reverse();
        assert_eq!(decode("detr", &outputs, 0).unwrap(), expected);
    }

    #[test]
    fn a_sigmoid_detr_may_give_two_classes_for_one_query() {
        let logits = tensor(&[1, 2, 2], &[0.0, 99.0, -0.5, NEVER]);
        let boxes = tensor(&[1, 2, 4], &[0.5, 0.5, 1.0, 1.0, 0.1, 0.1, 0.1, 0.1]);
        let whole = [0.0, 0.0, 200.0, 100.0];
        assert_eq!(decode("detr-sigmoid", &[logits, boxes], 0).unwrap(), [(1, 1.0, whole), (0, 0.5, whole)]);
    }

    #[test]
    fn impossible_outputs_are_refused() {
        for (values, reason) in [
            ([f32::NAN, 0.0, 1.0, 1.0, 0.0, 0.0], "the graph gave NaN"),
            ([0.0, 0.0, 1.0, 1.0, 7.0, 0.0], "the graph gave the score 7, which is no probability"),
            ([0.0, 0.0, 1.0, 1.0, 0.5, 2.0], "the graph gave the class 2, but `classes` has 2 names"),
            ([0.0, 0.0, f32::INFINITY, 1.0, 0.5, 0.0], "the graph gave an infinite box"),
            ([0.0, 0.0, 1.0, 1.0, 1.0, 0.5], "the graph's outputs have the shapes [1, 1, 6]"),
        ] {
            assert_eq!(decode("yolov10", &[tensor(&[1, 1, 6], &values)], 0).unwrap_err().to_string(), reason);
        }
    }
}
