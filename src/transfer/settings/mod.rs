//! Parses a video's settings, such as its scale or frame rate, from a `NAME=VALUE` argument or from a sheet: a
//! spreadsheet with a row for each video. A number that could be read in two ways is refused.

mod names;

pub use names::{CAMPAIGN, FPS, SCALE};

use anyhow::{Context, Result, bail, ensure};
use framelake_formats::dates;
use framelake_formats::sheet::{self, column_name};
use framelake_formats::spreadsheet::ungrouped;
use framelake_formats::spreadsheet::{could_be_grouped, has_decimal_comma};
use framelake_formats::video::Clock;
use framelake_lake::entries::Video;
use framelake_lake::metadata::{self, as_number};
use itertools::Itertools;
use names::{canonical, is_measured, is_setting};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

/// What people write for an unknown number.
const UNKNOWN_MARKERS: [&str; 8] = ["n/a", "na", "#n/a", "nan", "null", "-", "–", "?"];
/// What a spreadsheet shows for a formula that has failed.
const FORMULA_ERRORS: [&str; 9] =
    ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#DATA!"];

/// One value for a video, under its canonical name.
#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    pub name: String,
    /// The value as it is stored. None clears the setting.
    pub value: Option<String>,
}

/// The settings for one video name, such as a sheet's row. The name may match no video.
pub struct VideoSettings {
    /// Where the settings came from, for messages.
    pub place: String,
    pub video: String,
    pub settings: Vec<Setting>,
    /// The names of all the sheet's columns, filled in this row or not.
    pub columns: Arc<[String]>,
}

/// Whether decimal commas occur in no column of a sheet, only in other columns, or in the column being read.
#[derive(Clone, Copy, PartialEq)]
enum DecimalCommas {
    None,
    Elsewhere,
    Here,
}

impl Setting {
    /// Validates and normalises the cell `text` under the heading `name`.
    fn new(name: &str, text: &str, commas: DecimalCommas) -> Result<Self> {
        // A column that was stored under a name that is now refused can still be cleared.
        let name = canonical(name)
            .or_else(|error| if text.is_empty() && !name.is_empty() { Ok(name.into()) } else { Err(error) })?;
        if FORMULA_ERRORS.contains(&text) {
            // In a column of the user's own, an error becomes NULL, so that the other cells stay numbers.
            ensure!(!is_setting(&name), "the {name} is the error {text}: mend its formula, or empty the cell");
            return Ok(Self { name, value: None });
        }
        if text.is_empty()
            || [metadata::ROI, metadata::EXCLUDE, metadata::REJECT_TRACKS, CAMPAIGN].contains(&name.as_str())
        {
            return Ok(Self { name, value: Some(text.into()).filter(|_| !text.is_empty()) });
        }
        // Whatever the rest of the sheet says, a rate of 30,000 is too likely to be taken for 30.
        let doubtful = [('.', commas != DecimalCommas::None), (',', commas != DecimalCommas::Here || name == FPS)];
        ensure!(
            !doubtful.into_iter().any(|(mark, is_doubtful)| is_doubtful && could_be_grouped(text, mark)),
            "the mark in the {name} '{text}' could be for thousands or for decimals: write it without thousands, and with a decimal point"
        );
        let plain = text.replace('−', "-").replace(',', if commas == DecimalCommas::Here { "." } else { "," });
        // A plain space may also stand between the items of a list.
        let joined = if plain.contains(' ') { plain.clone() } else { ungrouped(&plain) };
        let text = if as_number(&joined).is_some() { &joined } else { text };
        let number = ungrouped(&plain).parse::<f64>().ok();
        let value = match name.as_str() {
            SCALE
            | FPS
            | metadata::PELLET_DIAMETER
            | metadata::PELLET_LENGTH
            | metadata::DENSITY
            | metadata::MIN_DIAMETER => {
                let number = number.filter(|number| number.is_normal() && *number > 0.0);
                number.with_context(|| format!("the {name} '{text}' is not a number above 0"))?.to_string()
            }
            metadata::WINDOW_START | metadata::WINDOW_END => {
                number.map_or_else(|| text.into(), |frame| frame.to_string())
            }
            metadata::ACCEPT_SHOT => match text.to_lowercase().as_str() {
                "yes" | "y" | "true" | "1" => "yes".into(),
                "no" | "n" | "false" | "0" => "no".into(),
                _ => bail!("the {name} '{text}' is not yes or no"),
            },
            _ => text.into(),
        };
        Ok(Self { name, value: Some(value) })
    }

    /// Reads `NAME=VALUE`.
    pub fn parse(argument: &str) -> Result<Self> {
        let (name, text) = argument.split_once('=').with_context(|| format!("'{argument}' is not NAME=VALUE"))?;
        Self::new(
            &column_name(name),
            text.trim(),
            if has_decimal_comma(text.trim()) { DecimalCommas::Here } else { DecimalCommas::None },
        )
    }

