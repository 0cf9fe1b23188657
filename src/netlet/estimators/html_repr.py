"""Display a summary of a fitted estimator in notebooks."""

from typing import Any

from netlet.utils.formatting import format_significant, format_truncated_list
from netlet.utils.html_repr import render_summary


class HTMLReprMixin:
    """Prepend a summary of the fitted state to scikit-learn's HTML representation."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)  # type: ignore[misc]
        is_fitted = any(name.endswith("_") for name in vars(self))
        if "text/html" in bundle and is_fitted:
            bundle["text/html"] = _render_estimator(self) + bundle["text/html"]
        return bundle


def _render_estimator(estimator: Any) -> str:
    """Return the HTML summary of the estimator's `model_`, or else of its fitted attributes."""
    model: Any = getattr(estimator, "model_", None)
    if hasattr(model, "_repr_html_"):
        return str(model._repr_html_())
    summary: dict[str, object] = {}
    if hasattr(estimator, "n_features_in_"):
        names = getattr(estimator, "feature_names_in_", None)
        summary["Inputs"] = f"{estimator.n_features_in_:,}" if names is None else format_truncated_list(names)
    if hasattr(estimator, "classes_"):
        summary["Classes"] = format_truncated_list(map(str, estimator.classes_))
    if layer_sizes := _get_layer_sizes(estimator):
        summary["Units"] = " → ".join(f"{size:,}" for size in layer_sizes)
    if hasattr(estimator, "n_iter_"):
        summary["Epochs"] = estimator.n_iter_
    if getattr(estimator, "loss_", None) is not None:
        summary["Training loss"] = format_significant(estimator.loss_)
    network_html = estimator.network_._repr_html_() if hasattr(estimator, "network_") else ""
    return render_summary(type(estimator).__name__, summary) + network_html


def _get_layer_sizes(estimator: Any) -> list[int]:
    """Return the unit count of each layer, inputs first, or [] if `estimator` has no weight matrices."""
    if hasattr(estimator, "components_"):
        matrices = [estimator.components_.T]
    else:
        matrices = getattr(estimator, "coefs_", [])
    return [len(matrices[0]), *(matrix.shape[1] for matrix in matrices)] if matrices else []
