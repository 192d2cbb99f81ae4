//! A grey image of floats, and the optical blurs that the simulator applies to one.

use itertools::Itertools;

/// One weight of a convolution kernel: how far right and down it moves the image, and its factor.
type Tap = ([i32; 2], f32);

/// A grey image, row by row.
#[derive(Clone)]
pub struct Plane {
    pub width: usize,
    pub height: usize,
    pub values: Vec<f32>,
}

impl Plane {
    pub fn filled([width, height]: [usize; 2], value: f32) -> Self {
        Self { width, height, values: vec![value; width * height] }
    }

    /// Makes a plane from a function of each pixel's x and y.
    pub fn from_fn([width, height]: [usize; 2], mut value: impl FnMut(f32, f32) -> f32) -> Self {
        let mut values = Vec::with_capacity(width * height);
        for y in 0..height {
            values.extend((0..width).map(|x| value(x as f32, y as f32)));
        }
        Self { width, height, values }
    }

    /// The width and the height.
    pub fn size(&self) -> [usize; 2] {
        [self.width, self.height]
    }

    pub fn map(mut self, mut change: impl FnMut(f32) -> f32) -> Self {
        self.values.iter_mut().for_each(|value| *value = change(*value));
        self
    }

    /// Combines each pixel with the same pixel of a plane of the same size.
    pub fn zip(mut self, other: &Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        self.values.iter_mut().zip(&other.values).for_each(|(value, &theirs)| *value = combine(*value, theirs));
        self
    }

    /// Interpolates bilinearly. Beyond an edge, the edge's pixels repeat.
    pub fn sample(&self, x: f32, y: f32) -> f32 {
        let x = x.clamp(0.0, (self.width - 1) as f32);
        let y = y.clamp(0.0, (self.height - 1) as f32);
        let left = x as usize;
        let top = y as usize;
        let right = (left + 1).min(self.width - 1);
        let along = |row: usize| {
            let values = &self.values[row * self.width..];
            values[left] + (x - left as f32) * (values[right] - values[left])
        };
        let upper = along(top);
        upper + (y - top as f32) * (along((top + 1).min(self.height - 1)) - upper)
    }

    /// The blur of a lens in focus, as a Gaussian with this standard deviation.
    pub fn gaussian_blur(&self, sigma: f32) -> Self {
        let reach = (2.5 * sigma).ceil() as i32;
        let weight = |i: i32| (-0.5 * (i as f32 / sigma.max(0.01)).powi(2)).exp();
        let across = (-reach..=reach).map(|i| ([i, 0], weight(i))).collect_vec();
        let down = (-reach..=reach).map(|i| ([0, i], weight(i))).collect_vec();
        self.convolve(&across).convolve(&down)
    }

    /// The blur of a lens out of focus, whose circle of confusion has this radius.
    pub fn disc_blur(&self, radius: f32) -> Self {
        let reach = radius.ceil() as i32;
        let tap = |(x, y): (i32, i32)| ([x, y], (radius + 0.5 - (x as f32).hypot(y as f32)).clamp(0.0, 1.0));
        let taps = (-reach..=reach).cartesian_product(-reach..=reach).map(tap);
        self.convolve(&taps.filter(|tap| tap.1 > 0.0).collect_vec())
    }

    /// The blur of an object that moves by `smear` pixels during the exposure, centred on where it is at mid-exposure.
    pub fn motion_blur(&self, smear: [f32; 2]) -> Self {
        let instants = 1 + (8.0 * smear[0].hypot(smear[1])) as usize;
        let offset = |instant: usize| {
            let along = (instant as f32 + 0.5) / instants as f32 - 0.5;
            smear.map(|length| (length * along).round() as i32)
        };
        let taps = (0..instants).map(offset).dedup_with_count().map(|(count, offset)| (offset, count as f32));
        self.convolve(&taps.collect_vec())
    }

    /// Convolves with a kernel that is first scaled to a sum of 1. Pixels beyond the edges count as 0.
    fn convolve(&self, taps: &[Tap]) -> Self {
        let total: f32 = taps.iter().map(|tap| tap.1).sum();
        let mut result = Self::filled(self.size(), 0.0);
        let width = self.width as i32;
        let height = self.height as i32;
        for &([right, down], weight) in taps.iter().filter(|([right, _], _)| right.abs() < width) {
            let length = (width - right.abs()) as usize;
            let weight = weight / total;
            for y in down.max(0)..height.min(height + down) {
                let to = &mut result.values[(y * width + right.max(0)) as usize..][..length];
                let from = &self.values[((y - down) * width + (-right).max(0)) as usize..][..length];
                to.iter_mut().zip(from).for_each(|(sum, value)| *sum += weight * value);
            }
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_blur_keeps_the_light_and_its_centre_and_has_the_variance_of_its_kernel() {
        let point = Plane::from_fn([41, 41], |x, y| f32::from(x == 20.0 && y == 20.0));
        let blurs =
            [(point.gaussian_blur(2.0), 4.0), (point.disc_blur(6.0), 9.0), (point.motion_blur([12.0, 0.0]), 12.0)];
        for (blurred, variance) in blurs {
            let moment = |power| -> f32 {
                blurred.values.iter().enumerate().map(|(i, value)| value * ((i % 41) as f32 - 20.0).powi(power)).sum()
            };
            assert!((moment(0) - 1.0).abs() < 1e-4 && moment(1).abs() < 1e-3);
            assert!((moment(2) / variance - 1.0).abs() < 0.07, "{} for {variance}", moment(2));
        }
    }
}
