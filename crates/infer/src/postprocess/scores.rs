//! Turns the raw scores of a segmenter or a classifier into probabilities, for one row of a batch.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing.

use super::activation;
use crate::card::Output;
use crate::preprocess::tta::TtaTransform;
use crate::runtime::session;
use crate::{Card, Task};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::image::resize::resize;
use framelake_analysis::mask::threshold::check_scores;
use itertools::Itertools;

/// The largest factor by which an output may be smaller than the input.
const MAX_DOWNSCALE: usize = 32;

/// A row-major plane of values for each of the graph's classes. A classifier's planes have one value each.
pub type Planes = Vec<Vec<f32>>;

/// How a segmenter's output is laid out.
pub struct ScoreLayout {
    /// The input's side over the output's. It is 1 if the graph scores each pixel.
    pub downscale: usize,
    /// Whether a pixel's classes lie side by side, as in NHWC and in Keras's [N, H·W, C].
    pub classes_last: bool,
}

impl ScoreLayout {
    /// The layout of a segmenter's output, for `frames` inputs of this size. Only classes may be integers.
    pub fn of_output(card: &Card, output: &session::Output, frames: usize, size: [usize; 2]) -> Result<Self> {
        ensure!(
            !output.is_integer || card.output == Output::Class,
            "the graph's output is whole numbers. If they are each pixel's class, the card needs `output = \"class\"`"
        );
        Self::of(card, &output.shape, frames, size)
    }

    /// The number of values that the graph gives for each pixel.
    pub fn channels(card: &Card) -> usize {
        if card.output == Output::Class { 1 } else { card.output_channels() }
    }

    /// The layout of an output of this shape, for `frames` inputs of this size. Only an integer factor counts as a
    /// downscale, since an output that is a few pixels short has been cropped.
    pub fn of(card: &Card, shape: &[usize], frames: usize, [height, width]: [usize; 2]) -> Result<Self> {
        let classes = Self::channels(card);
        let layout = |downscale: usize| {
            let [n, c, h, w] = [frames, classes, height / downscale, width / downscale];
            let is_one_plane = c == 1 && (shape == [n, h, w] || shape == [n, h * w]);
            let classes_first =
                shape == [n, c, h, w] || shape == [n, c, 1, h, w] || shape == [n, c, h * w] || is_one_plane;
            let classes_last = shape == [n, h, w, c] || shape == [n, h * w, c];
            (classes_first || classes_last).then_some(Self { downscale, classes_last: !classes_first })
        };
        (1..=MAX_DOWNSCALE).filter(|downscale| height % downscale == 0 && width % downscale == 0).find_map(layout).with_context(|| {
            format!(
                "the graph's output has the shape {shape:?} for {frames} frame(s) of {width}x{height}, but must have one score for each pixel, \
                or for each square of up to {MAX_DOWNSCALE} pixels, and for each of the card's {classes} class(es)"
            )
        })
    }
}

/// A segmenter's probabilities for a tile of this size, with its TTA transform undone.
///
/// A coarse output is upsampled before the activation, as in a network that upsamples its own logits.
pub fn of_pixels(
    card: &Card,
    output: &session::Output,
    (frames, row): (usize, usize),
    size: [usize; 2],
    transform: TtaTransform,
) -> Result<Planes> {
    let seen = transform.size(size);
    let ScoreLayout { downscale, classes_last } = ScoreLayout::of_output(card, output, frames, seen)?;
    let coarse = seen.map(|side| side / downscale);
    let pixels = coarse[0] * coarse[1];
    let values = output.row(row);
    let highest = card.classes.len().max(2) as f32 - 1.0;
    let is_unknown = |class: &&f32| class.fract() != 0.0 || !(0.0..=highest).contains(*class);
    if let Some(class) = values.iter().filter(|_| card.output == Output::Class).find(is_unknown) {
        bail!("the graph gave the class {class}, but the card's `classes` go only from 0 to {highest}");
    }
    let plane = |class: usize| {
        let scores = match classes_last {
            _ if card.output == Output::Class => {
                let number = if card.classes.is_empty() { 1.0 } else { class as f32 };
                values.iter().map(|&own| f32::from(own == number)).collect()
            }
            true => values[class..].iter().step_by(card.output_channels()).copied().collect_vec(),
            false => values[class * pixels..][..pixels].to_vec(),
        };
        transform.undo(if downscale > 1 { resize(&scores, coarse, seen, false) } else { scores }, size)
    };
    activate(card, (0..card.output_channels()).map(plane).collect())
}

