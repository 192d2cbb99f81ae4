//! Finds the sequences among the image files of one folder, from the numbers in their names.

use anyhow::{Result, ensure};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Files whose names differ in their frame number.
#[derive(Debug)]
pub struct Group {
    /// The name without that number.
    pub label: String,
    /// In the order of the numbers. A name with no number is alone in its group.
    pub files: Vec<(Option<i64>, PathBuf)>,
}

/// A file's stem, as the texts around its numbers.
struct Name {
    path: PathBuf,
    texts: Vec<String>,
    numbers: Vec<i64>,
    digits: Vec<String>,
}

impl Name {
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

    /// The texts without the minus signs that may belong to numbers.
    fn pattern(&self) -> Vec<String> {
        let texts = self.texts.iter().map(|text| text.trim_end_matches('-').to_string());
        texts.chain([crate::formats::extension(&self.path)]).collect()
    }

    fn dashes_before(&self, position: usize) -> usize {
        self.texts[position].chars().rev().take_while(|&c| c == '-').count()
    }

    fn without(&self, position: Option<usize>) -> String {
        let digits = self.digits.iter().enumerate().map(|(i, digits)| if Some(i) == position { "" } else { digits });
        let joined: String = self.texts.iter().map(String::as_str).interleave(digits).collect();
        joined.trim_matches(['_', '-', '.', ' ']).to_string()
    }
}

/// An error is for files that look like one sequence but have no certain order.
pub fn group(files: Vec<PathBuf>) -> Vec<Result<Group>> {
    let mut patterns = BTreeMap::<Vec<String>, Vec<Name>>::new();
    for name in files.into_iter().map(Name::new) {
        patterns.entry(name.pattern()).or_default().push(name);
    }
    patterns.into_values().flat_map(split).collect()
}

fn split(mut names: Vec<Name>) -> Vec<Result<Group>> {
    let positions = 0..names[0].numbers.len();
    if positions.is_empty() {
        return names
            .into_iter()
            .map(|name| Ok(Group { label: name.without(None), files: vec![(None, name.path)] }))
            .collect();
    }
    // Cameras number the frames before the trigger from below 0. A dash that only some names
    // have is such a sign, and so is one that follows another separator in all of them.
    for position in positions.clone() {
        let fewest = names.iter().map(|name| name.dashes_before(position)).min().unwrap_or(0);
        let text = names[0].texts[position].strip_suffix('-');
        let signed = text.is_some_and(|text| position == 0 && text.is_empty() || text.ends_with('_'));
        for name in names
            .iter_mut()
            .filter(|name| signed && name.dashes_before(position) > 0 || name.dashes_before(position) > fewest)
        {
            name.numbers[position] *= -1;
        }
    }
    // The frame number takes the most values. Of a counter and a time, it spans the least.
    let values = |position: usize| names.iter().map(move |name| name.numbers[position]);
    let span = |position| values(position).max().unwrap_or(0) - values(position).min().unwrap_or(0);
    let counter = positions.max_by_key(|&position| (values(position).unique().count(), -span(position))).unwrap_or(0);
    let is_one_sequence = values(counter).all_unique();

    let mut sequences = BTreeMap::<Vec<i64>, Vec<Name>>::new();
    for name in names {
        let others = name.numbers.iter().enumerate().filter(|&(i, _)| i != counter && !is_one_sequence);
        sequences.entry(others.map(|(_, &number)| number).collect()).or_default().push(name);
    }
    sequences.into_values().map(|names| sequence(names, counter)).collect()
}

fn sequence(mut names: Vec<Name>, counter: usize) -> Result<Group> {
    names.sort_by_key(|name| name.numbers[counter]);
    for (a, b) in names.iter().tuple_windows() {
        ensure!(
            a.numbers[counter] < b.numbers[counter] && a.numbers < b.numbers,
            "{} and {}: the numbers in these names give no certain order. Rename the files, or ingest them with --stills",
            a.path.display(),
            b.path.display()
        );
    }
    let label = names[0].without(Some(counter));
    Ok(Group { label, files: names.into_iter().map(|name| (Some(name.numbers[counter]), name.path)).collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grouped(names: &str) -> Vec<String> {
        let describe = |group: Result<Group>| match group {
            Ok(group) => format!("{}:{}", group.label, group.files.iter().filter_map(|file| file.0).join(",")),
            Err(_) => "ambiguous".into(),
        };
        group(names.split(' ').map(|stem| format!("{stem}.png").into()).collect()).into_iter().map(describe).collect()
    }

    #[test]
    fn two_comes_before_ten() {
        assert_eq!(grouped("f10 f2 f1 dark"), ["dark:", "f:1,2,10"]);
    }

    #[test]
    fn two_cameras_give_two_sequences() {
        assert_eq!(grouped("cam1_1 cam1_2 cam2_1 cam2_2"), ["cam1:1,2", "cam2:1,2"]);
        assert_eq!(grouped("1_c1 2_c1 3_c1 1_c2 2_c2 3_c2"), ["c1:1,2,3", "c2:1,2,3"]);
    }

    #[test]
    fn a_time_beside_the_counter_is_ignored() {
        assert_eq!(grouped("f1_t100 f2_t133 f3_t166"), ["f_t100:1,2,3"]);
    }

    #[test]
    fn a_dash_is_a_sign_only_where_it_cannot_be_a_separator() {
        assert_eq!(grouped("img-2 img-1 img0 img1"), ["img:-2,-1,0,1"]);
        assert_eq!(grouped("img_-2 img_-1"), ["img:-2,-1"]);
        assert_eq!(grouped("img-2 img-1"), ["img:1,2"]);
        assert_eq!(grouped("1314-002 1314-001"), ["1314:1,2"]);
        assert_eq!(grouped("-2 -1"), [":-2,-1"]);
    }

    #[test]
    fn no_order_is_guessed() {
        assert_eq!(grouped("f1 f01"), ["ambiguous"]);
        assert_eq!(grouped("59_900 59_950 60_000"), ["ambiguous"]);
    }
}
