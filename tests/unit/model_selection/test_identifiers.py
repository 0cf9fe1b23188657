import numpy as np
import polars as pl
import pytest

from netlet.data.encoding.column_filter import get_exclusion_reason
from netlet.model_selection.identifiers import find_repeated_identifiers

ENTITY_COUNT = 300


def generate_entities(rng, sizes):
    return rng.permutation(np.repeat(np.arange(ENTITY_COUNT), sizes))


def detect(name, values, y, use=(), sampling_fraction=1.0):
    frame = pl.DataFrame({name: values, "x": np.random.default_rng(1).normal(size=len(y))})
    return find_repeated_identifiers(frame, y, use, sampling_fraction)


@pytest.mark.parametrize("max_size", [2, 6, 20])
@pytest.mark.parametrize(
    ("name", "formatter"),
    [
        ("patient_id", int),
        ("Customer", float),
        ("mrn", lambda code: 10**17 + 7919 * code),
        ("orderID", "o{}".format),
        ("Subject No.", "S{}".format),
        ("contact", "user{}@example.com".format),
    ],
)
def test_named_or_formatted_identifier_is_detected_whatever_the_target(name, formatter, max_size):
    rng = np.random.default_rng(0)
    entities = generate_entities(rng, rng.integers(2, max_size + 1, ENTITY_COUNT))
    values, y = [formatter(code) for code in entities.tolist()], rng.normal(size=len(entities))
    assert detect(name, values, y) == (name,)
    assert detect(name, values, y, use=[name.upper()]) == ()


@pytest.mark.parametrize("formatter", [int, "K{}".format, lambda code: code * 7919 % 900_001])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_unnamed_identifier_is_detected_by_a_constant_target(formatter, task):
    rng = np.random.default_rng(0)
    entities = generate_entities(rng, rng.integers(2, 21, ENTITY_COUNT))
    y = rng.integers(2, size=ENTITY_COUNT)[entities]
    if task == "regression":
        y = rng.normal(size=ENTITY_COUNT)[entities] + 0.1 * rng.normal(size=len(y))
    assert detect("c", [formatter(code) for code in entities.tolist()], y) == ("c",)


@pytest.mark.parametrize(("min_size", "max_size"), [(4, 4), (1, 8), (2, 12)])
def test_unnamed_code_is_detected_by_a_correlated_target(min_size, max_size):
    rng = np.random.default_rng(0)
    entities = generate_entities(rng, rng.integers(min_size, max_size + 1, ENTITY_COUNT))
    y = rng.normal(size=ENTITY_COUNT)[entities] + rng.normal(size=len(entities))
    assert detect("c", [f"K{code}" for code in entities], y) == ("c",)


@pytest.mark.parametrize("placeholder", [None, -1])
def test_missing_values_do_not_hide_an_identifier(placeholder):
    rng = np.random.default_rng(0)
    values = [placeholder if code % 3 == 0 else code for code in generate_entities(rng, 4).tolist()]
    assert detect("visit_id", values, rng.normal(size=len(values))) == ("visit_id",)


def test_person_with_many_rows_is_an_identifier_only_if_the_target_is_constant():
    rng = np.random.default_rng(0)
    entities = generate_entities(rng, 50)
    y = rng.normal(size=ENTITY_COUNT)[entities]
    assert detect("patient", entities, y) == ("patient",)
    assert detect("patient", entities, y + rng.normal(size=len(y))) == ()


def test_counts_in_a_sample_are_scaled_to_the_table():
    rng = np.random.default_rng(0)
    entities = generate_entities(rng, 100)[:1500]
    assert detect("store_id", entities, rng.normal(size=1500), sampling_fraction=0.05) == ()


def test_high_cardinality_features_are_not_identifiers():
    rng = np.random.default_rng(0)
    codes, effects, noise = rng.integers(400, size=2000), rng.normal(size=2000), rng.normal(size=2000)
    texts = [f"K{code}" for code in codes]
    assert detect("postcode", texts, effects[codes] + 0.1 * noise) == ()
    assert detect("product", texts, effects[codes] + noise) == ()
    assert detect("price", codes, np.sqrt(codes) + 0.1 * noise) == ()
    assert detect("heat_index", codes, noise) == ()
    assert detect("patient_weight", codes, noise) == ()
    long_tail = (2000 * rng.random(2000) ** 3).astype(int)
    assert detect("MGR_ID", long_tail, effects[long_tail] + 2 * noise) == ()


def test_integer_feature_of_duplicated_rows_is_not_an_identifier():
    rng = np.random.default_rng(0)
    rows = generate_entities(rng, 3)
    frame = pl.DataFrame({"price": rng.permutation(10**4)[:300], "x": rng.normal(size=300)})[rows]
    assert find_repeated_identifiers(frame, rng.normal(size=300)[rows], ()) == ()


def test_unparsed_dates_are_not_identifiers():
    rng = np.random.default_rng(0)
    dates = pl.Series("c", [f"{1950 + code // 50}-w{1 + code % 50:02}" for code in range(ENTITY_COUNT)])
    entities = generate_entities(rng, 4)
    assert "looks like dates" in get_exclusion_reason(dates)
    assert detect("c", dates[entities], rng.normal(size=ENTITY_COUNT)[entities]) == ()
