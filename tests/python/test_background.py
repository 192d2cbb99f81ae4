"""Cards that take the video's background, and cards whose second output splits instances."""

import graphs
import numpy as np
import pytest
import steps
from conftest import on_both_paths
from harness import BUILTIN, BUILTIN_CARD, noise
from oracles import with_background
from scipy.ndimage import distance_transform_edt
from servers import Cluster
from skimage.draw import disk

CALL = "segment('m', image)"
CARD = 'output = "logit"\nbackground = true'


@pytest.fixture
def videos(lake):
    """Two videos whose backgrounds differ, and a model of both channels."""
    videos = {name: noise((7, 24, 40), bits, seed=bits) for name, bits in [("a", 12), ("b", 10)]}
    for name, frames in videos.items():
        lake.ingest_array(name, frames)
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.convolution(channels=2), card=CARD))
    return videos


def expected(lake, tensors):
    return graphs.infer(lake.folder / "model.onnx", np.float32(tensors)) > 0


@on_both_paths
def test_the_graph_gets_each_frame_and_its_videos_median(lake, videos):
    lake.run("label", "mask", CALL)
    for name, frames in videos.items():
        assert np.array_equal(lake.masks("mask", name), expected(lake, with_background(frames) / 4095))


@on_both_paths
def test_the_background_is_scaled_by_the_frames_statistics(lake):
    frames = np.uint16(noise((7, 24, 40), 10) + 150 * np.arange(7)[:, None, None])
    lake.ingest_array("a", frames)
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.convolution(channels=2), 'method = "zscore"', CARD))
    lake.run("label", "mask", CALL)
    scaled = [(pair - pair[0].mean()) / pair[0].std() for pair in with_background(frames)]
    assert np.array_equal(lake.masks("mask", "a"), expected(lake, scaled))


def test_a_still_and_an_explicit_null_get_a_background_of_zeros(lake, videos):
    lake.ingest_array("still", videos["a"][:1])
    lake.run("label", "mask", CALL)
    lake.run("label", "alone", "segment('m', image, NULL)")
    alone = expected(lake, np.stack([videos["a"], 0 * videos["a"]], 1) / 4095)
    assert np.array_equal(lake.masks("alone", "a"), alone)
    assert np.array_equal(lake.masks("mask", "still"), alone[:1])


SOURCES = [
    "frames",
    "(SELECT image, mask FROM frames WHERE frame > 2 ORDER BY frame LIMIT 5)",
    "(SELECT picture AS image, mask FROM (SELECT image AS picture, mask, video FROM frames) JOIN videos USING (video))",
    "(SELECT b.image, b.mask FROM frames AS a JOIN frames AS b ON a.frame = b.frame AND a.video <> b.video)",
    "(SELECT image, mask FROM frames WHERE video = 'a' UNION ALL SELECT image, mask FROM frames WHERE video = 'b')",
    "(SELECT image, mask, lag(frame) OVER (ORDER BY video, frame) AS before FROM frames) WHERE before > 1",
]


def test_a_query_gets_a_labels_masks_wherever_its_image_comes_from(lake, videos):
    lake.run("label", "mask", CALL)
    queries = [f"SELECT min(mask_iou(mask, {CALL})) FROM {source}" for source in SOURCES]
    queries.append(f"SELECT count(*) / 14 FROM frames WHERE mask_iou(mask, {CALL}) = 1")
    queries.append(f"SELECT (SELECT min(mask_iou(mask, {CALL})) FROM frames)")
    with Cluster(lake) as cluster:
        for query in queries:
            assert lake.value(query) == lake.value(query, cluster.option) == 1, query
    assert lake.value("SELECT max(mask_iou(mask, segment('m', image, NULL))) FROM frames") < 1


def test_a_query_that_hides_the_video_must_name_the_background(lake, videos):
    lake.run("label", "mask", CALL)
    firsts = ", ".join(f"first_value({name} ORDER BY frame) AS {name}" for name in ["image", "background", "mask"])
    source = f"(SELECT {firsts} FROM frames GROUP BY video)"
    assert "pass it as the model's third argument" in lake.refuse("sql", f"SELECT {CALL} FROM {source}")
    assert lake.value(f"SELECT min(mask_iou(mask, segment('m', image, background))) FROM {source}") == 1


