"""The training recipes of the cloud, ink and classifier documents: their parts, against PyTorch and the manual."""

import tempfile
import typing
from pathlib import Path

import numpy as np
import pytest
import torch
from framelake.train import UserError, config, losses, schedule
from framelake.train.classify import scores
from framelake.train.crops import augment, mix
from framelake.train.loop import Loop
from framelake.train.perturb import perturb
from framelake.train.run import RunFolder
from framelake.train.sections import ClassifyTrain, Crops, Loss, Perturbation, SegmentTrain
from harness import PROJECT
from pytest import approx
from sklearn import metrics

FALLING = [0.9, 0.7, 0.55, 0.45, 0.38, 0.31, 0.27, 0.24]


@pytest.mark.parametrize("rounds", [1, 8])
@pytest.mark.parametrize(
    ("series", "best_of_all", "last", "kept"),
    [
        ([*FALLING, 0.1960, 0.2050, 0.2400, 0.2300, 0.2200, 0.2135], 9, 14, 14),
        ([0.5, 0.3, 0.1911, 0.25, 0.22, 0.24, 0.21, 0.23, 0.20, 0.22], 3, 10, 3),
        ([*FALLING[:5], 0.1965, 0.22, 0.21, 0.23, 0.20, 0.2106], 6, 11, 11),
    ],
)
def test_the_manuals_three_examples_of_minimum_epochs_and_patience(series, best_of_all, last, kept, rounds):
    assert np.argmin(series) + 1 == best_of_all
    # Better losses would follow if it went on, and those within an epoch are worse than at its end.
    offered = [loss + (part < rounds - 1) for loss in [*series, 0.1, 0.05] for part in range(rounds)]
    settings = ClassifyTrain(epochs=100, min_epochs=10, patience=5)
    verdicts = ((done, schedule.decide(offered[:done], settings, rounds)) for done in range(len(offered) + 1))
    done, verdict = next((done, verdict) for done, verdict in verdicts if verdict.is_over)
    assert (done / rounds, verdict.best / rounds) == (last, kept)


def test_no_patience_runs_every_epoch():
    settings = ClassifyTrain(epochs=30, min_epochs=0, patience=0)
    assert [schedule.decide([0.1] * count, settings).is_over for count in (29, 30)] == [False, True]


@pytest.mark.parametrize("name", ["cosine", "one-cycle"])
def test_schedules_are_pytorchs(name):
    optimiser, ours = torch.optim.SGD([torch.zeros(1)], lr=1), SegmentTrain(schedule=name)
    rates = torch.optim.lr_scheduler
    theirs = rates.CosineAnnealingLR(optimiser, 57) if name == "cosine" else rates.OneCycleLR(optimiser, 1, 57)
    for done in range(57):
        assert schedule.rate_factor(ours, done, 57) == approx(theirs.get_last_lr()[0])
        optimiser.step()
        theirs.step()


def test_the_validation_loss_rests_on_scikit_learns_precision():
    truth, found = torch.tensor([0, 0, 0, 1, 1, 2, 2, 0]), torch.tensor([0, 1, 0, 1, 3, 0, 1, 0])
    precision, _, f1, _ = metrics.precision_recall_fscore_support(truth, found, average="macro", zero_division=0)
    assert scores(truth, found) == approx((precision, f1))


class Line:
    """A task small enough to follow by hand. It notes its weights at each validation."""

    metric = "none"
    POINTS = torch.randn(16, 3, generator=torch.Generator().manual_seed(0))

    def __init__(self, batch):
        torch.manual_seed(0)
        self.network, self.companion, self.batch, self.seen = torch.nn.Linear(3, 1), torch.nn.Module(), batch, []

    def plan(self, random):
        return random.permutation(16).reshape(-1, self.batch).tolist()

    def __getitem__(self, step):
        return self.POINTS[step]

    def loss(self, batch, device):
        return (self.network(batch) - batch.sum(1, keepdim=True)).square().mean()

    def validate(self, device):
        self.seen.append(self.network.weight.clone())
        return float(self.loss(self.POINTS, device)), 1


def fitted(folder, train):
    task = Line(train.batch)
    folder.mkdir(exist_ok=True)
    loop = Loop(task, train, 0, RunFolder(Path(tempfile.mkdtemp(dir=folder))), torch.device("cpu"))
    loop.fit()
    return task, loop


def test_accumulated_batches_equal_one_large_batch(tmp_path):
    plain = dict(optimiser="sgd", schedule="constant", learning_rate=0.05, epochs=3)
    large, accumulated, small = (
        fitted(tmp_path, SegmentTrain(batch=batch, accumulate=together, **plain))[0].seen[-1]
        for batch, together in [(8, 1), (2, 4), (2, 1)]
    )
    assert torch.allclose(large, accumulated) and not torch.allclose(large, small)


def test_averaged_weights_are_the_mean_of_the_last_epochs(tmp_path):
    plain = dict(optimiser="adamw", schedule="cosine", learning_rate=0.1, epochs=6, batch=4)
    each = fitted(tmp_path, SegmentTrain(**plain))[0].seen
    averaged = fitted(tmp_path, SegmentTrain(average_from=3, **plain))[0].network.weight
    assert torch.allclose(averaged, torch.stack(each[2:]).mean(0)) and not torch.allclose(averaged, each[-1])


