"""Times the viewer in Chromium on a lake of 1,100 videos and 100,000 frames, and weighs that lake's report.

All but one of the videos are small copies of a few simulated shots, so that the lake fits any disk. The last is
full-size, with over 2,000 fragments in a frame. Usage: viewer.py FRAMELAKE
"""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from archive import Lake
from browser import chromium
from timing import at_least, under

VIDEOS = 1100
FRAMES = 91
SEEDS = 10
CROWD_FRAMES = 60
MIN_CROWD = 2000

# Each script ends by calling its last argument. `painted` waits until the browser has shown what the page has drawn.
PRELUDE = """
const done = arguments[arguments.length - 1];
const until = async (test) => { while (!test()) await new Promise((resolve) => setTimeout(resolve, 1)); };
const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
const isIdle = () => !document.querySelector("[aria-busy=true]");
"""
FIRST_PAGE = (
    """until(() => document.querySelector("#shots .verdict")).then(painted).then(() => done(performance.now()))"""
)
TIMED_CHANGE = """
until(isIdle).then(painted).then(async () => {
  const started = performance.now();
  view.set(arguments[0]);
  await until(isIdle);
  await painted();
  done(performance.now() - started);
});
"""
PLAYBACK = """
const started = performance.now();
player.togglePlaying().then(painted).then(() => done((performance.now() - started) / 1000));
"""


def fill(lake: Lake) -> None:
    """Makes the lake, and tracks its videos."""
    folder = lake.work / "videos"
    folder.mkdir()
    for seed in range(SEEDS):
        size = ["--width=256", "--height=128", f"--frames={FRAMES}", "--speed-m-s=50", "--mean-diameter-mm=0.4"]
        lake("simulate", lake.work / f"{seed}.cine", *size, "--fragments=300", f"--seed={seed}")
    rows = ["video,shatter_angle_deg"]
    for number in range(VIDEOS - 1):
        os.link(lake.work / f"{number % SEEDS}.cine", folder / f"shot{number:04}.cine")
        rows.append(f"shot{number:04},{15 + 5 * (number % 4)}")
    crowd = ["--fragments=10000", "--mean-diameter-mm=0.4", "--spread-deg=14", f"--frames={CROWD_FRAMES}"]
    lake("simulate", lake.work / "crowd.cine", *crowd)
    (lake.work / "sheet.csv").write_text("\n".join([*rows, "crowd,15"]))
    videos = [*sorted(folder.iterdir()), lake.work / "crowd.cine"]
    lake("ingest", *videos, "--duplicates", "--mm-per-px=0.1", "--sheet", lake.work / "sheet.csv")
    lake("label", "mask", "threshold(image, 'below', 0.6, background)")
    lake("set", "--where=true", "accept_shot=yes")
    ((frames, fragments),) = lake.rows("SELECT sum(used_frames), sum(fragments) FROM shots")
    print(f"{VIDEOS} videos, {frames} frames, {fragments} fragments")


@contextlib.contextmanager
def viewer(lake: Lake) -> Iterator[str]:
    """Runs the viewer, and gives its address."""
    with subprocess.Popen([*lake.command, "view", "--no-open"], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def measure(lake: Lake, driver: Any) -> bool:
    """Prints each figure beside its target, and tells whether all are met."""

    def run(script: str, *arguments: Any) -> float:
        return float(driver.execute_async_script(PRELUDE + script, *arguments))

    query = lake("sql", "SELECT * FROM shots", "--format=csv").seconds
    regions = lake.rows("SELECT frame, count(*) FROM sightings WHERE video = 'crowd' GROUP BY frame ORDER BY frame")
    crowded = [int(frame) for frame, count in regions if int(count) >= MIN_CROWD]
    print(f"{len(crowded)} frames have {MIN_CROWD} to {max(int(count) for _, count in regions)} regions")
    results = []
    for start in ["the first start", "a later start"]:
        with viewer(lake) as address:
            driver.get(address)
            seconds = run(FIRST_PAGE) / 1000
            results.append(under(f"first page at {start}, s", seconds, 1, f"{seconds / query:.2f} of the same in SQL"))
            run(TIMED_CHANGE, {})
    with viewer(lake) as address:
        driver.get(address)
        opening = run(TIMED_CHANGE, {"screen": "frames", "video": "crowd", "frame": crowded[0]})
        print(f"opening the crowded video: {opening:.0f} ms")
        # The frames that are asked for ahead are the next ones, so these steps back find none of them.
        backwards = [run(TIMED_CHANGE, {"frame": frame}) for frame in crowded[::-2]]
        detail = f"median {statistics.median(backwards):.0f} of {len(backwards)} steps"
        results.append(under("slowest step to a crowded frame, ms", max(backwards), 100, detail))
        run(TIMED_CHANGE, {"frame": 0, "rate": 60})
        results.append(at_least("playback, frames/s", (CROWD_FRAMES - 1) / run(PLAYBACK), 15))
        for name, change in [("first", {"screen": "distributions"}), ("regrouped", {"by": "shatter_angle_deg"})]:
            print(f"distributions of all shots, {name}: {run(TIMED_CHANGE, change):.0f} ms")
    page = lake.work / "report.html"
    times = [lake("report", "--output", page, "--by=shatter_angle_deg").seconds for _ in range(2)]
    driver.get(page.as_uri())
    opened = run("until(isIdle).then(painted).then(() => done(performance.now()))") / 1000
    detail = f"written in {times[0]:.1f} s, again in {times[1]:.1f} s, and opened in {opened:.1f} s"
    return all([*results, under("report, MB", page.stat().st_size / 1e6, 30, detail)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        archive = Lake(sys.argv[1], Path(folder))
        fill(archive)
        with chromium(Path(folder, "profile"), shutil.which("chromium"), shutil.which("chromedriver")) as browser:
            all_met = measure(archive, browser)
    sys.exit(0 if all_met else 1)
