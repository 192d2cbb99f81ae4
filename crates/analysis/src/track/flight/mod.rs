//! The flight tracker: finds objects on ballistic paths, however fast and dense, by their smooth motion over many
//! frames.
//!
//! The search alternates between growing candidate tracks (flights) and learning priors from them. Candidates are
//! accepted greedily by score, which is a log-likelihood ratio against clutter.
//!
//! A sighting is one detection: a centroid and an area in one frame. It is free until an accepted flight takes it.

mod candidate;
mod follow;
mod grid;
mod kalman;
mod priors;
mod scene;
mod starts;
mod velocities;

use super::sighting::Sighting;
use candidate::{CERTAIN_SCORE, Flight};
use follow::Follower;
use itertools::Itertools;
use priors::MotionPriors;
use rayon::prelude::*;
use scene::Scene;
use starts::{free_follower, probe, seed};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The position noises, in pixels, with which the first flights are sought.
const INITIAL_POSITION_SDS: [f64; 3] = [0.3, 1.0, 3.0];
/// The least score that is accepted. It is below 0 since what counts as clutter at the end is mostly real objects.
const MIN_SCORE: f64 = -1.5;
/// The rounds of the search, each of which accepts weaker flights.
const ROUNDS: [Round; 4] = [
    Round { min_score: 10.0, max_gap: 0 },
    Round { min_score: 6.0, max_gap: 1 },
    Round { min_score: 3.0, max_gap: 2 },
    Round { min_score: MIN_SCORE, max_gap: 3 },
];
/// An object that steps less than this many standard deviations of its position is not in flight.
const MIN_STEP_SDS: f64 = 8.0;
/// An object with less than this share of the flights' mean speed is not in flight.
const MIN_SPEED_SHARE: f64 = 0.1;

/// The limits of one round of the search.
struct Round {
    min_score: f64,
    /// The most frames between the two sightings that start a flight. 0 asks for three sightings in a row.
    max_gap: usize,
}

/// The first flights that are found under one guess at the position noise.
struct Trial {
    total_score: f64,
    priors: MotionPriors,
    flights: Vec<Flight>,
}

/// The best claim on a sighting in an [`auction`].
#[derive(Clone, Copy)]
struct Bid {
    /// What the sighting adds to the score of the flight that claims it.
    gain: f64,
    flight: Option<usize>,
}

/// Returns the indices of each flight's sightings, in order. `sightings` are sorted by frame.
pub fn find(sightings: &[Sighting]) -> Vec<Vec<usize>> {
    if sightings.is_empty() {
        return vec![];
    }
    let mut scene = Scene::new(sightings);
    let Some(Trial { mut priors, mut flights, .. }) = bootstrap(&mut scene) else { return vec![] };
    for Round { min_score, max_gap } in ROUNDS {
        if flights.is_empty() {
            return vec![];
        }
        priors.learn(&scene, &flights);
        flights = regrow(&mut scene, &priors, &flights, min_score.min(3.0));
        scene.update_free_density();
        let mut found = seed(&scene, &priors, min_score, max_gap);
        found.extend(probe(&scene, &priors));
        flights.extend(accept(&mut scene, &priors, found, min_score));
        scene.update_free_density();
    }
    for _ in 0..2 {
        flights = auction(&mut scene, &priors, &flights);
    }
    assign_occluders(&mut scene, flights)
}

/// Seeks the first flights with ever more position noise, until their total score falls, and returns the best trial.
fn bootstrap(scene: &mut Scene) -> Option<Trial> {
    let mut trials = Vec::new();
    for priors in INITIAL_POSITION_SDS.map(MotionPriors::uninformed) {
        let found = probe(scene, &priors);
        let flights = accept(scene, &priors, found, CERTAIN_SCORE);
        scene.taken.fill(false);
        let total_score = flights.iter().map(|flight| flight.score).sum();
        trials.push(Trial { total_score, priors, flights });
        if let [.., before, now] = &trials[..]
            && now.total_score < before.total_score
        {
            break;
        }
    }
    trials.into_iter().max_by(|a, b| a.total_score.total_cmp(&b.total_score))
}

