"""ONNX Runtime's real CUDA provider, over libraries that compute nothing. See mock_cuda."""

import collections
import re

import graphs
import keras_like
import mock_cuda
import numpy as np
import onnx
import pytest
import steps
import tifffile
from conftest import missing, program
from harness import BUILTIN, Lake
from servers import Cluster
from steps import network

CLASSES = ["a", "b", "c"]
HEIGHT = 48
WIDTH = 80
SEGMENT = "segment('m', image)"


@pytest.fixture(scope="module", params=mock_cuda.VERSIONS)
def variables(request, tmp_path_factory):
    if not (mock_cuda.WHEELS.parent / "gpu-wheels.done").exists():
        missing("the wheel onnxruntime-gpu, which `make test` fetches,")
    return mock_cuda.build(tmp_path_factory.mktemp("mock"), request.param, program("cc"))


@pytest.fixture
def lake(tmp_path, variables):
    return Lake(tmp_path, **variables, MOCK_CUDA_LOG=str(tmp_path / "cuda.log"))


@pytest.fixture(params=[1, 2])
def gpus(request, lake):
    lake.env["MOCK_CUDA_GPUS"] = str(request.param)
    return request.param


def events(lake):
    """By kind, the words of each since the last call. No GPU may have touched what is another's."""
    found = collections.defaultdict(list)
    log = lake.folder / "cuda.log"
    for kind, *words in map(str.split, log.read_text().splitlines()):
        found[kind].append(tuple(words))
    log.unlink()
    assert not found["fault"]
    return found


def ingest_blanks(lake, videos, frames):
    """The videos differ in length, so that none shares another's work."""
    for number in range(videos):
        video = np.zeros((frames + number, HEIGHT, WIDTH), np.uint16)
        tifffile.imwrite(lake.folder / f"{number}.tif", video, photometric="minisblack")
    lake.run("ingest", *lake.folder.glob("*.tif"))
    return lake.value("SELECT count(*) FROM frames")


def head(lake, task):
    """A convolution with no bias, so that a blank frame's outputs are zeros."""
    kernel = np.random.default_rng(0).normal(size=(7 if task == "detect" else 3, 3, 3, 3)).astype(np.float32)
    last = "c = Tanh(b) y = Reshape(c, flat)" if task == "detect" else "c = GlobalAveragePool(b) y = Flatten(c)"
    shapes = "float[N, 3, H, W]", "float[N, 7, A]" if task == "detect" else "float[N, 3]"
    flat = dict(flat=[0, 0, -1]) if task == "detect" else {}
    onnx.save(
        graphs.parse(f"a = Conv(x, kernel) b = Relu(a) {last}", *shapes, kernel=kernel, **flat), lake.folder / "a.onnx"
    )
    return dict(task=task, onnx="a.onnx", classes=CLASSES)


def card(lake, kind):
    """A card's keys, and its call."""
    if kind == "detector":
        keys = dict(output="yolov8", resize=dict(method="letterbox", size=[64, 64], fill=0))
        return head(lake, "detect") | keys, "detect('m', image)"
    if kind == "classifier":
        keys = dict(flips=True, resize=dict(method="stretch", size=[24, 24], antialias=True))
        return head(lake, "classify") | keys, "classify('m', image)"
    if kind == "stack":
        keys = dict(onnx=network(lake.folder, "a.onnx", channels=3), stack=dict(before=1, after=1))
        return keys, "segment('m', video, frame)"
    if kind == "ensemble":
        coarse = dict(onnx=network(lake.folder, "b.onnx", shrink=2), resize=dict(method="stretch", size=[32, 64]))
        return dict(members=[dict(onnx=network(lake.folder, "a.onnx")), coarse], pad_multiple=2), SEGMENT
    keys = {
        "plain": dict(pad_multiple=32, scale=dict(method="minmax")),
        "flips": dict(flips=True),
        "rotations": dict(rotations=True),
        "tiles": dict(tiles=dict(size=[32, 32], stride=[24, 24], ignore=2, blend="linear")),
        "skip_empty": dict(skip_empty=dict(contrast=0, size=32, stride=16)),
        "percentile": dict(threshold=dict(percentile=90)),
        "classes": dict(classes=["background", "a", "b"], exclusive=True),
    }[kind]
    return keys | dict(onnx=network(lake.folder, "a.onnx", classes=len(keys.get("classes", "1")))), SEGMENT


KINDS = ["plain", "flips", "rotations", "tiles", "skip_empty", "percentile", "classes"]
KINDS += ["ensemble", "stack", "detector", "classifier"]


