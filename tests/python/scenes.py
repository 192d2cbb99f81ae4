"""A scene that the built-in model gets wrong, with its true instances."""

import numpy as np
from scipy import ndimage

SHAPE = (160, 240)
FRAMES = 12
STEP = 4


def bubbles(seed):
    """Bright bubbles, some in touching pairs, drift among dark squares. Returns the frames and the bubbles' labels."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(SHAPE)
    cells = [(y, x) for y in range(20, SHAPE[0], 40) for x in range(-20, SHAPE[1], 40)]
    kinds = random.choice(["one", "pair", "square"], len(cells), p=[0.3, 0.4, 0.3])
    places = cells + random.integers(-3, 4, (len(cells), 2))
    radii = random.uniform(6, 8, len(cells))
    images = np.full((FRAMES, *SHAPE), 1500.0)
    labels = np.zeros((FRAMES, *SHAPE), np.uint8)
    for frame in range(FRAMES):
        for number, (kind, (y, start), radius) in enumerate(zip(kinds, places, radii, strict=True)):
            x = start + STEP * frame
            if kind == "square":
                images[frame][np.maximum(abs(rows - y), abs(columns - x)) < radius] = 300
                continue
            for half, shift in enumerate([1 - radius, radius - 1] if kind == "pair" else [0]):
                distance = np.hypot(rows - y - shift, columns - x) / radius
                labels[frame][distance < 1] = 2 * number + half + 1
                images[frame][distance < 1] = (2900 - 900 * distance**2)[distance < 1]
    noisy = ndimage.gaussian_filter(images, (0, 0.6, 0.6)) + random.normal(0, 20, images.shape)
    return noisy.astype(np.uint16), labels
