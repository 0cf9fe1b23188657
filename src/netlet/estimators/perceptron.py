"""`Perceptron`, with the interface of scikit-learn's class of that name."""

from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.model_selection import train_test_split
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from netlet.errors import InputError, emit_warning
from netlet.estimators.base import FLOAT_DTYPES, Estimator
from netlet.estimators.feature_names import prepare_input
from netlet.estimators.outliers import warn_about_outliers
from netlet.estimators.sklearn_compat import ConvergenceWarning
from netlet.models.perceptron import (
    LinearWeights,
    PerceptronRule,
    PerceptronState,
    PerceptronStepper,
    PerceptronStoppingRule,
    select_class_indices,
    train_perceptron,
)
from netlet.training.trainer import StopReason
from netlet.utils.array_validation import as_numeric_array
from netlet.utils.config_fields import (
    declare_parameter,
    document_parameters,
)
from netlet.utils.constraints import (
    BOOLEAN,
    CLASS_WEIGHT,
    NON_NEGATIVE_INTEGER,
    NON_NEGATIVE_NUMBER,
    NONE,
    POSITIVE_FRACTION,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    THREAD_COUNT,
    UNIT_INTERVAL,
    VERBOSITY,
    require_choice,
    require_random_state,
)
from netlet.utils.containers import check_targets, make_label_array
from netlet.utils.private_api import check_sample_weight
from netlet.utils.random import RandomState, derive_seed
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer


@document_parameters
@dataclass(repr=False, eq=False, kw_only=True)
class Perceptron(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Rosenblatt's perceptron, y = step(w·x + b) with step(0) = +1, a drop-in replacement for scikit-learn's.

    Fitted attributes: `coef_`, `intercept_`, `classes_`, `n_iter_`, and `n_mistakes_`, the number of updates.
    An averaged model also has its final weights in `last_coef_` and `last_intercept_`.
    """

    penalty: str | None = declare_parameter(
        None, require_choice("l2", "l1", "elasticnet") | NONE, "Regularization penalty."
    )
    alpha: float = declare_parameter(0.0001, NON_NEGATIVE_NUMBER, "Strength of the penalty.")
    l1_ratio: float = declare_parameter(
        0.15, UNIT_INTERVAL, "Fraction of the 'elasticnet' penalty that is L1."
    )
    fit_intercept: bool = declare_parameter(True, BOOLEAN, "Whether to fit the intercept b.")
    max_iter: int = declare_parameter(1000, POSITIVE_INTEGER, "Maximum number of epochs.")
    tol: float | None = declare_parameter(
        1e-3,
        NON_NEGATIVE_NUMBER | NONE,
        "Minimum improvement of the loss or validation accuracy that resets `n_iter_no_change`. None "
        "disables this stopping criterion.",
    )
    shuffle: bool = declare_parameter(True, BOOLEAN, "Whether to shuffle the samples in each epoch.")
    verbose: int = declare_parameter(0, VERBOSITY, "Whether to print the progress after each epoch.")
    eta0: float = declare_parameter(1.0, POSITIVE_NUMBER, "Learning rate.")
    n_jobs: int | None = declare_parameter(
        None, THREAD_COUNT, "Number of threads for prediction. Training is sequential, and uses one thread."
    )
    random_state: RandomState = declare_parameter(
        0, require_random_state(), "Random seed for shuffling and for the validation split."
    )
    early_stopping: bool = declare_parameter(
        False, BOOLEAN, "Whether to stop when the accuracy on a validation set stops improving."
    )
    validation_fraction: float = declare_parameter(
        0.1, POSITIVE_FRACTION, "Fraction of the samples held out for early stopping."
    )
    n_iter_no_change: int = declare_parameter(
        5,
        POSITIVE_INTEGER,
        "Training stops after this many consecutive epochs without an improvement of `tol`.",
    )
    class_weight: dict[Any, float] | str | None = declare_parameter(
        None,
        CLASS_WEIGHT,
        "Class weights, as a dict from label to weight, or 'balanced' for weights inversely proportional to "
        "the class frequencies. They multiply each update.",
    )
    warm_start: bool = declare_parameter(
        False, BOOLEAN, "Whether `fit` continues from the weights of the previous fit."
    )
    average: bool | int = declare_parameter(
        False,
        BOOLEAN | NON_NEGATIVE_INTEGER,
        "Whether to predict with the average of the weights over all steps (averaged perceptron). An "
        "integer starts averaging after that many samples.",
    )

    _kind: ClassVar[str] = "perceptron"
    _stored_keys: ClassVar = {"_averaged": "_averaged"}

    def fit(
        self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None
    ) -> Self:
        """Fit until an epoch has no misclassification, the loss stops improving, or `max_iter` is reached.

        `coef_init` and `intercept_init` are the initial weights.
        """
        with self._roll_back_on_error("coef_"):
            self._check_parameters()
            previous_weights = (
                self._get_training_state().prediction_weights
                if self.warm_start and hasattr(self, "coef_")
                else None
            )
            X, y = self._validate_training_data(X, check_targets(y, sample_weight), reset=True)
            warn_about_outliers(X)
            classes = np.unique(y)
            if previous_weights and not np.array_equal(classes, self.classes_):
                raise InputError(
                    f"warm_start requires the same classes as before, {self.classes_}, got {classes}"
                )
            self.classes_: Array = classes
            coef_init = coef_init.toarray() if sparse.issparse(coef_init) else coef_init
            initial_weights = self._validate_weights(
                previous_weights.coef if previous_weights and coef_init is None else coef_init,
                previous_weights.intercept if previous_weights and intercept_init is None else intercept_init,
            )
            if not all(np.isfinite(array).all() for array in initial_weights):
                raise InputError("coef_init and intercept_init must contain only finite numbers")
            self.n_mistakes_ = 0
            early_stopping = (
                None if self.tol is None else PerceptronStoppingRule(self.tol, self.n_iter_no_change)
            )
            stop_reason = self._train(
                X, y, sample_weight, PerceptronState(initial_weights), self.max_iter, early_stopping
            )
        if early_stopping and stop_reason is StopReason.COMPLETED:
            message = f"the perceptron did not converge in max_iter={self.max_iter} epochs"
            emit_warning(message, ConvergenceWarning)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on these samples. The first call must list every label in `classes`."""
        with self._roll_back_on_error("coef_"):
            self._check_parameters()
            if self.early_stopping or self.class_weight == "balanced":
                raise InputError("partial_fit does not support early_stopping or class_weight='balanced'")
            classes = None if classes is None else make_label_array(classes)
            if is_first_call := not hasattr(self, "classes_"):
                if classes is None:
                    raise InputError("classes must be passed on the first call to partial_fit")
                self.classes_ = unique_labels(classes)
            elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
                raise InputError(f"classes={classes!r} is not the same as on the first call, {self.classes_}")
            X, y = self._validate_training_data(X, check_targets(y, sample_weight), reset=is_first_call)
            if is_first_call:
                self.n_mistakes_ = 0
            state = (
                PerceptronState(self._validate_weights(None, None))
                if is_first_call
                else self._get_training_state()
            )
            self._train(X, y, sample_weight, state, 1, None)
        return self

    def decision_function(self, X: Any) -> Array:
        """Return w·x + b, of shape (n_samples,) for two classes, and otherwise (n_samples, n_classes)."""
        scores = self._compute_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score; for two classes, `classes_[1]` where the score is >= 0."""
        class_indices = select_class_indices(self._compute_scores(X))
        return self.classes_.take(class_indices)

    def sparsify(self) -> Self:
        """Convert `coef_` to a SciPy sparse array, which saves memory after an L1 penalty."""
        check_is_fitted(self)
        self.coef_: Any = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Convert `coef_` back to a NumPy array."""
        check_is_fitted(self)
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self

    def _compute_scores(self, X: Any) -> Array:
        """Return the decision scores, of shape (row_count, output_count).

        With dense coefficients, NaN and infinity propagate to the scores, so `X` is checked only then.
        """
        has_sparse_coef = sparse.issparse(vars(self).get("coef_"))
        matrix = self._validate_matrix(X, finite=has_sparse_coef, accept_sparse="csr")
        if not sparse.issparse(matrix):
            matrix = as_numeric_array("X", matrix, matrix.dtype)
        scores = self._validate_weights(self.coef_, self.intercept_).compute_scores(matrix, self.n_jobs)
        if not np.isfinite(scores).all():
            self._validate_matrix(X, accept_sparse="csr")  # raises if X is not finite
        return scores

    def _validate_training_data(self, X: Any, y: Any, reset: bool) -> tuple[Any, Array]:
        """Return `X` as a C-contiguous array or a CSR matrix, and `y` as class labels."""
        X = prepare_input(self, X, reset)
        X, y = validate_data(self, X, y, reset=reset, accept_sparse="csr", dtype=FLOAT_DTYPES, order="C")
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        return X if sparse.issparse(X) else as_numeric_array("X", X, X.dtype), y

    def _validate_weights(self, coef: Any, intercept: Any) -> LinearWeights:
        """Check the shapes of the weights, which kernels do not do. None selects zeros."""
        if (class_count := len(self.classes_)) < 2:
            raise InputError(f"y must have at least 2 classes, got {class_count} class")
        output_count = 1 if class_count == 2 else class_count
        shape = output_count, self.n_features_in_
        if not sparse.issparse(coef):
            coef = np.zeros(shape) if coef is None else np.atleast_2d(np.asarray(coef, float))
        intercept = (
            np.zeros(output_count) if intercept is None else np.atleast_1d(np.asarray(intercept, float))
        )
        if (coef.shape, intercept.shape) != (shape, shape[:1]):
            raise InputError(
                f"the coefficients and intercepts must have the shapes {shape} and {shape[:1]}, "
                f"got {coef.shape} and {intercept.shape}"
            )
        return LinearWeights(coef, intercept)

    def _get_training_state(self) -> PerceptronState:
        """Return the state from which training resumes, built from the fitted attributes."""
        weights = self._validate_weights(
            self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_, self.intercept_
        )
        processed_row_count = int(self.t_) - 1
        if not self._averaged:
            return PerceptronState(weights, None, processed_row_count)
        return PerceptronState(
            self._validate_weights(self.last_coef_, self.last_intercept_),
            weights,
            processed_row_count,
            self._averaged,
        )

    def _train(
        self,
        X: Any,
        y: Array,
        sample_weight: Any,
        state: PerceptronState,
        max_epoch_count: int,
        early_stopping: PerceptronStoppingRule | None,
    ) -> StopReason:
        """Train from `state`, set the fitted attributes, and return why training stopped."""
        class_indices = np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1)
        if (is_unknown := self.classes_[class_indices] != y).any():
            raise InputError(f"y has the label {y[is_unknown][0]}, which is not in classes_={self.classes_}")
        weights = self._compute_row_weights(X, y, class_indices, sample_weight)
        train_indices, compute_accuracy = np.flatnonzero(weights), None
        rng = np.random.default_rng([derive_seed(self.random_state), state.processed_row_count])
        if self.early_stopping:
            train_indices, holdout_indices = train_test_split(
                train_indices,
                test_size=self.validation_fraction,
                stratify=class_indices[train_indices],
                random_state=rng.integers(2**32),
            )
            train_indices, X_holdout = np.sort(train_indices), X[holdout_indices]

            def compute_accuracy(model: LinearWeights) -> float:
                return float(
                    np.average(
                        model.predict_class_indices(X_holdout) == class_indices[holdout_indices],
                        weights=weights[holdout_indices],
                    )
                )

        l1_fraction = {"l1": 1, "elasticnet": self.l1_ratio}.get(str(self.penalty), 0)
        alpha = self.alpha if self.penalty else 0
        rule = PerceptronRule(
            self.eta0, alpha * l1_fraction, alpha * (1 - l1_fraction), self.fit_intercept, int(self.average)
        )
        stepper = PerceptronStepper(
            X, class_indices, weights, rule, state, train_indices, rng if self.shuffle else None
        )
        stop_reason = train_perceptron(
            stepper, max_epoch_count, early_stopping, compute_accuracy, self.verbose > 0
        )
        self._set_fitted_attributes(stepper)
        stop_reason.raise_if_interrupted()
        return stop_reason

    def _compute_row_weights(self, X: Any, y: Array, class_indices: Array, sample_weight: Any) -> Array:
        """Return the weight of each row: its sample weight times its class weight."""
        weights: Array = check_sample_weight(sample_weight, X, dtype=float, ensure_non_negative=True)
        if self.class_weight is not None:
            class_weights = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y, sample_weight=weights
            )
            weights = weights * np.where(weights > 0, class_weights[class_indices], 0)
            if not 0 <= weights.min() <= weights.max() < np.inf or not weights.any():
                raise InputError(f"class_weight must be finite, >= 0 and not all 0, got {self.class_weight}")
        return weights

    def _set_fitted_attributes(self, stepper: PerceptronStepper) -> None:
        state = stepper.get_state()
        self.coef_, self.intercept_ = state.prediction_weights
        self.n_iter_, self.t_, self._averaged = (
            stepper.step_count,
            state.processed_row_count + 1.0,
            state.averaged_row_count,
        )
        self.n_mistakes_ += stepper.error_count
        if self.average:
            self.last_coef_, self.last_intercept_ = state.last_weights
        else:
            for name in ("last_coef_", "last_intercept_"):
                self.__dict__.pop(name, None)

    def get_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return Estimator.get_state(copy(self).densify())

    def _check_loaded_state(self) -> None:
        check_integer("the averaged row count", self._averaged, 0)
        state = self._get_training_state()
        if not all(np.isfinite(array).all() for array in (*state.last_weights, *state.prediction_weights)):
            raise ValueError("the weights contain NaN or infinity")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
