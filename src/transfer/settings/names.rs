//! Maps a sheet's heading, or the name in `NAME=VALUE`, to the name under which its value is stored. A setting is a
//! name that framelake reads, such as `fps`. A name near a setting's is that setting or is refused, and never becomes a
//! column of its own.

use crate::tables::reserved_video_columns;
use anyhow::{Result, bail, ensure};
use framelake_lake::metadata::{self, EXCLUDE, PELLET_DIAMETER, PELLET_LENGTH, ROI, WINDOW_END, WINDOW_START};
use itertools::Itertools;

pub const SCALE: &str = "mm_per_px";
pub const FPS: &str = "fps";
pub const CAMPAIGN: &str = "campaign";

/// Spellings of the scale's unit, which may follow a word such as `scale` or `pixel_size`.
const SCALE_UNITS: [&str; 6] = ["mm_per_px", "mm_px", "mm_per_pixel", "mm_pixel", "mm_pix", "mmperpx"];

/// Other names of settings, which `PHRASES` does not cover.
const ALIASES: [(&str, &[&str]); 3] = [
    (metadata::DENSITY, &["density_kg_m³", "density_kg_m_3", "density_kg_per_m3", "density_in_kg_m3"]),
    (SCALE, &["pixel_size_mm"]),
    (FPS, &["frame_rate", "framerate", "frame_rate_hz", "frame_rate_1_s", "frames_per_second", "frames_s"]),
];

type Words = &'static [&'static str];

/// Wordings of settings. Each has the setting, groups from each of which one word is needed in any order, and filler
/// words.
const PHRASES: [(&str, &[Words], Words); 9] = [
    (WINDOW_START, &[&["window", "win"], &["start", "begin", "first", "from"]], FRAME_WORDS),
    (WINDOW_END, &[&["window", "win"], &["end", "stop", "last", "to"]], FRAME_WORDS),
    (
        EXCLUDE,
        &[&["exclude", "excluded"], &["frame", "frames"]],
        &["to", "be", "number", "numbers", "no", "nr", "list"],
    ),
    (ROI, &[&["roi"]], PIXEL_WORDS),
    (FPS, &[&["fps"]], &["camera", "recording", "record", "frame", "rate", "in", "hz"]),
    (PELLET_DIAMETER, &[&["pellet"], &["diameter", "diam", "dia"], &["mm"]], &["in", "of"]),
    (PELLET_LENGTH, &[&["pellet"], &["length", "len"], &["mm"]], &["in", "of"]),
    (ROI, &[&["region"], &["of"], &["interest"]], PIXEL_WORDS),
    (SCALE, &[&["mm"], PIXEL], &["per", "scale", "calibration", "resolution", "image", "spatial", "in"]),
];
const PIXEL: Words = &["px", "pxl", "pix", "pixel"];
/// The words for the four numbers of a region of interest.
const SIDES: Words = &["x", "y", "w", "h", "width", "height"];
const FRAME_WORDS: &[&str] =
    &["frame", "frames", "number", "no", "nr", "index", "idx", "num", "in", "of", "the", "analysis"];
const PIXEL_WORDS: &[&str] = &["px", "pix", "pixel", "pixels", "in", "roi", "x", "y", "w", "h", "width", "height"];

/// Names that, alone or with some other unit, are clearly meant for framelake, and what to write instead.
const UNCLEAR: [(&[&str], &str); 7] = [
    (
        &[
            "scale",
            "calibration_px",
            "calibration_um",
            "px_per_mm",
            "px_mm",
            "px_cm",
            "px_per_cm",
            "resolution_um",
            "resolution_µm",
            "pixels_per_mm",
            "pixel_per_mm",
            "pixel_size",
            "um_per_px",
            "µm_per_px",
            "µm_px",
            "um_px",
        ],
        SCALE,
    ),
    (&["frame_rate", "framerate", "fps", "kfps"], FPS),
    (&["pellet_diameter"], PELLET_DIAMETER),
    (&["pellet_length"], PELLET_LENGTH),
    (&["window_start", "start_window"], WINDOW_START),
    (&["window_end", "end_window"], WINDOW_END),
    (&["roi"], ROI),
];

/// Words that give a unit, and so do not make a name mean something else.
const UNITS: [&str; 28] = [
    "in", "per", "1", "s", "hz", "khz", "fps", "kfps", "px", "pix", "pixel", "pixels", "m", "cm", "mm", "um", "µm",
    "μm", "micron", "microns", "inch", "factor", "ms", "us", "µs", "μs", "sec", "time",
];

/// The names of all settings.
fn settings() -> impl Iterator<Item = &'static str> {
    let built_in = metadata::BUILT_IN.map(|(name, _)| name);
    [SCALE, FPS, CAMPAIGN]
        .into_iter()
        .chain(built_in)
        .chain(metadata::OPTIONAL)
        .chain(metadata::LINEAR)
        .chain(metadata::PLANCK)
}

pub fn is_setting(name: &str) -> bool {
    settings().any(|setting| setting == name)
}

fn without_underscores(name: &str) -> String {
    name.replace('_', "")
}

