//! Reads an image sequence: a video that has a numbered file for each frame. The numbers give the frames' ticks, which
//! count frame periods and skip where frames are missing.

use super::reader::{Frame, VideoReader};
use super::samples::Quantisation;
use super::stamp::Stamp;
use super::ticks::median_step;
use super::{npy, still, tiff};
use crate::file_type::FileType;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// What the numbers in a sequence's names are, where they leave that open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Numbers {
    /// They count the camera's frames, of which only some may have been saved
    Counter,
    /// They are times, and each usual step is one frame
    Clock,
}

/// Steps of up to this many are those of a counter whose frames were thinned out.
const MAX_THINNING: i64 = 10;
/// No counter of frames starts this high.
const CLOCK_START: i64 = 1_000_000_000;
/// A longer step between clock stamps may as well be a minute that rolls over, as from 1259 to 1300.
const MAX_DROPPED: f64 = 10.0;

/// The differences between neighbouring numbers.
fn steps(numbers: &[i64]) -> Vec<i64> {
    numbers.iter().tuple_windows().map(|(a, b)| b - a).collect()
}

/// Guesses whether the numbers are a counter's or a clock's, or returns `None` if they could be either. `has_unit` says
/// that a unit of time follows them in the names.
fn guess_numbers(numbers: &[i64], has_unit: bool) -> Option<Numbers> {
    let shortest = steps(numbers).into_iter().min().unwrap_or(1);
    let rolls_over = numbers.iter().all(|number| number % 100 < 60)
        && numbers.iter().tuple_windows().any(|(a, b)| a % 100 == 59 && b % 100 == 0);
    match shortest {
        _ if rolls_over => None,
        1 => Some(Numbers::Counter),
        _ if has_unit || numbers[0] >= CLOCK_START => Some(Numbers::Clock),
        ..=MAX_THINNING => Some(Numbers::Counter),
        _ => None,
    }
}

/// The ticks of numbers that are times, where the median step is one frame. Fails if the steps are too uneven.
fn clock_ticks(numbers: &[i64]) -> Result<Vec<i64>> {
    let steps = steps(numbers).into_iter().map(|step| step as f64).collect_vec();
    let period = median_step(&steps);
    let mut ticks = vec![0];
    for periods in steps.iter().map(|step| step / period) {
        ensure!(
            (periods - periods.round()).abs() <= 0.34 && (0.5..=MAX_DROPPED).contains(&periods),
            "its files' numbers seem to be a clock's, but their steps are too uneven to show which frames are missing: number the files by frame"
        );
        ticks.push(ticks[ticks.len() - 1] + periods.round() as i64);
    }
    Ok(ticks)
}

/// Opens a sequence from its files, in the order of their numbers. `stated` is what the user says that those numbers
/// are.
pub fn open(files: Vec<(i64, PathBuf)>, stated: Option<Numbers>, quantisation: Quantisation) -> Result<VideoReader> {
    let numbers = files.iter().map(|file| file.0).collect_vec();
    let first = numbers[0];
    let last = numbers[numbers.len() - 1];
    let stem = files[0].1.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let ending = stem.rsplit(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
    let has_unit = ["ms", "us", "µs", "ns", "s"].contains(&ending.trim_start_matches(['_', ' ']))
        && stem[..stem.len() - ending.len()].ends_with(&first.abs().to_string());
    let kind = stated.or_else(|| guess_numbers(&numbers, has_unit)).context(
        "its files' numbers could count frames, of which only some were saved, or be a clock's. Say which with --numbers counter or --numbers clock, or with numbers in a job",
    )?;
    let (ticks, note) = match kind {
        Numbers::Clock => {
            (clock_ticks(&numbers)?, Some("its files' numbers are a clock's, so each usual step is one frame".into()))
        }
        Numbers::Counter => {
            let missing = last - first + 1 - files.len() as i64;
            let note = format!("{missing} of the numbers from {first} to {last} are missing, and stay gaps in time");
            (numbers.iter().map(|number| number - first).collect(), (missing > 0).then_some(note))
        }
    };
    let frames = files.into_iter().zip(ticks).map(move |((number, path), tick)| {
        let stamp = Stamp { tick, camera_frame: Some(number), ..Stamp::default() };
        read_image_file(&path, stamp, quantisation).with_context(|| path.display().to_string())
    });
    Ok(VideoReader { notes: note.into_iter().collect(), ..VideoReader::untimed(frames) })
}

/// Reads an image file as one frame, and records the file's name in its stamp.
pub fn read_image_file(path: &Path, stamp: Stamp, quantisation: Quantisation) -> Result<Frame> {
    let image = match FileType::of(path) {
        Some(FileType::Tiff) => tiff::read_first(path, quantisation),
        Some(FileType::Npy) => npy::read_first(path, quantisation),
        _ => quantisation.check_unused().and_then(|()| still::read(path)),
    }?;
    let source_file = path.file_name().map(|name| name.to_string_lossy().into_owned());
    Ok(Frame { image, stamp: Stamp { source_file, ..stamp } })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_is_told_from_a_counter_where_that_is_certain() {
        assert_eq!(guess_numbers(&[1_700_000_000_010, 1_700_000_000_020], false), Some(Numbers::Clock));
        assert_eq!(guess_numbers(&[0, 10, 20], true), Some(Numbers::Clock));
        assert_eq!(guess_numbers(&[1, 10, 20, 30], false), Some(Numbers::Counter));
        assert_eq!(guess_numbers(&[7, 8, 5000], false), Some(Numbers::Counter));
        assert_eq!(guess_numbers(&[0, 33, 67, 100], false), None);
        assert_eq!(guess_numbers(&[125958, 125959, 130000], false), None);
    }

    #[test]
    fn a_clock_skips_ticks_for_dropped_frames_but_not_for_an_hour_that_rolls_over() {
        assert_eq!(clock_ticks(&[0, 33, 67, 100, 167, 200]).unwrap(), [0, 1, 2, 3, 5, 6]);
        assert!(clock_ticks(&[125959900, 125959950, 130000000]).is_err());
    }
}
