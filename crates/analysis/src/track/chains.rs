//! Follows the objects that need no model of motion: those that step much less than the distance
//! to any neighbour. They show which objects rest, and which wander too much to be in flight.

use super::Sighting;
use super::stepwise::Neighbours;
use itertools::Itertools;

const SHORTEST: usize = 6;

/// Runs of sightings in consecutive frames, each the unmistakable successor of the one before.
pub fn find(sightings: &[Sighting]) -> Vec<Vec<usize>> {
    let (mut next, mut follows) = (vec![None; sightings.len()], vec![false; sightings.len()]);
    let frames = (0..sightings.len()).chunk_by(|&i| sightings[i].frame);
    let mut before: Option<(Vec<usize>, Neighbours)> = None;
    for (frame, members) in &frames {
        let members = members.collect_vec();
        let here = Neighbours::of(sightings, members.iter().copied());
        if let Some((earlier, there)) = before.filter(|(earlier, _)| sightings[earlier[0]].frame + 1 == frame) {
            for a in earlier {
                let from = &sightings[a];
                let Some((b, step)) = here.nearest(from.place()) else { continue };
                let to = &sightings[b];
                let alone = |side: &Neighbours, at: &Sighting| side.count_within(at.place(), 2.0 * step, 2) < 2;
                if step <= 5.0 * from.diameter().max(2.0)
                    && ((from.area + 2.0) / (to.area + 2.0)).ln().abs() < 2f64.ln()
                    && alone(&there, from)
                    && alone(&here, to)
                    && !follows[b]
                {
                    (next[a], follows[b]) = (Some(b), true);
                }
            }
        }
        before = Some((members, here));
    }
    let chain = |first: usize| std::iter::successors(Some(first), |&i| next[i]).collect_vec();
    (0..sightings.len()).filter(|&i| !follows[i]).map(chain).filter(|chain| chain.len() >= SHORTEST).collect()
}

/// Whether an object gets less than half a pixel a frame from where it started.
pub fn rests(sightings: &[Sighting], members: &[usize]) -> bool {
    let first = sightings[members[0]].place();
    members.iter().all(|&i| sightings[i].distance(first) < (0.5 * members.len() as f64).max(2.0))
}
