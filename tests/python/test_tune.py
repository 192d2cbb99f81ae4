"""`tune` finds what trying every threshold and area in NumPy finds."""

import itertools
import tomllib

import graphs
import numpy as np
import onnx
import pytest
import steps
from PIL import Image
from pytest import approx
from scipy.ndimage import gaussian_filter
from skimage.measure import label

RANDOM = np.random.default_rng(0)
FIELD = gaussian_filter(RANDOM.normal(size=(6, 60, 80)), (0, 3, 3))
FIELD /= FIELD.std()
# The first class is bright and the second dark. The noise makes specks, which a minimum area removes.
TRUTH = np.stack([FIELD > 1, FIELD < -1.5], 1)
FILM = (2048 + 400 * FIELD + RANDOM.normal(0, 250, FIELD.shape)).clip(0, 4095).astype(np.uint16)
AREAS = [0, *(round(2 ** (i / 2)) for i in range(2, 22))]


@pytest.fixture
def card(lake):
    for video, frames in dict(validation=slice(0, 4), other=slice(4, 6)).items():
        lake.ingest_array(video, FILM[frames])
        (lake.folder / "truth" / video).mkdir(parents=True)
        # The last frame of each has no mask.
        for frame, (bright, dark) in enumerate(TRUTH[frames][:-1].astype(np.uint8)):
            Image.fromarray(bright + 2 * dark).save(lake.folder / f"truth/{video}/{frame:06}.png")
    lake.run("import", "truth", "truth", "--classes")
    weights = dict(kernel=np.float32([8, -8]).reshape(2, 1, 1, 1), bias=np.float32([-4.1, 3.7]))
    onnx.save(graphs.parse("y = Conv(x, kernel, bias)", gives="float[N, 2, H, W]", **weights), lake.folder / "a.onnx")
    return steps.write(lake.folder, dict(onnx="a.onnx", classes=["bright", "dark"], flips=True))


def tune(lake, *arguments, output="tuned.toml"):
    said = lake.run("tune", "card.toml", "--where", "video = 'validation'", "--output", output, *arguments).stdout
    return tomllib.loads((lake.folder / output).read_text()), said


def scorer(lake, card, kind, beta):
    planes = [steps.chances(lake.folder, card, frame)[kind] for frame in FILM[:3]]

    def score(threshold, area):
        found = np.array([steps.masks(dict(threshold=threshold, min_area=area), plane[None])[0] for plane in planes])
        return (1 + beta**2) * (found & TRUTH[:3, kind]).sum() / (beta**2 * TRUTH[:3, kind].sum() + found.sum())

    return score


@pytest.mark.parametrize("beta", [1, 0.5])
def test_the_search_finds_the_best_and_reports_what_sql_then_gives(lake, card, beta):
    tuned, said = tune(lake, f"--beta={beta}")
    assert "on 3 frames" in said
    assert {key: tuned[key] for key in card} == card
    lake.run("model", "add", "m", "tuned.toml")
    for kind, (threshold, area) in enumerate(zip(tuned["threshold"], tuned["min_area"], strict=True)):
        score = scorer(lake, card, kind, beta)
        best = max(itertools.starmap(score, itertools.product(np.arange(1, 40) / 40, AREAS)))
        assert score(threshold, area) == approx(best) and best > score(0.5, 0) + 0.05 and area > 1
        assert f"{score(0.5, 0):.4f}" in said and f"{best:.4f}" in said
        masks = f"mask_of(truth, {kind + 1}), mask_of(segment('m', image), {kind + 1})"
        query = f"SELECT pixel_scores({masks}, {beta})['f_beta'] FROM frames WHERE video = 'validation'"
        assert lake.value(query) == approx(best)


def test_the_fifteenth_percentile_and_a_card_in_another_folder(lake, card):
    (lake.folder / "elsewhere").mkdir()
    tuned, _ = tune(lake, "--min-area=percentile", output="elsewhere/tuned.toml")
    for kind, area in enumerate(tuned["min_area"]):
        areas = np.concatenate([np.bincount(label(mask).ravel())[1:] for mask in TRUTH[:3, kind]])
        assert np.percentile(areas, 15, method="lower") <= area <= np.percentile(areas, 15, method="higher")
    lake.run("model", "add", "m", "elsewhere/tuned.toml")
    assert tune(lake, "--min-area=keep")[0]["min_area"] == [0, 0]


def test_truth_that_does_not_fit_is_refused_and_no_card_is_written(lake, card):
    lake.run("label", "plain", "threshold(image, 'above', 2500)")
    lake.run("label", "bright", "mask_of(truth, 1)")
    for arguments, cause in [
        (["--truth=plain"], "pixels of another or of none"),
        (["--truth=bright"], "no pixel of class 2"),
        (["--truth=image"], "image"),
        (["--where=video = 'none'"], "none"),
    ]:
        assert cause in lake.refuse("tune", "card.toml", "--output=tuned.toml", *arguments)
    assert "ends in .toml" in lake.refuse("tune", "card.toml", "--output=a.onnx")
    steps.write(lake.folder, dict(onnx=steps.network(lake.folder, "one.onnx"), classes=["bright"]))
    assert "pixels of another" in lake.refuse("tune", "card.toml", "--output=tuned.toml")
    assert not (lake.folder / "tuned.toml").exists()
