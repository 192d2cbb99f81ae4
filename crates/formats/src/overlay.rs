//! A frame in 8-bit colour, stretched for the eye, with labels drawn on it.

use super::picture::stretched;
use anyhow::{Result, ensure};
use font8x8::{BASIC_FONTS, LATIN_FONTS, UnicodeFonts};
use framelake_analysis::boxes::Detection;
use framelake_analysis::image::{Image, Shape};
use framelake_analysis::mask::Mask;
use itertools::iproduct;

type Colour = [u16; 3];

const MASK: Colour = [0, 255, 0];
/// Okabe and Ito's, which stay distinct with every common colour blindness.
const CLASSES: [Colour; 7] =
    [[230, 159, 0], [86, 180, 233], [0, 158, 115], [240, 228, 66], [0, 114, 178], [213, 94, 0], [204, 121, 167]];
const LETTER: u32 = 8;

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

    pub fn mask(&mut self, mask: &Mask) -> Result<()> {
        if mask.is_classified() != Some(true) {
            return self.tint(mask, MASK);
        }
        mask.classes().try_for_each(|class| {
            self.tint(&mask.of_class(class), CLASSES[(class - 1).rem_euclid(CLASSES.len() as i32) as usize])
        })
    }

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

    /// Its outline, its mask, and above it its class and score. A class has the same colour in every frame.
    pub fn detection(&mut self, found: &Detection) -> Result<()> {
        let colour = CLASSES[usize::from(blake3::hash(found.class.as_bytes()).as_bytes()[0]) % CLASSES.len()];
        found.mask.iter().try_for_each(|mask| self.tint(mask, colour))?;
        let [rows, columns] = found.rect.span(self.shape.width, self.shape.height);
        if rows.is_empty() || columns.is_empty() {
            return Ok(());
        }
        let upright = iproduct!(rows.clone(), [columns.start, columns.end - 1]);
        upright.chain(iproduct!([rows.start, rows.end - 1], columns.clone())).for_each(|(y, x)| self.set(x, y, colour));

        let caption = found.score.map_or_else(|| found.class.clone(), |score| format!("{} {score:.2}", found.class));
        let left = columns.start.min(self.shape.width.saturating_sub(LETTER * caption.chars().count() as u32));
        let top = rows.start.checked_sub(LETTER + 1).unwrap_or(rows.end + 1);
        for (i, letter) in (0..).zip(caption.chars()) {
            let glyph =
                BASIC_FONTS.get(letter).or(LATIN_FONTS.get(letter)).or(BASIC_FONTS.get('?')).unwrap_or_default();
            let dots = iproduct!(0..LETTER, 0..LETTER).filter(|&(y, x)| glyph[y as usize] >> x & 1 == 1);
            dots.for_each(|(y, x)| self.set(left + i * LETTER + x, top + y, colour));
        }
        Ok(())
    }

    fn set(&mut self, x: u32, y: u32, colour: Colour) {
        if x < self.shape.width && y < self.shape.height {
            self.pixels[(y * self.shape.width + x) as usize] = colour;
        }
    }

    pub fn into_image(self) -> Image {
        Image { shape: self.shape, samples: self.pixels.into_flattened() }
    }
}
