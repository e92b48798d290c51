"""The focal cosine loss, and the two losses that are special cases of it.

From "Focal Cosine-Enhanced EfficientNetB0", Equations 8 to 11.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fce_core.recipes.sections import TrainingSection


class FocalCosineLoss(nn.Module):
    """The batch mean of `w_y (λ (1 − p_y)^γ (−log p_y) + (1 − λ) (1 − p_y / ‖p‖₂))`.

    `p` is the softmax of the logits (B, C), `y` the target (B,), `w` the class weights and λ the
    `balance`. A balance of 1 gives the focal loss and, with a gamma of 0, cross-entropy.

    >>> loss = FocalCosineLoss(balance=0.0)
    >>> round(loss(torch.zeros(1, 4), torch.tensor([2])).item(), 4)
    0.5
    """

    class_weights: Tensor | None

    def __init__(
        self,
        class_weights: Tensor | Sequence[float] | None = None,
        gamma: float = 2.0,
        balance: float = 0.4,
    ) -> None:
        super().__init__()
        if not 0 <= balance <= 1:
            raise ValueError(f"Expected a balance from 0 to 1, but got {balance}.")
        if gamma < 0:
            raise ValueError(f"Expected a gamma of 0 or more, but got {gamma}.")
        weights = None if class_weights is None else torch.as_tensor(class_weights).float()
        self.register_buffer("class_weights", weights)
        self.gamma = gamma
        self.balance = balance

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        log_p = logits.to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(dim=1)
        log_true = log_p.gather(1, targets[:, None])[:, 0]
        # The floor keeps the gradient finite at p = 1 when gamma is below 1.
        focal = -((-log_true.expm1()).clamp(min=1e-12) ** self.gamma) * log_true
        cosine = 1 - log_true.exp() / log_p.exp().norm(dim=1)
        losses = self.balance * focal + (1 - self.balance) * cosine
        if self.class_weights is not None:
            losses = losses * self.class_weights[targets]
        return losses.mean()


def class_weights(targets: Tensor, num_classes: int) -> Tensor:
    """`N / (c N_i)`, so that rare classes weigh more."""
    return len(targets) / (num_classes * targets.bincount(minlength=num_classes).clamp(min=1))


def make_loss(settings: TrainingSection, targets: Tensor, num_classes: int) -> FocalCosineLoss:
    """The recipe's loss, with class weights counted on `targets`."""
    return FocalCosineLoss(
        class_weights(targets, num_classes) if settings.class_weights else None,
        gamma=0 if settings.loss == "cross_entropy" else settings.gamma,
        balance=settings.balance if settings.loss == "focal_cosine" else 1,
    )
