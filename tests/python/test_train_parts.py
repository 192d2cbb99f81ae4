"""The parts of the training package, against the paper, segmentation-models-pytorch and the binary."""

import json
import multiprocessing
from pathlib import Path

import framelake
import graphs
import msgspec
import numpy as np
import onnx
import pytest
import segmentation_models_pytorch as smp
import torch
from framelake.train import UserError, losses, shared_cache, split
from framelake.train.config import SegmentConfig
from framelake.train.crops import Cropper
from framelake.train.frames import Frames
from framelake.train.loop import Loop, batches
from framelake.train.run import RunFolder
from framelake.train.samples import Samples
from framelake.train.schedule import decide
from framelake.train.sections import Crops, Data, Loss, Network, SegmentTrain
from framelake.train.segment import Segmentation, make_network
from harness import noise
from PIL import Image
from pytest import approx

COMPACT = Network(architecture="compact")
BRIGHT = "threshold(image, 'above', 3000)"


@pytest.mark.parametrize(
    ("shape", "bits", "scale"),
    [
        ((), 12, dict(method="minmax")),
        ((), 16, dict(method="zscore")),
        ((), 12, dict(method="range", low=100, high=3000)),
        ((), 12, dict(method="percentile", low=5, high=95, quantize="floor", to=255)),
        ((), 8, dict(method="minmax", mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])),
        ((3,), 8, dict(method="percentile", high=50, mean=[0.1, 0.2, 0.3])),
    ],
)
def test_training_sees_exactly_what_inference_does(lake, source, shape, bits, scale):
    """A graph marks the pixels where its input equals, bit for bit, what training is given."""
    lake.ingest_array("a", np.maximum(noise((2, 20, 30, *shape), bits), 9))
    frames = Frames(source, "frame", "true", scale, lake.folder)
    tensor = frames.image(1)[None]
    body = "same = Equal(x, trained) count = Cast <to = 1> (same) y = ReduceMin <axes = [1]> (count)"
    model = graphs.parse(body, f"float[1, {frames.channels}, 20, 30]", "float[1, 1, 20, 30]", trained=tensor)
    card = graphs.save(lake.folder, model, msgspec.toml.encode(scale).decode(), 'output = "probability"')
    lake.run("model", "add", "same", card)
    other, same = lake.values("SELECT mask_area(segment('same', image)) FROM frames ORDER BY frame")
    assert same == 600 and other < 300
    if bits > 8 and "quantize" not in scale:
        assert len(np.unique(tensor)) > 256


def test_scale_table_by_hand(lake):
    lake.ingest_array("a", np.array([[[10, 12], [14, 14]]] * 2, np.uint16))
    scale = json.dumps(dict(method="minmax"))
    expected = dict(first=10, channels=[[0, 0.25, 0.5, 0.75, 1]])
    assert lake.rows(f"SELECT scale_table(image, '{scale}'), scale_table(image, NULL) FROM frames")[0] == (
        expected,
        None,
    )


def test_losses_equal_the_librarys():
    generator = torch.Generator().manual_seed(0)
    target = (torch.rand(4, 1, 64, 64, generator=generator) < 0.2).float()
    logits = 3 * torch.randn(target.shape, generator=generator) + 2 * target
    theirs = {
        "focal": smp.losses.FocalLoss("binary", gamma=2),
        "jaccard": smp.losses.JaccardLoss("binary"),
        "dice": smp.losses.DiceLoss("binary"),
        "bce": torch.nn.BCEWithLogitsLoss(),
    }
    for settings in [Loss(), *(Loss(terms=(term,)) for term in theirs)]:
        expected = sum(float(theirs[term](logits, target)) for term in settings.terms)
        # Ours have one more pixel in each ratio, beside some 10,000.
        assert float(losses.loss(losses.sums(logits, target, settings), settings)) == approx(expected, abs=2e-4)


def test_only_specks_and_their_surroundings_weigh_more():
    target = torch.zeros(1, 1, 40, 40)
    target[..., 5, 5] = target[..., 5, 20:22] = target[..., 20:30, 20:30] = 1
    total = losses.sums(torch.zeros_like(target), target, Loss(speck_weight=3))
    assert total.actual == 3 * 3 + 2 * 3 + 100
    # Each speck has the pixels within 2 of it, and each pixel has a probability of a half.
    assert 2 * total.predicted == 40 * 40 + 2 * (5 * 5 + 5 * 6) + 6