/// A classifier's probabilities. A single score is the probability of the second of two classes.
pub fn of_classes(card: &Card, output: &session::Output, frames: usize, row: usize) -> Result<Planes> {
    let classes = card.classes.len();
    let each = output.values().len() / frames;
    let is_flat = output.shape.iter().skip(1).filter(|&&size| size != 1).count() <= 1 && !output.is_integer;
    ensure!(
        is_flat && (each == classes || (each, classes) == (1, 2)),
        "the graph's output has the shape {:?} for {frames} frame(s), but must have a float for each of the {classes} classes",
        output.shape
    );
    let mut planes = activate(card, output.values()[row * each..][..each].iter().map(|&score| vec![score]).collect())?;
    Ok(if each < classes { vec![vec![1.0 - planes[0][0]], planes.remove(0)] } else { planes })
}

/// Applies the sigmoid or the softmax that the card's `output` calls for.
fn activate(card: &Card, mut planes: Planes) -> Result<Planes> {
    planes.iter().try_for_each(|plane| check_scores(plane, card.valid_scores()))?;
    if card.output != Output::Logit {
        return Ok(planes);
    }
    if planes.len() == 1 || !(card.exclusive || card.task == Task::Classify) {
        planes.iter_mut().for_each(|plane| activation::sigmoid(plane));
    } else {
        activation::softmax(&mut planes);
    }
    Ok(planes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEVER: f32 = f32::NEG_INFINITY;

    fn pixels(card: &Card, shape: &[usize], values: &[f32], size: [usize; 2]) -> Result<Planes> {
        let output = session::Output::for_test("", shape, values);
        of_pixels(card, &output, (shape[0], shape[0] - 1), size, TtaTransform::default())
    }

    #[test]
    fn the_softmax_of_infinite_logits_is_no_nan() {
        let card = Card::for_test("classify", "logit", "classes = ['a', 'b']");
        let logits = vec![vec![f32::INFINITY, NEVER], vec![0.0, NEVER]];
        assert_eq!(activate(&card.unwrap(), logits).unwrap(), [[1.0, 0.5], [0.0, 0.5]]);
    }

    #[test]
    fn classes_get_a_sigmoid_each_unless_they_are_exclusive() {
        let planes = |keys: &str| {
            let card = Card::for_test("segment", "logit", &format!("classes = ['a', 'b']\n{keys}")).unwrap();
            pixels(&card, &[1, 2, 1, 3], &[0.0, 200.0, f32::MAX, NEVER, 200.0, 0.0], [1, 3]).unwrap()
        };
        assert_eq!(planes(""), [[0.5, 1.0, 1.0], [0.0, 1.0, 0.5]]);
        assert_eq!(planes("exclusive = true"), [[1.0, 0.5, 1.0], [0.0, 0.5, 0.0]]);
    }

    #[test]
    fn a_row_of_a_batch_is_read_in_either_layout() {
        let card = Card::for_test("segment", "probability", "classes = ['a', 'b']").unwrap();
        let values = [[0.0; 6], [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]].concat();
        assert_eq!(pixels(&card, &[2, 2, 1, 3], &values, [1, 3]).unwrap(), [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]);
        assert_eq!(pixels(&card, &[2, 1, 3, 2], &values, [1, 3]).unwrap(), [[0.1, 0.3, 0.5], [0.2, 0.4, 0.6]]);
    }

    #[test]
    fn a_coarse_output_is_upsampled_before_the_sigmoid() {
        let card = Card::for_test("segment", "logit", "").unwrap();
        // Bilinear upsampling makes the logits -100, 0, 200 and 300.
        let plane = pixels(&card, &[1, 1, 1, 2], &[-100.0, 300.0], [2, 4]).unwrap().remove(0);
        assert_eq!(plane, [0.0, 0.5, 1.0, 1.0].repeat(2));
    }

    #[test]
    fn cropped_outputs_and_impossible_scores_are_refused() {
        let logits = Card::for_test("segment", "logit", "").unwrap();
        let probabilities = Card::for_test("segment", "probability", "").unwrap();
        let cropped = ScoreLayout::of(&logits, &[1, 1, 60, 60], 1, [64, 64]).err().unwrap();
        assert!(cropped.to_string().contains("must have one score for each pixel"));
        for (card, score) in [(logits, f32::NAN), (probabilities, 1.5)] {
            let error = pixels(&card, &[1, 1, 1], &[score], [1, 1]).unwrap_err().to_string();
            assert_eq!(error, format!("the model gave the score {score}, which the card's `output` does not allow"));
        }
    }

    #[test]
    fn a_classifier_gives_a_softmax_or_one_score_for_the_second_class() {
        let classes = |output: &str, shape: &[usize], values: &[f32]| {
            let card = Card::for_test("classify", output, "classes = ['a', 'b']").unwrap();
            of_classes(&card, &session::Output::for_test("", shape, values), 2, 1).ok().map(|planes| planes.concat())
        };
        assert_eq!(classes("logit", &[2, 2], &[9.0, 0.0, 3.0, 3.0]), Some(vec![0.5, 0.5]));
        assert_eq!(classes("probability", &[2, 1], &[0.0, 0.75]), Some(vec![0.25, 0.75]));
        assert_eq!(classes("logit", &[2, 3], &[0.0; 6]), None);
    }
}
