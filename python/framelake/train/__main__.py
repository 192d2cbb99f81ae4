"""Runs `framelake-train` for `python -m`."""

from .cli import main

main()
