"""Runs `framelake-train` for `python -m`, which is how a run's own copy of the code is started."""

from .cli import main

main()
