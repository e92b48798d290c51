"""The heads that every run fits, scores and stores, by name."""

from fce_core.heads.kind import HeadKind
from fce_core.heads.kinds import knn, lda, logistic, naive_bayes, svm, tree

HEADS: dict[str, HeadKind] = {
    "logistic": logistic.KIND,
    "lda": lda.KIND,
    "svm": svm.KIND,
    "knn": knn.KIND,
    "tree": tree.KIND,
    "naive_bayes": naive_bayes.KIND,
}

# The linear layer that a fine-tuned encoder was trained with. It is not fitted again.
NETWORK = "network"


def head_names() -> list[str]:
    return [NETWORK, *HEADS]


def is_smooth(name: str) -> bool:
    return name == NETWORK or (name in HEADS and HEADS[name].is_smooth)