def test_the_papers_schedule():
    def verdict(losses):
        return decide(losses, SegmentTrain())

    stale = [[0.9, 0.5] + [0.5] * count for count in range(11)]
    assert [verdict(losses).learning_rate for losses in stale[:10]] == approx([1e-3] * 5 + [2e-4] * 5)
    assert [verdict(losses).is_over for losses in stale] == [False] * 10 + [True]
    assert verdict(stale[-1]).best == 2
    # Each gain starts the count of stale epochs anew.
    steps = np.repeat(np.linspace(1, 0.1, 9), 6).tolist()
    assert verdict(steps[:12]).learning_rate == approx(4e-5)
    assert verdict(steps[:49]).learning_rate == 1e-7
    assert [verdict(steps[:count]).is_over for count in (0, 49, 50)] == [False, False, True]


@pytest.mark.parametrize("architecture", ["unet", "compact", "segformer"])
def test_the_last_layer_is_float32_in_mixed_precision(architecture):
    network, image = make_network(Network(architecture, pretrained=False), 1), torch.rand(2, 1, 64, 64)
    with torch.autocast("cpu"):
        assert (network.features(image).dtype, network(image).dtype) == (torch.bfloat16, torch.float32)


def test_going_on_from_earlier_weights_downloads_none():
    """timm has no weights for this encoder, so asking for them is an error."""
    with pytest.raises(UserError, match="No pretrained weights"):
        make_network(Network(encoder="resnetblur18"), 1)
    make_network(Network(encoder="resnetblur18", weights="best.pt"), 1)


def test_crops_keep_masks_on_their_pixels_and_find_the_foreground(lake, source):
    film = noise((2, 40, 900), bits=11)
    film[:, 5:9, 700:720] = 4000
    lake.ingest_array("a", film)
    lake.run("label", "truth", BRIGHT)
    config = SegmentConfig("m", Data("truth"), scale=dict(method="range", low=0, high=4000))
    samples = Samples(config, source, "true", lake.folder)
    assert np.array_equal(framelake.array(samples.frames.label(1)), film[1] == 4000)
    cropper = Cropper(samples, Crops(size=64, augment=("flips",)), 1)
    crops = [cropper.crop(1, seed) for seed in range(100)]
    assert all(image.shape == (1, 64, 64) and torch.equal(image == 1, mask == 1) for image, mask in crops)
    assert 40 < sum(bool(mask.any()) for _, mask in crops) < 70


def stills(lake, count):
    for i in range(count):
        lake.ingest_array(f"{i // 2}-{'top' if i % 2 else 'side'}", noise((2, 70, 90), seed=i))
    lake.run("label", "truth", BRIGHT)


def test_two_cameras_of_one_shot_stay_together(lake, source):
    stills(lake, 8)
    data = Data(labels="truth", split_by="split_part(video, '-', 1)")
    held = [{one.video for one in split.split(source, data, seed) if one.role == "validation"} for seed in range(6)]
    assert all(len(videos) == 2 and len({video[0] for video in videos}) == 1 for videos in held)
    assert len(set(map(frozenset, held))) > 1
    with pytest.raises(UserError, match="split_by is NULL"):
        split.split(source, Data(labels="truth", split_by="campaign"), 0)


def test_new_videos_are_not_all_held_out_when_a_run_goes_on():
    old, new = [f"old{i}" for i in range(40)], [f"new{i}" for i in range(8)]
    assert split.held_out(old, 0.25, set(), set()) == set(old[:10])
    # The earlier run held out 4, and a quarter of all would take those and every new one.
    assert split.held_out(new + old, 0.25, set(old), set(old[4:])) == {*old[:4], *new[:2]}
    assert split.held_out(old + new[:2], 0.25, set(old), set(old)) == {"new0"}


def task(lake, source, labels="truth", frames="true", network=COMPACT, **keys):
    config = SegmentConfig(
        name="m", data=Data(labels=labels, frames=frames), network=network, crops=Crops(size=64), **keys
    )
    return Segmentation(config, source.pinned(), split.split(source, config.data, 0), lake.folder)


def test_batches_do_not_depend_on_the_number_of_processes(lake, source):
    stills(lake, 3)
    made = task(lake, source)
    alone, shared = (
        torch.cat([images for images, _ in batches(made, made.plan(np.random.default_rng(1)), n)]) for n in (0, 2)
    )
    assert len(alone) == 2 * 2 * 4 and torch.equal(alone, shared)


