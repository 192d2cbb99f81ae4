"""Picks the videos, and divides them between training and validation. Frames of one video are too alike to part."""

import hashlib
from typing import Literal

import msgspec

from . import Refusal
from .config import Data
from .lake import Lake, enclosed, identifier, text

Role = Literal["training", "validation"]


class Video(msgspec.Struct, frozen=True):
    video: str
    role: Role
    frames: int


def condition(data: Data, videos: list[str]) -> str:
    """Picks the frames. With the videos named, the pixels of others are not read."""
    names = ", ".join(map(text, videos))
    return f"video IN ({names}) AND {identifier(data.labels)} IS NOT NULL AND {enclosed(data.frames)}"


def split(lake: Lake, data: Data, seed: int) -> list[Video]:
    lake.check("data.videos", enclosed(data.videos), "videos")
    lake.check("data.split_by", enclosed(data.split_by), "videos")
    lake.check("data.frames", enclosed(data.frames), "frames")
    lake.check("data.labels", identifier(data.labels), "frames")
    query = f"SELECT video, CAST({enclosed(data.split_by)} AS VARCHAR) AS key FROM videos WHERE {enclosed(data.videos)}"
    keys = {row["video"]: row["key"] for row in lake.rows(query)}
    if not keys:
        raise Refusal(f"no video matches: {data.videos}")
    query = f"SELECT video, count(*) AS n FROM frames WHERE {condition(data, list(keys))} GROUP BY video"
    frames = {row["video"]: row["n"] for row in lake.rows(query)}
    if unknown := sorted(video for video in frames if keys[video] is None):
        raise Refusal(f"split_by is NULL for {len(unknown)} video(s), such as '{unknown[0]}'")

    # An order by hash changes little when videos are added, so runs stay comparable.
    groups = sorted(
        {keys[video] for video in frames}, key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest()
    )
    if len(groups) < 2:
        raise Refusal(
            f"a split needs at least 2 values of {data.split_by}, but the frames picked that have a label in "
            f"'{data.labels}' have {len(groups)}"
        )
    held = set(groups[: min(max(round(data.validation * len(groups)), 1), len(groups) - 1)])
    return [
        Video(video, "validation" if keys[video] in held else "training", frames[video]) for video in sorted(frames)
    ]