@pytest.mark.parametrize("kind", KINDS)
def test_blank_frames_are_labelled_in_fp16_by_every_kind_of_card(lake, gpus, kind):
    total = ingest_blanks(lake, 6, 70)
    keys, call = card(lake, kind)
    steps.write(lake.folder, keys)
    lake.run("model", "add", "m", "card.toml")
    # A second GPU gets a batch only while the first is busy, so each one's first fp16 convolution awaits the other's.
    lake.env["MOCK_CUDA_RENDEZVOUS"] = str(gpus)
    said = lake.run("label", "found", call, env={"FRAMELAKE_PLAN": "fp16-fused", "FRAMELAKE_LOG": "framelake=debug"})
    assert lake.rows("SELECT device, plan, frames_computed FROM runs") == [("cuda", "fp16-fused", total)]
    nothing = {"detector": "cardinality(found) = 0", "classifier": "abs(found['score'] - 1 / 3.0) < 1e-6"}
    assert lake.value(f"SELECT count(*) FROM frames WHERE {nothing.get(kind, 'mask_area(found) = 0')}") == total

    seen = events(lake)
    in_fp16 = [words for words in seen["convolution"] if words[2] == "fp16"]
    assert {words[0] for words in in_fp16} == {str(gpu) for gpu in range(gpus)}
    assert {words[3:5] for words in in_fp16} <= {("nhwc", "tensor-cores"), ("either", "tensor-cores")}
    # Each session has planned each of its convolutions once, for one batch shape.
    sessions = re.findall(r"loads the plan fp16-fused for batches of (.*)", said.stderr)
    assert len(set(sessions)) == (2 if kind in ("rotations", "ensemble") else 1)
    layers = 1 if kind in ("detector", "classifier") else 2
    assert sum(words[2] == "fp16" for words in seen["plan"]) == layers * len(sessions)

    # Counts go to the GPU from page-locked memory, and nothing comes back but each batch's one result.
    batches = re.findall(r"GPU \d takes a batch of \d+ in (\d+) slots", said.stderr)
    (slots,) = set(map(int, batches))
    pixels = slots * (HEIGHT * WIDTH) * (3 if kind == "stack" else 1)
    uploads = [words for words in seen["upload"] if words[1:] == (str(2 * pixels), "page-locked")]
    assert len(uploads) == len(batches) >= 4
    # The others are those of each GPU's two trials, and of the reference.
    assert len(seen["download"]) == len(batches) + 2 * gpus + len(re.findall("reference 0 takes", said.stderr))
    if kind not in ("detector", "classifier"):
        result = slots * HEIGHT * WIDTH * {"classes": 2, "percentile": 4}.get(kind, 1)
        assert sum(words[1:] == (str(result), "page-locked") for words in seen["download"]) == len(uploads)


def test_the_length_of_a_job_picks_its_plan(lake):
    """Each frame is 2^20 pixels to the graph, so fp16 pays from 512 frames, and the fused bias from 8,192."""
    onnx.save(graphs.convolution(), lake.folder / "a.onnx")
    steps.write(lake.folder, dict(onnx="a.onnx", resize=dict(method="stretch", size=[1024, 1024])))
    lake.run("model", "add", "m", "card.toml")
    for frames, plan, precision in [(500, "plain", "float32"), (600, "fp16", "fp16"), (8200, "fp16-fused", "fp16")]:
        lake.ingest_array(f"of{frames}", np.zeros((frames, 4, 5), np.uint16))
        lake.run("label", "mask", SEGMENT)
        assert lake.values("SELECT plan FROM runs ORDER BY version")[-1] == plan
        (commonest, _), *_ = collections.Counter(words[2:5:2] for words in events(lake)["convolution"]).most_common()
        assert commonest == (precision, "tensor-cores" if precision == "fp16" else "plain-cores")
    # A query's length is not known, so it moves on as it grows.
    said = lake.run("sql", f"SELECT sum(mask_area({SEGMENT})) FROM frames").stderr
    assert re.findall(r"plan: (\S+),", said)[-2:] in (["fp16", "fp16-fused"], ["plain", "fp16-fused"])


def test_a_rewritten_network_stays_on_the_gpu_in_nhwc_with_its_biases_fused(lake):
    ingest_blanks(lake, 1, 3)
    keras_like.save(lake.folder / "a.onnx", darker_than=-1)
    steps.write(lake.folder, dict(onnx="a.onnx", output="probability"))
    lake.run("model", "add", "m", "card.toml")
    lake.run("label", "mask", SEGMENT, env={"FRAMELAKE_PLAN": "fp16-fused"})
    seen = events(lake)
    in_fp16 = collections.Counter(words[3:] for words in seen["convolution"] if words[2] == "fp16")
    # The two without a bias are those of the skip connections.
    assert in_fp16 == {("nhwc", "tensor-cores", "fused"): 16, ("nhwc", "tensor-cores", "alone"): 2}
    # These are the two trials, the reference's first run, and the batch.
    assert len(seen["download"]) == 4


