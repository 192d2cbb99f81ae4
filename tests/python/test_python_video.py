"""`Lake.video` slices as an array does, and other libraries take it as it is."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import framelake
import numpy as np
import pytest
import torch
import trackpy
from harness import noise

# The film has several segments.
FILM = noise((700, 6, 9))


@pytest.fixture
def video(api):
    api.ingest(FILM, name="a")
    return api.video("a")


def test_it_slices_as_its_array_does(video):
    assert (video.shape, video.dtype, video.ndim, video.size) == (FILM.shape, FILM.dtype, 3, FILM.size)
    s = np.s_
    keys = [0, -1, np.int32(300), s[:], s[650:2:-7], s[5:5], [3, 3, 699], FILM[:, 0, 0] > 3000]
    keys += [s[4, 1:3], s[4, 1, 2], s[2:9, :, 4], s[..., 2], s[[1, 5], 2:], s[3:4, ...]]
    for key in keys:
        assert np.array_equal(video[key], FILM[key]), key
    assert np.array_equal(video[100::3][::-2][4], FILM[100::3][::-2][4])
    assert [frame.frame_no for frame in video[10:40:10]] == [10, 20, 30]
    assert type(video[0].max()) is np.uint16 and video[0].flags.writeable
    with pytest.raises(IndexError):
        video[700]


def test_reading_ahead_never_gives_another_frame(video):
    random = np.random.default_rng(0)
    numbers = [number for start in random.integers(0, 690, 60) for number in range(start, start + random.integers(8))]
    assert all(np.array_equal(video[number], FILM[number]) for number in numbers)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(video.__getitem__, numbers)), FILM[numbers])


@pytest.mark.parametrize("film", [noise((3, 5, 7, 3), 8), noise((3, 5, 7), 16).view(np.int16)], ids=["rgb", "signed"])
def test_frames_keep_their_type(api, film):
    api.ingest(film, name="a")
    found = np.asarray(api.video("a"))
    assert found.dtype == film.dtype and np.array_equal(found, film)


def test_masks_are_read_at_the_version_that_was_opened(api, video):
    numbers = noise((6, 9), 2)
    api.import_masks("truth", "a", {1: numbers, 600: numbers[::-1]}, numbers="instance")
    with api.video("a", "truth", numbers="instance") as opened:
        assert np.array_equal(opened[[600, 1]], [numbers[::-1], numbers])
    api.import_masks("truth", "a", {1: numbers > 2})
    assert np.array_equal(opened[1], numbers)
    assert np.array_equal(api.video("a", "truth", missing="empty")[:2], [0 * numbers, numbers > 2])
    with pytest.raises(framelake.NotFoundError, match="frame 0 of 'a' has no mask"):
        opened[0]
    for name, column in [("b", "image"), ("a", "trut"), ("a", "frame")]:
        with pytest.raises(framelake.Error, match=f"'{name}'|'{column}'"):
            api.video(name, column)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_a_pytorch_loader_and_pickle_take_it(video):
    assert np.array_equal(video[0], FILM[0])
    loader = torch.utils.data.DataLoader(video[:90], batch_size=8, num_workers=2, multiprocessing_context="fork")
    assert np.array_equal(torch.cat(list(loader)).numpy(), FILM[:90])
    assert np.array_equal(pickle.loads(pickle.dumps(video[5:]))[1], FILM[6])
    assert pickle.loads(pickle.dumps(video[7])).frame_no == 7 and np.array_equal(video[1], FILM[1])


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_trackpy_takes_frames_and_tracks(api):
    rows, columns = np.indices((60, 120))
    spots = [
        sum(np.hypot(columns - 15 - speed * t, rows - y) < 4 for speed, y in [(3, 15), (5, 40)]) for t in range(16)
    ]
    api.ingest(np.uint8(spots) * 200, name="a", fps=1)
    api.label("mask", "threshold(image, 'above', 100)")
    trackpy.quiet()
    theirs = trackpy.link(trackpy.batch(api.video("a")[4:], 11, minmass=100, processes=1), 8)
    ours = api.sql("SELECT * FROM trackpy WHERE frame >= 4").to_pandas()
    theirs, ours = (table.sort_values(["frame", "y"]) for table in [theirs, ours])
    assert np.allclose(ours[["frame", "x", "y"]], theirs[["frame", "x", "y"]], atol=0.01)
    assert np.allclose(ours["size"], np.sqrt(np.argwhere(spots[0][:30]).var(0).sum()))
    assert np.allclose(trackpy.emsd(ours, 1, 1, 3), trackpy.emsd(theirs, 1, 1, 3), rtol=0.01)
