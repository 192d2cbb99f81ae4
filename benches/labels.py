"""Sizes and speed against a Python script, side by side on the same frames, model and cores.

Usage: labels.py FRAMELAKE [FRAMES]. It needs about 4 MB of temporary space a frame.
"""

import csv
import io
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import onnx
import onnx.parser
from timing import Run, report, run

ROUNDS = 5
# With the default sizes and speed, this many new fragments a frame cover about 0.4% of the pixels.
FRAGMENTS_PER_FRAME = 1.65

NEAR_FREE_GRAPH = """
<ir_version: 8, opset_import: ["" : 13]>
darkness (float[N, 1, H, W] image) => (float[N, 1, H, W] logit) <float level = {0.22}>
{
    logit = Sub(level, image)
}
"""

CARD = """\
task = "segment"
onnx = "model.onnx"
output = "logit"
scale = { method = "range", low = 0, high = 4095 }
"""


def size(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file())


def rewrite_with_opencv(file: Path) -> int:
    """Saves the PNG again with OpenCV's defaults, and returns its size at the strongest compression."""
    image = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
    assert image is not None, file
    cv2.imwrite(str(file), image)
    # The strongest setting is slow, so one frame in 50 stands for the rest.
    if int(file.stem) % 50:
        return 0
    return len(cv2.imencode(".png", image, [cv2.IMWRITE_PNG_COMPRESSION, 9])[1])


def measure(binary: str, frames: int, work: Path) -> bool:
    def framelake(*arguments: str | Path) -> Run:
        return run(binary, "--lake", work / "lake", "--device", "cpu", *arguments)

    def query(sql: str) -> list[list[str]]:
        return list(csv.reader(io.StringIO(framelake("sql", "--format", "csv", sql).output)))[1:]

    fragments = round(frames * FRAGMENTS_PER_FRAME)
    framelake("simulate", work / "shot.cine", f"--frames={frames}", f"--fragments={fragments}")
    ingest = framelake("ingest", work / "shot.cine")
    (work / "shot.cine").unlink()
    lake_bytes = size(work / "lake", "**/*")

    framelake("export", "image", work / "png", "--format", "png")
    with ThreadPoolExecutor() as pool:
        smallest = statistics.mean(filter(None, pool.map(rewrite_with_opencv, (work / "png").glob("*/*.png"))))
    png_bytes = size(work / "png", "*/*.png")

    onnx.save(onnx.parser.parse_model(NEAR_FREE_GRAPH), work / "model.onnx")
    (work / "model.toml").write_text(CARD)
    framelake("model", "add", "darkness", work / "model.toml")
    os.sync()

    ours, theirs = [], []
    script = Path(__file__).with_name("baseline.py")
    for i in range(ROUNDS):
        # A new column each time, so that nothing is reused.
        ours.append(framelake("label", f"mask{i}", "segment('darkness', image)"))
        theirs.append(run(sys.executable, script, work / "model.onnx", work / "png/shot", work / "masks.csv"))
    assert query("SELECT DISTINCT frames_computed FROM runs") == [[str(frames)]]
    with open(work / "masks.csv") as table:
        expected = list(csv.reader(table))
    assert query("SELECT frame, mask_to_rle(mask0, 'rows') FROM frames ORDER BY frame") == expected, "masks differ"

    mask_bytes = size(work / "lake", "data/*-label-*/sidecars/*") / ROUNDS
    csv_bytes = size(work, "masks.csv")
    foreground = float(query("SELECT avg(mask_area(mask0)) FROM frames")[0][0]) / (1280 * 608)
    our_rate, their_rate = (frames / statistics.median(one.seconds for one in runs) for runs in (ours, theirs))
    peak = max(one.peak_bytes for one in ours) / 2**30

    print(f"\n{frames} simulated frames of 1280x608 at 12 bits, {foreground:.2%} foreground; the masks are equal.")
    print(f"{len(os.sched_getaffinity(0))} cores, warm file cache, median of {ROUNDS} whole commands.")
    print(f"ingest: {frames / ingest.seconds:.0f} frames/s in {ingest.peak_bytes / 2**30:.2f} GiB\n")
    rows = [
        ("lake / PNG, OpenCV's default", lake_bytes / png_bytes, 1, f"{lake_bytes / frames / 1e3:.0f} kB a frame"),
        ("lake / PNG, level 9", lake_bytes / frames / smallest, 1, f"PNG: {smallest / 1e3:.0f} kB a frame"),
        ("masks / RLE CSV", mask_bytes / csv_bytes, 0.25, f"{mask_bytes / frames:.0f} bytes a frame"),
        ("label's peak memory, GiB", peak, 1, ""),
    ]
    met = [report(name, value, f"at most {limit}", value <= limit, detail) for name, value, limit, detail in rows]
    speed, rates = our_rate / their_rate, f"{our_rate:.0f} and {their_rate:.0f} frames/s"
    return all([*met, report("label's speed / the script's", speed, "at least 4", speed >= 4, rates)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        all_met = measure(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 2000, Path(folder))
    sys.exit(0 if all_met else 1)
