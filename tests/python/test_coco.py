"""COCO files in and out, and `coco_eval`, against pycocotools."""

import csv
import json

import numpy as np
import pytest
import tifffile
from cocos import evaluate, figures, import_boxes, ingest_blanks, load, save
from harness import Lake, noise
from PIL import Image
from pycocotools import mask as masks
from pytest import approx
from servers import Cluster

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")
BY_CLASS = """
    SELECT class, coco_eval(boxes_of(truth, class), boxes_of(bbox, class))['ap']
    FROM frames CROSS JOIN (SELECT DISTINCT class FROM detections('truth')) GROUP BY class ORDER BY class
"""


@pytest.fixture(scope="module")
def published(data, tmp_path_factory):
    lake, folder = Lake(tmp_path_factory.mktemp("coco")), data / "coco-eval"
    lake.truth = folder / "instances_val2014_100.json"
    lake.results = {kind: folder / f"instances_val2014_fake{kind}100_results.json" for kind in ["bbox", "segm"]}
    ingest_blanks(lake, json.loads(lake.truth.read_text())["images"])
    lake.run("import", "truth", lake.truth)
    for kind, path in lake.results.items():
        lake.run("import", kind, path, "--format", "coco", "--dataset", lake.truth)
    return lake


def test_the_published_figures_embedded_and_on_a_cluster(published, data):
    expected = {row[0]: row[1:] for row in csv.reader((data / "coco-eval/expected.csv").read_text().splitlines())}
    with Cluster(published) as cluster:
        for options in [[], [cluster.option]]:
            for kind, call in [("bbox", "coco_eval(truth, bbox)"), ("segm", "coco_eval(truth, segm, 'masks')")]:
                scores = published.value(f"SELECT {call} FROM frames", *options)
                assert figures(scores) == approx(list(map(float, expected[kind][:12])), abs=1e-9)
                assert (scores["frames"], scores["unlabelled_frames"]) == (100, 0)
                assert published.value(f"SELECT count(*) FROM detections('{kind}')", *options) == 734
        assert published.rows(BY_CLASS, cluster.option) == published.rows(BY_CLASS)


def test_the_figures_of_each_class(published):
    ours, dataset = dict(published.rows(BY_CLASS)), load(published.truth)
    for name in ["person", "dog", "book", "bus"]:
        ids = dataset.getCatIds([name])
        assert ours[name] == approx(evaluate(published.truth, published.results["bbox"], "bbox", catIds=ids)[0])


@pytest.mark.parametrize("form", ["rle", "counts", "polygons"])
def test_an_export_has_the_pixels_that_pycocotools_gives_the_original(published, form):
    published.run("export", "truth", f"{form}.json", "--format", "coco", "--segmentation", form)

    def objects(dataset):
        for one in dataset.anns.values():
            name = dataset.imgs[one["image_id"]]["file_name"].removesuffix("/000000.png").removesuffix(".jpg")
            pixels = masks.encode(dataset.annToMask(one))["counts"]
            yield name, dataset.cats[one["category_id"]]["name"], one["bbox"], one["area"], one["iscrowd"], pixels

    exported = load(published.folder / f"{form}.json")
    assert sorted(objects(exported)) == sorted(objects(load(published.truth)))
    assert {type(one["segmentation"]["counts"]) for one in exported.anns.values() if one["iscrowd"]} == {list}
    published.run("import", form, f"{form}.json")
    query = "SELECT video, class, box_x, area, crowd, mask_to_rle(mask, 'coco') FROM detections('{}') ORDER BY 1, 3, 4"
    assert published.rows(query.format(form)) == published.rows(query.format("truth"))


def test_exported_results_score_as_the_originals(published):
    published.run("export", "bbox", "results.json", "--format", "coco", "--dataset", published.truth)
    exported = published.folder / "results.json"
    assert evaluate(published.truth, exported, "bbox") == evaluate(published.truth, published.results["bbox"], "bbox")


