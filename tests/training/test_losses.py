import pytest
import torch
from torch.nn import functional as F

from fce_core import FocalCosineLoss, Recipe
from fce_core.training.losses import class_weights, make_loss

LOGITS = torch.tensor([[0.8, 0.2], [0.6, 0.4]]).log()
TARGETS = torch.tensor([0, 1])


@pytest.mark.parametrize(
    ("balance", "expected"),
    [
        # focal: 0.5 × 0.2² × −ln 0.8 = 0.0044629, and 2 × 0.6² × −ln 0.4 = 0.6597293
        (1.0, 0.3320961),
        # cosine: 0.5 × (1 − 0.8 / √0.68) = 0.0149288, and 2 × (1 − 0.4 / √0.52) = 0.8905996
        (0.0, 0.4527642),
        (0.4, 0.4044970),
    ],
)
def test_the_loss_equals_values_worked_by_hand(balance, expected):
    loss = FocalCosineLoss(class_weights=[0.5, 2.0], gamma=2, balance=balance)
    assert loss(LOGITS, TARGETS).item() == pytest.approx(expected, abs=1e-6)


def test_the_recipes_losses():
    def loss(name):
        return make_loss(Recipe(loss=name, class_weights=False).training, TARGETS, 2)(
            LOGITS, TARGETS
        ).item()

    assert loss("cross_entropy") == pytest.approx(F.cross_entropy(LOGITS, TARGETS).item())
    assert loss("focal") == pytest.approx((0.0089257 + 0.3298647) / 2, abs=1e-6)


def test_rare_classes_weigh_more():
    assert class_weights(torch.tensor([0] * 6 + [1] * 2), 2).tolist() == pytest.approx([8 / 12, 2])


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_certain_answers_have_finite_gradients(gamma):
    logits = torch.tensor([[200.0, -200.0], [200.0, -200.0]], requires_grad=True)
    FocalCosineLoss(gamma=gamma)(logits, TARGETS).backward()
    assert logits.grad.isfinite().all()
