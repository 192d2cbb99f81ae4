//! A user's corrections to a part of a frame, which stay when a new model labels the rest.
//!
//! An object is an instance, or a connected component of a part that has no instance number. It is *within* an area if
//! at least half of its pixels are, so that no object is cut at the area's edge.

use super::parts::{Mask, Part};
use super::regions::connected;
use super::runs::Runs;
use anyhow::Result;
use itertools::Itertools;
use std::collections::HashSet;

/// The pixels this near to an edited object count as checked too, since they show a model where the object ends.
const MARGIN: u32 = 2;

/// The objects that a user vouches for in the checked area of a frame.
#[derive(Debug, Clone, PartialEq)]
pub struct Correction {
    pub mask: Mask,
    /// `None` stands for the whole frame.
    pub checked: Option<Runs>,
}

/// One change that a user makes to the mask that is shown.
#[derive(Debug, Clone)]
pub struct MaskEdit {
    /// The pixels of the objects that are changed or deleted, as they were.
    pub replaced: Runs,
    /// The changed and the new objects.
    pub objects: Mask,
    /// The area that the user marks as checked, beside the edited objects.
    pub checked: Runs,
}

impl Mask {
    /// A part for each object.
    pub fn objects(&self) -> Vec<Part> {
        let objects = |part: &Part| match part.instance {
            Some(_) => vec![part.clone()],
            None => connected(&part.runs, self.width).into_iter().map(|runs| Part { runs, ..*part }).collect(),
        };
        self.parts.iter().filter(|part| part.runs.area() > 0).flat_map(objects).collect()
    }

    /// Whether both masks have the same objects, however they are numbered.
    pub fn has_same_objects(&self, other: &Self) -> bool {
        let shapes = |mask: &Self| mask.objects().into_iter().map(|part| (part.class, part.runs)).counts();
        shapes(self) == shapes(other)
    }

    /// The objects that are within the foreground of `area`, each whole.
    pub fn within(&self, area: &Self) -> Result<Self> {
        self.check_same_size(area)?;
        let [within, _] = self.partition(&area.foreground());
        Ok(within)
    }

    /// The objects that are within `area`, each whole, and those that are not.
    fn partition(&self, area: &Runs) -> [Self; 2] {
        let is_within = |object: &Part| 2 * area.shared_area(&object.runs) >= object.runs.area();
        let (within, beyond): (Vec<_>, Vec<_>) = self.objects().into_iter().partition(is_within);
        [within, beyond].map(|objects| self.with_parts(joined(objects)))
    }

    /// The objects that have any pixel in `area`.
    pub fn touching(&self, area: &Runs) -> Self {
        self.with_parts(self.objects().into_iter().filter(|object| area.shared_area(&object.runs) > 0).collect())
    }

    /// This mask with `new` in place of the objects that are within `area` or `new`. Other objects lose their pixels
    /// there. A mask with no instances gets them only if its objects could not be told apart otherwise.
    fn patched(&self, area: &Runs, new: &Self) -> Self {
        let area = union(area, &new.foreground());
        let [_, beyond] = self.partition(&area);
        let trimmed = |part: &Part| Part { runs: difference(&part.runs, &area.intersection(&part.runs)), ..*part };
        let mut objects = self.with_parts(beyond.parts.iter().map(trimmed).collect()).objects();
        objects.extend(new.objects());
        let unnumbered = objects.iter().map(|object| Part { instance: None, ..object.clone() });
        let plain = self.with_parts(joined(unnumbered.collect()));
        let instances = self.with_parts(numbered(objects));
        if !self.has_instances() && plain.has_same_objects(&instances) { plain } else { instances }
    }

    fn with_parts(&self, parts: Vec<Part>) -> Self {
        Self::of_parts(self.width, self.height, parts.into_iter())
    }
}

impl Correction {
    /// The mask that shows, given the column's own.
    pub fn over(&self, own: Option<&Mask>) -> Mask {
        match own.zip(self.checked.as_ref()) {
            Some((own, checked)) => own.patched(checked, &self.mask),
            None => self.mask.clone(),
        }
    }

    /// The correction after an edit of the mask `shown`, of which the area `checked` was checked before.
    pub fn after(edit: &MaskEdit, shown: &Mask, checked: &Runs) -> Self {
        let edited = shown.patched(&edit.replaced, &edit.objects);
        // A marked area gets no margin, since its user has said where it ends.
        let touched = dilated(&difference(&union(&edit.replaced, &edit.objects.foreground()), &edit.checked), shown);
        let area = union(&union(checked, &edit.checked), &touched);
        let [within, beyond] = edited.partition(&area);
        // An object that only reaches into the area stays the model's, so the user vouches for none of its pixels.
        let area = union(&difference(&area, &beyond.foreground()), &within.foreground());
        Self { mask: within, checked: (area.area() < shown.pixels()).then_some(area) }
    }
}

