import itertools

import numpy as np
import polars as pl
import pytest

from netlet.model_selection.components import join_components
from netlet.model_selection.grouping import encode_and_group

ORIGINAL_COUNT = 200


def get_labels(data, y, **options):
    return encode_and_group(pl.DataFrame(data), y, (), 0, **options).labels


def assert_groups_recovered(labels, originals, tolerance=0.05):
    """Assert that few originals are split among labels, and few are merged."""
    original_count = len(set(originals))
    assert len(set(zip(originals, labels, strict=True))) <= (1 + tolerance) * original_count
    assert len(set(labels)) >= (1 - tolerance) * original_count


def generate_duplicates(column_count=6, copy_count=4):
    rng = np.random.default_rng(0)
    originals = rng.permutation(np.repeat(np.arange(ORIGINAL_COUNT), copy_count))
    X = rng.normal(size=(ORIGINAL_COUNT, column_count))[originals]
    return rng, originals, X, rng.integers(2, size=ORIGINAL_COUNT)[originals]


@pytest.mark.parametrize("copy_count", [2, 10])
@pytest.mark.parametrize(
    ("column_count", "jitter"), [(2, 1e-6), (2, 1e-3), (5, 0.02), (200, 1e-6), (200, 0.02)]
)
def test_jittered_rows_are_grouped(column_count, jitter, copy_count):
    rng, originals, X, y = generate_duplicates(column_count, copy_count)
    X = (X + jitter * rng.normal(size=X.shape)) * rng.lognormal(0, 3, column_count)
    assert_groups_recovered(get_labels(X, y), originals)


def test_rows_with_jittered_targets_are_grouped():
    rng, originals, X, _ = generate_duplicates()
    y = rng.normal(size=ORIGINAL_COUNT)[originals] + 0.02 * rng.normal(size=len(X))
    assert_groups_recovered(get_labels(X, y), originals)


def test_rounded_copies_of_part_of_a_table_are_grouped():
    rng = np.random.default_rng(0)
    X, y, originals = rng.normal(size=(2000, 5)), rng.normal(size=2000), np.r_[:2000, :100]
    labels = get_labels(np.vstack([X, X[:100].round(2)]), y[originals])
    assert_groups_recovered(labels, originals, tolerance=0.002)


def test_near_duplicates_with_categories_and_missing_values_are_grouped():
    rng, originals, X, y = generate_duplicates(8)
    X[:, :3] += 1e-3 * rng.normal(size=(len(X), 3))
    X[rng.random(X.shape) < 0.03] = np.nan
    frame = pl.DataFrame(X).with_columns(shop=pl.Series(rng.choice([*"PQR"], ORIGINAL_COUNT)[originals]))
    assert_groups_recovered(get_labels(frame, y), originals)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.Datetime("ms")])
def test_rows_that_differ_only_in_a_row_number_or_timestamp_are_grouped(dtype):
    rng, originals, X, y = generate_duplicates()
    sequence = pl.Series(1_000_003 * rng.permutation(len(X))).cast(dtype)
    assert_groups_recovered(get_labels(pl.DataFrame(X).with_columns(c=sequence), y), originals)


def test_rows_that_differ_in_a_discrete_column_and_some_labels_are_grouped():
    rng, originals, X, y = generate_duplicates()
    frame = pl.DataFrame(X).with_columns(version=pl.Series(rng.integers(4, size=len(y))))
    assert_groups_recovered(get_labels(frame, y ^ (rng.random(len(y)) < 0.1)), originals)


def test_rows_that_differ_in_a_rare_category_are_not_duplicates():
    rng = np.random.default_rng(0)
    shops = rng.integers(40, size=2000)
    products = np.where(rng.random(2000) < 0.5, shops, 100 + np.arange(2000))
    frame = {"shop": shops.astype(str), "product": products.astype(str), "x": rng.integers(2, size=2000)}
    labels = get_labels(frame, shops % 2)
    assert labels is None or (np.bincount(labels)[labels][products >= 100] == 1).all()


@pytest.mark.parametrize("row_count", [60, 500, 5000])
def test_dense_or_discrete_data_has_no_near_duplicates(row_count):
    rng = np.random.default_rng(0)
    inputs = (rng.random(row_count), np.linspace(0, 1, row_count), rng.lognormal(0, 2, row_count))
    tables = [np.c_[x, x * x, np.sin(5 * x)] for x in inputs]
    tables += [inputs[0][:, None], rng.normal(size=(row_count, 2)), rng.integers(4, size=(row_count, 5)) / 3]
    tables.append(rng.normal(size=(row_count, 4)).cumsum(axis=0))
    tables.append(np.array(list(itertools.product(range(row_count // 10), range(5))) * 2) / 7)
    for X in tables:
        assert get_labels(X, np.tanh(X[:, 0]) + 0.01 * rng.normal(size=row_count)) is None


def test_crossed_identifiers_are_excluded_without_chaining_into_one_group():
    rng, originals, _, y = generate_duplicates()
    frame = pl.DataFrame(
        {"doctor_id": rng.permutation(originals), "patient_id": originals, "x": rng.normal(size=len(y))}
    )
    grouping = encode_and_group(frame, y, (), 0)
    assert list(grouping.encoder.column_types) == ["x"]
    assert_groups_recovered(grouping.labels, originals, tolerance=0)


def test_rows_without_an_identifier_are_separate_groups():
    rng, originals, _, y = generate_duplicates()
    values = [None if code < 50 else f"P{code}" for code in originals]
    labels = get_labels({"patient": values, "x": rng.normal(size=len(y))}, y)
    assert np.bincount(labels)[labels].tolist() == [1 if value is None else 4 for value in values]


def test_identifiers_are_merged_with_given_groups():
    rng, originals, _, y = generate_duplicates()
    groups = 2 * originals + rng.integers(2, size=len(y))
    data = {"patient": originals, "x": rng.normal(size=len(y))}
    labels = get_labels(data, y, groups=np.unique(groups, return_inverse=True)[1])
    assert_groups_recovered(labels, originals, tolerance=0)


def test_identifiers_change_a_split_by_time_only_if_they_span_it():
    rng, originals, _, y = generate_duplicates()
    data = {"patient": originals, "x": rng.normal(size=len(y))}
    assert get_labels(data, y, times=originals.astype(float)) is None
    assert_groups_recovered(get_labels(data, y, times=rng.random(len(y))), originals, tolerance=0)


def test_components_are_rooted_at_their_lowest_row():
    roots = join_components(np.arange(7), np.array([6, 5, 4, 1]), np.array([5, 4, 2, 3]))
    assert roots.tolist() == [0, 1, 2, 1, 2, 2, 2]
