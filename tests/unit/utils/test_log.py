import pytest

from netlet.data.reading import Pieces
from netlet.errors import DataShiftWarning
from netlet.utils.log import forward_messages, log_message, suppress_messages


def test_default_handler_logs_messages_and_warns_of_shifted_input(caplog):
    log_message("logged")
    with suppress_messages():
        log_message("suppressed")
    with pytest.warns(DataShiftWarning, match="shifted"):
        log_message("shifted", DataShiftWarning)
    assert caplog.messages == ["logged"]


def test_pieces_callback_does_not_receive_the_messages_of_the_consumer(tmp_path):
    path = tmp_path / "no_header.csv"
    path.write_text("".join(f"{row},{row}.5\n" for row in range(5000)))
    reader_messages, consumer_messages = [], []
    with forward_messages(consumer_messages.append):
        for _ in Pieces(path, 50_000, notify=reader_messages.append):
            log_message("chunk")
    assert len(reader_messages) == 1
    assert len(consumer_messages) > 1
    assert set(consumer_messages) == {"chunk"}
