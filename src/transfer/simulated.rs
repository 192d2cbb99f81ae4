//! Writes a simulated film as a camera file, with its truth beside it.

use super::Staged;
use anyhow::Result;
use framelake_analysis::boxes::Detection;
use framelake_analysis::mask::circles::Circle;
use framelake_analysis::mask::dialect::Dialect;
use framelake_analysis::simulate::{Shot, wall};
use framelake_formats::film::{cine_writer, pcr};
use framelake_formats::{circle_csv, coco, rle_csv};
use indicatif::ProgressBar;
use rayon::prelude::*;
use std::io::{BufWriter, Write};
use std::path::Path;

/// A film with no such truth beside it is a camera's.
fn stage_film(path: &Path, truth: &str) -> Result<Staged> {
    anyhow::ensure!(
        !path.exists() || path.with_extension(truth).exists(),
        "{} exists, and is no simulated film: choose another name",
        path.display()
    );
    Staged::create(path)
}

pub fn write(shot: &Shot, path: &Path, progress: &ProgressBar) -> Result<()> {
    let settings = &shot.settings;
    let film = stage_film(path, "fragments.csv")?;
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

pub fn write_infrared(film: &wall::Film, fps: f64, path: &Path, progress: &ProgressBar) -> Result<()> {
    let (pixels, boxes) = (stage_film(path, "hot_spots.csv")?, Staged::create(&path.with_extension("boxes.json"))?);
    let spots = Staged::create(&path.with_extension("hot_spots.csv"))?;
    let video = path.file_stem().unwrap_or_default().to_string_lossy();

    let (mut pixels_out, mut spots_out) = (BufWriter::new(pixels.file()), csv::Writer::from_writer(spots.file()));
    let mut boxes_out = coco::Writer::new(BufWriter::new(boxes.file()), Default::default(), None)?;
    pcr::write_header(&mut pixels_out, film.shape, film.frames, fps)?;
    spots_out.write_record(["frame", "event", "class", "box_x", "box_y", "box_width", "box_height"])?;
    progress.set_length(film.frames.into());
    for frames in Vec::from_iter(0..film.frames).chunks(2 * rayon::current_num_threads()) {
        for (&frame, (image, truth)) in
            frames.iter().zip(frames.par_iter().map(|&frame| film.frame(frame)).collect::<Vec<_>>())
        {
            pcr::write_frame(&mut pixels_out, &image, f64::from(frame) / fps)?;
            let id = boxes_out.image(&video, frame.into(), film.shape.width, film.shape.height);
            for wall::Truth { event, class, rect } in truth {
                boxes_out.boxes(&id, &[Detection::new(class, None, rect)])?;
                spots_out.serialize((frame, event, class, rect.x, rect.y, rect.width, rect.height))?;
            }
            progress.inc(1);
        }
    }
    pixels_out.flush()?;
    spots_out.flush()?;
    boxes_out.finish()?;
    drop((pixels_out, spots_out));
    [boxes, spots, pixels].into_iter().try_for_each(Staged::finish)
}
