"""COCO files, blank frames for them, and pycocotools as the oracle."""

import contextlib
import io
import json

from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

FIGURES = "ap ap50 ap75 ap_small ap_medium ap_large ar1 ar10 ar100 ar_small ar_medium ar_large".split()  # noqa: SIM905


def save(lake, name, content):
    path = lake.folder / name
    path.write_text(json.dumps(content))
    return path


def ingest_blanks(lake, images):
    for image in images:
        path = lake.folder / "blanks" / image["file_name"]
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (image["width"], image["height"])).save(path)
    lake.run("ingest", "blanks", "--stills")


def load(path):
    with contextlib.redirect_stdout(io.StringIO()):
        return COCO(path)


def evaluate(truth, results, kind, **parameters):
    """The twelve figures, with None where pycocotools has -1."""
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = COCO(truth)
        scorer = COCOeval(dataset, dataset.loadRes(str(results)), kind)
        vars(scorer.params).update(parameters)
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return [None if figure == -1 else figure for figure in scorer.stats]


def figures(scores):
    return [scores[name] for name in FIGURES]


def import_boxes(lake, column, video, frames):
    """`frames` has for each frame None, or its boxes as class, score, x, y, width and height."""
    listed = {number: boxes for number, boxes in enumerate(frames) if boxes is not None}
    classes = sorted({box[0] for boxes in listed.values() for box in boxes})
    dataset = {
        "images": [{"id": number, "file_name": f"{video}/{number:06}.png"} for number in listed],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes)],
        "annotations": [
            {"image_id": number, "category_id": classes.index(name), "score": score, "bbox": list(map(float, box))}
            for number, boxes in listed.items()
            for name, score, *box in boxes
        ],
    }
    return lake.run("import", column, save(lake, f"{video}.{column}.json", dataset))