    /// Sets the value on `video`. Returns a note if the camera's own clock overrules it.
    pub fn apply(&self, video: &mut Video) -> Option<String> {
        let number = self.value.as_deref().and_then(|value| value.parse().ok());
        match (self.name.as_str(), video.timing.clock) {
            (CAMPAIGN, _) => video.campaign = self.value.clone(),
            (SCALE, _) => video.mm_per_px = number,
            (FPS, Clock::Camera) => return video.timing.overruled(number?).map(|note| format!("fps {note}")),
            (FPS, _) => video.timing.given_fps = number,
            (name, _) => video.set_metadata(name, self.value.clone()),
        }
        None
    }
}

/// Rewrites unambiguous dates with the year first, since dates are stored as text and must sort rightly.
fn respell_dates(rows: &mut [sheet::Row], path: &Path) {
    let columns = rows.iter_mut().flat_map(|row| &mut row.cells).map(|(name, text)| (&*name, text)).into_group_map();
    for (name, mut cells) in columns.into_iter().filter(|(name, _)| *name != CAMPAIGN) {
        if name.split('_').contains(&"date")
            && let Some(days) = cells.iter().find(|cell| dates::is_day_number(cell))
        {
            tracing::warn!(
                "{}: the {name} '{days}' stays a number, since spreadsheets count days from 1900 or from 1904: format the column as dates",
                path.display()
            );
        }
        cells.retain(|cell| dates::is_date(cell));
        let Some(first) = cells.first().map(|cell| cell.to_string()) else { continue };
        match &dates::readings(&cells.iter().map(|cell| cell.as_str()).collect_vec())[..] {
            [] => tracing::warn!(
                "{}: the dates under {name} are spelt in several ways, so they stay as typed: write them as 2024-05-17",
                path.display()
            ),
            [only] => cells.into_iter().zip(only).for_each(|(cell, date)| cell.clone_from(date)),
            [one, other, ..] => tracing::warn!(
                "{}: the {name} '{first}' could be {} or {}, so the column stays as typed: write dates in that form",
                path.display(),
                one[0],
                other[0]
            ),
        }
    }
}

/// Reads a CSV or xlsx sheet as one entry for each row.
pub fn read_sheet(path: &Path) -> Result<Vec<VideoSettings>> {
    let read = || {
        let sheet::Sheet { columns, mut rows, semicolons } = sheet::read(path)?;
        let columns: Arc<[String]> = columns.iter().filter_map(|name| canonical(name).ok()).collect();
        for row in &mut rows {
            row.cells.retain(|(_, text)| !UNKNOWN_MARKERS.contains(&text.to_lowercase().as_str()));
        }
        respell_dates(&mut rows, path);
        // A sheet that was exported from `videos` repeats what the lake measured itself, so those columns are dropped.
        let has = |wanted: &str| rows.iter().flat_map(|row| &row.cells).any(|(name, _)| name == wanted);
        if ["channels", "bit_depth", "source"].into_iter().all(has) {
            rows.iter_mut().for_each(|row| row.cells.retain(|(name, _)| !is_measured(name)));
        }
        let cells = || rows.iter().flat_map(|row| &row.cells);
        let with_commas: HashSet<String> =
            cells().filter(|(_, text)| has_decimal_comma(text)).map(|(name, _)| name.clone()).collect();
        // Semicolons suggest decimal commas, unless a number shows a decimal point.
        let has_point = |text: &str| text.contains('.') && as_number(text).is_some() && !could_be_grouped(text, '.');
        let all_have_commas = semicolons && !cells().any(|(_, text)| has_point(text));
        let is_list = |name: &String| {
            canonical(name).is_ok_and(|name| [metadata::EXCLUDE, metadata::REJECT_TRACKS].contains(&name.as_str()))
        };
        let elsewhere = if with_commas.iter().all(is_list) { DecimalCommas::None } else { DecimalCommas::Elsewhere };
        let commas =
            |name: &String| if all_have_commas || with_commas.contains(name) { DecimalCommas::Here } else { elsewhere };
        let entry = |row: sheet::Row| {
            let settings: Result<Vec<_>> =
                row.cells.iter().map(|(name, text)| Setting::new(name, text, commas(name))).collect();
            let settings = settings.with_context(|| format!("row {}", row.number))?;
            if let Some(name) = settings.iter().map(|setting| &setting.name).duplicates().next() {
                bail!("two columns give the {name}");
            }
            Ok(VideoSettings {
                place: format!("{}: row {}", path.display(), row.number),
                video: row.video,
                settings,
                columns: columns.clone(),
            })
        };
        rows.into_iter().map(entry).collect::<Result<Vec<_>>>()
    };
    read().with_context(|| path.display().to_string())
}
