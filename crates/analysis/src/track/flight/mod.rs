//! Finds objects in free flight, however fast and dense, by the smooth paths that they take over
//! many frames. The best-supported paths are taken first.

mod follow;
mod grid;
mod habits;
mod path;
mod scene;
mod starts;
mod velocities;

use super::Sighting;
use follow::{Flight, Follower};
use habits::Habits;
use itertools::Itertools;
use rayon::prelude::*;
use scene::Scene;
use starts::{free_follower, probe, seed};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The position noises, in pixels, with which the first flights are sought.
const FIRST_NOISES: [f64; 3] = [0.3, 1.0, 3.0];
/// The score of a flight that is beyond doubt.
const CERTAIN: f64 = 14.0;
/// The least that is accepted. It is below 0 since what counts as chance at the end is mostly real objects.
const WEAKEST: f64 = -1.5;
/// Each round's least score, and the most frames between the two sightings that start a flight.
const ROUNDS: [(f64, usize); 4] = [(10.0, 0), (6.0, 1), (3.0, 2), (WEAKEST, 3)];
/// An object that steps less than this many standard deviations of its position is not in flight.
const SLOWEST: f64 = 8.0;
/// Nor is one with less than this share of the others' mean speed.
const LAGGARD: f64 = 0.1;

/// The members of each flight, in order. `sightings` are sorted by frame.
pub fn find(sightings: &[Sighting]) -> Vec<Vec<usize>> {
    if sightings.is_empty() {
        return vec![];
    }
    let mut scene = Scene::new(sightings);
    let mut trials = Vec::new();
    for habits in FIRST_NOISES.map(Habits::blind) {
        let found = probe(&scene, &habits);
        let flights = accept(&mut scene, &habits, found, CERTAIN);
        scene.taken.fill(false);
        trials.push((flights.iter().map(|flight| flight.score).sum::<f64>(), habits, flights));
        if let [.., before, now] = &trials[..]
            && now.0 < before.0
        {
            break;
        }
    }
    let Some((_, mut habits, mut flights)) = trials.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)) else {
        return vec![];
    };
    for (least, gap) in ROUNDS {
        if flights.is_empty() {
            return vec![];
        }
        habits.learn(&scene, &flights);
        flights = regrow(&mut scene, &habits, &flights, least.min(3.0));
        scene.count_spare();
        let mut found = seed(&scene, &habits, least, gap);
        found.extend(probe(&scene, &habits));
        flights.extend(accept(&mut scene, &habits, found, least));
        scene.count_spare();
    }
    for _ in 0..2 {
        flights = auction(&mut scene, &habits, &flights);
    }
    with_covers(&mut scene, flights)
}

/// Lets every flight choose again with what has been learned, even among others' sightings. That
/// joins the halves of a broken track.
fn regrow(scene: &mut Scene, habits: &Habits, flights: &[Flight], least: f64) -> Vec<Flight> {
    let mut owners = vec![None; scene.taken.len()];
    for (number, flight) in flights.iter().enumerate() {
        flight.members().for_each(|i| owners[i] = Some(number));
    }
    let again = |(number, flight): (usize, &Flight)| {
        let chance = |i: usize| {
            Some(if owners[i].is_none_or(|owner| owner == number) { scene.spare[i] } else { scene.crowd[i] })
        };
        Follower { scene, habits, chance }.grow(&flight.start(), least)
    };
    let found = flights.par_iter().enumerate().filter_map(again).collect();
    scene.taken.fill(false);
    accept(scene, habits, found, least)
}

/// Gives each sighting to the flight that it fits best, which may not be the one that came first.
fn auction(scene: &mut Scene, habits: &Habits, flights: &[Flight]) -> Vec<Flight> {
    let open = Follower { scene, habits, chance: |i: usize| Some(scene.spare[i]) };
    let mut bids = vec![(f64::MIN, None); scene.taken.len()];
    // A weak flight is unsure of its own path, so it outbids no one.
    let wish = |flight: &Flight| open.grow(&flight.start(), WEAKEST).filter(|_| flight.score > CERTAIN);
    let wishes: Vec<_> = flights.par_iter().map(wish).collect();
    for (number, (flight, wish)) in flights.iter().zip(&wishes).enumerate() {
        for step in flight.steps.iter().chain(wish.iter().flat_map(|wish| &wish.steps)) {
            if step.worth > bids[step.sighting].0 {
                bids[step.sighting] = (step.worth, Some(number));
            }
        }
    }
    let again = |(number, flight): (usize, &Flight)| {
        let won = |i: usize| bids[i].1.is_none_or(|winner| winner == number);
        let start = flight.clean().filter(|&i| won(i)).take(3).collect_vec();
        Follower { scene, habits, chance: |i: usize| won(i).then(|| scene.spare[i]) }.grow(&start, WEAKEST)
    };
    let found = flights.par_iter().enumerate().filter_map(again).collect();
    scene.taken.fill(false);
    accept(scene, habits, found, WEAKEST)
}

/// Takes flights, best first. One that has lost sightings to a better one is grown again from the rest.
fn accept(scene: &mut Scene, habits: &Habits, found: Vec<Flight>, least: f64) -> Vec<Flight> {
    let rank = |flight: &Flight, at: usize| ((flight.score * 1e6) as i64, Reverse(at));
    let mut queue: BinaryHeap<_> = found.iter().enumerate().map(|(at, flight)| rank(flight, at)).collect();
    let (mut found, mut accepted) = (found.into_iter().map(Some).collect_vec(), Vec::new());
    while let Some((_, Reverse(at))) = queue.pop() {
        let Some(flight) = found[at].take() else { continue };
        if flight.members().any(|i| scene.taken[i]) {
            let rest = flight.clean().filter(|&i| !scene.taken[i]).take(3).collect_vec();
            found[at] = free_follower(scene, habits).grow(&rest, least);
            queue.extend(found[at].as_ref().map(|flight| rank(flight, at)));
            continue;
        }
        let [x, y] = scene.velocity(flight.steps[0].sighting, flight.steps[flight.steps.len() - 1].sighting);
        let laggard = habits.velocities.as_ref().map_or(0.0, |known| LAGGARD * known.speed);
        if x.hypot(y) >= laggard.max(SLOWEST * habits.class(flight.size).noise) {
            flight.members().for_each(|i| scene.taken[i] = true);
            accepted.push(flight);
        }
    }
    accepted
}

/// Gives each free blob to the largest object that passed through it.
fn with_covers(scene: &mut Scene, flights: Vec<Flight>) -> Vec<Vec<usize>> {
    let members = |flight: Flight| {
        let covers = flight.covers.iter().filter(|&&i| !std::mem::replace(&mut scene.taken[i], true));
        flight.members().chain(covers.copied()).sorted_unstable().collect()
    };
    flights.into_iter().sorted_by(|a, b| b.size.total_cmp(&a.size)).map(members).collect()
}
