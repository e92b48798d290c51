"""What is recorded of each epoch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Epoch:
    fold: int
    epoch: int
    train_images: int
    train_seconds: float
    train_loss: float
    train_accuracy: float
    train_auc: float | None
    validation_loss: float
    validation_accuracy: float
    validation_auc: float | None
    lr: float
    seconds: float  # training and validation together
    cut_short: bool  # the time cap ended training here

    def __str__(self) -> str:
        def scores(loss: float, accuracy: float, auc: float | None) -> str:
            return (
                f"loss {loss:.3f} acc {accuracy:.2f} AUC {'n/a' if auc is None else f'{auc:.2f}'}"
            )

        return (
            f"train {scores(self.train_loss, self.train_accuracy, self.train_auc)} | validation "
            f"{scores(self.validation_loss, self.validation_accuracy, self.validation_auc)} | "
            f"{self.seconds:.0f} s"
        )


def best_epoch(history: list[Epoch]) -> Epoch:
    """The one whose weights are kept: the first with the lowest validation loss."""
    return min(history, key=lambda epoch: epoch.validation_loss)
