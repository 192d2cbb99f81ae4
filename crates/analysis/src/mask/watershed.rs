//! Marker-based watershed, which splits touching objects into instances.

use super::parts::Mask;
use super::regions::connected;
use super::runs::Runs;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The label of a pixel of an object that no core has reached yet.
const UNREACHED: i32 = -1;

/// Gives each pixel of `objects` to the nearest connected region of `cores`, by the distance within the objects. An
/// object with no core is one instance. Instances are numbered from 1, by their first pixels.
pub fn split(objects: &Runs, cores: &Runs, width: u32, height: u32) -> Mask {
    let mut labels = vec![0; (width * height) as usize];
    objects.paint(&mut labels, UNREACHED);
    let cores = connected(&cores.combine(objects, |core, object| core && object), width);
    let mut queue = BinaryHeap::new();
    for (label, core) in (1..).zip(&cores) {
        queue.extend(core.iter().flatten().map(|at| Reverse((0u32, at, label))));
    }
    while let Some(Reverse((distance, at, label))) = queue.pop() {
        if labels[at as usize] != UNREACHED {
            continue;
        }
        labels[at as usize] = label;
        let x = at % width;
        let y = at / width;
        let columns = x.saturating_sub(1)..width.min(x + 2);
        for (row, column) in (y.saturating_sub(1)..height.min(y + 2)).cartesian_product(columns) {
            // The chamfer weights 5 and 7 are within 2% of the ratio of a straight step to a diagonal one.
            let step = if row == y || column == x { 5 } else { 7 };
            let next = row * width + column;
            queue.extend((labels[next as usize] == UNREACHED).then_some(Reverse((distance + step, next, label))));
        }
    }
    let instances = Mask::from_labels(width, height, &labels).parts.into_iter().flat_map(|part| match part.instance {
        Some(UNREACHED) => connected(&part.runs, width),
        _ => vec![part.runs],
    });
    let by_first_pixel = instances.sorted_by_key(|runs| runs.iter().next().map(|run| run.start));
    Mask::of_instances(width, height, (1..).zip(by_first_pixel))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_with_two_cores_is_cut_between_them_and_an_object_with_none_stays() {
        let objects = Runs::from_iter([0..2, 4..12]);
        let mask = split(&objects, &Runs::from_iter([3..5, 9..10, 13..14]), 14, 1);
        let parts = mask.parts.iter().map(|part| (part.instance.unwrap(), part.runs.iter().next().unwrap()));
        assert_eq!(parts.collect_vec(), [(1, 0..2), (2, 4..7), (3, 7..12)]);
    }
}
