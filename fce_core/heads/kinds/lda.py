"""Linear discriminant analysis."""

from fce_core.heads.classifiers import Linear
from fce_core.heads.estimators import fitted, searched
from fce_core.heads.examples import Examples
from fce_core.heads.kind import Fit, HeadKind, HeadOptions

_RIDGE_SHARPNESS = 3.0


def tune(examples: Examples, options: HeadOptions) -> Fit:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import RidgeClassifier

    if options.balanced:
        # Least squares on the classes' indicators is discriminant analysis with a penalty.
        ridge = RidgeClassifier(alpha=0.08)
        ridge = searched(ridge, {"alpha": [0.01, 0.03, 0.08, 0.3]}, examples, options)
        return lambda training: Linear.of(fitted(ridge, training, options), _RIDGE_SHARPNESS)

    plain = searched(LinearDiscriminantAnalysis(), {"tol": [1e-4, 1e-2, 0.3]}, examples, options)
    return lambda training: Linear.of(fitted(plain, training, options))


KIND = HeadKind(tune, is_smooth=True)
