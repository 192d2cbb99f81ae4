//! A film that is a numbered image for each frame.

use super::{Film, Stamp, read_single};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::path::PathBuf;

/// No camera saves only one frame in this many, and no counter of frames starts this high.
const CLOCK_STEP: i64 = 1000;
const CLOCK_START: i64 = 1_000_000_000;
/// A longer step between clock stamps may as well be a minute that rolls over, as from 1259 to 1300.
const MAX_DROPPED: f64 = 10.0;

/// The ticks of frames whose numbers are a clock's and not a counter's, or None for a counter's.
fn clock_ticks(numbers: &[i64], has_unit: bool) -> Result<Option<Vec<i64>>> {
    let steps = numbers.iter().tuple_windows().map(|(a, b)| b - a).collect_vec();
    let Some(&shortest) = steps.iter().min().filter(|&&shortest| shortest > 1) else { return Ok(None) };
    let usual = steps.iter().sorted().nth((steps.len() - 1) / 2).copied().unwrap_or(shortest) as f64;
    let periods = steps.iter().map(|&step| step as f64 / usual).collect_vec();
    let is_even = periods.iter().all(|n| (n - n.round()).abs() <= 0.34 && (0.5..=MAX_DROPPED).contains(n));
    // A counter's steps are all multiples of its step. A clock's are not, by jitter or by rounding.
    let wavers = steps.iter().any(|step| step % shortest != 0)
        && periods.iter().filter(|&&n| n > 1.5).count() * 4 <= steps.len();
    if !(has_unit || shortest >= CLOCK_STEP || numbers[0] >= CLOCK_START || wavers && is_even) {
        return Ok(None);
    }
    ensure!(
        is_even,
        "its files' numbers seem to be a clock's, but their steps are too uneven to show which frames are missing: number the files by frame"
    );
    let later = periods.iter().scan(0, |tick, n| {
        *tick += n.round() as i64;
        Some(*tick)
    });
    Ok(Some([0].into_iter().chain(later).collect()))
}

pub fn open(files: Vec<(i64, PathBuf)>) -> Result<Film> {
    let numbers = files.iter().map(|file| file.0).collect_vec();
    let first = numbers[0];
    let last = numbers[numbers.len() - 1];
    let stem = files[0].1.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let ending = stem.rsplit(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
    let has_unit = ["ms", "us", "µs", "ns", "s"].contains(&ending.trim_start_matches(['_', ' ']))
        && stem[..stem.len() - ending.len()].ends_with(&first.abs().to_string());
    let (ticks, note) = match clock_ticks(&numbers, has_unit)? {
        Some(ticks) => (ticks, Some("its files' numbers are a clock's, so each usual step is one frame".into())),
        None => {
            let missing = last - first + 1 - files.len() as i64;
            let note = format!("{missing} of the numbers from {first} to {last} are missing, and stay gaps in time");
            (numbers.iter().map(|number| number - first).collect(), (missing > 0).then_some(note))
        }
    };
    let frames = files.into_iter().zip(ticks).map(|((number, path), tick)| {
        let stamp = Stamp { tick, camera_frame: Some(number), ..Stamp::default() };
        read_single(&path, stamp).with_context(|| path.display().to_string())
    });
    Ok(Film { notes: note.into_iter().collect(), ..Film::untimed(frames) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(numbers: &[i64]) -> Option<Vec<i64>> {
        clock_ticks(numbers, false).unwrap()
    }

    #[test]
    fn a_clock_is_told_from_a_counter() {
        assert_eq!(ticks(&[0, 33, 67, 100, 167, 200]), Some(vec![0, 1, 2, 3, 5, 6]));
        assert_eq!(ticks(&[0, 5000, 10_000]), Some(vec![0, 1, 2]));
        assert_eq!(ticks(&[1_700_000_000_010, 1_700_000_000_020]), Some(vec![0, 1]));
        assert_eq!(ticks(&[0, 10, 20, 40]), None);
        assert_eq!(ticks(&[7, 8, 5000]), None);
        assert_eq!(ticks(&[3, 17, 42, 44]), None);
    }

    #[test]
    fn a_time_of_day_that_rolls_over_is_refused() {
        assert!(clock_ticks(&[20240517125959900, 20240517125959950, 20240517130000000], false).is_err());
    }
}
