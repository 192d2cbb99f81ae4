//! Writes a simulated video as a camera file, with its ground truth in files beside it.
//!
//! A shot is a video of a shattered pellet. A wall video shows hot spots on a tokamak's wall, in infrared.

use crate::progress::Progress;
use anyhow::Result;
use framelake_analysis::boxes::Detection;
use framelake_analysis::mask::circles::Circle;
use framelake_analysis::mask::dialect::Dialect;
use framelake_analysis::simulate::{Shot, wall};
use framelake_formats::output::{OutputFile, OutputKind};
use framelake_formats::video::{cine_writer, pcr};
use framelake_formats::{circle_csv, coco, rle_csv};
use rayon::prelude::*;
use std::io::{BufWriter, Write};
use std::path::Path;

/// The header of the table of a shot's true fragments.
const FRAGMENTS_HEADER: &str = "fragment,diameter_mm,volume_mm3,speed_m_s,angle_deg,frames_in_view";
/// The header of the table of a wall's true hot spots.
const HOT_SPOTS_HEADER: &str = "frame,event,class,box_x,box_y,box_width,box_height";

/// Writes a shattered pellet's video as a .cine file, with tables of its masks, circles and fragments.
pub fn write(shot: &Shot, path: &Path, progress: &Progress) -> Result<()> {
    let settings = &shot.settings;
    let cine = OutputFile::create(path, OutputKind::SimulatedVideo("fragments.csv", FRAGMENTS_HEADER))?;
    let masks = OutputFile::create(&path.with_extension("masks.csv"), OutputKind::RleCsv)?;
    let circles = OutputFile::create(&path.with_extension("circles.csv"), OutputKind::CsvTable(circle_csv::HEADINGS))?;
    let fragments = OutputFile::create(&path.with_extension("fragments.csv"), OutputKind::CsvTable(FRAGMENTS_HEADER))?;
    let video = path.file_stem().unwrap_or_default().to_string_lossy();

    let mut cine_out = BufWriter::new(cine.file());
    let mut masks_out = rle_csv::Writer::new(masks.file(), Dialect::Rows)?;
    let scale = circle_csv::Scale { mm_per_px: settings.mm_per_px, width: settings.width, height: settings.height };
    let mut circles_out = circle_csv::Writer::new(circles.file(), scale)?;
    cine_writer::write_header(&mut cine_out, shot.shape, settings.frames, settings.fps, settings.exposure_s)?;
    progress.set_total(settings.frames.into());
    let at_once = 2 * rayon::current_num_threads();
    for first in (0..settings.frames).step_by(at_once) {
        let drawn: Vec<_> = (first..settings.frames.min(first + at_once as u32))
            .into_par_iter()
            .map(|frame| shot.frame(frame))
            .collect();
        for (frame, (image, mask)) in (i64::from(first)..).zip(drawn) {
            cine_writer::write_frame(&mut cine_out, image)?;
            masks_out.write(&video, frame, &mask)?;
            circles_out.write(&video, frame, &Circle::of_regions(&mask))?;
            progress.advance(1);
        }
    }
    cine_out.flush()?;
    drop(cine_out);
    masks_out.finish()?;
    circles_out.finish()?;

    let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(fragments.file());
    table.write_record(FRAGMENTS_HEADER.split(','))?;
    shot.truth().iter().try_for_each(|truth| table.serialize(truth))?;
    table.flush()?;
    drop(table);
    [masks, circles, fragments, cine].into_iter().try_for_each(OutputFile::finish)
}

/// Writes a wall's infrared video as a .pcr file, with its boxes as COCO and a table of its hot spots.
pub fn write_infrared(wall_video: &wall::WallVideo, fps: f64, path: &Path, progress: &Progress) -> Result<()> {
    let pixels = OutputFile::create(path, OutputKind::SimulatedVideo("hot_spots.csv", HOT_SPOTS_HEADER))?;
    let boxes = OutputFile::create(&path.with_extension("boxes.json"), OutputKind::Coco)?;
    let spots = OutputFile::create(&path.with_extension("hot_spots.csv"), OutputKind::CsvTable(HOT_SPOTS_HEADER))?;
    let video = path.file_stem().unwrap_or_default().to_string_lossy();

    let mut pixels_out = BufWriter::new(pixels.file());
    let mut spots_out = csv::Writer::from_writer(spots.file());
    let mut boxes_out = coco::Writer::new(BufWriter::new(boxes.file()), Default::default(), None)?;
    pcr::write_header(&mut pixels_out, wall_video.shape, wall_video.frames, fps)?;
    spots_out.write_record(HOT_SPOTS_HEADER.split(','))?;
    progress.set_total(wall_video.frames.into());
    for frames in Vec::from_iter(0..wall_video.frames).chunks(2 * rayon::current_num_threads()) {
        let drawn: Vec<_> = frames.par_iter().map(|&frame| wall_video.frame(frame)).collect();
        for (&frame, (image, truth)) in frames.iter().zip(drawn) {
            pcr::write_frame(&mut pixels_out, &image, f64::from(frame) / fps)?;
            let id = boxes_out.image(&video, frame.into(), wall_video.shape.width, wall_video.shape.height);
            for wall::Truth { event, class, rect } in truth {
                boxes_out.boxes(&id, &[Detection::new(class, None, rect)])?;
                spots_out.serialize((frame, event, class, rect.x, rect.y, rect.width, rect.height))?;
            }
            progress.advance(1);
        }
    }
    pixels_out.flush()?;
    spots_out.flush()?;
    boxes_out.finish()?;
    drop((pixels_out, spots_out));
    [boxes, spots, pixels].into_iter().try_for_each(OutputFile::finish)
}
