//! Finds tracklets, which need no motion model: chains of sightings (detections) of an object that steps much less than
//! the distance to any neighbour. The point tracker uses them to tell which objects are stationary, and which are
//! diffusive and not in flight.

use super::neighbours::Neighbours;
use super::sighting::Sighting;
use itertools::Itertools;

/// The fewest sightings in a tracklet.
const MIN_LENGTH: usize = 6;

/// Returns chains of sightings in consecutive frames, each the unambiguous successor of the one before. `sightings` are
/// sorted by frame.
pub fn find(sightings: &[Sighting]) -> Vec<Vec<usize>> {
    let mut next = vec![None; sightings.len()];
    let mut has_predecessor = vec![false; sightings.len()];
    let frames = (0..sightings.len()).chunk_by(|&i| sightings[i].frame);
    let mut before: Option<(Vec<usize>, Neighbours)> = None;
    for (frame, members) in &frames {
        let members = members.collect_vec();
        let here = Neighbours::of(sightings, members.iter().copied());
        if let Some((earlier, there)) = before.filter(|(earlier, _)| sightings[earlier[0]].frame + 1 == frame) {
            for a in earlier {
                let from = &sightings[a];
                let Some((b, step)) = here.nearest(from.position()) else { continue };
                let to = &sightings[b];
                let alone = |side: &Neighbours, at: &Sighting| side.count_within(at.position(), 2.0 * step, 2) < 2;
                if step <= 5.0 * from.diameter().max(2.0)
                    && ((from.area + 2.0) / (to.area + 2.0)).ln().abs() < 2f64.ln()
                    && alone(&there, from)
                    && alone(&here, to)
                    && !has_predecessor[b]
                {
                    next[a] = Some(b);
                    has_predecessor[b] = true;
                }
            }
        }
        before = Some((members, here));
    }
    let tracklet = |first: usize| std::iter::successors(Some(first), |&i| next[i]).collect_vec();
    (0..sightings.len())
        .filter(|&i| !has_predecessor[i])
        .map(tracklet)
        .filter(|tracklet| tracklet.len() >= MIN_LENGTH)
        .collect()
}

/// Whether the object seen in `members` gets less than half a pixel a frame from where it started.
pub fn is_stationary(sightings: &[Sighting], members: &[usize]) -> bool {
    let first = sightings[members[0]].position();
    members.iter().all(|&i| sightings[i].distance(first) < (0.5 * members.len() as f64).max(2.0))
}