def test_a_classifier_is_validated_every_eighth_of_an_epoch(tmp_path):
    _, loop = fitted(tmp_path, ClassifyTrain(batch=1, epochs=2, min_epochs=0))
    assert [epoch.epoch for epoch in loop.history] == approx(np.arange(1, 17) / 8)


def test_smoothing_and_exclusive_classes_are_pytorchs_cross_entropy():
    generator, settings = torch.Generator().manual_seed(0), Loss(terms=("bce",), smoothing=0.1)
    logits, numbers = torch.randn(2, 3, 8, 8, generator=generator), torch.randint(3, (2, 8, 8), generator=generator)
    masks, entropy = torch.nn.functional.one_hot(numbers).movedim(3, 1).float(), torch.nn.functional.cross_entropy
    ours = losses.loss(losses.sums(logits, masks, settings, exclusive=True), settings)
    assert ours == approx(entropy(logits, numbers, label_smoothing=0.1))
    # One logit is a softmax against zero.
    pair, first = torch.stack([0 * logits[:, 0], logits[:, 0]], 1), masks[:, 0].long()
    ours = losses.loss(losses.sums(logits[:, :1], masks[:, :1], settings), settings)
    assert ours == approx(entropy(pair, first, label_smoothing=0.1))


@pytest.mark.parametrize("kind", ["rotation", "mixup", "cutmix"])
def test_masks_move_and_mix_with_their_pixels(kind):
    masks, settings = (torch.rand(4, 1, 32, 48) < 0.5).float(), Crops(augment=(kind,))
    changed = 0
    for random in map(np.random.default_rng, range(20)):
        crops = [augment(3 * mask + 1, mask, settings, random) for mask in masks]
        images, targets = mix(*(torch.stack(part) for part in zip(*crops, strict=True)), settings, random)
        assert torch.allclose(images, 3 * targets + 1, atol=1e-5)
        changed += not torch.equal(targets, masks)
    assert changed > 5


def test_gamma_keeps_the_order_of_pixels_and_cutout_hides_a_patch():
    image, mask, randoms = torch.linspace(-1, 2, 1024).reshape(1, 32, 32), torch.ones(1, 32, 32), range(20)
    gammas, cutouts = (
        torch.stack([augment(image, mask, Crops(augment=(kind,)), np.random.default_rng(seed))[0] for seed in randoms])
        for kind in ["gamma", "cutout"]
    )
    assert (gammas.flatten(1).diff() > 0).all() and (gammas - image).abs().max() > 0.2
    assert 0 < (cutouts != image).flatten(1).sum(1).max() <= 64


@pytest.mark.parametrize("kind", typing.get_args(Perturbation))
def test_each_of_the_thirteen_perturbations(kind):
    image = 0.25 + 0.2 * torch.rand(3, 24, 24, generator=torch.Generator().manual_seed(0))
    kinds = ("contrast", kind) if kind == "colorwise" else (kind,)
    results = [perturb(image, kinds, np.random.default_rng(seed)) for seed in range(60)]
    changed = torch.stack([result for result in results if not torch.equal(result, image)])
    assert 15 < len(changed) < 45 and changed.shape[1:] == image.shape and 0 <= changed.min() <= changed.max() <= 1
    exact = {"horizontal_flip": image.flip(2), "vertical_flip": image.flip(1), "rotation_90": image.rot90(1, (1, 2))}
    if kind in exact:
        assert (changed == exact[kind]).all()
    # The axes along which one factor from 0 to 2 holds.
    for axes in {"contrast": [(1, 2, 3)], "colorwise": [(2, 3)], "noise": [(1,)]}.get(kind, []):
        factors = changed / image
        assert factors.std(axes).max() < 1e-5 and factors.min() < 0.3 and 1.7 < factors.max() <= 2
        assert kind != "colorwise" or factors.std(1).min() > 0
    if kind in ("blur", "sharpen"):
        assert ((changed.std((1, 2, 3)) > image.std() + 1e-6) == (kind == "sharpen")).all()


def test_every_example_config_is_valid():
    files = list(PROJECT.glob("jobs/train/*.toml"))
    assert {"clouds", "ink", "crops"} < {config.read(file).name for file in files}


@pytest.mark.parametrize(
    ("task", "keys", "cause"),
    [
        ("classify", "data.validation = 0.6", "from 0.01 to 0.5"),
        ("classify", "class_weights = { a = 1.5 }", "Expected `int`"),
        ("classify", "train.epochs = 5", "train.min_epochs is 10"),
        ("classify", 'perturb = ["colorwise"]', "needs contrast or luminance"),
        ("segment", "train.average_from = 3", "another schedule than plateau"),
        ("segment", 'network.architecture = "3d"', "needs [stack]"),
        ("segment", "stack.before = 1", "it takes `before` and `after`"),
        ("segment", "network.exclusive = true", "needs network.classes"),
    ],
)
def test_a_config_that_cannot_work_is_refused(tmp_path, task, keys, cause):
    (tmp_path / "config.toml").write_text(f'task = "{task}"\nname = "m"\ndata.labels = "truth"\n{keys}')
    with pytest.raises(UserError) as refusal:
        config.read(tmp_path / "config.toml")
    assert cause in str(refusal.value)