def random_case(random, first_id, size):
    """Coarse places and scores give ties, and IoUs and areas that lie exactly on their limits."""
    ids = first_id + random.permutation(random.integers(1, 7))
    images = [
        {"id": int(id), "file_name": f"{first_id}/{i}.png", "width": size, "height": size} for i, id in enumerate(ids)
    ]

    def place():
        return [*map(int, 8 * random.integers(0, 4, 2)), *map(int, random.choice([8, 16, 32, 40, 96, 104], 2))]

    def shape(x, y, width, height):
        corners = [x, y, x + width, y, x + width, y + height, x + random.uniform(0, width / 2), y + height]
        return [[float(at + random.uniform(-2, 2) * (random.random() < 0.3)) for at in corners]]

    truth, found = [], []
    for image in images:
        for _ in range(random.choice([0, 1, 3, 8])):
            keys, box = {"image_id": image["id"], "category_id": int(random.integers(3))}, place()
            truth.append(keys | {"bbox": box, "area": box[2] * box[3], "iscrowd": int(random.random() < 0.2)})
            truth[-1]["segmentation"] = shape(*box)
            found += [
                keys | {"bbox": [*box[:3], box[3] - int(random.choice([0, 2, 4]))]} for _ in range(random.integers(3))
            ]
        count = random.choice([0, 2, 12, 130], p=[0.3, 0.4, 0.25, 0.05])
        found += [
            {"image_id": image["id"], "category_id": int(random.integers(4)) * int(count < 99), "bbox": place()}
            for _ in range(count)
        ]
    found = [found[i] | {"score": int(random.integers(1, 6)) / 5} for i in random.permutation(len(found))]
    outlines = [masks.frPyObjects(shape(*one["bbox"]), size, size)[0] for one in found]
    segments = [
        {key: one[key] for key in ["image_id", "category_id", "score"]}
        | {"segmentation": {"size": runs["size"], "counts": runs["counts"].decode()}}
        for one, runs in zip(found, outlines, strict=True)
    ]
    return images, truth, found, segments


def test_random_cases_with_ties_crowds_and_empty_images(lake):
    cases = [random_case(np.random.default_rng(seed), 100 * (seed + 1), 130) for seed in range(60)]
    images, truth, found, segments = ([one for case in cases for one in case[part]] for part in range(4))
    categories = [{"id": i, "name": f"class {i}"} for i in range(4)]
    annotations = [one | {"id": i} for i, one in enumerate(truth, 1)]
    dataset = save(lake, "truth.json", {"images": images, "annotations": annotations, "categories": categories})
    ingest_blanks(lake, images)
    lake.run("import", "truth", dataset)
    for kind, overlap, results in [("bbox", "boxes", found), ("segm", "masks", segments)]:
        path = save(lake, f"{kind}.json", results)
        lake.run("import", kind, path, "--dataset", dataset)
        call = f"coco_eval(truth, {kind}, '{overlap}')"
        assert figures(lake.value(f"SELECT {call} FROM frames")) == approx(evaluate(dataset, path, kind), abs=1e-12)
        ours = dict(lake.rows(f"SELECT split_part(video, '/', 1), {call} FROM frames GROUP BY 1"))
        for own, *_ in cases:
            expected = evaluate(dataset, path, kind, imgIds=[image["id"] for image in own])
            assert figures(ours[own[0]["file_name"].partition("/")[0]]) == approx(expected, abs=1e-12)


SPOT, ELSEWHERE = (2, 2, 8, 8), (20, 20, 8, 8)


def test_a_frame_nobody_annotated_is_not_an_empty_one(lake):
    lake.ingest_array("v", noise((4, 32, 32)))
    right, wrong = ("a", 0.8, *SPOT), ("a", 0.9, *ELSEWHERE)
    import_boxes(lake, "found", "v", [[right], [wrong], None, []])
    assert "2 frames, 0 of them as empty" in import_boxes(lake, "truth", "v", [[right], None, [right], None]).stdout
    scores = lake.value("SELECT coco_eval(truth, found) FROM frames")
    assert (scores["ap"], scores["frames"], scores["unlabelled_frames"]) == (1, 1, 1)
    import_boxes(lake, "truth", "v", [None, [], None, None])
    assert lake.value("SELECT coco_eval(truth, found)['ap'] FROM frames") == 0.5
    assert lake.value("SELECT coco_eval(truth, found)['ap'] FROM frames WHERE frame = 3") is None

    import_boxes(lake, "all", "v", [[right], [], [], []])
    lake.run("import", "some", "v.all.json", "--skip-empty")
    assert lake.rows('SELECT count("all"), count(some) FROM frames') == [(4, 1)]
    lake.run("export", "some", "some.json", "--format", "coco")
    assert len(load(lake.folder / "some.json").imgs) == 1
    assert "3 of the dataset's images have no label" in lake.refuse(
        "export", "some", "results.json", "--format", "coco", "--dataset", "v.all.json"
    )


