import numpy as np
import polars as pl

from netlet.data.encoding import one_hot
from netlet.data.encoding.encoder import Encoder
from netlet.utils.log import forward_messages


def test_one_hot_encoder_imputes_numbers_and_encodes_most_frequent_categories(monkeypatch):
    monkeypatch.setattr(one_hot, "MAX_ONE_HOT_CATEGORIES", 2)
    frame, messages = pl.DataFrame({"x": [2.0, 4, 6, None, None], "c": list("abbcc")}), []
    with forward_messages(messages.append):
        encoder = Encoder.fit(frame, ())
        one_hot_encoder = one_hot.OneHotEncoder.fit(encoder, encoder.encode(frame))
    assert messages == ["column 'c' has 3 categories; only the 2 most frequent are one-hot encoded"]
    assert one_hot_encoder.source_columns == ["x", "x", "c", "c"]
    with forward_messages(messages.append):
        X = one_hot_encoder.transform({"x": [2.0, None, 8, 4], "c": ["b", "c", "a", "new"]})
    np.testing.assert_array_equal(X, [[-1, 0, 1, 0], [0, 1, 0, 1], [2, 0, 0, 0], [0, 0, 0, 0]])