@on_both_paths
def test_an_ensemble_may_have_a_member_that_ignores_the_background(lake, videos):
    steps.network(lake.folder, "pair.onnx", channels=2)
    steps.network(lake.folder, "rgb.onnx", channels=3, seed=1)
    members = [dict(onnx="pair.onnx"), dict(onnx="rgb.onnx")]
    steps.write(lake.folder, dict(members=members, background=True, output="logit", scale=steps.RANGE))
    lake.run("model", "add", "m", "card.toml")
    lake.run("label", "mask", CALL)
    pairs = np.float32(with_background(videos["a"]) / 4095)
    logits = graphs.infer(lake.folder / "pair.onnx", pairs) + graphs.infer(lake.folder / "rgb.onnx", pairs[:, [0] * 3])
    # The mean of two sigmoids is above a half just where the sum of their logits is above 0.
    assert np.array_equal(lake.masks("mask", "a")[abs(logits) > 1e-4], logits[abs(logits) > 1e-4] > 0)


def test_a_card_that_names_the_builtin_graph_needs_no_key_for_the_background(lake):
    lake.run("simulate", "shot.cine", "--width=160", "--height=96", "--frames=8", "--speed-m-s=60")
    lake.run("ingest", "shot.cine")
    text = BUILTIN_CARD.read_text().replace("model.onnx", "builtin/fragments").replace("background = true", "")
    (lake.folder / "card.toml").write_text(text)
    lake.run("model", "add", "m", "card.toml")
    assert lake.value(f"SELECT min(mask_iou({CALL}, {BUILTIN})) FROM frames") == 1


def test_the_key_and_the_graphs_channels_must_agree(lake, videos):
    two = graphs.save(lake.folder, graphs.convolution(channels=2))
    assert "`background = true` for 2" in lake.refuse("model", "add", "n", two)
    one = graphs.save(lake.folder, graphs.convolution(), card=CARD)
    assert "needs a graph with 2 channels" in lake.refuse("model", "add", "n", one)
    lake.run("model", "add", "n", graphs.save(lake.folder, graphs.convolution()))
    assert "takes one frame" in lake.refuse("label", "mask", "segment('n', image, background)")


@on_both_paths
def test_cores_split_touching_discs(lake):
    centres = [(20, 15), (20, 33), (24, 65)]
    frame = np.zeros((40, 80), np.uint16)
    for centre in centres:
        frame[disk(centre, 10)] = 2000
    for centre in centres[:2]:
        frame[disk(centre, 4)] = 4000
    lake.ingest_array("a", frame[None])
    model = graphs.parse("y = Sub(x, levels)", gives="float[N, 2, H, W]", levels=np.float32([[[0.25]], [[0.75]]]))
    lake.run("model", "add", "m", graphs.save(lake.folder, model, card='output = "logit"\ninstances = true'))
    lake.run("label", "mask", CALL)
    _, columns = distance_transform_edt(frame < 4000, return_distances=False, return_indices=True)
    left = ((frame > 0) & (columns < 24)).sum()
    found = lake.rows("SELECT area, x FROM regions ORDER BY x")
    assert sum(area for area, _ in found) == (frame > 0).sum()
    assert [x for _, x in found] == pytest.approx([15, 33, 65], abs=0.5)
    assert found[0][0] == pytest.approx(left, abs=9)

    # The third disc has no core, and the others' cores have the probability 0.556.
    for score, kept in [(0.55, [area for area, _ in found[:2]]), (0.56, [])]:
        card = f'output = "logit"\ninstances = true\nmin_score = {score}'
        lake.run("model", "add", "m", graphs.save(lake.folder, model, card=card))
        lake.run("label", "mask", CALL)
        assert lake.values("SELECT area FROM regions ORDER BY x") == kept
