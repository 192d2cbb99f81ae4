//! Draws masks and boxes on an 8-bit colour copy of a frame, whose contrast is stretched for viewing.

use super::picture::stretched;
use anyhow::{Result, ensure};
use font8x8::{BASIC_FONTS, LATIN_FONTS, UnicodeFonts};
use framelake_analysis::boxes::Detection;
use framelake_analysis::image::{Image, Shape};
use framelake_analysis::mask::Mask;
use itertools::iproduct;

/// Red, green and blue, each from 0 to 255.
type Colour = [u16; 3];

const MASK_COLOUR: Colour = [0, 255, 0];
/// Okabe and Ito's palette, whose colours stay distinct with every common colour blindness.
const CLASS_COLOURS: [Colour; 7] =
    [[230, 159, 0], [86, 180, 233], [0, 158, 115], [240, 228, 66], [0, 114, 178], [213, 94, 0], [204, 121, 167]];
/// The width and height of a caption's glyphs, in pixels.
const GLYPH_SIZE: u32 = 8;

/// A frame in RGB on which labels are drawn.
pub struct Overlay {
    shape: Shape,
    pixels: Vec<Colour>,
}

impl Overlay {
    pub fn new(image: &Image) -> Result<Self> {
        let rgb = |pixel: &[u8]| [0, 1, 2].map(|channel| u16::from(pixel[channel % pixel.len()]));
        let pixels = stretched(image).chunks_exact(image.shape.channels.into()).map(rgb).collect();
        Ok(Self { shape: Shape::new(image.shape.width, image.shape.height, 3, 8)?, pixels })
    }

    /// Tints a mask's pixels: by class if it has classes, and otherwise green.
    pub fn mask(&mut self, mask: &Mask) -> Result<()> {
        if mask.is_classified() != Some(true) {
            return self.tint(mask, MASK_COLOUR);
        }
        mask.classes().try_for_each(|class| {
            self.tint(&mask.of_class(class), CLASS_COLOURS[(class - 1).rem_euclid(CLASS_COLOURS.len() as i32) as usize])
        })
    }

    /// Blends `colour` into the pixels of the mask's foreground.
    fn tint(&mut self, mask: &Mask, colour: Colour) -> Result<()> {
        ensure!(
            (mask.width, mask.height) == (self.shape.width, self.shape.height),
            "the mask and the frame differ in size"
        );
        for at in mask.foreground().iter().flatten() {
            let pixel = &mut self.pixels[at as usize];
            *pixel = std::array::from_fn(|channel| pixel[channel] / 3 + 2 * colour[channel] / 3);
        }
        Ok(())
    }

    /// Draws a detection's box and mask, with its class and score above. A class has the same colour in every frame.
    pub fn detection(&mut self, found: &Detection) -> Result<()> {
        let colour =
            CLASS_COLOURS[usize::from(blake3::hash(found.class.as_bytes()).as_bytes()[0]) % CLASS_COLOURS.len()];
        found.mask.iter().try_for_each(|mask| self.tint(mask, colour))?;
        let [rows, columns] = found.rect.span(self.shape.width, self.shape.height);
        if rows.is_empty() || columns.is_empty() {
            return Ok(());
        }
        let upright = iproduct!(rows.clone(), [columns.start, columns.end - 1]);
        upright
            .chain(iproduct!([rows.start, rows.end - 1], columns.clone()))
            .for_each(|(y, x)| self.set_pixel(x, y, colour));

        let caption = found.score.map_or_else(|| found.class.clone(), |score| format!("{} {score:.2}", found.class));
        let left = columns.start.min(self.shape.width.saturating_sub(GLYPH_SIZE * caption.chars().count() as u32));
        let top = rows.start.checked_sub(GLYPH_SIZE + 1).unwrap_or(rows.end + 1);
        for (i, letter) in (0..).zip(caption.chars()) {
            let glyph =
                BASIC_FONTS.get(letter).or(LATIN_FONTS.get(letter)).or(BASIC_FONTS.get('?')).unwrap_or_default();
            let dots = iproduct!(0..GLYPH_SIZE, 0..GLYPH_SIZE).filter(|&(y, x)| glyph[y as usize] >> x & 1 == 1);
            dots.for_each(|(y, x)| self.set_pixel(left + i * GLYPH_SIZE + x, top + y, colour));
        }
        Ok(())
    }

    /// Paints one pixel, unless it lies outside the frame.
    fn set_pixel(&mut self, x: u32, y: u32, colour: Colour) {
        if x < self.shape.width && y < self.shape.height {
            self.pixels[(y * self.shape.width + x) as usize] = colour;
        }
    }

    pub fn into_image(self) -> Image {
        Image { shape: self.shape, samples: self.pixels.into_flattened() }
    }
}
