//! Links sightings one frame at a time, which suits objects that are slow, wander or rest.

mod extend;
mod field;
mod noise;
mod seed;

pub use field::Neighbours;

use super::Sighting;
use field::Field;

/// A track survives this many frames in a row without a sighting.
const MAX_MISSED: i64 = 2;
/// A sighting may lie this many standard deviations from its predicted place.
const GATE: f64 = 4.0;

/// Sightings by their index, in the order of travel.
struct Track {
    members: Vec<usize>,
    /// False for three sightings whose alignment could be chance, until a fourth follows.
    trusted: bool,
}

/// The members of each track, in no order. `sightings` are sorted by frame.
pub fn find(sightings: &[Sighting]) -> Vec<Vec<usize>> {
    let mut field = Field::new(sightings.to_vec());
    field.wander = noise::wander(&field);
    let mut tracks = forwards(&mut field);
    backwards(&mut field, &mut tracks);
    tracks.extend(seed::pairs(&mut field));
    tracks.into_iter().map(|track| track.members).collect()
}

/// Frame by frame, extends the open tracks and starts new ones from what they leave.
fn forwards(field: &mut Field) -> Vec<Track> {
    let (mut open, mut closed) = (Vec::new(), Vec::new());
    for frame in field.frames() {
        closed.extend(extend::close_lost(field, &mut open, frame));
        extend::extend(field, &mut open, frame);
        // An untrusted track has had its one chance, and its sightings are free again.
        extend::drop_untrusted(field, &mut open);
        open.extend(seed::triples(field, frame));
    }
    extend::drop_untrusted(field, &mut open);
    closed.extend(open);
    closed
}

/// Extends each track back in time, over the sightings that came before it could be recognised.
fn backwards(field: &mut Field, tracks: &mut Vec<Track>) {
    let mut waiting = std::mem::take(tracks);
    waiting.sort_by_key(|track| track.members[0]);
    let mut open = Vec::new();
    for frame in field.frames().into_iter().rev() {
        while let Some(mut track) = waiting.pop_if(|track| field[track.members[0]].frame > frame) {
            track.members.reverse();
            open.push(track);
        }
        tracks.extend(extend::close_lost(field, &mut open, frame));
        extend::extend(field, &mut open, frame);
    }
    tracks.extend(open.into_iter().chain(waiting));
}
