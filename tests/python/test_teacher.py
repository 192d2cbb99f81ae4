"""The parts of training a detector: budgets, schedules, views, and each rule of SoftTeacher."""

import re

import numpy as np
import pytest
import torch
from framelake.train import config, schedule
from framelake.train.rcnn import FasterRcnn
from framelake.train.sections import Detector, DetectTrain, Teacher, Views
from framelake.train.split import allocate_budget
from framelake.train.teacher import SoftTeacher, Unlabelled, weighted_cross_entropy
from framelake.train.views import ViewSampler, boxes_in_view
from harness import PROJECT
from pytest import approx

TINY = Detector("test_resnet", False, anchors=(8, 20), channels=8, hidden=16, proposals=20, regions=32)


def test_a_budget_is_spread_evenly():
    random = np.random.default_rng(0)
    for _ in range(300):
        frames = {str(i): int(n) for i, n in enumerate(random.integers(1, 30, random.integers(1, 9)))}
        budget = int(random.integers(1, 150))
        shares = allocate_budget(frames, budget, 0)
        assert sum(shares.values()) == min(budget, sum(frames.values()))
        assert all(0 < shares[video] <= frames[video] for video in shares)
        unfilled = [shares.get(video, 0) for video in frames if shares.get(video, 0) < frames[video]]
        assert all(share >= max(shares.values()) - 1 for share in unfilled)


def test_the_defaults_are_the_papers(tmp_path):
    burn_in, tuning = (config.read(PROJECT / f"jobs/train/wall{stage}.toml") for stage in ["", "-fine-tuned"])
    stock = (PROJECT / "jobs/train/wall-teacher.toml").read_text()
    (tmp_path / "plain.toml").write_text(re.sub(r"(?m)^(batch|share|weight) = .*", "", stock))
    semi = config.read(tmp_path / "plain.toml")
    stages = [(c.train.batch, c.train.learning_rate, c.train.epochs * c.train.steps) for c in (burn_in, tuning, semi)]
    assert stages == [(16, 5e-3, 80_000), (16, 5e-3, 10_000), (20, 5e-4, 80_000)]
    shares = [schedule.rate_factor(semi.train, step, 80_000) for step in [39_999, 40_000, 53_332, 53_333]]
    assert shares == approx([1, 0.1, 0.1, 0.01]) and schedule.rate_factor(semi.train, 0, 80_000) < 0.01
    (group,) = schedule.optimiser([torch.zeros(1)], semi.train).param_groups
    assert (group["momentum"], group["weight_decay"], semi.teacher.weight, semi.teacher.ema) == (0.9, 1e-4, 4, 0.999)
    assert schedule.decide([0.1, 0.5], DetectTrain(epochs=2)).best == 2


def test_the_default_network_is_resnet_50_and_learns():
    network = FasterRcnn(Detector(pretrained=False), 1, 7)
    # torchvision's has 41.3 million, with 3 channels and 3 ratios.
    assert sum(weights.numel() for weights in network.parameters()) == approx(41.4e6, rel=0.005)
    network.train().loss(torch.rand(2, 1, 64, 96), [box(10, 10, 30, 20)] * 2).backward()
    assert network.backbone.conv1.weight.grad.abs().sum() > 0


def box(*edges):
    return {"boxes": torch.tensor([edges], dtype=torch.float32), "labels": torch.tensor([1])}


@pytest.mark.parametrize("size", [(64, 64), (96, 160)])
def test_boxes_follow_their_pixels_through_both_views(size):
    frame, objects, seen = torch.zeros(1, 90, 130), box(20, 30, 50, 42), 0
    frame[:, 30:42, 20:50] = 1
    for seed in range(60):
        viewer = ViewSampler(Views(), size, np.random.default_rng(seed))
        weak, strong = viewer.weak(frame, objects["boxes"]), viewer.strong()
        view = viewer.warp(frame, weak)
        for image, targets in [
            (view, boxes_in_view(objects, weak, size)),
            (viewer.warp(view, strong), boxes_in_view(boxes_in_view(objects, weak, size), strong, size)),
        ]:
            for edges in targets["boxes"]:
                rows, columns = np.nonzero(image[0].numpy() > 0.5)
                assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == approx(edges.tolist(), abs=2.5)
                seen += 1
    assert seen > 80


