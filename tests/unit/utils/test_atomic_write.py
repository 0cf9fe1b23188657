import errno
import os

import pytest

from netlet.errors import InputError
from netlet.utils.atomic_write import check_writable, write_atomically


@pytest.fixture
def existing_path(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    return path


def test_write_atomically_replaces_file_only_when_block_ends(existing_path):
    with write_atomically(existing_path) as temporary_path:
        temporary_path.write_text("new")
        assert (existing_path.read_text(), temporary_path.suffix) == ("old", ".csv")
    assert existing_path.read_text() == "new"
    assert os.listdir(existing_path.parent) == [existing_path.name]


@pytest.mark.parametrize(
    ("error", "expected_error"),
    [(OSError(errno.ENOSPC, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_write_atomically_keeps_old_file_on_error(existing_path, error, expected_error):
    with pytest.raises(expected_error), write_atomically(existing_path) as temporary_path:  # noqa: PT012
        temporary_path.write_text("ne")
        raise error
    assert existing_path.read_text() == "old"
    assert os.listdir(existing_path.parent) == [existing_path.name]


def test_write_atomically_follows_symbolic_link(existing_path):
    link = existing_path.with_name("link.csv")
    link.symlink_to(existing_path)
    with write_atomically(link) as temporary_path:
        temporary_path.write_text("new")
    assert link.is_symlink()
    assert existing_path.read_text() == "new"


def test_check_writable_creates_and_changes_no_file(existing_path):
    check_writable(existing_path)
    check_writable(existing_path.with_name("new.csv"))
    assert existing_path.read_text() == "old"
    assert os.listdir(existing_path.parent) == [existing_path.name]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("", "directory"),
        ("absent/a", "No such file"),
        ("out.csv/a", "Not a directory"),
        ("a" * 300, "too long"),
    ],
    ids=["directory", "no parent", "parent is a file", "long name"],
)
def test_check_writable_rejects_invalid_path_with_reason(existing_path, name, reason):
    with pytest.raises(InputError, match=f"cannot write .*{reason}"):
        check_writable(existing_path.parent / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires os.mkfifo")
def test_check_writable_rejects_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a file"):
        check_writable(tmp_path / "pipe")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX modes")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o666])
def test_replaced_file_keeps_mode_and_gets_new_modification_time(existing_path, mode):
    existing_path.chmod(mode)
    os.utime(existing_path, (0, 0))
    with write_atomically(existing_path) as temporary_path:
        temporary_path.write_text("new")
    assert (existing_path.stat().st_mode & 0o777, existing_path.read_text()) == (mode, "new")
    assert existing_path.stat().st_mtime > 10**9


@pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0, reason="only root can choose any owner")
def test_replaced_file_keeps_owner_and_group(existing_path):
    os.chown(existing_path, 1234, 5678)
    with write_atomically(existing_path) as temporary_path:
        temporary_path.write_text("new")
    assert (existing_path.stat().st_uid, existing_path.stat().st_gid) == (1234, 5678)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX modes")
def test_group_permissions_are_dropped_if_group_cannot_be_kept(existing_path, monkeypatch):
    def deny_chown(*arguments):
        raise PermissionError

    existing_path.chmod(0o660)
    monkeypatch.setattr(os, "chown", deny_chown)
    with write_atomically(existing_path) as temporary_path:
        temporary_path.write_text("new")
    assert existing_path.stat().st_mode & 0o777 == 0o600
