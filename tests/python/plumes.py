"""Tables of sightings with known tracks, and the scores of found tracks against them."""

import collections
import itertools

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

FALSE, BLOB = -1, -2
VIEW = np.array([1280, 608])


def plume(
    fragments=600, seed=0, speed=75, speed_sd=0.15, angle=10, angle_sd=7, release=6, noise=0.25, drag=0, gravity=0,
    lost=0.05, false=0.035, diameter=6,
):  # fmt: skip
    """Rows of frame, x, y, area and truth, for a burst from a point outside the view. Discs that touch are a blob."""
    rng = np.random.default_rng(seed)
    axis = np.array([np.cos(np.radians(angle)), -np.sin(np.radians(angle))])
    source = VIEW / 2 - axis * (np.min(VIEW / 2 / np.maximum(np.abs(axis), 1e-9)) + 150)
    radii = diameter * np.sqrt(rng.exponential(size=fragments) * rng.exponential(size=fragments)) / (np.pi / 2) + 0.5
    directions = np.radians(rng.normal(angle, angle_sd, fragments))
    speeds = speed * np.clip(rng.normal(1, speed_sd, fragments), 0.3, None)
    velocities = speeds[:, None] * np.c_[np.cos(directions), -np.sin(directions)]
    starts = rng.uniform(0, release, fragments)
    places = source - velocities * (starts % 1)[:, None]
    rows = []
    for frame in range(int(release + 3500 / speed)):
        flying = starts < frame
        places[flying] += velocities[flying]
        velocities[flying] = velocities[flying] * (1 - drag) + [0, gravity]
        seen = np.flatnonzero(flying & ((places >= 0) & (places < VIEW)).all(axis=1))
        areas = np.maximum(np.round(np.pi * radii[seen] ** 2 * rng.lognormal(0, 0.15, len(seen))), 1)
        for group in touching(places[seen], radii[seen]):
            if len(group) > 1 or rng.random() > lost:
                centre = np.average(places[seen[group]], axis=0, weights=areas[group]) + rng.normal(0, noise, 2)
                rows.append((frame, *centre, areas[group].sum(), seen[group[0]] if len(group) == 1 else BLOB))
        rows += [
            (frame, *rng.uniform(0, VIEW), rng.integers(1, 12), FALSE) for _ in range(rng.poisson(false * len(seen)))
        ]
    return np.array(rows)


def touching(places, radii):
    if not len(places):
        return []
    a, b = KDTree(places).query_pairs(2 * radii.max(), output_type="ndarray").T
    touch = np.hypot(*(places[a] - places[b]).T) < radii[a] + radii[b]
    count, groups = connected_components(coo_matrix((touch[touch], (a[touch], b[touch])), [len(places)] * 2))
    return [np.flatnonzero(groups == group) for group in range(count)]


def walkers(count=60, frames=100, step=2.0, drift=(0, 0), seed=0):
    """Objects that take random steps."""
    rng = np.random.default_rng(seed)
    places = rng.uniform(0, VIEW, (count, 2)) + np.cumsum(rng.normal(drift, step, (frames, count, 2)), axis=0)
    return np.array([(frame, *places[frame, i], 40, 100_000 + i) for frame in range(frames) for i in range(count)])


def spoil(rows, seed=0, noise=0, drag=0, lost=0, false=0):
    """A harder copy of a table whose true tracks are straight."""
    rng = np.random.default_rng(seed)
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    for number in np.unique(rows[rows[:, 4] >= 0, 4]):
        own = rows[:, 4] == number
        if own.sum() > 1:
            age = rows[own, 0] - rows[own, 0][0]
            velocity = np.polyfit(age, rows[own, 1:3], 1)[0]
            rows[own, 1:3] -= np.outer(drag * age**2 / 2, velocity)
    rows[:, 1:3] += rng.normal(0, noise, (len(rows), 2))
    extra = rows[rng.random(len(rows)) < false]
    extra[:, 1:3] += rng.normal(0, 40, (len(extra), 2))
    extra[:, 4] = FALSE
    return np.vstack([rows[rng.random(len(rows)) >= lost], extra])


def save(path, rows):
    np.savetxt(path, rows, "%d,%.2f,%.2f,%d,%d", header="frame,x,y,area,truth", comments="")


def link_f1(rows):
    """Rows are (frame, found track, true track). A link joins consecutive rows of one track."""

    def links(column):
        order = sorted((row[column], row[0], i) for i, row in enumerate(rows) if row[column] is not None)
        return {(a[2], b[2]) for a, b in itertools.pairwise(order) if a[0] == b[0]}

    return 2 * len(links(1) & links(2)) / (len(links(1)) + len(links(2)))


def score(rows):
    """Link F1, and the ratio of found to true tracks with at least 3 rows. Blobs are left out."""
    rows = [(frame, found, None if true == FALSE else true) for frame, found, true in rows if true != BLOB]
    found, true = (collections.Counter(row[column] for row in rows if row[column] is not None) for column in (1, 2))
    return link_f1(rows), sum(n >= 3 for n in found.values()) / sum(n >= 3 for n in true.values())
