//! A model as steps that compose: one graph or several, from a volume to a mask, boxes or a class.

use super::card::{Placement, Threshold};
use super::chances::{Planes, add};
use super::device::Device;
use super::heads::{self, Candidate};
use super::member::Member;
use super::turn::Turn;
use super::{Bundle, Card, FRAMES_RUN, Signature, Volume};
use anyhow::Result;
use framelake_analysis::boxes::{self, Detection, Rect};
use framelake_analysis::image::Image;
use framelake_analysis::mask::threshold::runs_above;
use framelake_analysis::mask::{Mask, Part, Runs, regions};
use framelake_analysis::profile::{Stage, timed};
use itertools::{Itertools, izip};
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering;

const USUAL_MAX_BOXES: usize = 300;
/// Probabilities above this round to nearly the same float, so a percentile cannot tell them apart, and keeps all.
const CERTAIN: f32 = 0.999_999;

pub struct Ensemble {
    pub card: Card,
    members: Vec<Member>,
}

/// A segmenter's probabilities, before any threshold.
pub struct Chances {
    pub width: u32,
    /// For each kind of object.
    planes: Planes,
    /// Among exclusive classes, the pixels in which each kind is the likeliest.
    wins: Option<Vec<Runs>>,
}

impl Ensemble {
    pub fn load(bundle: &Bundle, signatures: &[Signature], device: Device) -> Result<Self> {
        let members = izip!(0.., bundle.members(), signatures)
            .map(|(number, own, &signature)| Member::load(number, own, signature, device));
        Ok(Self { card: bundle.card.clone(), members: members.try_collect()? })
    }

    /// From one frame, or from those of the card's stack in order.
    pub fn open(&self, images: impl IntoIterator<Item = Result<Image>>) -> Result<Volume> {
        let mut volume = Volume::default();
        for image in images {
            let image = image?;
            timed(Stage::Scaling, || volume.push(image, &self.members))?;
        }
        FRAMES_RUN.fetch_add(1, Ordering::Relaxed);
        Ok(volume)
    }

    /// The members' weighted mean.
    fn mean(&self, volume: &Volume) -> Result<Planes> {
        let (total, mut mean) = (self.members.iter().map(|member| member.weight).sum::<f64>(), Planes::new());
        for member in &self.members {
            add(&mut mean, member.chances(volume)?, (member.weight / total) as f32);
        }
        Ok(mean)
    }

    /// The probability of each of the card's classes.
    pub fn classify(&self, volume: &Volume) -> Result<Vec<f32>> {
        Ok(self.mean(volume)?.concat())
    }

    pub fn chances(&self, volume: &Volume) -> Result<Chances> {
        let (mut planes, backgrounds) = (self.mean(volume)?, self.card.backgrounds());
        let wins = self.card.exclusive.then(|| {
            let mut wins = vec![Runs::default(); planes.len()];
            for at in 0..planes[0].len() {
                let best = (1..planes.len())
                    .fold(0, |best, class| if planes[class][at] > planes[best][at] { class } else { best });
                wins[best].push(at as u32..at as u32 + 1);
            }
            wins.split_off(backgrounds)
        });
        Ok(Chances { width: volume.size[1] as u32, planes: planes.split_off(backgrounds), wins })
    }

    /// If the card names classes, they are numbered from 1 in its order, without the background.
    pub fn segment(&self, volume: &Volume) -> Result<Mask> {
        let (card, chances, [height, width]) = (&self.card, self.chances(volume)?, volume.size.map(|side| side as u32));
        let part = |kind: usize| {
            let runs =
                regions::without_small(chances.above(kind, card.threshold_of(kind))?, width, card.min_area_of(kind));
            anyhow::Ok(Part { class: (!card.classes.is_empty()).then_some(kind as i32 + 1), instance: None, runs })
        };
        let parts: Vec<Part> = timed(Stage::Masks, || (0..card.kinds()).map(part).try_collect())?;
        Ok(Mask::of_parts(width, height, parts.into_iter()))
    }

    /// In the frame's own pixels.
    pub fn detect(&self, volume: &Volume) -> Result<Vec<Detection>> {
        let (card, member, frame) = (&self.card, &self.members[0], volume.size);
        let view = member.view(volume)?;
        let (tile, Placement { size, offset, .. }) = (view.whole()?, view.placement);
        let candidates = member.run(&tile, Turn::default(), |outputs| heads::candidates(card, outputs, tile.size))?;
        let in_frame = |Candidate { class, score, rect }| {
            let edges = Rect::edges(rect);
            let rect = Rect::between(std::array::from_fn(|i| {
                let axis = 1 - i % 2;
                (edges[i] - offset[axis] as f64) * frame[axis] as f64 / size[axis] as f64
            }));
            Detection::new(&card.classes[class], Some(score), rect)
        };
        let clipped = |found: Detection| match card.output.clips() {
            true => Detection::new(&found.class, found.score, found.rect.clipped(frame[1] as u32, frame[0] as u32)),
            false => found,
        };
        Ok(timed(Stage::Masks, || {
            let (iou, limit) = (card.nms_iou.or(card.output.usual_nms_iou()), card.max_boxes);
            let all = candidates.into_iter().map(in_frame).collect();
            let kept = boxes::best(all, iou, limit.map_or(USUAL_MAX_BOXES, NonZeroUsize::get));
            // One that lies wholly in the padding has nothing left.
            kept.into_iter().map(clipped).filter(|found| found.rect.width > 0.0 && found.rect.height > 0.0).collect()
        }))
    }
}

impl Chances {
    pub fn above(&self, kind: usize, threshold: Threshold) -> Result<Runs> {
        let plane = &self.planes[kind];
        let level = match threshold {
            Threshold::Fixed(level) => level as f32,
            // NumPy's percentile lies from this value to below the next, so the same pixels are above both.
            Threshold::Percentile { percentile } => {
                let rank = (plane.len() - 1) as f64 * (percentile / 100.0);
                let level = *plane.clone().select_nth_unstable_by(rank as usize, f32::total_cmp).1;
                level.min(CERTAIN)
            }
        };
        let runs = runs_above([(0, &plane[..])].into_iter(), level, f32::MIN..=f32::MAX)?;
        Ok(self.wins.as_ref().map(|wins| runs.combine(&wins[kind], |a, b| a && b)).unwrap_or(runs))
    }
}
