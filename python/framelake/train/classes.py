"""The classes of a detector or a classifier, in the order of its outputs."""

from pathlib import Path

import msgspec

from . import Refusal
from .run import CARD
from .sections import Classifier, Detector


def settle(settings: Detector | Classifier, labelled: set[str]) -> list[str]:
    """Earlier weights keep their classes in their order, even if these labels lack some."""
    classes = list(settings.classes) or sorted(labelled)
    if settings.weights:
        card = Path(settings.weights).with_name(CARD)
        # A detector's card begins with the background.
        classes = msgspec.toml.decode(card.read_bytes()).get("classes", [])[isinstance(settings, Detector) :]
        if not classes or list(settings.classes) not in ([], classes):
            raise Refusal(f"network.weights: {card} is not that of a model with these classes")
    if unknown := sorted(labelled - set(classes)):
        raise Refusal(
            f"the labels have the class '{unknown[0]}', but the network has only: {', '.join(classes)}. "
            "A new class needs a run without network.weights, and a place in network.classes if that is set"
        )
    return classes