def test_scores_under_a_thousandth_are_left_out(lake):
    lake.ingest_array("v", noise((2, 32, 32)))
    import_boxes(lake, "truth", "v", [[("a", None, *SPOT)]] * 2)
    import_boxes(lake, "found", "v", [[("a", 0.001, *SPOT)], [("a", 0.00099, *SPOT)]])
    assert lake.value("SELECT coco_eval(truth, found)['ar100'] FROM frames") == 0.5
    assert "has no mask" in lake.refuse("sql", "SELECT coco_eval(truth, found, 'masks') FROM frames")
    assert "must be 'boxes' or 'masks'" in lake.refuse("sql", "SELECT coco_eval(truth, found, 'segm') FROM frames")


def test_ties_without_ids_do_not_depend_on_the_order_of_rows(lake):
    lake.ingest_array("v", noise((6, 40, 40)))
    lake.run("label", "truth", "boxes_from_mask(mask_from_rle('0 9', 40, 40, 'rows'), 'a')")
    lake.run("label", "found", "boxes_from_mask(mask_from_rle(concat(frame % 2 * 99, ' 9'), 40, 40, 'rows'), 'a')")
    query = "SELECT coco_eval(truth, found)['ap'] FROM (SELECT * FROM frames ORDER BY frame {} LIMIT 6)"
    assert lake.value(query.format("ASC")) == lake.value(query.format("DESC")) == approx(0.5 * 51 / 101)


@pytest.mark.parametrize("form", ["rle", "polygons"])
def test_masks_come_back_as_masks(lake, form):
    lake.ingest_array("v", noise((3, 21, 34)))
    lake.run("label", "mask", "threshold(image, 'above', 1500 + 1400 * frame)")
    lake.run("label", "parts", "mask_from_boxes(image, boxes_from_mask(mask, 'a'))")
    for column in ["mask", "parts"]:
        lake.run("export", column, "out.json", "--format", "coco", "--segmentation", form)
        lake.run("import", f"{column}2", "out.json")
        query = "SELECT frame, region, area, x, y FROM regions('{}') ORDER BY 1, 2"
        assert lake.rows(query.format(f"{column}2")) == lake.rows(query.format(column))
        assert lake.values(f"SELECT {column} FROM frames") == lake.values(f"SELECT {column}2 FROM frames")
    dataset = load(lake.folder / "out.json")
    first = sum(dataset.annToMask(one) for one in dataset.imgToAnns[1])
    assert np.array_equal(first, lake.masks("mask", "v")[0])


def test_a_real_set_in_its_authors_own_layout(lake, data):
    folder = data / "thermal-hit-uav"
    lake.run("ingest", folder / "images", "--stills")
    assert (
        "116 frames, 2 of them as empty"
        in lake.run("import", "boxes", folder / "annotations_original_layout.json").stdout
    )
    counts = {"Person": 533, "Car": 277, "Bicycle": 186, "OtherVehicle": 12, "DontCare": 3}
    assert dict(lake.rows("SELECT class, count(*) FROM detections GROUP BY 1")) == counts
    lake.run("import", "mask", folder / "annotations_coco.json", "--masks")
    assert lake.value("SELECT count(*) FROM regions") == 1011


IMAGE = {"id": "first", "file_name": "C:\\work\\v\\000000.png", "width": 32.0, "height": 32}
OBJECT = {"image_id": "first", "category_id": 1, "bbox": [1, 2, 3, 4], "segmentation": [], "area": 0, "iscrowd": False}


def dataset(image=None, annotation=None, **keys):
    images = [IMAGE | {"file_name": "./v\\000000.png"} | (image or {})]
    return {
        "images": images,
        "annotations": [OBJECT | (annotation or {})],
        "categories": [{"id": 1, "name": "a"}],
    } | keys


def test_a_file_as_labelling_tools_write_it(lake):
    lake.ingest_array("v", noise((2, 32, 32)))
    (lake.folder / "labels.JSON").write_text(
        "\n" + json.dumps(dataset(), indent=1), encoding="utf-8-sig", newline="\r\n"
    )
    lake.run("import", "boxes", "labels.JSON")
    assert lake.rows("SELECT frame, class, score, x, y, area, crowd, mask FROM detections") == [
        (0, "a", None, 2, 3.5, 12, False, None)
    ]


@pytest.mark.parametrize(
    "name",
    [
        "frames/top/v/000001.png",
        "/data/files/?d=top/v/000001.png",
        "images/1a2b3c4d-top__v__000001.png",
        "top__v__000001_png.rf.9f.jpg",
    ],
)
def test_names_as_labelling_tools_change_them(lake, name):
    (lake.folder / "films/top").mkdir(parents=True)
    tifffile.imwrite(lake.folder / "films/top/v.tif", noise((2, 32, 32)), photometric="minisblack")
    lake.run("ingest", "films")
    lake.run("export", "image", "out", "--format=png", "--flat")
    assert (lake.folder / "out/top__v__000001.png").exists()
    categories = [{"id": 1, "name": " a\u00a0b"}, {"id": 0, "name": "a b"}]
    lake.run("import", "boxes", save(lake, "labels.json", dataset({"file_name": name}, categories=categories)))
    assert lake.rows("SELECT video, frame, class FROM detections") == [("top/v", 1, "a b")]