def test_light_keeps_the_order_of_temperatures():
    ramp = torch.linspace(0.1, 0.9, 64).expand(1, 64, 64)
    views = [ViewSampler(Views(), (64, 64), np.random.default_rng(seed)).jitter_light(ramp) for seed in range(40)]
    assert (
        all((view[..., 1:-1].diff() > 0).all() for view in views) and sum(not view.equal(ramp) for view in views) > 20
    )


def test_the_teacher_is_a_mean_at_first_and_then_an_exponential_one():
    student = FasterRcnn(TINY, 1, 2)
    teacher, seen = SoftTeacher(student, Teacher("true", ema=0.75)), []
    for value in [8.0, 4.0, 0.0, 12.0, 22.0]:
        student.rpn.head.cls_logits.bias.data.fill_(value)
        teacher.update_ema(student)
        seen.append(teacher.network.rpn.head.cls_logits.bias[0].item())
    assert seen == approx([8, 6, 4, 6, 10])


def test_the_background_counts_as_far_as_the_teacher_believes_it():
    logits, labels = torch.randn(3, 4), torch.tensor([2, 0, 0])
    each = -logits.log_softmax(1)[range(3), labels]
    expected = (each[0] + 0.9 * each[1] + 0.1 * each[2]) / 2
    assert weighted_cross_entropy(logits, labels, torch.tensor([0.3, 0.9, 0.1])).item() == approx(expected.item())


@torch.no_grad()
def test_jitter_shows_whether_the_teacher_puts_a_box_back():
    torch.manual_seed(0)
    teacher = SoftTeacher(FasterRcnn(TINY, 1, 2), Teacher("true", jitters=2000))
    seen, found = teacher.network.extract_features(torch.rand(2, 1, 64, 96)), [box(10, 10, 70, 20), box(5, 5, 15, 45)]
    for weights in teacher.network.roi_heads.box_predictor.bbox_pred.parameters():
        weights.zero_()
    assert torch.cat(teacher.box_uncertainty(seen, found)).tolist() == approx([0.06, 0.06], rel=0.05)

    def to_the_truth(seen, regions):
        truths = [own["boxes"].expand_as(copies) for own, copies in zip(found, regions, strict=True)]
        changes = torch.cat(teacher.network.roi_heads.box_coder.encode(truths, regions))
        return None, torch.cat([0 * changes, changes, 0 * changes], 1)

    teacher.network.predict_regions = to_the_truth
    assert torch.cat(teacher.box_uncertainty(seen, found)).max() < 1e-4


@pytest.mark.parametrize(("score", "spread"), [(0.95, 0.01), (0.95, 0.03), (0.6, 0.01), (0.6, 0.03)])
def test_sure_boxes_teach_classes_and_steady_boxes_teach_places(score, spread):
    torch.manual_seed(0)
    student = FasterRcnn(TINY, 1, 2).train()
    teacher = SoftTeacher(student, Teacher("true"))
    teacher.network.detect = lambda seen: [box(10, 10, 30, 20) | {"scores": torch.tensor([score])}]
    teacher.box_uncertainty = lambda seen, found: [torch.tensor([spread])]
    student.roi_heads.box_predictor.cls_score.bias.data[0] = 9
    image = torch.rand(1, 1, 64, 96)
    teacher.loss(student, Unlabelled(image, image, [np.eye(3)])).backward()
    heads = student.roi_heads.box_predictor
    assert (heads.cls_score.bias.grad[1] < 0) == (score > 0.9)
    assert (heads.bbox_pred.bias.grad is not None) == (spread < 0.02)
    assert all(weights.grad is None for weights in teacher.parameters())
