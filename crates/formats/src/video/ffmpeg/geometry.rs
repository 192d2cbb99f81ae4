//! Turns the frames that ffmpeg decodes into what a player shows: upright, and with square pixels.
//!
//! ffmpeg's versions differ in what they apply by themselves, so it is told to apply nothing.

use super::probe::{Probe, SideData, ratio};
use crate::video::reader::is_square;
use crate::video::still::upright;
use anyhow::{Result, bail, ensure};
use framelake_analysis::image::resize::resize;
use framelake_analysis::image::{Image, Shape};
use image::metadata::Orientation;
use itertools::Itertools;

/// The most that a pixel's sides may differ by. No recording format has pixels that are further from square.
const MAX_ASPECT: f64 = 4.0;

/// The stretch and the rotation that a video's frames need.
pub struct Geometry {
    /// The width and height as decoded.
    pub coded: [u32; 2],
    /// The width and height once the pixels are square.
    pub square: [u32; 2],
    orientation: Orientation,
    /// Whether the container asks for a crop, as QuickTime's clean aperture does.
    has_crop: bool,
}

fn display_matrix(side_data: &[SideData]) -> Option<&str> {
    side_data.iter().find_map(|data| data.displaymatrix.as_deref())
}

/// The rotation or flip that a display matrix stands for. `matrix` is ffprobe's table: three rows of three numbers,
/// each after its own number and a colon.
fn orientation(matrix: &str) -> Result<Orientation> {
    let numbers: Vec<f64> = matrix.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let [a, b, _, c, d, ..] = numbers[..] else { bail!("its display matrix cannot be read") };
    let largest = [a, b, c, d].map(f64::abs).into_iter().fold(0.0, f64::max);
    let sign = |value: f64| if value.abs() <= largest / 100.0 { 0 } else { value.signum() as i8 };
    Ok(match [a, b, c, d].map(sign) {
        [1, 0, 0, 1] | [0, 0, 0, 0] => Orientation::NoTransforms,
        [-1, 0, 0, 1] => Orientation::FlipHorizontal,
        [-1, 0, 0, -1] => Orientation::Rotate180,
        [1, 0, 0, -1] => Orientation::FlipVertical,
        [0, 1, 1, 0] => Orientation::Rotate90FlipH,
        [0, 1, -1, 0] => Orientation::Rotate90,
        [0, -1, -1, 0] => Orientation::Rotate270FlipH,
        [0, -1, 1, 0] => Orientation::Rotate270,
        _ => bail!("it is shown rotated by an angle that is no multiple of 90 degrees: save it without that rotation"),
    })
}

impl Geometry {
    /// Takes the geometry from ffprobe's report. Fails if the size or rotation changes within the video.
    pub fn of(Probe { stream, frames, .. }: &Probe) -> Result<Self> {
        let coded @ [width, height] = frames[0].size();
        ensure!(frames.iter().all(|frame| frame.size() == coded), "its frames change size");
        // A rotation inside the stream is stated once, and holds from there on.
        let in_stream = frames.iter().filter_map(|frame| display_matrix(&frame.side_data_list));
        let first = display_matrix(&frames[0].side_data_list).or(display_matrix(&stream.side_data_list));
        let first = first.map_or(Ok(Orientation::NoTransforms), orientation)?;
        for later in in_stream.dedup() {
            ensure!(orientation(later)? == first, "its rotation changes from one frame to another");
        }
        let aspect =
            stream.sample_aspect_ratio.as_deref().and_then(ratio).filter(|&aspect| !is_square(aspect)).unwrap_or(1.0);
        ensure!(aspect.max(1.0 / aspect) <= MAX_ASPECT, "it states pixels that are {aspect} times as wide as high");
        let stretch = |side: u32, factor: f64| (f64::from(side) * factor.max(1.0)).round() as u32;
        Ok(Self {
            coded,
            square: [stretch(width, aspect), stretch(height, 1.0 / aspect)],
            orientation: first,
            has_crop: stream.side_data_list.iter().any(|data| data.side_data_type.as_deref() == Some("Frame Cropping")),
        })
    }

    /// The options that keep ffmpeg from rotating frames, or applying the container's crop. Only the versions of ffmpeg
    /// that tell of such a crop apply it, and only they have the option for it.
    pub fn input_options(&self) -> &'static [&'static str] {
        if self.has_crop { &["-noautorotate", "-apply_cropping", "codec"] } else { &["-noautorotate"] }
    }

    /// Stretches and rotates a decoded frame.
    pub fn apply(&self, image: Image) -> Result<Image> {
        let image = if self.square == self.coded { image } else { self.stretched(&image)? };
        Ok(upright(image, self.orientation))
    }

    /// Resamples each channel to the size with square pixels.
    fn stretched(&self, image: &Image) -> Result<Image> {
        let Shape { channels, bit_depth, .. } = image.shape;
        let shape = Shape::new(self.square[0], self.square[1], channels, bit_depth)?;
        let [from, to] = [self.coded, self.square].map(|[width, height]| [height as usize, width as usize]);
        let mut samples = vec![0; shape.samples()];
        for channel in 0..channels.into() {
            let plane = image.samples[channel..].iter().step_by(channels.into()).map(|&v| f32::from(v)).collect_vec();
            let targets = samples[channel..].iter_mut().step_by(channels.into());
            targets.zip(resize(&plane, from, to, false)).for_each(|(sample, value)| *sample = value.round() as u16);
        }
        Image::new(shape, samples)
    }
}
