//! Allows for what spreadsheets do to a CSV file's cells: they run text as formulas, and write numbers by the locale.

use itertools::Itertools;
use std::borrow::Cow;

/// Whether a spreadsheet could run `text` as a formula, once any leading apostrophes are gone.
fn needs_guard(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Escapes text against CSV injection, by putting an apostrophe before what begins like a formula.
pub fn guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// Removes the apostrophe that [`guard`] added.
pub fn unguard(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(text)
}

/// Whether a number such as 30,000 could have this mark between its thousands.
pub fn could_be_grouped(text: &str, mark: char) -> bool {
    let digits = |part: &str| part.chars().all(|c| c.is_ascii_digit());
    text.trim_start_matches('-').split_once(mark).is_some_and(|(high, low)| {
        (1..=3).contains(&high.len()) && !high.starts_with('0') && low.len() == 3 && digits(high) && digits(low)
    })
}

/// Whether two neighbouring cells could be one number, such as 30,000 or 0,2, that lacks its quotes.
pub fn could_be_split<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let is_digits = |cell: &str| !cell.is_empty() && cell.chars().all(|c| c.is_ascii_digit());
    cells.map(str::trim).tuple_windows().any(|(high, low)| high.len() <= 3 && is_digits(high) && is_digits(low))
}

/// A number without the spaces or apostrophes between its thousands.
pub fn ungrouped(text: &str) -> String {
    let groups = text.split([' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’']).collect_vec();
    let has_three_digits = |group: &&str| group.chars().take_while(char::is_ascii_digit).count() == 3;
    if groups[0].len() <= 3 && groups[1..].iter().all(has_three_digits) { groups.concat() } else { text.into() }
}

/// Whether `text` is a number whose comma can only be a decimal mark, such as 0,25.
pub fn has_decimal_comma(text: &str) -> bool {
    text.contains(',')
        && ungrouped(text).replace(',', ".").parse().is_ok_and(f64::is_finite)
        && !could_be_grouped(text, ',')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guarding_can_be_undone() {
        assert_eq!(guard("=1+1"), "'=1+1");
        for text in ["=1+1", "'=1+1", "'quoted", "plain", ""] {
            assert_eq!(unguard(&guard(text)), text);
        }
    }
}