/// Grows every flight again under the current priors, even over other flights' sightings, which joins the halves of a
/// broken track.
fn regrow(scene: &mut Scene, priors: &MotionPriors, flights: &[Flight], min_score: f64) -> Vec<Flight> {
    let mut owners = vec![None; scene.taken.len()];
    for (number, flight) in flights.iter().enumerate() {
        flight.members().for_each(|i| owners[i] = Some(number));
    }
    let again = |(number, flight): (usize, &Flight)| {
        let clutter = |i: usize| {
            Some(if owners[i].is_none_or(|owner| owner == number) {
                scene.free_density[i]
            } else {
                scene.total_density[i]
            })
        };
        Follower { scene, priors, clutter }.grow(&flight.start(), min_score)
    };
    let found = flights.par_iter().enumerate().filter_map(again).collect();
    scene.taken.fill(false);
    accept(scene, priors, found, min_score)
}

/// Gives each sighting to the flight that it fits best, which may not be the one that came first.
fn auction(scene: &mut Scene, priors: &MotionPriors, flights: &[Flight]) -> Vec<Flight> {
    let open = Follower { scene, priors, clutter: |i: usize| Some(scene.free_density[i]) };
    let mut bids = vec![Bid { gain: f64::MIN, flight: None }; scene.taken.len()];
    // A weak flight is unsure of its own path, so it outbids no one.
    let wish = |flight: &Flight| open.grow(&flight.start(), MIN_SCORE).filter(|_| flight.score > CERTAIN_SCORE);
    let wishes: Vec<_> = flights.par_iter().map(wish).collect();
    for (number, (flight, wish)) in flights.iter().zip(&wishes).enumerate() {
        for step in flight.steps.iter().chain(wish.iter().flat_map(|wish| &wish.steps)) {
            if step.gain > bids[step.sighting].gain {
                bids[step.sighting] = Bid { gain: step.gain, flight: Some(number) };
            }
        }
    }
    let again = |(number, flight): (usize, &Flight)| {
        let won = |i: usize| bids[i].flight.is_none_or(|winner| winner == number);
        let start = flight.clean().filter(|&i| won(i)).take(3).collect_vec();
        Follower { scene, priors, clutter: |i: usize| won(i).then(|| scene.free_density[i]) }.grow(&start, MIN_SCORE)
    };
    let found = flights.par_iter().enumerate().filter_map(again).collect();
    scene.taken.fill(false);
    accept(scene, priors, found, MIN_SCORE)
}

/// Accepts candidates greedily, best first, and marks their sightings as taken. A candidate that has lost sightings to
/// a better one is grown again from the rest, and one that is too slow is dropped.
fn accept(scene: &mut Scene, priors: &MotionPriors, found: Vec<Flight>, min_score: f64) -> Vec<Flight> {
    let rank = |flight: &Flight, at: usize| ((flight.score * 1e6) as i64, Reverse(at));
    let mut queue: BinaryHeap<_> = found.iter().enumerate().map(|(at, flight)| rank(flight, at)).collect();
    let mut found = found.into_iter().map(Some).collect_vec();
    let mut accepted = Vec::new();
    while let Some((_, Reverse(at))) = queue.pop() {
        let Some(flight) = found[at].take() else { continue };
        if flight.members().any(|i| scene.taken[i]) {
            let rest = flight.clean().filter(|&i| !scene.taken[i]).take(3).collect_vec();
            found[at] = free_follower(scene, priors).grow(&rest, min_score);
            queue.extend(found[at].as_ref().map(|flight| rank(flight, at)));
            continue;
        }
        let [x, y] = scene.velocity(flight.steps[0].sighting, flight.steps[flight.steps.len() - 1].sighting);
        let min_speed = priors.velocities.as_ref().map_or(0.0, |known| MIN_SPEED_SHARE * known.mean_speed);
        if x.hypot(y) >= min_speed.max(MIN_STEP_SDS * priors.class(flight.log_area).position_sd) {
            flight.members().for_each(|i| scene.taken[i] = true);
            accepted.push(flight);
        }
    }
    accepted
}

/// Returns each flight's sightings, after giving each free blob to the largest object that passed through it.
fn assign_occluders(scene: &mut Scene, flights: Vec<Flight>) -> Vec<Vec<usize>> {
    let members = |flight: Flight| {
        let occluders = flight.occluders.iter().filter(|&&i| !std::mem::replace(&mut scene.taken[i], true));
        flight.members().chain(occluders.copied()).sorted_unstable().collect()
    };
    flights.into_iter().sorted_by(|a, b| b.log_area.total_cmp(&a.log_area)).map(members).collect()
}
