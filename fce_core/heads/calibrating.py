"""Giving each head its temperature and its threshold, from held-out predictions."""

from dataclasses import dataclass, replace

from fce_core.evaluation.calibration import fit_temperature, tempered, threshold_for, unit_weights
from fce_core.heads.fitting import FittedHeads
from fce_core.heads.head import Head, Positives
from fce_core.text.phrases import counted


@dataclass(frozen=True)
class CalibratedHeads:
    heads: dict[str, Head]
    threshold_reason: str
    positive_groups: int  # the held-out ones, on which a target sensitivity rests


def calibrate(
    fitted: FittedHeads,
    positive: int | None,
    threshold: float,
    target_sensitivity: float | None,
    unit: str,
) -> CalibratedHeads:
    """`positive` is the positive class of a binary model. Only smooth heads get a temperature."""
    held_out = fitted.held_out
    is_positive = held_out.targets == positive
    weights = unit_weights(held_out.groups)

    heads = {name: replace(head, threshold=threshold) for name, head in fitted.heads.items()}
    for name, probabilities in held_out.probabilities.items():
        temperature = fit_temperature(probabilities, held_out.targets, weights)
        head = replace(heads[name], temperature=temperature)
        if is_positive.any():
            positives = Positives(
                tempered(probabilities, temperature)[is_positive, positive],
                unit_weights(held_out.groups[is_positive]),
            )
            head = replace(head, positives=positives)
            if target_sensitivity:
                aimed = threshold_for(
                    target_sensitivity, positives.probabilities, positives.weights, threshold
                )
                head = replace(head, threshold=aimed)
        heads[name] = head

    positive_groups = len(set(held_out.groups[is_positive]))
    if not target_sensitivity:
        reason = "fixed by the recipe"
    elif positive_groups:
        basis = counted(positive_groups, f"held-out {unit}")
        reason = f"a sensitivity of {target_sensitivity:g} on {basis}"
    else:
        reason = f"the recipe's, as no held-out {unit} is positive"
    return CalibratedHeads(heads, reason, positive_groups)