impl MaskEdit {
    /// The edit after which an area has the objects of `labels`, and is checked.
    pub fn of_area(labels: &Mask, area: &Runs) -> Self {
        let [objects, beyond] = labels.partition(area);
        let replaced = difference(area, &beyond.foreground());
        Self { checked: replaced.clone(), replaced, objects }
    }

    /// All pixels that the edit changes or checks.
    pub fn area(&self) -> Runs {
        union(&union(&self.replaced, &self.checked), &self.objects.foreground())
    }
}

fn union(a: &Runs, b: &Runs) -> Runs {
    a.combine(b, |a, b| a || b)
}

fn difference(a: &Runs, b: &Runs) -> Runs {
    a.combine(b, |a, b| a && !b)
}

/// The pixels of a mask's frame that are at most [`MARGIN`] rows and columns from `runs`.
fn dilated(runs: &Runs, frame: &Mask) -> Runs {
    let Mask { width, height, .. } = *frame;
    let around = |(y, columns): (u32, std::ops::Range<u32>)| {
        let left = columns.start.saturating_sub(MARGIN);
        let right = width.min(columns.end + MARGIN);
        (y.saturating_sub(MARGIN)..height.min(y + MARGIN + 1)).map(move |row| row * width + left..row * width + right)
    };
    runs.by_row(width).flat_map(around).collect()
}

/// Joins the objects that have no instance number into one part for each class.
fn joined(objects: Vec<Part>) -> Vec<Part> {
    let (instances, plain): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| object.instance.is_some());
    let of_class = |class: Option<i32>| {
        let members = plain.iter().filter(|object| object.class == class);
        Part { class, instance: None, runs: members.flat_map(|object| object.runs.iter()).collect() }
    };
    plain.iter().map(|object| object.class).sorted().dedup().map(of_class).chain(instances).collect()
}

/// Gives the lowest free instance number to each object that has none, or that of an earlier object.
fn numbered(mut objects: Vec<Part>) -> Vec<Part> {
    let taken: HashSet<i32> = objects.iter().filter_map(|object| object.instance).collect();
    let mut free = (1..).filter(|number| !taken.contains(number));
    let mut seen = HashSet::new();
    for object in &mut objects {
        object.instance = object.instance.filter(|&number| seen.insert(number)).or_else(|| free.next());
    }
    objects
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mask::runs::tests::{dense_masks, runs_of};
    use proptest::prelude::*;

    const WIDTH: u32 = 40;

    fn row(runs: &[std::ops::Range<u32>]) -> Mask {
        Mask::plain(WIDTH, 1, runs.iter().cloned().collect())
    }

    fn span(start: u32, end: u32) -> Runs {
        std::iter::once(start..end).collect()
    }

    #[test]
    fn a_deletion_holds_for_a_new_models_larger_object_and_leaves_the_rest_to_that_model() {
        let edit = MaskEdit { replaced: span(10, 14), objects: row(&[]), checked: Runs::default() };
        let correction = Correction::after(&edit, &row(&[1..3, 10..14]), &Runs::default());
        assert_eq!(correction.checked, Some(span(8, 16)));
        assert_eq!(correction.over(Some(&row(&[0..4, 7..17, 30..33]))), row(&[0..4, 30..33]));
    }

    #[test]
    fn a_split_makes_instances_and_spares_a_neighbour_in_its_margin() {
        let own = row(&[2..10, 11..20]);
        let objects = Mask::of_instances(WIDTH, 1, [(1, span(2, 6)), (2, span(6, 10))]);
        let edit = MaskEdit { replaced: span(2, 10), objects, checked: Runs::default() };
        let correction = Correction::after(&edit, &own, &Runs::default());
        let expected = Mask::of_instances(WIDTH, 1, [(3, span(11, 20)), (1, span(2, 6)), (2, span(6, 10))]);
        assert_eq!(correction.over(Some(&own)), expected);
        assert_eq!(correction.checked, Some(span(0, 11)));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn checking_changes_no_object_and_fixes_the_checked_pixels_for_any_model(
            (width, height, dense) in dense_masks(),
            ends in (0..200u32, 0..200u32),
        ) {
            let own = Mask::plain(width, height, runs_of(&dense));
            let checked = span(ends.0.min(own.pixels()), (ends.0 + ends.1).min(own.pixels()));
            let empty = Mask::plain(width, height, Runs::default());
            let edit = MaskEdit { replaced: Runs::default(), objects: empty, checked };
            let correction = Correction::after(&edit, &own, &Runs::default());
            prop_assert_eq!(&correction.over(Some(&own)), &own);

            let inverse = Mask::plain(width, height, runs_of(&dense.iter().map(|&is_set| !is_set).collect_vec()));
            let area = correction.checked.clone().unwrap_or(span(0, own.pixels()));
            let shown = correction.over(Some(&inverse));
            prop_assert_eq!(area.intersection(&shown.foreground()), area.intersection(&own.foreground()));
        }
    }
}
