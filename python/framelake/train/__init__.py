"""Trains models on a framelake lake.

This package does the gradient descent, and calls the `framelake` program for everything else. `cli` is the command,
`training` takes a config to a registered model, and `loop` is the training loop. `segment`, `detect` and `classify`
each implement `task.Task`.
"""

from ..errors import Error


class UserError(Error):
    """A failure that the user can act on. The command prints its message without a traceback."""
