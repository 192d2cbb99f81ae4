//! Reads what a sheet's cell or a `NAME=VALUE` says of a video.

use crate::tables::reserved_video_columns;
use anyhow::{Context, Result, bail, ensure};
use framelake_formats::dates;
use framelake_formats::film::Clock;
use framelake_formats::sheet::{self, column_name};
use framelake_formats::spreadsheet::ungrouped;
use framelake_formats::spreadsheet::{could_be_grouped, has_decimal_comma};
use framelake_lake::entries::Video;
use framelake_lake::facts::{self, as_number};
use itertools::Itertools;
use std::collections::HashSet;
use std::path::Path;

const SCALE: &str = "mm_per_px";
const FPS: &str = "fps";

const SCALE_UNITS: [&str; 6] = ["mm_per_px", "mm_px", "mm_per_pixel", "mm_pixel", "mm_pix", "mmperpx"];

/// Other spellings of the names that framelake reads.
const ALIASES: [(&str, &[&str]); 4] = [
    (SCALE, &SCALE_UNITS),
    (SCALE, &["pixel_size_mm"]),
    (
        FPS,
        &[
            "frame_rate",
            "framerate",
            "frame_rate_fps",
            "frame_rate_hz",
            "frame_rate_1_s",
            "fps_hz",
            "frames_per_second",
            "frames_s",
        ],
    ),
    (facts::EXCLUDE, &["excluded_frames"]),
];

/// Names that, alone or with some other unit, are clearly meant for framelake, and what to write instead.
const UNCLEAR: [(&[&str], &str); 4] = [
    (
        &[
            "scale",
            "calibration_px",
            "calibration_um",
            "px_per_mm",
            "px_mm",
            "pixels_per_mm",
            "pixel_size",
            "um_per_px",
            "µm_per_px",
            "µm_px",
            "um_px",
        ],
        SCALE,
    ),
    (&["frame_rate", "framerate", "fps", "kfps"], FPS),
    (&["pellet_diameter"], facts::PELLET_DIAMETER),
    (&["pellet_length"], facts::PELLET_LENGTH),
];

/// What people write for an unknown number.
const UNKNOWN: [&str; 8] = ["n/a", "na", "#n/a", "nan", "null", "-", "–", "?"];

#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    pub name: String,
    /// None clears it.
    pub value: Option<String>,
}

/// The settings for one name, which may or may not be a video's.
pub struct Entry {
    /// Where they came from, for messages.
    pub place: String,
    pub video: String,
    pub settings: Vec<Setting>,
}

/// Words that give a unit, and so do not make a name mean something else.
const UNITS: [&str; 22] = [
    "in", "per", "1", "s", "hz", "khz", "fps", "kfps", "px", "pix", "pixel", "pixels", "m", "cm", "mm", "um", "µm",
    "μm", "micron", "microns", "inch", "factor",
];

fn canonical(name: &str) -> Result<String> {
    let alias = ALIASES.iter().find(|(_, aliases)| aliases.contains(&name)).map(|alias| alias.0);
    let names_a_scale = ["scale", "calibration", "resolution", "pixel_size"].iter().any(|start| {
        name.strip_prefix(start).and_then(|rest| rest.strip_prefix('_')).is_some_and(|unit| SCALE_UNITS.contains(&unit))
    });
    let name = alias.unwrap_or(if names_a_scale { SCALE } else { name });
    let begins = |start: &&str| {
        let rest = name.strip_prefix(*start).filter(|rest| rest.is_empty() || rest.starts_with('_'));
        rest.is_some_and(|rest| rest.split('_').skip(1).all(|word| UNITS.contains(&word)))
    };
    if let Some((_, clear)) = UNCLEAR.iter().find(|(starts, clear)| name != *clear && starts.iter().any(begins)) {
        bail!("the unit of '{name}' is unclear: give it as {clear}");
    }
    ensure!(!name.is_empty(), "a setting needs a name");
    Ok(if is_measured(name) { format!("sheet_{name}") } else { name.into() })
}

/// The lake measures these itself, so what a sheet says of them is kept under another name.
fn is_measured(name: &str) -> bool {
    ![SCALE, FPS, "campaign"].contains(&name) && reserved_video_columns().any(|taken| taken == name)
}

