"""What a notebook shows: a frame as a picture, and a link to the viewer."""

import html
from dataclasses import dataclass, field
from typing import ClassVar, Self

from .program import Command


@dataclass(frozen=True)
class Picture:
    """A frame with its labels drawn on it, as the bytes of a PNG file."""

    png: bytes = field(repr=False)

    def _repr_png_(self) -> bytes:
        return self.png


class Viewer:
    """A running viewer, which ends with `close` or with this process. Its `url` has the token."""

    # A viewer goes on even if its user keeps no reference to it.
    _running: ClassVar[set["Viewer"]] = set()

    def __init__(self, command: Command) -> None:
        self._command = command
        self.url = command.stdout.readline().decode().strip()
        if not self.url:
            command.finish()
        self._running.add(self)

    def __repr__(self) -> str:
        return f"<Viewer at {self.url}>"

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.url)}" target="_blank" rel="noreferrer">Open the viewer</a>'

    def close(self) -> None:
        self._command.stop()
        self._running.discard(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
