"""A decision tree."""

from fce_core.heads.classifiers import Estimator
from fce_core.heads.estimators import Grid, fitted, searched
from fce_core.heads.examples import Examples
from fce_core.heads.kind import Fit, HeadKind, HeadOptions

_GRID: Grid = {"max_depth": [3, 6, None], "min_samples_leaf": [1, 5]}
# All that BreakHis has. A tree is the slowest head to fit, and grows with its examples.
_MAX_EXAMPLES = 8000


def tune(examples: Examples, options: HeadOptions) -> Fit:
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(random_state=options.seed)
    tree = searched(tree, _GRID, examples.at_most(_MAX_EXAMPLES, options.seed), options)

    def fit(training: Examples) -> Estimator:
        return Estimator(fitted(tree, training.at_most(_MAX_EXAMPLES, options.seed), options))

    return fit


KIND = HeadKind(tune, is_smooth=False)
