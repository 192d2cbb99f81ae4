//! Writes a simulated shot as a camera file, with its truth beside it.

use super::Staged;
use crate::formats::film::cine_writer;
use crate::formats::{circle_csv, rle_csv};
use crate::mask::circles::Circle;
use crate::mask::dialect::Dialect;
use crate::simulate::Shot;
use anyhow::Result;
use indicatif::ProgressBar;
use rayon::prelude::*;
use std::io::{BufWriter, Write};
use std::path::Path;

pub fn write(shot: &Shot, path: &Path, progress: &ProgressBar) -> Result<()> {
    let settings = &shot.settings;
    let film = Staged::create(path)?;
    let masks = Staged::create(&path.with_extension("masks.csv"))?;
    let circles = Staged::create(&path.with_extension("circles.csv"))?;
    let fragments = Staged::create(&path.with_extension("fragments.csv"))?;
    let video = path.file_stem().unwrap_or_default().to_string_lossy();

    let mut film_out = BufWriter::new(film.file());
    let mut masks_out = rle_csv::Writer::new(masks.file(), Dialect::Rows)?;
    let scale = circle_csv::Scale { mm_per_px: settings.mm_per_px, width: settings.width, height: settings.height };
    let mut circles_out = circle_csv::Writer::new(circles.file(), scale)?;
    cine_writer::write_header(&mut film_out, shot.shape, settings.frames, settings.fps, settings.exposure_s)?;
    progress.set_length(settings.frames.into());
    let at_once = 2 * rayon::current_num_threads();
    for first in (0..settings.frames).step_by(at_once) {
        let drawn: Vec<_> = (first..settings.frames.min(first + at_once as u32))
            .into_par_iter()
            .map(|frame| shot.frame(frame))
            .collect();
        for (frame, (image, mask)) in (i64::from(first)..).zip(drawn) {
            cine_writer::write_frame(&mut film_out, image)?;
            masks_out.write(&video, frame, &mask)?;
            circles_out.write(&video, frame, &Circle::of_regions(&mask))?;
            progress.inc(1);
        }
    }
    film_out.flush()?;
    drop(film_out);
    masks_out.finish()?;
    circles_out.finish()?;

    let mut table = csv::Writer::from_writer(fragments.file());
    shot.truth().try_for_each(|truth| table.serialize(truth))?;
    table.flush()?;
    drop(table);
    [masks, circles, fragments, film].into_iter().try_for_each(Staged::finish)
}
