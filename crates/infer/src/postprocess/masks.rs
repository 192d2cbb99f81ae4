//! Assembles a segmenter's mask from the thresholded pixels of each class.

use crate::Card;
use framelake_analysis::mask::{Mask, Part, Runs, regions, watershed};

/// The mask that has these pixels for each object class, less the regions below the `min_area` in the model's card (its
/// TOML description).
///
/// If the card names classes, they are numbered from 1 in its order, without the background. With `instances`, the sets
/// of pixels are the objects, their cores, and the pixels that pass any `min_score`.
pub fn mask_of(card: &Card, size: [usize; 2], object_classes: Vec<Runs>) -> Mask {
    let [height, width] = size.map(|side| side as u32);
    if let (true, [objects, cores, sure @ ..]) = (card.instances, &object_classes[..]) {
        let objects = regions::without_small(objects.clone(), width, card.min_area_of(0));
        let cores = regions::without_small(cores.clone(), width, card.min_area_of(1));
        let instances = watershed::split(&objects, &cores, width, height).parts.into_iter().map(|part| part.runs);
        let kept = instances.filter(|runs| sure.iter().all(|sure| sure.shared_area(runs) > 0));
        return Mask::of_instances(width, height, (1..).zip(kept));
    }
    let part = |(object_class, runs): (usize, Runs)| Part {
        class: (!card.classes.is_empty()).then_some(object_class as i32 + 1),
        instance: None,
        runs: regions::without_small(runs, width, card.min_area_of(object_class)),
    };
    Mask::of_parts(width, height, object_classes.into_iter().enumerate().map(part))
}