/// Where a sheet has decimal commas, as seen from one column.
#[derive(Clone, Copy, PartialEq)]
enum Commas {
    None,
    Elsewhere,
    Here,
}

impl Setting {
    fn new(name: &str, text: &str, commas: Commas) -> Result<Self> {
        let name = canonical(name)?;
        if text.is_empty() || [facts::ROI, facts::EXCLUDE, "campaign"].contains(&name.as_str()) {
            return Ok(Self { name, value: Some(text.into()).filter(|_| !text.is_empty()) });
        }
        // Whatever the rest of the sheet says, a rate of 30,000 is too likely to be taken for 30.
        let doubtful = [('.', commas != Commas::None), (',', commas != Commas::Here || name == FPS)];
        ensure!(
            !doubtful.into_iter().any(|(mark, is_doubtful)| is_doubtful && could_be_grouped(text, mark)),
            "the mark in the {name} '{text}' could be for thousands or for decimals: write it without thousands, and with a decimal point"
        );
        let plain = text.replace('−', "-").replace(',', if commas == Commas::Here { "." } else { "," });
        // A plain space may also stand between the items of a list.
        let joined = if plain.contains(' ') { plain.clone() } else { ungrouped(&plain) };
        let text = if as_number(&joined).is_some() { &joined } else { text };
        let number = ungrouped(&plain).parse::<f64>().ok();
        let value = match name.as_str() {
            SCALE | FPS | facts::PELLET_DIAMETER | facts::PELLET_LENGTH => {
                let number = number.filter(|number| number.is_normal() && *number > 0.0);
                number.with_context(|| format!("the {name} '{text}' is not a number above 0"))?.to_string()
            }
            facts::WINDOW_START | facts::WINDOW_END => number.map_or_else(|| text.into(), |frame| frame.to_string()),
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
            if has_decimal_comma(text.trim()) { Commas::Here } else { Commas::None },
        )
    }

    /// Gives a note if the setting has no effect.
    pub fn apply(&self, video: &mut Video) -> Option<String> {
        let number = self.value.as_deref().and_then(|value| value.parse().ok());
        match (self.name.as_str(), video.timing.clock) {
            ("campaign", _) => video.campaign = self.value.clone(),
            (SCALE, _) => video.mm_per_px = number,
            (FPS, Clock::Camera) => return video.timing.overruled(number?).map(|note| format!("fps {note}")),
            (FPS, _) => video.timing.given_fps = number,
            (name, _) => video.set_fact(name, self.value.clone()),
        }
        None
    }
}

/// A column of dates is text, which compares rightly only with the year first.
fn respell_dates(rows: &mut [sheet::Row], path: &Path) {
    let columns = rows.iter_mut().flat_map(|row| &mut row.cells).map(|(name, text)| (&*name, text)).into_group_map();
    for (name, mut cells) in columns.into_iter().filter(|(name, _)| *name != "campaign") {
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

/// An empty cell changes nothing.
pub fn read_sheet(path: &Path) -> Result<Vec<Entry>> {
    let read = || {
        let sheet::Sheet { mut rows, semicolons } = sheet::read(path)?;
        for row in &mut rows {
            row.cells.retain(|(_, text)| !UNKNOWN.contains(&text.to_lowercase().as_str()));
        }
        respell_dates(&mut rows, path);
        // In an export of `videos`, what the lake measured itself is no news.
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
        let is_list = |name: &String| canonical(name).is_ok_and(|name| name == facts::EXCLUDE);
        let elsewhere = if with_commas.iter().all(is_list) { Commas::None } else { Commas::Elsewhere };
        let commas =
            |name: &String| if all_have_commas || with_commas.contains(name) { Commas::Here } else { elsewhere };
        let entry = |row: sheet::Row| {
            let settings: Result<Vec<_>> =
                row.cells.iter().map(|(name, text)| Setting::new(name, text, commas(name))).collect();
            let settings = settings.with_context(|| format!("row {}", row.number))?;
            if let Some(name) = settings.iter().map(|setting| &setting.name).duplicates().next() {
                bail!("two columns give the {name}");
            }
            Ok(Entry { place: format!("{}: row {}", path.display(), row.number), video: row.video, settings })
        };
        rows.into_iter().map(entry).collect::<Result<Vec<_>>>()
    };
    read().with_context(|| path.display().to_string())
}
