"""Picks the videos and frames, and divides them between training and validation.

Frames of one video are too alike to separate, so whole videos are held out, and a budget is spread evenly over videos.

A budget is the most frames that a run may use.
"""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import msgspec

from . import UserError
from .lake import Lake, bracketed, identifier, sql_literal
from .sections import Data, Teacher

Role = Literal["training", "validation", "unlabelled"]

log = logging.getLogger(__name__)


class Video(msgspec.Struct, frozen=True):
    """A video's role in a run, and the number of its frames that the run uses."""

    video: str
    role: Role
    frames: int


def _among(videos: Sequence[str]) -> str:
    """Returns the SQL condition for these videos. Naming them keeps the scan from reading the pixels of others."""
    return f"video IN ({', '.join(map(sql_literal, videos))})"


def _labelled(data: Data, videos: Sequence[str]) -> str:
    """Returns the SQL condition for the frames of these videos that have a label and meet `data.frames`."""
    return f"{_among(videos)} AND {identifier(data.labels)} IS NOT NULL AND {bracketed(data.frames)}"


def exact_frames(frame_ids: Iterable[tuple[str, int]]) -> str:
    """Returns the SQL condition for exactly these frames. It uses IN, since many ORs would nest too deeply."""
    keys = ", ".join(sql_literal(f"{frame} {video}") for video, frame in frame_ids)
    return f"concat(frame, ' ', video) IN ({keys or 'NULL'})"


