"""`pixel_scores` and `object_scores`, against NumPy and pycocotools."""

import numpy as np
import pycocotools.mask
import pytest
from harness import Lake
from PIL import Image
from pytest import approx
from scipy.ndimage import gaussian_filter
from scipy.optimize import linear_sum_assignment
from skimage.measure import label

FRAMES = 12


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """The truth has touching instances. The last frame has no mask in `found`, and the first has an empty one."""
    lake, random = Lake(tmp_path_factory.mktemp("scores")), np.random.default_rng(5)
    field, error = gaussian_filter(random.normal(size=(2, FRAMES, 50, 70)), (0, 0, 2, 2))
    truth = np.array([label(frame > 0.1, connectivity=2) for frame in field])
    truth[:, :, 35:] += 100 * (truth[:, :, 35:] > 0)
    found = (field + 0.4 * error > 0.11)[:-1]
    found[0] = False
    lake.ingest_array("a", np.zeros(truth.shape, np.uint8))
    for column, masks in [("truth", truth.astype(np.uint16)), ("found", found.astype(np.uint8) * 255)]:
        (lake.folder / column / "a").mkdir(parents=True)
        for frame, mask in enumerate(masks):
            Image.fromarray(mask).save(lake.folder / column / f"a/{frame:06}.png")
        lake.run("import", column, column)
    return lake, truth[:-1], found


@pytest.mark.parametrize("beta", [None, 0.5, 2])
def test_pixels_of_all_frames_are_pooled(scored, beta):
    lake, truth, found = scored
    truth, weight = truth > 0, (beta or 1) ** 2
    precision, recall = truth[found].mean(), found[truth].mean()
    assert lake.value(f"SELECT pixel_scores(truth, found{f', {beta}' if beta else ''}) FROM frames") == approx(
        dict(
            iou=(truth & found).sum() / (truth | found).sum(),
            dice=2 / (1 / precision + 1 / recall),
            f_beta=(1 + weight) * precision * recall / (weight * precision + recall),
            precision=precision,
            recall=recall,
            frames=FRAMES - 1,
        )
    )


def coco(labels):
    return [pycocotools.mask.encode(np.asfortranarray(labels == n, np.uint8)) for n in np.unique(labels) if n]


@pytest.mark.parametrize("least", [None, 0.75])
def test_objects_are_paired_one_to_one(scored, least):
    lake, truth, found = scored
    pairs = true = marked = 0
    for ours, theirs in zip(map(coco, truth), (coco(label(mask, connectivity=2)) for mask in found), strict=True):
        true, marked = true + len(ours), marked + len(theirs)
        if theirs:
            fits = pycocotools.mask.iou(ours, theirs, [0] * len(theirs)) >= (least or 0.5)
            pairs += fits[linear_sum_assignment(fits, maximize=True)].sum()
    assert 10 < pairs < min(true, marked)
    assert lake.value(f"SELECT object_scores(truth, found{f', {least}' if least else ''}) FROM frames") == approx(
        dict(
            precision=pairs / marked,
            recall=pairs / true,
            f1=2 * pairs / (true + marked),
            pairs=pairs,
            true_objects=true,
            found_objects=marked,
            frames=FRAMES - 1,
        )
    )
