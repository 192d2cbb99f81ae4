"""Input past a limit, or with a header that lies, is refused within 1 GiB of address space."""

import resource
import struct
import subprocess
import zlib

import cameras
import pytest
import tifffile
from harness import noise
from PIL import Image

SIDE = 16384


def refuse_capped(lake, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    with lake.start("--threads=2", *arguments, preexec_fn=cap, stderr=subprocess.PIPE) as process:
        message = process.communicate()[1]
    assert process.returncode == 1, message
    return message


def patch(path, offset, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content)


def lying_png(path, side):
    Image.fromarray(noise((4, 4), 16)).save(path)
    patch(path, 16, ">II", side, side)
    patch(path, 29, ">I", zlib.crc32(path.read_bytes()[12:29]))


@pytest.mark.parametrize("side", [SIDE, 60000])
def test_films_that_state_huge_frames(lake, side):
    frames, folder = noise((2, 4, 4), 16), lake.folder
    cameras.cine(folder / "a.cine", frames)
    patch(folder / "a.cine", 48, "<ii", side, side)
    cameras.norpix(folder / "b.seq", frames)
    patch(folder / "b.seq", 548, "<II", side, side)
    cameras.photron(folder / "c.mraw", frames, 16, 16)
    (folder / "c.cih").write_bytes((folder / "c.cih").read_bytes().replace(b" : 4\r", b" : %d\r" % side))
    lying_png(folder / "d.png", side)
    (folder / "e.pgm").write_bytes(b"P5 %d %d 65535\n" % (side, side) + bytes(32))
    Image.fromarray(noise((4, 4, 3), 8)).save(folder / "f.bmp")
    patch(folder / "f.bmp", 18, "<ii", side // 2, side // 2)
    for compression in ["none", "lzw", "zlib", "zstd", "packbits"]:
        tifffile.imwrite(folder / f"{compression}.tif", frames[0], compression=compression)
        with tifffile.TiffFile(folder / f"{compression}.tif", mode="r+") as file:
            for tag in ["ImageWidth", "ImageLength", "RowsPerStrip"]:
                file.pages[0].tags[tag].overwrite(side)
    files = [file.name for file in folder.glob("*.*") if file.suffix != ".cih"]
    message = refuse_capped(lake, "ingest", *files)
    assert all(f"{file}: " in message for file in files) and "11 of 11" in message


def test_films_that_state_too_many_frames(lake):
    frames, folder, count = noise((2, 4, 4), 16), lake.folder, 4_000_000_000
    cameras.cine(folder / "a.cine", frames)
    patch(folder / "a.cine", 20, "<I", count)
    cameras.norpix(folder / "b.seq", frames)
    patch(folder / "b.seq", 572, "<I", count)
    cameras.photron(folder / "c.mraw", frames, 16, 16)
    (folder / "c.cih").write_bytes((folder / "c.cih").read_bytes().replace(b"Frame : 2", b"Frame : %d" % count))
    tifffile.imwrite(folder / "d.tif", frames[0], description=f"ImageJ=1\nimages={count}", metadata=None)
    assert refuse_capped(lake, "ingest", "a.cine", "b.seq", "c.mraw", "d.tif").count("the limit is 10000000") == 4


def test_masks_that_state_a_huge_size_or_make_too_many_runs(lake):
    lake.ingest_array("a", noise((2, 4, 4)))
    (lake.folder / "masks/a").mkdir(parents=True)
    lying_png(lake.folder / "masks/a/000000.png", SIDE)
    assert "000000.png: " in refuse_capped(lake, "import", "truth", "masks")
    columns = " ".join(f"{1 + x * SIDE} {SIDE}" for x in range(0, SIDE, 4))
    query = f"SELECT mask_from_rle('{columns}', {SIDE}, {SIDE}, 'kaggle')"
    assert "the limit is 16777216" in refuse_capped(lake, "sql", query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT " + " + ".join(["1"] * 100_000),
        "EXPLAIN SELECT 1" + "::INT" * 50_000,
        " UNION ALL ".join(["SELECT 1"] * 5000),
        "WITH a0 AS (SELECT 1), " + ", ".join(f"a{i + 1} AS (FROM a{i})" for i in range(2000)) + " SELECT * FROM a2000",
        "WITH a0 AS (SELECT 1)"
        + "".join(f", a{i + 1} AS (FROM a{i} UNION FROM a{i})" for i in range(40))
        + " FROM a40",
        "SELECT " + "(" * 5000 + "1" + ")" * 5000,
    ],
    ids=["operators", "casts", "unions", "CTEs", "doubling", "brackets"],
)
def test_sql_that_is_nested_too_deeply(lake, query):
    (lake.folder / "deep.sql").write_text(query)
    assert "limit" in refuse_capped(lake, "sql", "-f", "deep.sql")


def test_labels_and_conditions_work_up_to_the_limit(lake):
    lake.ingest_array("a", noise((2, 4, 4)))
    lake.run("label", "sum", " + ".join(["frame"] * 490))
    assert lake.values("SELECT sum FROM frames ORDER BY frame") == [0, 490]
    assert "limit" in refuse_capped(lake, "label", "sum", " + ".join(["frame"] * 9000))
    assert "limit" in refuse_capped(lake, "label", "one", "frame", "--where", " OR ".join(["true"] * 9000))
