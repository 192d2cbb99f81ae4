"""What the tests of the report and of the viewer share: their lakes, and checks of what a page shows and saves."""

import csv
import io
import re

import numpy as np
from pytest import approx

WIDTH, HEIGHT, FRAMES = 640, 304, 30
MARKUP = ["<script>", "<img src=x onerror=alert(1)>", "=1+1"]
CANVAS = "#stage canvas"


def add_shot(lake, name, *options, fragments=60, scale=("--mm-per-px", 0.1), edit=list):
    """Ingests a simulated film with its true masks, after `edit` has had their rows."""
    size = [f"--width={WIDTH}", f"--height={HEIGHT}", f"--frames={FRAMES}"]
    lake.run("simulate", f"{name}.cine", *size, f"--fragments={fragments}", *options)
    lake.run("ingest", f"{name}.cine", "--duplicates", *scale)
    path = lake.folder / f"{name}.masks.csv"
    rows = edit(list(csv.DictReader(path.read_text().splitlines())))
    with open(path, "w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    lake.run("import", "mask", path, "--format", "rle-csv")


def add_bad_shot(lake):
    """Its masks have no instances, so its fragments merge."""
    add_shot(lake, "dense", "--realistic", fragments=2500, edit=lambda rows: [row | {"instance": ""} for row in rows])


def first_twenty_frames(rows):
    return [row for row in rows if int(row["frame"]) < 20]


def assert_shows(text, value):
    """The text is the value, rounded to the digits that it has."""
    if value is None:
        assert text == "\N{EN DASH}"
    elif isinstance(value, str):
        assert text == value
    elif text.startswith("<"):
        assert 0 <= value < 0.001
    else:
        digits = text.partition(" ±")[0].replace(",", "").removesuffix("%")
        half_a_step = 0.501 * 10 ** -len(digits.partition(".")[2])
        assert float(digits) == approx(value * (100 if text.endswith("%") else 1), abs=half_a_step)


def keys(page, selector):
    return [element.get_attribute("data-key") for element in page.all(selector)]


def column(page, key, table="shots"):
    return page.texts(f'#{table} tbody [data-key="{key}"] > span:first-child')


def shown_frame(page):
    return int(page.text("#caption strong").removeprefix("Frame "))


def bar_counts(page, chart):
    """The number of fragments in each bar of a histogram, by the bars' tooltips."""
    return [
        int(re.search(r"([\d,]+) fragments?$", tip)[1].replace(",", "")) for tip in page.texts(f"#{chart} .bar title")
    ]


def camera(page):
    """The frame's coordinates at the canvas's top left corner, and the frame's pixels for each of the canvas's."""
    return [float(page.one(CANVAS).get_attribute(f"data-{name}")) for name in ["left", "top", "step"]]


def drawn(page, shape):
    """The colour on the stage at the centre of each pixel of a frame of this shape, all of which must be in sight."""
    left, top, step = camera(page)
    assert step <= 1.0001
    rows, columns = (
        ((np.arange(size) + 0.5 - start) / step).astype(int) for size, start in zip(shape, [top, left], strict=True)
    )
    return page.pixels(CANVAS)[np.ix_(rows, columns)].astype(int)


def drawn_mask(page, shape=(HEIGHT, WIDTH)):
    """Whatever has a colour, in a grey frame with filled masks."""
    return np.ptp(drawn(page, shape), axis=2) > 10


def beside_the_scale_bar(mask):
    return mask[..., : mask.shape[-2] * 3 // 4, :]


def pointer_at(page, x, y):
    """Actions that begin with the pointer on the centre of a frame's pixel."""
    left, top, step = camera(page)
    canvas = page.one(CANVAS)
    zoom = canvas.rect["width"] / canvas.get_property("width") / step
    return page.point(CANVAS, (x + 0.5 - left) * zoom, (y + 0.5 - top) * zoom)


def click_pixel(page, x, y):
    pointer_at(page, x, y).click().perform()
    page.settle()


def csv_rows(text):
    """Rows of numbers and text, as a spreadsheet would read them."""

    def value(cell):
        return float(cell) if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", cell) else cell

    return [{name: value(cell) for name, cell in row.items()} for row in csv.DictReader(io.StringIO(text))]


def about(row):
    return {name: cell if isinstance(cell, str) else approx(cell, rel=1e-5, abs=2e-6) for name, cell in row.items()}


def saved_rows(page, lake, card, *, extra=()):
    """Saves a chart's or a table's CSV, and checks that the SQL which it shows gives the same rows, but for the columns
    in `extra`. Returns the rows."""
    name, content = page.download(f'{card} [data-save="csv"]')
    rows = csv_rows(content.decode())
    page.click(f'{card} [data-save="sql"]')
    query = page.text("#sql pre")
    page.click("#sql button:last-child")
    version = re.search(r"framelake sql --at (\d+)", query)[1]
    assert name.endswith(f"-v{version}.csv") and page.text(f"{card} .export small") == f"Lake version {version}"
    (lake.folder / "shown.sql").write_text(query)
    expected = csv_rows(lake.run("sql", "--at", version, "--format=csv", "-f", "shown.sql").stdout)
    assert rows and all(row.pop("lake_version") == int(version) for row in rows)

    def order(row):
        return [f"{cell:.4g}" if isinstance(cell, float) else cell for cell in list(row.values())[:3]]

    own = [{name: cell for name, cell in row.items() if name not in extra} for row in rows]
    assert len(own) == len(expected)
    for row, wanted in zip(sorted(own, key=order), sorted(expected, key=order), strict=True):
        assert row == about(wanted)
    return rows


def table_card(table):
    return f".table:has(#{table})"
