import numpy as np
from pytest import approx
from skimage.measure import regionprops


def assert_regions(rows, label_images):
    """The rows of `regions` are scikit-image's for each frame's label image."""
    found = {(row["frame"], row["region"]): row for row in rows}
    expected = {(frame, p.label): p for frame, labels in enumerate(label_images) for p in regionprops(labels)}
    assert found.keys() == expected.keys() and found
    height, width = label_images[0].shape
    for key, p in expected.items():
        row, (top, left, bottom, right) = found[key], p.bbox
        box = [row[name] for name in ["box_x", "box_y", "box_width", "box_height"]]
        assert (row["area"], box) == (p.area, [left, top, right - left, bottom - top])
        assert row["touches_border"] == (top == 0 or left == 0 or bottom == height or right == width)
        measures = [row[name] for name in ["y", "x", "equivalent_diameter", "major_axis", "minor_axis"]]
        wanted = [*p.centroid, p.equivalent_diameter_area, p.axis_major_length, p.axis_minor_length]
        assert measures == approx(wanted, abs=1e-6)
        # An axis has no sense, and a round region's is down to rounding.
        if p.axis_major_length - p.axis_minor_length > 1e-6:
            assert np.sin(row["orientation"] - p.orientation) == approx(0, abs=1e-6)


def with_background(frames):
    """Each frame beside the higher median of up to 27 frames, spread through the video."""
    count = min(27, len(frames))
    sampled = np.sort(frames[(2 * np.arange(count) + 1) * len(frames) // (2 * count)], 0)
    return np.stack([frames, np.broadcast_to(sampled[count // 2], frames.shape)], 1)
