//! Finds the sequences among the image files of one folder, from the numbers in their names.

use crate::files::extension;
use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// What the dash before a frame's number is, where the names leave that open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dash {
    /// img-001 is the first frame
    Separator,
    /// img-001 is the last frame before the trigger
    Minus,
}

/// The files of one image sequence, whose names differ in their frame number.
#[derive(Debug)]
pub struct FileGroup {
    /// The files' name without the frame number.
    pub label: String,
    /// Each file with its frame number, in order. A name with no number is alone in its group.
    pub files: Vec<(Option<i64>, PathBuf)>,
}

/// A file's stem, split into its numbers and the texts around them.
struct ParsedName {
    path: PathBuf,
    /// The text before each number, and lastly the text after all of them.
    texts: Vec<String>,
    numbers: Vec<i64>,
    /// Each number as it is written, with any leading zeros.
    digits: Vec<String>,
}

impl ParsedName {
    fn new(path: PathBuf) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut name = Self { path, texts: vec![String::new()], numbers: vec![], digits: vec![] };
        for (is_number, letters) in &stem.chars().chunk_by(char::is_ascii_digit) {
            let piece: String = letters.collect();
            match piece.parse::<i64>() {
                Ok(number) if is_number && number < 1 << 62 => {
                    name.numbers.push(number);
                    name.digits.push(piece);
                    name.texts.push(String::new());
                }
                _ => name.texts[name.numbers.len()].push_str(&piece),
            }
        }
        name
    }

    /// What the names in a sequence have in common: the extension, and the texts without the minus signs that may
    /// belong to numbers.
    fn pattern(&self) -> Vec<String> {
        let texts = self.texts.iter().map(|text| text.trim_end_matches('-').to_string());
        texts.chain([extension(&self.path).replace("tiff", "tif").replace("jpeg", "jpg")]).collect()
    }

    /// The count of dashes directly before the number at `position`.
    fn dashes_before(&self, position: usize) -> usize {
        self.texts[position].chars().rev().take_while(|&c| c == '-').count()
    }

    /// Whether a dash before the number at `position` could be a minus sign. There is no frame -0, and in a name of
    /// numbers alone, dashes are what keeps those apart.
    fn may_be_negative(&self, position: usize) -> bool {
        let has_words = self.texts.iter().any(|text| !["", "-"].contains(&text.as_str()));
        self.numbers[position] > 0 && self.texts[position].ends_with('-') && has_words
    }

    /// The stem without the number at `position`, and without separators at its ends.
    fn stem_without(&self, position: Option<usize>) -> String {
        let digits = self.digits.iter().enumerate().map(|(i, digits)| if Some(i) == position { "" } else { digits });
        let joined: String = self.texts.iter().map(String::as_str).interleave(digits).collect();
        joined.trim_matches(['_', '-', '.', ' ']).to_string()
    }
}

/// Groups image files into sequences. An error stands for files that look like one sequence but have no certain order.
pub fn group(files: Vec<PathBuf>, dash: Option<Dash>) -> Vec<Result<FileGroup>> {
    let mut patterns = BTreeMap::<Vec<String>, Vec<ParsedName>>::new();
    for name in files.into_iter().map(ParsedName::new) {
        patterns.entry(name.pattern()).or_default().push(name);
    }
    patterns.into_values().map(|names| split(names, dash)).flatten_ok().collect()
}

/// Splits names of one pattern into sequences, after settling which dashes are minus signs.
fn split(mut names: Vec<ParsedName>, dash: Option<Dash>) -> Result<Vec<FileGroup>> {
    let positions = 0..names[0].numbers.len();
    if positions.is_empty() {
        return names
            .into_iter()
            .map(|name| Ok(FileGroup { label: name.stem_without(None), files: vec![(None, name.path)] }))
            .collect();
    }
    // Cameras number the frames before the trigger from below 0. A dash that only some names
    // have is such a sign, and so is one that follows another separator in all of them.
    for position in positions.clone() {
        let fewest = names.iter().map(|name| name.dashes_before(position)).min().unwrap_or(0);
        let text = names[0].texts[position].strip_suffix('-');
        let signed = text.is_some_and(|text| position == 0 && text.is_empty() || text.ends_with('_'));
        // A camera pads both sides of 0 alike, but for the sign. Another name is a stray file's.
        let (dashed, plain): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.dashes_before(position) > fewest);
        if let Some(padded) = dashed.iter().map(|name| &name.digits[position]).find(|digits| digits.starts_with('0')) {
            ensure!(plain.iter().all(|name| name.digits[position].len() >= padded.len()), ambiguous_order(&names[0]));
        }
        for name in names
            .iter_mut()
            .filter(|name| signed && name.dashes_before(position) > 0 || name.dashes_before(position) > fewest)
        {
            name.numbers[position] *= -1;
        }
    }
    let counter = find_counter(&names)?;
    if names.len() > 1 && names.iter().all(|name| name.may_be_negative(counter)) {
        let ambiguous_dash = || {
            format!(
                "{} and the files named like it: the dash could be a separator, or the minus sign of frames before the trigger, which would reverse the film. Say which with --dash separator or --dash minus, or with dash in a job",
                names[0].path.display()
            )
        };
        if dash.with_context(ambiguous_dash)? == Dash::Minus {
            names.iter_mut().for_each(|name| name.numbers[counter] *= -1);
        }
    }
    // A number that differs in every name, such as a time, goes with the counter. Any other tells
    // the sequences apart.
    let shared = positions
        .filter(|&position| position != counter && count_distinct(&names, position) < names.len())
        .collect_vec();
    let mut sequences = BTreeMap::<Vec<i64>, Vec<ParsedName>>::new();
    for name in names {
        sequences.entry(shared.iter().map(|&position| name.numbers[position]).collect()).or_default().push(name);
    }
    let one_of_several = sequences.len() > 1;
    sequences.into_values().map(|names| order_sequence(names, counter, one_of_several)).collect()
}

