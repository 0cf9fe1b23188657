import numpy as np
import pytest

from netlet import InputError
from netlet.utils.random import derive_seed


@pytest.mark.parametrize("bit_count", [31, 32, 63])
def test_derive_seed_returns_integer_seed_unchanged(bit_count):
    assert derive_seed(np.uint32(2**32 - 1), bit_count) == 2**32 - 1


def test_derive_seed_draws_short_seed_as_randint_does():
    assert derive_seed(np.random.RandomState(5), 32) == np.random.RandomState(5).randint(2**32, dtype="u4")
    assert derive_seed(np.random.RandomState(5), 31) == np.random.RandomState(5).randint(2**31 - 1)


@pytest.mark.parametrize("create_generator", [np.random.RandomState, np.random.default_rng])
def test_derive_seed_advances_given_generator(create_generator):
    generator = create_generator(1)
    assert derive_seed(create_generator(1)) == derive_seed(generator) != derive_seed(generator)


def test_derive_seed_of_none_does_not_use_global_generator():
    global_generator = np.random.get_bit_generator()
    state_before = str(global_generator.state)
    assert derive_seed(None) != derive_seed(None)
    assert str(global_generator.state) == state_before


@pytest.mark.parametrize("random_state", [-1, 1.5, "1", True])
def test_derive_seed_rejects_invalid_random_state(random_state):
    with pytest.raises(InputError, match="random_state must be an integer >= 0"):
        derive_seed(random_state)
