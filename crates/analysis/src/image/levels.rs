//! The black and white levels with which a frame is shown.

use super::buffer::Image;

/// The lowest and the highest sample that fill a block of 2 by 2 pixels, which is the range after a morphological
/// closing and opening. Hot and dead pixels, rows and columns are thus ignored, while a small object is not, as it would
/// be by percentiles. A frame that is flat but for those gets its whole range.
pub fn display_levels(image: &Image) -> [u16; 2] {
    let channels = usize::from(image.shape.channels);
    let rows = image.samples.chunks_exact(image.shape.row_samples());
    let mut black = u16::MAX;
    let mut white = 0;
    for (upper, lower) in rows.clone().zip(rows.skip(1)) {
        let lefts = upper.iter().zip(lower);
        let rights = upper[channels..].iter().zip(&lower[channels..]);
        for ((&a, &b), (&c, &d)) in lefts.zip(rights) {
            black = black.min(a.max(b).max(c.max(d)));
            white = white.max(a.min(b).min(c.min(d)));
        }
    }
    if black < white { [black, white] } else { image.min_max().into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::Shape;

    #[test]
    fn hot_pixels_and_columns_are_ignored_and_small_objects_are_not() {
        let mut image = Image::new(Shape::new(20, 10, 1, 12).unwrap(), vec![500; 200]).unwrap();
        image.samples[33] = 4095;
        image.samples[77] = 0;
        assert_eq!(display_levels(&image), [0, 4095]);
        image.samples.iter_mut().skip(10).step_by(20).for_each(|sample| *sample = 4000);
        for offset in [0, 1, 20, 21] {
            image.samples[102 + offset] = 300;
            image.samples[145 + offset] = 900;
        }
        assert_eq!(display_levels(&image), [300, 900]);
    }
}
