"""Gaussian naive Bayes."""

from fce_core.heads.classifiers import Estimator
from fce_core.heads.estimators import fitted, searched
from fce_core.heads.examples import Examples
from fce_core.heads.kind import Fit, HeadKind, HeadOptions


def tune(examples: Examples, options: HeadOptions) -> Fit:
    from sklearn.naive_bayes import GaussianNB

    estimator = GaussianNB(var_smoothing=0.02 if options.balanced else 1e-9)
    estimator = searched(estimator, {"var_smoothing": [1e-9, 1e-4, 0.1]}, examples, options)
    return lambda training: Estimator(fitted(estimator, training, options))


KIND = HeadKind(tune, is_smooth=False)
