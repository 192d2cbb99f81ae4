//! Active learning: picks the frames of a video that are most worth annotating, which are those where the detector is
//! uncertain, and far from each other.

use crate::boxes::Detection;
use serde::{Deserialize, Serialize};

/// The most frames that are picked from one video.
const MAX_PICKS: i64 = 20;
/// Boxes with lower scores add no doubt, since a detector gives a long tail of them in any frame.
const MIN_SCORE: f64 = 0.1;

/// A row of the `to_annotate` table: one frame that was picked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Advice {
    pub video: String,
    pub frame: i64,
    /// The order of picking, from 1 in each video.
    pub rank: i64,
    pub doubt: f64,
}

/// The detector's uncertainty about one frame. A box with even odds adds 1, and a certain one adds nothing.
pub fn doubt(boxes: &[Detection]) -> f64 {
    let scores = boxes.iter().map(Detection::confidence).filter(|score| (MIN_SCORE..1.0).contains(score));
    scores.fold(0.0, |sum, score| sum + 4.0 * score * (1.0 - score))
}

/// Picks frames greedily. `doubts` has each frame's number and doubt, in order. With no doubt anywhere, the picks are
/// spread evenly. The frames in `checked` count as picked already.
pub fn advise(video: &str, doubts: &[(i64, f64)], checked: &[i64]) -> Vec<Advice> {
    let mut picks = Vec::new();
    let mut distance_to_pick = vec![i64::MAX; doubts.len()];
    let cover = |distances: &mut [i64], frame: i64| {
        for (distance, other) in distances.iter_mut().zip(doubts) {
            *distance = (*distance).min((other.0 - frame).abs());
        }
    };
    checked.iter().for_each(|&frame| cover(&mut distance_to_pick, frame));
    let unchecked = distance_to_pick.iter().filter(|&&distance| distance > 0).count();
    for rank in 1..=MAX_PICKS.min(unchecked as i64) {
        // Further than an even share of the video, distance gains nothing.
        let enough = ((doubts[doubts.len() - 1].0 - doubts[0].0) / (rank + checked.len() as i64)).max(1);
        let worth = |&i: &usize| (0.1 + doubts[i].1) * distance_to_pick[i].min(enough) as f64;
        let Some(best) = (0..doubts.len()).rev().max_by(|a, b| worth(a).total_cmp(&worth(b))) else { break };
        let (frame, doubt) = doubts[best];
        cover(&mut distance_to_pick, frame);
        picks.push(Advice { video: video.into(), frame, rank, doubt });
    }
    picks
}
