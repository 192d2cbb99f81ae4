//! Assembles a segmenter's mask from the thresholded pixels of each class.

use crate::Card;
use framelake_analysis::mask::{Mask, Part, Runs, regions};

/// The mask that has these pixels for each kind of object, less the regions below the card's `min_area`.
///
/// If the card names classes, they are numbered from 1 in its order, without the background.
pub fn mask_of(card: &Card, size: [usize; 2], kinds: Vec<Runs>) -> Mask {
    let [height, width] = size.map(|side| side as u32);
    let part = |(kind, runs): (usize, Runs)| Part {
        class: (!card.classes.is_empty()).then_some(kind as i32 + 1),
        instance: None,
        runs: regions::without_small(runs, width, card.min_area_of(kind)),
    };
    Mask::of_parts(width, height, kinds.into_iter().enumerate().map(part))
}
