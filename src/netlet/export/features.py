"""Build the ONNX nodes for the one-hot encoding and imputation of an `EncodedModel`."""

import numpy as np

from netlet.data.encoding.encoder import MAX_FEATURE_MAGNITUDE
from netlet.data.encoding.one_hot import MISSING_CODE, OUTLIER_CODE, OneHotEncoder
from netlet.utils.onnx_tensor import Tensor


def expand_features(one_hot_encoder: OneHotEncoder, encoded: Tensor) -> Tensor:
    """Return the estimator's inputs for the (rows, features) `encoded` values, which may be infinite.

    Each input is a numeric feature with NaN imputed as 0, or an indicator of a category, of a missing value
    or of an outlier.
    """
    source_indices, codes = one_hot_encoder.outputs.T
    X = encoded.masked_fill(encoded > MAX_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE)
    X = X.masked_fill(X.op("Less", -MAX_FEATURE_MAGNITUDE, output_dtype=bool), -MAX_FEATURE_MAGNITUDE)
    if one_hot_encoder.limits:
        X, is_outlier = one_hot_encoder.limits.export(X)
    X = X.take_columns(source_indices)
    is_missing = X.is_nan()
    category_indicators = X.equals(codes.astype(np.float32)).astype(np.float32)
    X = X.masked_fill(is_missing, 0.0)
    X = X.masked_fill(codes >= 0, category_indicators)
    X = X.masked_fill(codes == MISSING_CODE, is_missing.astype(np.float32))
    if one_hot_encoder.limits and OUTLIER_CODE in codes:
        X = X.masked_fill(codes == OUTLIER_CODE, is_outlier.astype(np.float32).take_columns(source_indices))
    return X