def test_cvats_brushes_and_rotated_boxes(lake):
    lake.ingest_array("v", noise((2, 32, 32)))
    brush = {
        "iscrowd": 1,
        "segmentation": {"size": [32, 32], "counts": [0, 9, 1015]},
        "attributes": {"occluded": False},
    }
    turned = {"bbox": [6, 14, 20, 4], "attributes": {"occluded": False, "rotation": 90}}
    objects = [OBJECT | brush, OBJECT | turned, OBJECT | {"iscrowd": 1}]
    said = lake.run("import", "boxes", save(lake, "cvat.json", dataset(annotations=objects))).stderr
    assert "1 annotation(s) have iscrowd" in said
    rows = lake.rows("SELECT crowd, box_x, box_y, box_width, box_height, area FROM detections")
    assert rows == [(False, 1, 2, 3, 4, 9), approx((False, 14, 6, 4, 20, 80)), (True, 1, 2, 3, 4, 12)]


def test_classes_that_are_spelt_apart_are_not_scored_as_misses(lake):
    lake.ingest_array("v", noise((2, 32, 32)))
    for column, name in [("truth", "hot spot"), ("found", "Hot_Spot")]:
        import_boxes(lake, column, "v", [[(name, None, *SPOT)]])
    assert "'Hot_Spot' and 'hot spot'" in lake.refuse("sql", "SELECT coco_eval(truth, found) FROM frames")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([OBJECT], "--dataset"),
        ({"images": [], "categories": []}, "missing field `annotations`"),
        (dataset(image={"width": 64}), "it is 64x32, but its frame is 32x32"),
        (dataset(image={"file_name": "w/000000.png"}), "no frame in the lake came from"),
        (dataset(annotation={"image_id": 7}), "the image 7, which is not listed"),
        (dataset(annotation={"category_id": 0}), "the category 0, which is not listed"),
        (dataset(annotation={"bbox": [0.1, 0.2, 0.3, 0.4]}), "shares of the image"),
        (dataset(annotation={"bbox": [9, 9, -3, 4]}), "is not x, y, width and height"),
        (dataset(annotation={"bbox": []}), "neither a bbox nor a segmentation"),
        (dataset(annotation={"score": 80}), "not from 0 to 1"),
        (dataset(annotation={"segmentation": [[0, 0, 9, 1e12, 9, 9]]}), "far outside"),
        (dataset(annotation={"segmentation": {"size": [32, 32], "counts": [5, 5]}}), "cover 10 of"),
        (dataset(annotation={"segmentation": {"size": [4, 8], "counts": [32]}}), "a mask is 8x4"),
        (dataset(images=[IMAGE, IMAGE]), "two images have the id 'first'"),
        (dataset(categories=[{"id": 1, "name": "a"}, {"id": 1, "name": "b"}]), "given twice"),
        (dataset(annotation={"bbox": [40, 9, 3, 4]}), "lies outside the frame"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(lake, content, cause):
    lake.ingest_array("v", noise((2, 32, 32)))
    message = lake.refuse("import", "boxes", save(lake, "bad.json", content))
    assert "bad.json" in message and cause in message
    assert lake.version() == 1


def test_an_overlay_outlines_the_confident_boxes_of_the_listed_frames(lake):
    lake.ingest_array("v", np.zeros((3, 60, 90), np.uint16))
    import_boxes(lake, "boxes", "v", [[("a", 0.9, 10, 20, 30, 8), ("a", 0.4, 50, 40, 9, 9)]] * 3)
    (lake.folder / "list.csv").write_text("rank;Video;Frame\n1;v;2\n")
    lake.run("export", "boxes", "out", "--format", "overlay", "--frames", "list.csv")
    (file,) = (lake.folder / "out/v").iterdir()
    drawn, outline = np.array(Image.open(file)).any(2), np.zeros((60, 90), bool)
    outline[20:28, 10:40], outline[21:27, 11:39] = True, False
    assert file.name == "000002.png" and np.array_equal(drawn[20:], outline[20:]) and drawn[11:19].any()
    (lake.folder / "list.csv").write_text("video,frame\nv,3\n")
    assert "list.csv: the video 'v' has the frames 0 to 2" in lake.refuse(
        "export", "image", "out", "--format", "png", "--frames", "list.csv"
    )