def _spaced(videos: list[Video], frames: Mapping[str, Sequence[int]]) -> str:
    """Returns the SQL condition that picks each video's number of frames from its candidates, evenly spaced."""
    return exact_frames(
        (video.video, own[(2 * i + 1) * len(own) // (2 * video.frames)])
        for video in videos
        if (own := frames.get(video.video))
        for i in range(video.frames)
    )


def labelled_frames(lake: Lake, data: Data, videos: list[Video]) -> str:
    """Returns the SQL condition on `frames` for these videos' labelled frames, within the budget."""
    condition = _labelled(data, [video.video for video in videos])
    if not data.budget:
        return condition
    query = f"SELECT video, array_agg(frame ORDER BY frame) AS frames FROM frames WHERE {condition} GROUP BY video"
    return f"{condition} AND {_spaced(videos, {row['video']: row['frames'] for row in lake.rows(query)})}"


def unlabelled_frames(lake: Lake, videos: list[Video]) -> str:
    """Returns the SQL condition on `frames` for each video's number of frames, evenly spaced."""
    condition = _among([video.video for video in videos])
    lengths = lake.rows(f"SELECT video, frames FROM videos WHERE {condition}")
    return f"{condition} AND {_spaced(videos, {row['video']: range(row['frames']) for row in lengths})}"


def _shuffle_key(seed: int, key: str) -> bytes:
    """Returns a pseudo-random sort key. The order changes little as videos are added, so runs compare well."""
    return hashlib.sha256(f"{seed} {key}".encode()).digest()


def allocate_budget(frames: Mapping[str, int], budget: int, seed: int) -> dict[str, int]:
    """Divides a budget of frames equally among videos that have these many.

    What a short video cannot take goes to the others, and a video that gets nothing is left out.
    """
    shares = {}
    shortest_first = sorted(frames, key=lambda video: (min(frames[video], budget), _shuffle_key(seed, video)))
    for done, video in enumerate(shortest_first):
        shares[video] = min(frames[video], budget // (len(frames) - done))
        budget -= shares[video]
    return {video: share for video, share in shares.items() if share}


def _within_budget(
    data: Data, frames: dict[str, int], campaigns: Mapping[str, str | None], seed: int
) -> dict[str, int]:
    """Cuts each video's number of frames to fit `data.budget`, which is a total or one for each campaign."""
    if not isinstance(data.budget, dict):
        return allocate_budget(frames, data.budget, seed) if data.budget else frames
    by_campaign: dict[str | None, dict[str, int]] = defaultdict(dict)
    for video, count in frames.items():
        by_campaign[campaigns[video]][video] = count
    if set(by_campaign) != set(data.budget):
        names = ", ".join(sorted(name or "no campaign" for name in by_campaign)) or "none"
        raise UserError(
            f"data.budget must name the campaigns of the labelled videos that are picked, which are: {names}"
        )
    shares = (allocate_budget(by_campaign[campaign], budget, seed) for campaign, budget in data.budget.items())
    return {video: share for own in shares for video, share in own.items()}


def _key(data: Data) -> str:
    """Returns the SQL for the column `key`, whose value is a video's group under `data.split_by`."""
    return f"CAST({bracketed(data.split_by)} AS VARCHAR) AS key"


def held_out(groups: list[str], share: float, known: set[str], trained_on: set[str]) -> set[str]:
    """Picks the validation groups: the first `share` of `groups`, as far as earlier runs allow.

    Earlier runs had the `known` groups, and trained on the `trained_on` ones, which would flatter the score. New groups
    give no more than their share, or none might be left to learn from.
    """
    fresh = [key for key in groups if key not in trained_on]
    new = [key for key in groups if key not in known]
    reserved = set(new[round(share * len(new)) :])
    eligible = [key for key in fresh if key not in reserved] or fresh[:1] or groups
    return set(eligible[: min(max(round(share * len(groups)), 1), len(groups) - 1)])


def split(lake: Lake, data: Data, seed: int, earlier: Sequence[Video] = ()) -> list[Video]:
    """Gives each labelled video its role and number of frames. `earlier` has the videos that made the first weights."""
    is_held = bracketed(data.validation if isinstance(data.validation, str) else "false")
    lake.check("data.videos", bracketed(data.videos), "videos")
    lake.check("data.split_by", bracketed(data.split_by), "videos")
    lake.check("data.validation", f"{is_held} IS TRUE", "videos")
    lake.check("data.frames", bracketed(data.frames), "frames")
    lake.check("data.labels", identifier(data.labels), "frames")
    rows = lake.rows(
        f"SELECT video, campaign, {_key(data)}, {is_held} AS held FROM videos WHERE {bracketed(data.videos)}"
    )
    keys = {row["video"]: row["key"] for row in rows}
    if not keys:
        raise UserError(f"no video matches: {data.videos}")
    query = f"SELECT video, count(*) AS n FROM frames WHERE {_labelled(data, list(keys))} GROUP BY video"
    frames = {row["video"]: row["n"] for row in lake.rows(query)}
    frames = _within_budget(data, frames, {row["video"]: row["campaign"] for row in rows}, seed)
    if unknown := sorted(video for video in frames if keys[video] is None):
        raise UserError(f"split_by is NULL for {len(unknown)} video(s), such as '{unknown[0]}'")

    groups = sorted({keys[video] for video in frames}, key=lambda key: _shuffle_key(seed, key))
    if len(groups) < 2:
        raise UserError(
            f"a split needs at least 2 values of {data.split_by}, but the frames picked that have a label in "
            f"'{data.labels}' have {len(groups)}"
        )
    known = {keys[one.video] for one in earlier if one.video in frames}
    trained_on = {keys[one.video] for one in earlier if one.video in frames and one.role != "validation"}
    if data.folds and data.fold:
        if len(groups) < data.folds:
            raise UserError(f"data.folds is {data.folds}, but there are only {len(groups)} values of {data.split_by}")
        held = set(groups[data.fold - 1 :: data.folds])
    elif isinstance(data.validation, str):
        held = {row["key"] for row in rows if row["held"] and row["video"] in frames}
        if len(held) in (0, len(groups)):
            raise UserError(
                f"data.validation must hold for some of the labelled videos, and not all: {data.validation}"
            )
    else:
        held = held_out(groups, data.validation, known, trained_on)
    if held & trained_on:
        log.warning("warning: the first weights learned from some validation videos, so the score is too high")
    return [
        Video(video, "validation" if keys[video] in held else "training", frames[video]) for video in sorted(frames)
    ]


def unlabelled(lake: Lake, data: Data, teacher: Teacher, videos: list[Video], seed: int) -> list[Video]:
    """Picks the teacher's videos, leaving out any in the same group as a validation video."""
    lake.check("teacher.videos", bracketed(teacher.videos), "videos")
    rows = lake.rows(f"SELECT video, frames, {_key(data)}, {bracketed(teacher.videos)} IS TRUE AS wanted FROM videos")
    validation = {video.video for video in videos if video.role == "validation"}
    held = {row["key"] for row in rows if row["video"] in validation}
    frames = {row["video"]: row["frames"] for row in rows if row["wanted"] and row["key"] not in held}
    if not frames:
        raise UserError(f"teacher.videos picks no video that is not held out for validation: {teacher.videos}")
    return [
        Video(video, "unlabelled", count)
        for video, count in sorted(allocate_budget(frames, teacher.budget, seed).items())
    ]


def by_role(frame_ids: list[tuple[str, int]], videos: list[Video]) -> dict[Role, list[int]]:
    """Returns the indices of each role's frames, and checks that the frames are those that the split counted."""
    if Counter(video for video, _ in frame_ids) != {video.video: video.frames for video in videos}:
        raise UserError(
            "other frames were picked than for the split: data.frames must not be random, nor the lake changed"
        )
    roles = {video.video: video.role for video in videos}
    return {
        role: [index for index, (video, _) in enumerate(frame_ids) if roles[video] == role]
        for role in sorted(set(roles.values()))
    }
