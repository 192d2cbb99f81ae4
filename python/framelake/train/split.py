"""Picks the videos and frames, and divides them between training and validation.

Frames of one video are too alike to part, so whole videos are held out, and a budget is spread evenly over videos.
"""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import msgspec

from . import Refusal
from .lake import Lake, enclosed, identifier, text
from .sections import Data, Teacher

Role = Literal["training", "validation", "unlabelled"]

log = logging.getLogger(__name__)


class Video(msgspec.Struct, frozen=True):
    video: str
    role: Role
    frames: int


def _among(videos: Sequence[str]) -> str:
    """With the videos named, the pixels of others are not read."""
    return f"video IN ({', '.join(map(text, videos))})"


def _labelled(data: Data, videos: Sequence[str]) -> str:
    return f"{_among(videos)} AND {identifier(data.labels)} IS NOT NULL AND {enclosed(data.frames)}"


def exactly(places: Iterable[tuple[str, int]]) -> str:
    """The condition for these frames. A list, since thousands of ORs would nest too deeply."""
    keys = ", ".join(text(f"{frame} {video}") for video, frame in places)
    return f"concat(frame, ' ', video) IN ({keys or 'NULL'})"


def _spaced(videos: list[Video], frames: Mapping[str, Sequence[int]]) -> str:
    """Picks each video's number of its `frames`, from the middles of equal stretches."""
    return exactly(
        (video.video, own[(2 * i + 1) * len(own) // (2 * video.frames)])
        for video in videos
        if (own := frames.get(video.video))
        for i in range(video.frames)
    )


def labelled_frames(lake: Lake, data: Data, videos: list[Video]) -> str:
    """The condition on `frames` that gives these videos' labelled ones."""
    condition = _labelled(data, [video.video for video in videos])
    if not data.budget:
        return condition
    query = f"SELECT video, array_agg(frame ORDER BY frame) AS frames FROM frames WHERE {condition} GROUP BY video"
    return f"{condition} AND {_spaced(videos, {row['video']: row['frames'] for row in lake.rows(query)})}"


def unlabelled_frames(lake: Lake, videos: list[Video]) -> str:
    condition = _among([video.video for video in videos])
    lengths = lake.rows(f"SELECT video, frames FROM videos WHERE {condition}")
    return f"{condition} AND {_spaced(videos, {row['video']: range(row['frames']) for row in lengths})}"


def _drawn(seed: int, key: str) -> bytes:
    """An order by hash changes little when videos are added, so runs stay comparable."""
    return hashlib.sha256(f"{seed} {key}".encode()).digest()


def spread(frames: Mapping[str, int], budget: int, seed: int) -> dict[str, int]:
    """Equal shares. What a short video cannot take goes to the others, and one that gets nothing is left out."""
    shares = {}
    for left, video in zip(
        range(len(frames), 0, -1),
        sorted(frames, key=lambda video: (min(frames[video], budget), _drawn(seed, video))),
        strict=True,
    ):
        shares[video] = min(frames[video], budget // left)
        budget -= shares[video]
    return {video: share for video, share in shares.items() if share}


def _within_budget(
    data: Data, frames: dict[str, int], campaigns: Mapping[str, str | None], seed: int
) -> dict[str, int]:
    if not isinstance(data.budget, dict):
        return spread(frames, data.budget, seed) if data.budget else frames
    by_campaign: dict[str | None, dict[str, int]] = defaultdict(dict)
    for video, count in frames.items():
        by_campaign[campaigns[video]][video] = count
    if set(by_campaign) != set(data.budget):
        names = ", ".join(sorted(name or "no campaign" for name in by_campaign)) or "none"
        raise Refusal(f"data.budget must name the campaigns of the labelled videos that are picked, which are: {names}")
    shares = (spread(by_campaign[campaign], budget, seed) for campaign, budget in data.budget.items())
    return {video: share for own in shares for video, share in own.items()}


def _key(data: Data) -> str:
    return f"CAST({enclosed(data.split_by)} AS VARCHAR) AS key"


def held_out(groups: list[str], share: float, known: set[str], spent: set[str]) -> set[str]:
    """The first `share` of the groups, as far as earlier runs allow. They had those `known`, and learned the `spent`.

    Spent groups would flatter the score. New ones give no more than their share, or none might be left to learn from.
    """
    fresh, new = ([key for key in groups if key not in used] for used in (spent, known))
    reserved = set(new[round(share * len(new)) :])
    eligible = [key for key in fresh if key not in reserved] or fresh[:1] or groups
    return set(eligible[: min(max(round(share * len(groups)), 1), len(groups) - 1)])


def split(lake: Lake, data: Data, seed: int, earlier: Sequence[Video] = ()) -> list[Video]:
    """`earlier` has the videos of the runs that made the first weights."""
    is_held = enclosed(data.validation if isinstance(data.validation, str) else "false")
    lake.check("data.videos", enclosed(data.videos), "videos")
    lake.check("data.split_by", enclosed(data.split_by), "videos")
    lake.check("data.validation", f"{is_held} IS TRUE", "videos")
    lake.check("data.frames", enclosed(data.frames), "frames")
    lake.check("data.labels", identifier(data.labels), "frames")
    rows = lake.rows(
        f"SELECT video, campaign, {_key(data)}, {is_held} AS held FROM videos WHERE {enclosed(data.videos)}"
    )
    keys = {row["video"]: row["key"] for row in rows}
    if not keys:
        raise Refusal(f"no video matches: {data.videos}")
    query = f"SELECT video, count(*) AS n FROM frames WHERE {_labelled(data, list(keys))} GROUP BY video"
    frames = {row["video"]: row["n"] for row in lake.rows(query)}
    frames = _within_budget(data, frames, {row["video"]: row["campaign"] for row in rows}, seed)
    if unknown := sorted(video for video in frames if keys[video] is None):
        raise Refusal(f"split_by is NULL for {len(unknown)} video(s), such as '{unknown[0]}'")

    groups = sorted({keys[video] for video in frames}, key=lambda key: _drawn(seed, key))
    if len(groups) < 2:
        raise Refusal(
            f"a split needs at least 2 values of {data.split_by}, but the frames picked that have a label in "
            f"'{data.labels}' have {len(groups)}"
        )
    known = {keys[one.video] for one in earlier if one.video in frames}
    spent = {keys[one.video] for one in earlier if one.video in frames and one.role != "validation"}
    if data.folds and data.fold:
        if len(groups) < data.folds:
            raise Refusal(f"data.folds is {data.folds}, but there are only {len(groups)} values of {data.split_by}")
        held = set(groups[data.fold - 1 :: data.folds])
    elif isinstance(data.validation, str):
        held = {row["key"] for row in rows if row["held"] and row["video"] in frames}
        if len(held) in (0, len(groups)):
            raise Refusal(f"data.validation must hold for some of the labelled videos, and not all: {data.validation}")
    else:
        held = held_out(groups, data.validation, known, spent)
    if held & spent:
        log.warning("warning: the first weights learned from some validation videos, so the score is too high")
    return [
        Video(video, "validation" if keys[video] in held else "training", frames[video]) for video in sorted(frames)
    ]


def unlabelled(lake: Lake, data: Data, teacher: Teacher, videos: list[Video], seed: int) -> list[Video]:
    """The teacher's videos, without any that belongs with one held out for validation."""
    lake.check("teacher.videos", enclosed(teacher.videos), "videos")
    rows = lake.rows(f"SELECT video, frames, {_key(data)}, {enclosed(teacher.videos)} IS TRUE AS wanted FROM videos")
    validation = {video.video for video in videos if video.role == "validation"}
    held = {row["key"] for row in rows if row["video"] in validation}
    frames = {row["video"]: row["frames"] for row in rows if row["wanted"] and row["key"] not in held}
    if not frames:
        raise Refusal(f"teacher.videos picks no video that is not held out for validation: {teacher.videos}")
    return [Video(video, "unlabelled", count) for video, count in sorted(spread(frames, teacher.budget, seed).items())]


def by_role(places: list[tuple[str, int]], videos: list[Video]) -> dict[Role, list[int]]:
    """The positions of each role's frames, which must be those that the split counted."""
    if Counter(video for video, _ in places) != {video.video: video.frames for video in videos}:
        raise Refusal(
            "other frames were picked than for the split: data.frames must not be random, nor the lake changed"
        )
    roles = {video.video: video.role for video in videos}
    return {
        role: [index for index, (video, _) in enumerate(places) if roles[video] == role]
        for role in sorted(set(roles.values()))
    }
