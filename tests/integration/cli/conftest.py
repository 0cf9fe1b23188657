import pytest

from netlet.cli import main


@pytest.fixture
def netlet(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in `tmp_path`, checks its exit status, and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, expected_status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main(command.split())
        output = capsys.readouterr()
        assert exit_info.value.code == expected_status, output.err
        return output

    return run_command
