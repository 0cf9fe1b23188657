import pytest

from netlet.data.reading import read_table


@pytest.fixture
def logged_messages():
    """Return the list that collects the messages of `read_content`."""
    return []


@pytest.fixture
def read_content(tmp_path, logged_messages):
    """Return a function that writes text or bytes to a file and passes it to `read_table`."""

    def write_and_read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, notify=logged_messages.append, **options)

    return write_and_read
