"""Decides the class names of a detector or a classifier, in the order of its outputs.

They come from the config, from the labels, or from the card (the TOML description) of the model whose weights training
starts from.
"""

from pathlib import Path

import msgspec

from . import UserError
from .run import CARD
from .sections import Classifier, Detector


def resolve(settings: Detector | Classifier, labelled: set[str]) -> list[str]:
    """Returns the network's classes, and checks that they include all the names in `labelled`.

    A run that starts from earlier weights keeps their classes in their order, even if its labels lack some.
    """
    classes = list(settings.classes) or sorted(labelled)
    if settings.weights:
        card = Path(settings.weights).with_name(CARD)
        # A detector's card begins with the background.
        classes = msgspec.toml.decode(card.read_bytes()).get("classes", [])[isinstance(settings, Detector) :]
        if not classes or list(settings.classes) not in ([], classes):
            raise UserError(f"network.weights: {card} is not that of a model with these classes")
    if unknown := sorted(labelled - set(classes)):
        raise UserError(
            f"the labels have the class '{unknown[0]}', but the network has only: {', '.join(classes)}. "
            "A new class needs a run without network.weights, and a place in network.classes if that is set"
        )
    return classes