@pytest.mark.parametrize("plan", ["plain", "fp16-fused"])
def test_a_real_shot_that_the_gpu_gets_wrong_is_refused(lake, gpus, data, plan):
    lake.run("ingest", data / "cine/cine_781.cine")
    message = lake.refuse("label", "mask", BUILTIN, env={"FRAMELAKE_PLAN": plan})
    assert "the GPU's results cannot be trusted, so nothing is stored" in message
    assert "for an IoU of 0.0000" in message and "--device cpu" in message
    assert lake.version() == 1 and not list(lake.path.glob("data/*/sidecars/*.parquet"))
    assert "for an IoU of 0.0000" in lake.refuse("sql", f"SELECT mask_area({BUILTIN}) FROM frames")


@pytest.mark.parametrize("place", ["embedded", "cluster"])
def test_one_small_fragment_after_many_empty_videos_is_not_missed(lake, place):
    videos = np.random.default_rng(0).normal(3000, 20, (40, 5, HEIGHT, WIDTH)).astype(np.uint16)
    videos[33, 2, 20:25, 30:35] = 500
    # Hot pixels give the first videos more contrast than the fragment has.
    videos[:4, :, ::16, ::16] = 9000
    for number, video in enumerate(videos):
        tifffile.imwrite(lake.folder / f"{number:02}.tif", video, photometric="minisblack")
    lake.run("ingest", *lake.folder.glob("*.tif"))
    dark = graphs.parse("y = Conv(x, gain, level)", gain=np.float32([[[[-20]]]]), level=np.float32([5]))
    lake.run("model", "add", "m", graphs.save(lake.folder, dark))
    lake.env["FRAMELAKE_MAX_SEGMENTS"] = "1"
    if place == "embedded":
        message = lake.refuse("label", "mask", SEGMENT)
    else:
        with Cluster(lake, executors=1) as cluster:
            message = lake.refuse("label", "mask", SEGMENT, cluster.option)
    assert "nothing is stored" in message and lake.value("SELECT count(*) FROM runs") == 0
    lake.run("label", "mask", SEGMENT, "--device=cpu")
    assert lake.last_run() == (200, 0, 0) and lake.value("SELECT count(*) FROM regions") == 1


@pytest.mark.parametrize("kind", ["detector", "classifier"])
def test_wrong_boxes_and_classes_are_refused_too(lake, kind):
    lake.ingest_array("a", np.random.default_rng(0).integers(0, 400, (3, HEIGHT, WIDTH), np.uint16))
    keys, call = card(lake, kind)
    keys |= dict(scale=steps.RANGE | dict(to=50), resize=dict(method="stretch", size=[16, 16]))
    steps.write(lake.folder, keys)
    lake.run("model", "add", "m", "card.toml")
    assert ("boxes differ" if kind == "detector" else "probability differs") in lake.refuse("label", "found", call)


# One lane alone must exceed the memory, since timing decides whether the second gets any work.
@pytest.mark.parametrize(("mib", "remedy"), [(48, "batches are halved"), (1, "cannot start")])
def test_cudas_own_lack_of_memory(lake, mib, remedy):
    ingest_blanks(lake, 2, 5)
    steps.write(lake.folder, dict(onnx=network(lake.folder, "a.onnx"), flips=True, fp16=True))
    lake.run("model", "add", "m", "card.toml")
    result = lake.attempt("label", "mask", SEGMENT, env={"MOCK_CUDA_MIB": str(mib - 1)})
    assert remedy in result.stderr and (result.returncode == 0) == (mib > 1)


def test_a_command_that_ends_while_gpus_are_at_work_does_not_crash(lake):
    lake.env |= {"MOCK_CUDA_GPUS": "2", "FRAMELAKE_PLAN": "fp16-fused"}
    for number in range(6):
        lake.ingest_array(f"v{number}", np.zeros((30, 200 + 16 * number, 256), np.uint16))
    query = f"SELECT area FROM (SELECT mask_area({BUILTIN}) AS area FROM frames) WHERE area = 0 LIMIT 1"
    assert [lake.value(query) for _ in range(8)] == [0] * 8


def test_the_trial_names_the_gpu_that_does_not_work(lake):
    lake.env["MOCK_CUDA_GPUS"] = "2"
    said = lake.run("doctor").stdout
    assert "cuda: works on GPU 0 (Mock, compute capability 9.0), GPU 1 (Mock" in said
    assert "tensorrt: not usable" in said and "libnvinfer" in said
    ingest_blanks(lake, 1, 3)
    for fault, cause in [
        (
            dict(MOCK_CUDA_CAPABILITY="70"),
            "GPU 0 (Mock, compute capability 7.0): this ONNX Runtime has no kernels for it",
        ),
        (dict(MOCK_CUDA_BROKEN_GPU="1"), "GPU 1 (Mock, compute capability 9.0): a trial convolution failed"),
    ]:
        diagnosis = lake.attempt("doctor", env=fault)
        assert diagnosis.returncode == 1 and cause in diagnosis.stdout
        assert cause in lake.refuse("label", "mask", BUILTIN, env=fault)
        assert cause in lake.refuse("executor", "--scheduler", "127.0.0.1:1", env=fault)
