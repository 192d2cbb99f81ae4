//! The part of a frame that one run of a graph sees, and the padding where it overhangs.

use crate::card::Pad;
use anyhow::Result;
use std::ops::Range;

/// A window's extent along one axis.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    /// The pixels that the graph sees. The range starts within the frame, and may reach into the padding.
    pub seen: Range<usize>,
    /// The part of `seen` whose scores are used.
    pub kept: Range<usize>,
}

/// A rectangle of a padded frame that is one input of the graph.
#[derive(Debug, Clone)]
pub struct Window {
    pub rows: Span,
    pub columns: Span,
}

impl Window {
    /// The window of a whole frame with its padding, which keeps only the frame.
    pub fn whole(frame: [usize; 2], padded: [usize; 2]) -> Self {
        let [rows, columns] = [0, 1].map(|axis| Span { seen: 0..padded[axis], kept: 0..frame[axis] });
        Self { rows, columns }
    }

    /// The window with this top left corner and size, which keeps all that it sees.
    pub fn tile(corner: [usize; 2], size: [usize; 2]) -> Self {
        let [rows, columns] = [0, 1].map(|axis| corner[axis]..corner[axis] + size[axis]);
        Self { rows: Span { seen: rows.clone(), kept: rows }, columns: Span { seen: columns.clone(), kept: columns } }
    }

    pub fn size(&self) -> [usize; 2] {
        [self.rows.seen.len(), self.columns.seen.len()]
    }

    pub fn pixels(&self) -> usize {
        self.rows.seen.len() * self.columns.seen.len()
    }

    /// The kept rows of `plane`, which has the window's size. Each comes with its first pixel's offset in the frame.
    pub fn kept<'a, T>(&'a self, plane: &'a [T], frame_width: usize) -> impl Iterator<Item = (u32, &'a [T])> {
        let Self { rows, columns } = self;
        rows.kept.clone().map(move |y| {
            let start = (y - rows.seen.start) * columns.seen.len() + columns.kept.start - columns.seen.start;
            ((y * frame_width + columns.kept.start) as u32, &plane[start..start + columns.kept.len()])
        })
    }
}

/// One channel of an image, in any form that can be read by rows.
pub trait RowSource<T: Copy + Default> {
    /// The height and the width.
    fn size(&self) -> [usize; 2];

    /// Fills `values` with pixels of row `y`, from column `x` on.
    fn read(&self, y: usize, x: usize, values: &mut [T]) -> Result<()>;

    /// Fills `values` with pixels of row `y` from column `x` on, where the row or its end may lie in the padding.
    /// `Pad::Zero` pads with `T::default()`.
    fn read_padded(&self, pad: Pad, y: usize, x: usize, values: &mut [T]) -> Result<()> {
        let [height, width] = self.size();
        let Some(y) = padding_source(pad, y, height) else {
            values.fill(T::default());
            return Ok(());
        };
        let (inside, outside) = values.split_at_mut(values.len().min(width - x));
        self.read(y, x, inside)?;
        match pad {
            _ if outside.is_empty() => {}
            Pad::Zero => outside.fill(T::default()),
            Pad::Edge => outside.fill(inside[inside.len() - 1]),
            Pad::Reflect => {
                let mut row = vec![T::default(); width];
                self.read(y, 0, &mut row)?;
                let sources = (width..).filter_map(|x| padding_source(pad, x, width));
                outside.iter_mut().zip(sources).for_each(|(value, x)| *value = row[x]);
            }
        }
        Ok(())
    }
}

/// The row or column of the frame that shows at `position`, as in `numpy.pad`. `None` stands for a zero.
pub fn padding_source(pad: Pad, position: usize, size: usize) -> Option<usize> {
    match pad {
        _ if position < size => Some(position),
        Pad::Zero => None,
        Pad::Edge => Some(size - 1),
        Pad::Reflect => {
            let period = (2 * size - 2).max(1);
            Some((position % period).min(period - position % period))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_follows_numpy() {
        let sources = |pad, size| (0..8).map(|position| padding_source(pad, position, size)).collect::<Vec<_>>();
        assert_eq!(sources(Pad::Edge, 3), [0, 1, 2, 2, 2, 2, 2, 2].map(Some));
        assert_eq!(sources(Pad::Reflect, 3), [0, 1, 2, 1, 0, 1, 2, 1].map(Some));
        assert_eq!(sources(Pad::Reflect, 1), [Some(0); 8]);
        assert_eq!(sources(Pad::Zero, 2), [Some(0), Some(1), None, None, None, None, None, None]);
    }

    #[test]
    fn kept_rows_come_with_their_offsets_in_the_frame() {
        let window = Window { rows: Span { seen: 2..5, kept: 3..5 }, columns: Span { seen: 4..8, kept: 5..7 } };
        let plane: Vec<u8> = (0..12).collect();
        assert_eq!(window.kept(&plane, 10).collect::<Vec<_>>(), [(35, &[5, 6][..]), (45, &[9, 10][..])]);
    }
}