def test_only_the_checked_part_of_a_frame_is_learned_and_validated(lake, source):
    stills(lake, 2)
    for video in ["0-top", "0-side"]:
        for frame in range(2):
            Image.fromarray(np.zeros((70, 90), bool)).save(lake.folder / f"{video}__{frame:06}.png")
            lake.run(
                "correct", "truth", f"{video}__{frame:06}.png", "--within=0,0,90,70" if frame else "--within=0,0,3,70"
            )
    made = task(lake, source)
    for index, (_, frame) in enumerate(made.samples.frame_ids):
        assert not made.samples.trusted(index)[0, :, 3:].any() if frame == 0 else made.samples.trusted(index).all()
    _, masks = made[made.plan(np.random.default_rng(0))[0]]
    logits = torch.zeros_like(masks[:, :1], requires_grad=True)
    losses.loss(made._sums(logits, masks), made.config.loss).backward()
    assert masks[:, 0].any() and torch.equal(logits.grad[:, 0] != 0, masks[:, 1] > 0)
    # No checked pixel is foreground, so a network that marks everything has nothing right.
    made.logits = lambda index, device: torch.ones(1, 1, 70, 90)
    assert made.validate(torch.device("cpu"))[1] == 0


def test_useless_labels_are_refused(lake, source):
    stills(lake, 2)
    lake.run("label", "none", "mask_difference(truth, truth)")
    with pytest.raises(UserError, match="every mask of the training videos is empty"):
        task(lake, source, "none")
    lake.run("label", "small", "mask_from_rle('0 1', 9, 9, 'rows')")
    with pytest.raises(UserError, match="is not the size of its image"):
        task(lake, source, "small")


def test_a_random_choice_of_frames_is_refused(lake, source):
    for seed, name in enumerate("abcdefgh"):
        lake.ingest_array(name, noise((200, 8, 8), seed=seed))
    lake.run("label", "truth", BRIGHT)
    with pytest.raises(UserError, match="must not be random"):
        task(lake, source, frames="random() < 0.5")


def test_a_range_ties_the_card_to_one_bit_depth(lake, source):
    stills(lake, 2)
    keys = dict(network=Network(encoder="test_resnet", pretrained=False), scale=dict(method="range", low=0, high=4095))
    made = task(lake, source, **keys)
    made.network.eval()
    with torch.no_grad():
        made.export(lake.folder / "model.toml")
    assert "bit_depth = 16" in (lake.folder / "model.toml").read_text()
    lake.ingest_array("bytes", noise((2, 70, 90), bits=8))
    lake.run("label", "truth", BRIGHT)
    with pytest.raises(UserError, match=r"videos of \[8, 16\] bits"):
        task(lake, source, **keys)


def test_a_run_that_diverges_keeps_its_best_epoch(lake, source):
    stills(lake, 2)
    made = task(lake, source)
    validate, weights = made.validate, []

    def spoil_after_validating(device):
        result = validate(device)
        weights.append(made.network.stem[0].weight.clone())
        made.loss = lambda batch, device: made.network(batch[0]).sum() * float("nan")
        return result

    made.validate = spoil_after_validating
    assert Loop(made, made.config.train, 0, RunFolder(lake.folder), torch.device("cpu")).fit().epoch == 1
    assert torch.equal(made.network.stem[0].weight, weights[0]) and weights[1].isnan().all()


def test_a_graph_that_differs_from_the_network_is_caught(lake, source):
    stills(lake, 2)
    made, card = task(lake, source), Path(lake.folder, "model.toml")
    made.network.eval()
    with torch.no_grad():
        made.export(card)
        onnx.save(graphs.brighter_than(0), lake.folder / "model.onnx")
        with pytest.raises(UserError, match="framelake and PyTorch differ in"):
            made.check(card)


def test_a_frame_that_a_loading_process_decoded_is_not_decoded_again(lake, source, monkeypatch):
    videos = noise((3, 6, 7))
    lake.ingest_array("a", videos)
    frames = Frames(source, "0", "true", {"method": "range", "low": 0, "high": 4095}, lake.folder)
    monkeypatch.setattr(shared_cache, "MAX_BYTES", videos[:2].nbytes)
    cache = shared_cache.SharedCounts(frames)
    loader = multiprocessing.get_context("fork").Process(target=lambda: [cache[index] for index in (1, 2)])
    loader.start()
    loader.join()
    decoded = []
    decode = frames.counts
    monkeypatch.setattr(frames, "counts", lambda index: decoded.append(index) or decode(index))
    for index in (0, 1, 2, 0):
        assert np.array_equal(cache[index][..., 0], videos[index] - videos[index].min())
    assert decoded == [0, 2]
