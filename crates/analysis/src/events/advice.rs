//! Picks the frames of a video from which a detector would learn most: doubtful ones, far from each other.

use crate::boxes::Detection;
use serde::{Deserialize, Serialize};

const FRAMES: i64 = 20;
/// A detector gives a long tail of low scores in any frame.
const MIN_SCORE: f64 = 0.1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Advice {
    pub video: String,
    pub frame: i64,
    /// From 1 in each video.
    pub rank: i64,
    pub doubt: f64,
}

/// A box with even odds adds 1, and a certain one nothing.
pub fn doubt(boxes: &[Detection]) -> f64 {
    let scores = boxes.iter().map(Detection::confidence).filter(|score| (MIN_SCORE..1.0).contains(score));
    scores.fold(0.0, |sum, score| sum + 4.0 * score * (1.0 - score))
}

/// `doubts` has each frame's number and doubt, in order. With no doubt anywhere, the picks are spread evenly.
pub fn advise(video: &str, doubts: &[(i64, f64)]) -> Vec<Advice> {
    let (mut picks, mut apart) = (Vec::new(), vec![i64::MAX; doubts.len()]);
    for rank in 1..=FRAMES.min(doubts.len() as i64) {
        // Further than an even share of the video, distance gains nothing.
        let enough = ((doubts[doubts.len() - 1].0 - doubts[0].0) / rank).max(1);
        let worth = |&i: &usize| (0.1 + doubts[i].1) * apart[i].min(enough) as f64;
        let Some(best) = (0..doubts.len()).rev().max_by(|a, b| worth(a).total_cmp(&worth(b))) else { break };
        let (frame, doubt) = doubts[best];
        apart.iter_mut().zip(doubts).for_each(|(apart, other)| *apart = (*apart).min((other.0 - frame).abs()));
        picks.push(Advice { video: video.into(), frame, rank, doubt });
    }
    picks
}
