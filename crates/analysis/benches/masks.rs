//! Times the step from a model's scores to a run-length encoded mask on one core, beside a plain read of the same
//! buffer. It also checks the vector code of this optimised build against scalar code, at each width.
//!
//! Run it with `cargo bench --bench masks`.

use framelake_analysis::image::scale::{Method, Scale};
use framelake_analysis::image::simd::{vectorised, with_each_width};
use framelake_analysis::image::{Image, Shape};
use framelake_analysis::mask::Runs;
use framelake_analysis::mask::threshold::runs_above;
use itertools::{Itertools, iproduct};
use rand::{Rng, SeedableRng};
use std::hint::black_box;
use std::process::ExitCode;
use std::time::Instant;

const WIDTH: usize = 1280;
const HEIGHT: usize = 608;
const TARGET_MS: f64 = 0.15;

/// Discs of many sizes that cover about 0.5% of a frame.
fn scores(random: &mut impl Rng) -> Vec<f32> {
    let mut scores = (0..WIDTH * HEIGHT).map(|_| random.random_range(-9.0..-1.0)).collect_vec();
    for _ in 0..60 {
        let x = random.random_range(9..WIDTH - 9);
        let y = random.random_range(9..HEIGHT - 9);
        let radius = random.random_range(1..8);
        for (i, j) in iproduct!(x - radius..=x + radius, y - radius..=y + radius) {
            if i.abs_diff(x).pow(2) + j.abs_diff(y).pow(2) < radius * radius {
                scores[j * WIDTH + i] = 5.0;
            }
        }
    }
    scores
}

fn milliseconds<T>(work: impl Fn() -> T) -> f64 {
    let started = Instant::now();
    black_box(work());
    1e3 * started.elapsed().as_secs_f64()
}

fn check_scaling(random: &mut impl Rng) {
    let samples = (0..10_007).map(|_| random.random()).collect_vec();
    let image = Image::new(Shape::new(samples.len() as u32, 1, 1, 16).unwrap(), samples).unwrap();
    let scale = Scale::new(Method::Range, Some(900.0), Some(60_000.0));
    with_each_width(|| {
        assert_eq!(Some(image.min_max()), image.samples.iter().copied().minmax().into_option());
        let table = scale.fit(&image).table(0);
        let mut values = vec![0.0; image.samples.len()];
        table.apply(image.samples.iter().copied(), &mut values);
        assert!(image.samples.iter().copied().map(|count| table.values[usize::from(count - table.first)]).eq(values));
    });
}

fn main() -> ExitCode {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    check_scaling(&mut random);
    let scores = scores(&mut random);
    let expected: Runs =
        (0..scores.len() as u32).filter(|&at| scores[at as usize] > 0.0).map(|at| at..at + 1).collect();
    let rows = || (0..).step_by(WIDTH).zip(black_box(&scores).chunks(WIDTH));
    let encode = || runs_above(rows(), 0.0, f32::NEG_INFINITY..=f32::INFINITY).unwrap();
    let read = || {
        vectorised(
            #[inline(always)]
            || black_box(&scores).iter().fold(0, |bits, score| bits | score.to_bits()),
        )
    };
    let times = with_each_width(|| {
        assert_eq!(encode(), expected);
        let rounds = (0..1001).map(|_| [milliseconds(encode), milliseconds(read)]).collect_vec();
        [0, 1].map(|i| rounds.iter().map(|round| round[i]).sorted_by(f64::total_cmp).nth(500).unwrap())
    });

    let foreground = 100.0 * f64::from(expected.area()) / scores.len() as f64;
    println!("\nScores of {WIDTH}x{HEIGHT} with {foreground:.2}% foreground; the runs are equal. Median of 1,001.\n");
    for (width, [encode, read]) in &times {
        println!("{:<10}threshold and RLE {encode:.3} ms, plain read {read:.3} ms", format!("{width:?}"));
    }
    let is_met = times.last().is_some_and(|(_, [encode, _])| *encode <= TARGET_MS);
    println!("the widest, at most {TARGET_MS} ms: {}", if is_met { "met" } else { "MISSED" });
    ExitCode::from(u8::from(!is_met))
}
