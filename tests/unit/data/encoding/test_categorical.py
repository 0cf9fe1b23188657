"""Tests of category identity: which values share a code."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from netlet.data.encoding.categorical import CategoricalEncoder
from netlet.data.encoding.encoder import Encoder
from netlet.data.encoding.target import Target
from netlet.data.frame_conversion import as_frame
from netlet.data.profiling import DatasetProfile
from netlet.model_selection.split_keys import compute_group_codes

GENOTYPES = ["AaBbCc", "aabbcc", "AABBCC"]


def fit_encoder(values, y=None, use=()):
    target = None if y is None else pl.Series(y)
    return Encoder.fit(as_frame({"c": values}), use, target=target)


def encode_values(encoder, values):
    """Return the codes of a batch, after checking that each row alone has the same code."""
    codes = encoder.encode({"c": values})[:, 0]
    assert_array_equal([encoder.encode({"c": value})[0, 0] for value in values], codes)
    return codes


@pytest.mark.parametrize(
    "training",
    [["1", "2"], ["1.0", "2.0"], ["1", "1.0", "2.00"], pd.Series([1.0, 2.0, None], dtype="category")],
)
@pytest.mark.parametrize("values", [[1, 2], [1.0, 2.0], ["1", "2"], ["1.0", " 2.0"], [np.int8(1), "2"]])
def test_integer_has_one_category_code_in_every_type(training, values):
    assert_array_equal(encode_values(fit_encoder(training), values), [0, 1])


def test_codes_and_versions_are_not_merged_by_numeric_value():
    encoder = fit_encoder(texts := ["007", "7", "1.1", "1.10", "+7", "2.50", "08"])
    codes = dict(zip(texts, encode_values(encoder, texts), strict=True))
    assert len(set(codes.values())) == len(texts)
    assert_array_equal(
        encode_values(encoder, [7, 1.1, 2.5, 8]), [codes["7"], codes["1.1"], codes["2.50"], np.nan]
    )


def test_format_1_column_keeps_its_codes():
    column = CategoricalEncoder.from_state(
        {"name": "c", "kind": "text", "categories": ["1", "1.0", "2.0", "Red", ""]}
    )
    assert list(map(column.find_code, ["1", "1.0", "2.0", "2", "RED ", "NA"])) == [0, 1, 2, 2, 3, 4]


@pytest.mark.parametrize(("classes", "labels"), [(["1.0", "2.5"], [1, 2.5]), (["1", "2.50"], ["1.0", "2.5"])])
def test_class_labels_match_in_every_type(classes, labels):
    codes, all_labels = Target.for_classification(pl.Series("y", classes)).encode(
        pl.Series(labels, strict=False)
    )
    assert (codes.tolist(), all_labels) == ([0, 1], classes)


def test_date_matches_category_of_midnight_timestamp():
    encoder = fit_encoder(["2021-01-05 00:00:00", "2021-01-05 12:00:00"])
    assert_array_equal(encode_values(encoder, ["2021-01-05", "2021-01-06"]), [0, np.nan])


def test_group_keys_follow_category_identity():
    codes = compute_group_codes(pl.Series(["1", "1.0", "1.1", "1.10", "01", "Leeds", "leeds"]))
    assert (codes[0], codes[5], len(set(codes))) == (codes[1], codes[6], 5)
    assert len(set(compute_group_codes(pl.Series(GENOTYPES, dtype=pl.Categorical)))) == 3


@pytest.mark.parametrize(
    "convert",
    [
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pl.Series(texts, dtype=pl.Categorical),
        lambda texts: pl.Series(texts, dtype=pl.Enum(texts)),
        lambda texts: pa.array(texts).dictionary_encode(),
    ],
)
def test_categorical_values_are_never_merged(convert):
    texts = [*GENOTYPES, "aabbcc ", "1", "1.0", "?", "null"]
    encoder = fit_encoder(convert(texts))
    assert sorted(encode_values(encoder, texts)) == list(range(len(texts)))
    assert_array_equal(encoder.encode({"c": convert(texts)})[:, 0], encode_values(encoder, texts))


@pytest.mark.parametrize("make_target", [lambda group, noise: group + noise / 3, lambda group, noise: group])
def test_common_spellings_split_only_where_their_targets_differ(make_target):
    rng = np.random.default_rng(0)
    texts = [*GENOTYPES, "Aabbcc"] * 25 + ["aabbcc"] * 9 + ["aAbbcc"] * 2
    groups = np.array([0, 1, 2, 2] * 25 + [1] * 9 + [9] * 2)
    encoder = fit_encoder(texts, make_target(groups, rng.normal(size=len(texts))))
    mixed, lower, upper, title, typo, padded = encode_values(
        encoder, [*GENOTYPES, "Aabbcc", "aAbbcc", " AaBbCc"]
    )
    assert (len({mixed, lower, upper}), title, typo, padded) == (3, upper, lower, mixed)


def test_spellings_with_random_targets_merge():
    """Otherwise the decision, which sees held-out targets, would inflate the held-out score."""
    rng = np.random.default_rng(0)
    texts = [convert(f"town {k}") for k in range(100) for convert in (str.upper, str.lower)] * 8
    for y in rng.normal(size=len(texts)), rng.random(len(texts)) < 0.03, rng.integers(30, size=len(texts)):
        assert fit_encoder(texts, y).cardinalities == [100]


def test_spellings_are_compared_by_other_columns_without_target():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=300)
    frame = pl.DataFrame(
        {
            "genotype": np.array(GENOTYPES)[group],
            "sex": rng.choice(["Male", "male", "female"], 300),
            "height": group + rng.normal(size=300) / 3,
        }
    )
    assert Encoder.fit(frame, ()).cardinalities == [3, 2, 0]


def test_class_labels_that_differ_by_case_merge_unless_the_inputs_separate_them():
    group = np.arange(120) % 4
    labels = pl.Series("y", np.array([*GENOTYPES, "other"])[group])
    noise = pl.Series(np.random.default_rng(0).normal(size=120))
    assert Target.for_classification(labels, [noise], merge_spellings=True).classes == ("AABBCC", "other")
    assert (
        len(Target.for_classification(labels, [noise, noise / 4 + group], merge_spellings=True).classes) == 4
    )
    assert (
        len(Target.for_classification(labels.cast(pl.Categorical), [noise], merge_spellings=True).classes)
        == 4
    )


def test_streamed_table_has_same_categories_as_in_memory_table():
    rows = np.arange(60_000)
    frame = pl.DataFrame(
        {
            "genotype": np.array(GENOTYPES)[rows % 3],
            "user": [f"u{k // 6}" if k < 600 else f"rare{k // 4}" if k < 1000 else "guest" for k in rows],
            "y": rows % 3 + np.random.default_rng(0).normal(size=len(rows)),
        }
    )
    profile = DatasetProfile(frame.iter_slices(20_000), "y", memory=1, seed=0)
    assert len(profile.sample) < len(frame) / 2
    streamed = profile.fit_encoder(["genotype", "user"], ())
    assert streamed.cardinalities == [3, 101]
    assert streamed.columns == Encoder.fit(frame.drop("y"), (), target=frame["y"]).columns


@pytest.mark.parametrize(
    "change",
    [
        {"aliases": {"x": 9}},
        {"aliases": {"Admin": 1}},
        {"pooled_fraction": 0.5},
        {"match_similar": "no"},
        {"hashed": {"modulus": 0}},
        {"hashed": {"length": 10**9}},
        {"hashed": {"codes": [5]}},
    ],
)
def test_state_round_trips_and_is_validated(change):
    encoder = fit_encoder([f"id{k}" for k in range(30)] + ["admin", "Admin", "guest"] * 5, use=["c"])
    state = json.loads(json.dumps(encoder.get_state()))
    assert Encoder.from_state(state) == encoder
    (column,) = state["columns"]
    column |= change | {"hashed": column["hashed"] | change.get("hashed", {})}
    with pytest.raises(ValueError, match=r"state of .* is invalid"):
        Encoder.from_state(state)


@pytest.mark.parametrize(
    ("template", "common_count", "has_signal", "is_hashed"),
    [
        ("job {}", 200, True, True),
        ("job {}", 200, False, False),
        ("name {}", 0, True, False),
        ("{}@example.com", 200, True, False),
        ("ID-77{}", 200, True, False),
    ],
)
def test_rare_values_are_hashed_only_if_predictive_and_not_personal(
    template, common_count, has_signal, is_hashed
):
    rng, group = np.random.default_rng(0), np.arange(180) // 3
    texts = [template.format(k) for k in group] + ["clerk", "driver"] * (5 + common_count // 2)
    y = rng.normal(size=len(texts))
    y[:180] += 3 * has_signal * rng.normal(size=60)[group]
    encoder = Encoder.fit(pl.DataFrame({"c": texts}), (), lambda series: None, target=pl.Series(y))
    assert encoder.columns[0].categories == ("clerk", "driver")
    assert encoder.cardinalities == [62 if is_hashed else 2]


def test_batch_of_unseen_identifiers_has_the_codes_of_single_values():
    encoder = CategoricalEncoder("id", "text", ("AB123", "cd456", "1e3", "7.0", "2.5", ""))
    unseen = [f"{prefix}{number}" for prefix in ("", "xy") for number in range(2000, 2100)]
    for texts in (unseen, [*unseen, "ab123", "CD456", "1000", "7", "2", "NULL", " cd456", ""]):
        codes = encoder.convert_series(pl.Series(texts)).to_numpy()
        np.testing.assert_array_equal(codes, list(map(encoder.find_code, texts)))
    np.testing.assert_array_equal(codes[-9:-3], [np.nan, 0, 1, 2, 3, np.nan])
