//! Reads and writes the run-length encodings (RLE) of masks that other tools use.

use super::parts::pixel_count;
use super::runs::{Runs, check_count};
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use std::str::FromStr;

/// A convention for writing a mask's runs as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Start and length, row by row, from 0.
    Rows,
    /// Start and length, column by column, from 1.
    Kaggle,
    /// Start and length, row by row, from 1.
    KaggleRows,
    /// COCO's compressed string of alternating counts, column by column.
    Coco,
}

impl FromStr for Dialect {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = [Self::Rows, Self::Kaggle, Self::KaggleRows, Self::Coco];
        all.into_iter()
            .find(|dialect| dialect.name().eq_ignore_ascii_case(name))
            .with_context(|| format!("unknown dialect '{name}': use one of {}", all.map(Self::name).join(", ")))
    }
}

impl Dialect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Kaggle => "kaggle",
            Self::KaggleRows => "kaggle-rows",
            Self::Coco => "coco",
        }
    }

    /// Writes the runs of a mask of this size as text.
    pub fn encode(self, runs: &Runs, width: u32, height: u32) -> String {
        match self {
            Self::Rows => write_pairs(runs, 0),
            Self::KaggleRows => write_pairs(runs, 1),
            Self::Kaggle => write_pairs(&runs.transposed(width, height), 1),
            Self::Coco => write_coco(runs.transposed(width, height).counts(width * height)),
        }
    }

    /// Whether the text stands for a mask with no foreground, which in COCO's dialect has one count.
    pub fn is_empty(self, text: &str) -> bool {
        text.is_empty() || (self == Self::Coco && read_coco(text).is_ok_and(|counts| counts.len() == 1))
    }

    /// Reads the text of a mask of this size.
    pub fn decode(self, text: &str, width: u32, height: u32) -> Result<Runs> {
        let pixels = pixel_count(width, height)?;
        Ok(match self {
            Self::Rows => read_pairs(text, 0, pixels)?,
            Self::KaggleRows => read_pairs(text, 1, pixels)?,
            Self::Kaggle => Runs::from_columns(&read_pairs(text, 1, pixels)?, width, height)?,
            Self::Coco => Runs::from_columns(&Runs::from_counts(read_coco(text)?, pixels)?, width, height)?,
        })
    }
}

/// Writes each run's start and length. The first pixel has the number `base`.
fn write_pairs(runs: &Runs, base: u32) -> String {
    runs.iter().flat_map(|run| [run.start + base, run.end - run.start]).join(" ")
}

/// Reads whole numbers that are parted by commas or white space.
fn read_numbers(text: &str) -> Result<Vec<i64>> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    check_count(words.clone().count() as u64 / 2)?;
    words
        .map(|word| {
            word.parse::<u32>()
                .map(i64::from)
                .ok()
                .with_context(|| format!("'{word:.20}' is not a pixel number or a run length"))
        })
        .collect()
}

/// Reads starts and lengths in any order, for a mask of `pixels` pixels whose first has the number `base`.
fn read_pairs(text: &str, base: i64, pixels: u32) -> Result<Runs> {
    let numbers = read_numbers(text)?;
    let (pairs, []) = numbers.as_chunks::<2>() else {
        bail!("the last run has a start but no length");
    };
    let mut runs = Runs::default();
    let mut free = 0;
    for &[first, length] in pairs.iter().sorted() {
        let start = first - base;
        let end = first - base + length;
        ensure!(start >= 0, "a run starts at 0, but this dialect counts from 1");
        ensure!(start >= free, "the run at {first} overlaps the one before it");
        ensure!(end <= pixels.into(), "the run '{first} {length}' ends beyond the mask's {pixels} pixels");
        runs.push(start as u32..end as u32);
        free = end;
    }
    Ok(runs)
}

// A COCO count is written as signed groups of five bits, lowest first. From the fourth count on,
// what is written is the difference from the count two places back.
const MORE: u8 = 0x20;
const SIGN: u8 = 0x10;
const GROUP: u8 = 0x1f;

/// Writes alternating counts of background and foreground as COCO's compressed string.
fn write_coco(counts: impl Iterator<Item = u32>) -> String {
    let counts: Vec<i64> = counts.map(i64::from).collect();
    let mut text = String::new();
    for (i, &count) in counts.iter().enumerate() {
        let mut rest = if i > 2 { count - counts[i - 2] } else { count };
        while !(-16..16).contains(&rest) {
            text.push(char::from(b'0' + (rest as u8 & GROUP | MORE)));
            rest >>= 5;
        }
        text.push(char::from(b'0' + (rest as u8 & GROUP)));
    }
    text
}

/// Reads the compressed string, or the uncompressed list in brackets. No compressed string ends
/// in `]`, since that letter announces another.
fn read_coco(text: &str) -> Result<Vec<i64>> {
    let text = text.trim();
    if let Some(list) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return read_numbers(list);
    }
    let mut counts = Vec::new();
    let mut value = 0i64;
    let mut shift = 0;
    for letter in text.chars() {
        ensure!(('0'..='o').contains(&letter), "'{letter}' cannot occur in a COCO run-length string");
        ensure!(shift < 35, "a count in the COCO string is too large");
        let code = letter as u8 - b'0';
        value |= i64::from(code & GROUP) << shift;
        shift += 5;
        if code & MORE == 0 {
            value -= i64::from(code & SIGN != 0) << shift;
            counts.push(if counts.len() > 2 { value.saturating_add(counts[counts.len() - 2]) } else { value });
            value = 0;
            shift = 0;
            check_count(counts.len() as u64 / 2)?;
        }
    }
    ensure!(shift == 0, "the COCO string ends in the middle of a count");
    Ok(counts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mask::runs::tests::{dense_masks, runs_of};
    use crate::testing::seeded;
    use proptest::prelude::*;

    const ALL: [Dialect; 4] = [Dialect::Rows, Dialect::Kaggle, Dialect::KaggleRows, Dialect::Coco];

    #[test]
    fn coco_strings_equal_pycocotools() {
        assert_eq!(write_coco([40, 20, 5, 3, 32].into_iter()), "X1d05_Ok0");
        assert_eq!(read_coco("X1d05_Ok0").unwrap(), [40, 20, 5, 3, 32]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_dialect_gives_the_mask_back((width, height, dense) in dense_masks()) {
            let runs = runs_of(&dense);
            for dialect in ALL {
                prop_assert_eq!(&dialect.decode(&dialect.encode(&runs, width, height), width, height).unwrap(), &runs);
            }
        }

        #[test]
        fn any_text_gives_an_error_or_pixels_inside_the_mask(text in "[0-9 ]{0,12}|[0-o]{0,12}") {
            for runs in ALL.iter().filter_map(|dialect| dialect.decode(&text, 5, 7).ok()) {
                prop_assert!(runs.iter().all(|run| run.end <= 35));
            }
        }
    }
}
