"""Tiny films of dark discs in flight, and models that draw them larger or smaller."""

import cameras
import graphs
import numpy as np
from PIL import Image

FRAMES, HEIGHT, WIDTH = 10, 96, 224
SEGMENT = "segment('plume', image)"
GOOD, BAD = 0.5, 0.8
# Each disc's row, first column and pixels a frame.
FLIGHTS = [(16, 16, 18), (48, 18, 17), (80, 14, 19)]


def film(radius=5.0, blur=2.0):
    """12-bit frames. The more blur, the more a disc's size depends on the model."""
    frame, y, x = np.ogrid[:FRAMES, :HEIGHT, :WIDTH]
    distance = np.min([np.hypot(y - row, x - column - step * frame) for row, column, step in FLIGHTS], axis=0)
    return (np.clip(0.5 + (distance - radius) / (2 * blur), 0.05, 0.95) * 4095).astype(np.uint16)


def cine(path, radius=5.0, blur=2.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    cameras.cine(path, film(radius, blur))
    return path


def masks(radius=5.0, level=GOOD):
    """What the model of that level finds in the film of that radius."""
    return film(radius) / 4095 < level


def add_model(lake, level, name="plume"):
    """It marks what is darker than `level`, and keeps that in a file of weights."""
    model = graphs.parse("y = Sub(level, x)", level=np.float32(level))
    lake.run("model", "add", name, graphs.save(lake.folder, model, external=True))


def pngs(folder, video, masks):
    """Writes masks, given by frame, as `import` and `correct` take them."""
    (folder / video).mkdir(parents=True)
    for frame, mask in masks.items():
        Image.fromarray(mask).save(folder / video / f"{frame:06}.png")
    return folder
