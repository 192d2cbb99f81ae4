"""Trains models on a framelake lake. Gradient descent is done here, and all else by the `framelake` program."""


class Refusal(Exception):
    """A failure that the user can act on. It is shown without a traceback."""