/// The count of different values that the number at `position` takes.
fn count_distinct(names: &[ParsedName], position: usize) -> usize {
    names.iter().map(|name| name.numbers[position]).unique().count()
}

/// The error for a sequence whose order cannot be told.
fn ambiguous_order(name: &ParsedName) -> anyhow::Error {
    anyhow!(
        "{} and the files named like it: their numbers give no certain order. Give each film a folder and one counter, or use --stills",
        name.path.display()
    )
}

/// The position of the frame number in the names. That is the last number that varies, and no other may take more
/// values. Of the numbers that differ in every name, it is the one that spans the least.
fn find_counter(names: &[ParsedName]) -> Result<usize> {
    let positions = 0..names[0].numbers.len();
    let values = |position: usize| names.iter().map(move |name| name.numbers[position]);
    let span = |&position: &usize| values(position).max().unwrap_or(0) - values(position).min().unwrap_or(0);
    let last = positions.clone().rfind(|&position| count_distinct(names, position) > 1).unwrap_or(positions.end - 1);
    let max_distinct = positions.clone().map(|position| count_distinct(names, position)).max().unwrap_or(0);
    // As the decimals of a time, 25 comes before 5.
    let is_fraction = last > 0
        && names[0].texts[last] == "."
        && (count_distinct(names, last - 1) > 1 || !names.iter().map(|name| name.digits[last].len()).all_equal());
    ensure!(count_distinct(names, last) == max_distinct && !is_fraction, ambiguous_order(&names[0]));
    Ok(positions
        .rev()
        .filter(|&position| count_distinct(names, position) == names.len())
        .min_by_key(span)
        .unwrap_or(last))
}

/// Orders the names of one sequence by the number at `counter`, and fails if the other numbers disagree with that
/// order.
fn order_sequence(mut names: Vec<ParsedName>, counter: usize, one_of_several: bool) -> Result<FileGroup> {
    names.sort_by_key(|name| name.numbers[counter]);
    let steps = || names.iter().tuple_windows().map(|(a, b)| b.numbers[counter] - a.numbers[counter]);
    // Hours, minutes and milliseconds also look like several sequences, but do not count by ones.
    let counts = steps().all(|step| step > 0) && (!one_of_several || steps().contains(&1));
    ensure!(counts && names.is_sorted_by_key(|name| &name.numbers), ambiguous_order(&names[0]));
    let label = names[0].stem_without(Some(counter));
    Ok(FileGroup { label, files: names.into_iter().map(|name| (Some(name.numbers[counter]), name.path)).collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grouped(names: &str) -> Vec<String> {
        grouped_with(names, None)
    }

    fn grouped_with(names: &str, dash: Option<Dash>) -> Vec<String> {
        let describe = |group: Result<FileGroup>| match group {
            Ok(group) => format!("{}:{}", group.label, group.files.iter().filter_map(|file| file.0).join(",")),
            Err(_) => "ambiguous".into(),
        };
        group(names.split(' ').map(|stem| format!("{stem}.png").into()).collect(), dash)
            .into_iter()
            .map(describe)
            .collect()
    }

    #[test]
    fn two_comes_before_ten() {
        assert_eq!(grouped("f10 f2 f1 dark"), ["dark:", "f:1,2,10"]);
    }

    #[test]
    fn two_cameras_give_two_sequences() {
        assert_eq!(grouped("cam1_1 cam1_2 cam2_1 cam2_2"), ["cam1:1,2", "cam2:1,2"]);
        assert_eq!(grouped("shot1_1 shot1_2 shot2_3 shot2_4"), ["shot1:1,2", "shot2:3,4"]);
    }

    #[test]
    fn a_time_beside_the_counter_is_ignored() {
        assert_eq!(grouped("f1_t100 f2_t133 f3_t166"), ["f_t100:1,2,3"]);
    }

    #[test]
    fn a_dash_is_a_sign_only_where_it_cannot_be_a_separator() {
        assert_eq!(grouped("img-2 img-1 img0 img1"), ["img:-2,-1,0,1"]);
        assert_eq!(grouped("img_-2 img_-1"), ["img:-2,-1"]);
        assert_eq!(grouped("img-2 img-1"), ["ambiguous"]);
        assert_eq!(grouped("img-2 img-1 img-0"), ["img:0,1,2"]);
        assert_eq!(grouped_with("img-2 img-1", Some(Dash::Separator)), ["img:1,2"]);
        assert_eq!(grouped_with("img-2 img-1", Some(Dash::Minus)), ["img:-2,-1"]);
        assert_eq!(grouped("1314-002 1314-001"), ["1314:1,2"]);
        assert_eq!(grouped("-2 -1"), [":-2,-1"]);
    }

    #[test]
    fn no_order_is_guessed() {
        assert_eq!(grouped("f1 f01"), ["ambiguous"]);
        assert_eq!(grouped("img-001 img-002 img0"), ["ambiguous"]);
        assert_eq!(grouped("1_c1 2_c1 3_c1 1_c2 2_c2 3_c2"), ["ambiguous"]);
        assert_eq!(grouped("59_900 59_950 60_000"), ["ambiguous"]);
        assert_eq!(grouped("59_900 59_950 60_000 60_050"), ["ambiguous"]);
        assert_eq!(grouped("s7_1 s7_2 s8_1 s8_2 s9_1 s9_2"), ["ambiguous"]);
        assert_eq!(grouped("t0.25 t0.5 t0.75"), ["ambiguous"]);
        assert_eq!(grouped("t0.8 t0.9 t1.0 t1.1"), ["ambiguous"]);
    }
}