/// The setting that `name` spells in another way.
fn respelt(name: &str) -> Option<&'static str> {
    let words = name.split('_').collect_vec();
    let is_phrase = |&(setting, needed, fillers): &(&str, &[Words], Words)| {
        let is_known = |word: &&str| fillers.contains(word) || needed.iter().any(|choices| choices.contains(word));
        // In a scale, the order of the words is its unit.
        let is_inverse = setting == SCALE
            && words.iter().position(|word| *word == "mm") > words.iter().position(|word| PIXEL.contains(word));
        // A column for one of its four numbers is not the region.
        let is_part = setting == ROI && (1..4).contains(&words.iter().filter(|word| SIDES.contains(word)).count());
        needed.iter().all(|choices| words.iter().any(|word| choices.contains(word)))
            && words.iter().all(is_known)
            && !is_inverse
            && !is_part
    };
    let names_a_scale = ["scale", "calibration", "resolution", "pixel_size"].iter().any(|start| {
        name.strip_prefix(start).and_then(|rest| rest.strip_prefix('_')).is_some_and(|unit| SCALE_UNITS.contains(&unit))
    });
    settings()
        .find(|setting| without_underscores(setting) == without_underscores(name))
        .or_else(|| ALIASES.iter().find(|(_, aliases)| aliases.contains(&name)).map(|alias| alias.0))
        .or_else(|| PHRASES.into_iter().find(is_phrase).map(|phrase| phrase.0))
        .or(names_a_scale.then_some(SCALE))
}

/// The setting of which `name`, with or without a unit after it, seems to be a typo.
fn mistyped(name: &str) -> Option<&'static str> {
    let is_unit = |word: &&str| UNITS.contains(word) || FRAME_WORDS.contains(word);
    let words = name.split('_').collect_vec();
    let units = words.iter().rev().take_while(|word| is_unit(word)).count();
    let typed = (words.len() - units..=words.len()).map(|count| words[..count].concat()).collect_vec();
    let others = [
        ("frame_rate", FPS),
        ("pellet_diameter", PELLET_DIAMETER),
        ("pellet_length", PELLET_LENGTH),
        ("mm_per_pixel", SCALE),
    ];
    let distance = |(spelling, setting): (&str, &'static str)| {
        let spelling = without_underscores(spelling);
        let typos = |typed: &String| match spelling.len() {
            // One other letter in so short a name makes another word, as in gps.
            ..5 => (strsim::osa_distance(typed, &spelling) == 1
                && typed.chars().unique().sorted().eq(spelling.chars().sorted()))
            .then_some(1),
            length => {
                Some(strsim::osa_distance(typed, &spelling)).filter(|&typos| typos <= 1 + usize::from(length > 12))
            }
        };
        Some((typed.iter().filter_map(typos).min()?, setting))
    };
    let is_shuffle = |setting: &&str| setting.split('_').sorted().eq(words.iter().copied().sorted());
    let nearest = settings().map(|setting| (setting, setting)).chain(others).filter_map(distance).min();
    nearest.map(|nearest| nearest.1).or_else(|| settings().find(is_shuffle))
}

/// The name under which a value is stored. A name with an unclear unit, or a likely typo, is an error.
pub fn canonical(name: &str) -> Result<String> {
    ensure!(!name.is_empty(), "a setting needs a name");
    if let Some(setting) = respelt(name) {
        return Ok(setting.into());
    }
    if is_measured(name) {
        return Ok(format!("sheet_{name}"));
    }
    let begins = |start: &&str| {
        let rest = name.strip_prefix(*start).filter(|rest| rest.is_empty() || rest.starts_with('_'));
        rest.is_some_and(|rest| rest.split('_').skip(1).all(|word| UNITS.contains(&word)))
    };
    if let Some((_, clear)) = UNCLEAR.iter().find(|(starts, _)| starts.iter().any(begins)) {
        bail!("the unit of '{name}' is unclear: give it as {clear}");
    }
    if let Some(setting) = mistyped(name) {
        bail!("'{name}' is no setting. Did you mean '{setting}'? For a column of your own, choose a name less like it");
    }
    Ok(name.into())
}

/// Whether the lake measures this column of `videos` itself. A sheet's value for it is kept under another name.
pub fn is_measured(name: &str) -> bool {
    ![SCALE, FPS, CAMPAIGN].contains(&name) && reserved_video_columns().any(|taken| taken == name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelake_formats::sheet::column_name;

    fn read(heading: &str) -> String {
        canonical(&column_name(heading)).unwrap_or_else(|error| error.to_string())
    }

    #[test]
    fn other_wordings_are_the_setting() {
        for (heading, setting) in [
            ("Window start (frame)", WINDOW_START),
            ("End of window [frame no.]", WINDOW_END),
            ("ROI (x,y,w,h)", ROI),
            ("Camera fps", FPS),
            ("Image scale (mm/px)", SCALE),
            ("Pellet diam. (mm)", PELLET_DIAMETER),
            ("WindowEnd", WINDOW_END),
            ("Frames to exclude", EXCLUDE),
            ("Region of interest (px)", ROI),
            ("Scale in mm per pixel", SCALE),
        ] {
            assert_eq!(read(heading), setting, "{heading}");
        }
    }

    #[test]
    fn slips_and_other_units_are_refused_with_the_setting() {
        for (heading, setting) in [
            ("window_strat", WINDOW_START),
            ("Windw end (frame)", WINDOW_END),
            ("Window start (ms)", WINDOW_START),
            ("ROI (mm)", ROI),
            ("fsp", FPS),
            ("pixel per mm", SCALE),
            ("pelet_diameter_mm", PELLET_DIAMETER),
            ("Resolution (um/px)", SCALE),
            ("exlude_frames", EXCLUDE),
            ("campain", CAMPAIGN),
        ] {
            let message = read(heading);
            assert!(message.contains(setting) && message.contains(' '), "{heading}: {message}");
        }
    }

    #[test]
    fn other_names_are_columns_of_their_own() {
        for name in [
            "gps",
            "psf",
            "ior",
            "window_state",
            "window_id",
            "window_material",
            "pellet_width_mm",
            "campaign_id",
            "exclude",
            "roi_note",
        ] {
            assert_eq!(read(name), name);
        }
    }
}
