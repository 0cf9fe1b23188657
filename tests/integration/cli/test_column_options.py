"""Options that accept a single column name."""

import pytest

from netlet.cli.main import command_group

SINGLE_COLUMN_OPTIONS = [
    (name, parameter.opts[0])
    for name, command in command_group.commands.items()
    for parameter in command.params
    if parameter.name in ("target", "group", "time")
]


@pytest.mark.parametrize(("command", "flag"), SINGLE_COLUMN_OPTIONS)
def test_repeated_single_column_option_is_rejected(netlet, command, flag):
    error = netlet(f"{command} {flag} a {flag} b", 2).err
    assert f"{flag} takes one column, but was repeated: 'a', 'b'" in error


def test_target_repeated_with_same_value_is_rejected(netlet):
    assert "--target takes one column" in netlet("train t.csv --target a --target a --out m", 2).err


def test_group_repeated_with_same_value_is_accepted(netlet):
    assert "t.csv" in netlet("train t.csv --target a --group g --group g --out m", 2).err
