import inspect
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import netlet
from netlet import InputError
from netlet.data.reading import ReadOptions
from netlet.models.table.config import TableConfig
from netlet.utils import constraints
from netlet.utils.config_fields import declare_parameter, get_declaration, get_parameters, validate_parameters

ESTIMATOR_CLASSES = [cls for name in netlet.__all__ if hasattr(cls := getattr(netlet, name), "get_params")]
X = np.tile(np.eye(2), (5, 1))


@pytest.mark.parametrize("cls", [*ESTIMATOR_CLASSES, TableConfig, ReadOptions], ids=lambda cls: cls.__name__)
def test_every_constructor_parameter_is_declared_with_its_default(cls):
    expected = [(name, parameter.default) for name, parameter in inspect.signature(cls).parameters.items()]
    assert [(parameter.name, parameter.default) for parameter in get_parameters(cls)] == expected


@pytest.mark.parametrize("cls", ESTIMATOR_CLASSES, ids=lambda cls: cls.__name__)
def test_default_satisfies_constraint_and_help_has_description(cls):
    docstring = " ".join(cls.__doc__.split())
    for parameter in get_parameters(cls):
        constraint, description, _ = get_declaration(parameter)
        assert constraint is None or constraint.accepts(parameter.default)
        assert f"default={parameter.default!r} {description}" in docstring


@pytest.mark.parametrize("cls", ESTIMATOR_CLASSES, ids=lambda cls: cls.__name__)
def test_fit_rejects_invalid_value_and_names_parameter_expectation_and_value(cls):
    for parameter in get_parameters(cls):
        if constraint := get_declaration(parameter).constraint:
            with pytest.raises(InputError) as caught:
                cls(**{parameter.name: 1j}).fit(X, X[:, 0])
            assert str(caught.value) == f"{parameter.name} must be {constraint.expected}, got 1j"
            assert isinstance(caught.value, TypeError)


@pytest.mark.parametrize(
    ("constraint", "valid_values", "invalid_values"),
    [
        (constraints.POSITIVE_INTEGER, [1, np.int8(3)], [0, True, 2.0, "1", None]),
        (constraints.NON_NEGATIVE_NUMBER, [0, 0.5, np.float32(2)], [-1e-9, np.nan, np.inf, 10**400, "1"]),
        (constraints.FRACTION, [0, 0.99], [1, -0.1]),
        (constraints.POSITIVE_FRACTION, [0.5], [0, 1]),
        (constraints.UNIT_INTERVAL, [0, 1], [1.01, np.array([0.5, 0.5])]),
        (constraints.BOOLEAN, [True, np.False_], [1, "yes", None]),
        (constraints.THREAD_COUNT, [None, -1, 2], [0, 1.5]),
        (constraints.CLASS_WEIGHT, [None, "balanced", {"a": 2}], ["auto", [1, 2]]),
        (constraints.require_layer_sizes(1), [3, [3], range(1, 3), np.array([2, 2])], [(), 0, [2.5], "12"]),
        (constraints.require_random_state(9), [9, None, np.random.default_rng(0)], [10, -1, 0.5]),
    ],
)
def test_constraint_accepts_only_valid_values(constraint, valid_values, invalid_values):
    assert all(map(constraint.accepts, valid_values))
    assert not any(map(constraint.accepts, invalid_values))


def test_validation_skips_default_values():
    checked_values = []
    recording_constraint = constraints.Constraint("anything", lambda value: not checked_values.append(value))

    @dataclass
    class Config:
        rate: float = declare_parameter(0.5, recording_constraint, "Learning rate.")
        size: int = declare_parameter(1, recording_constraint, "Batch size.")

    validate_parameters(Config(size=7))
    assert checked_values == [7]


def test_error_message_truncates_large_value_to_one_line():
    with pytest.raises(InputError, match=r"^n_networks must be [^\n]{,200}$"):
        TableConfig(n_networks=np.ones((99, 99)))


def test_constraints_are_checked_without_importing_numpy():
    script = (
        "import sys, netlet.cli.field_options; from netlet.utils import constraints;"
        "assert not (constraints.BOOLEAN | constraints.require_random_state()).accepts('x');"
        "assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
