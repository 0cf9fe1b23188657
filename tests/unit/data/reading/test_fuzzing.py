"""A short run of `tests/support/fuzz_reader.py`."""

import fuzz_reader


def test_reader_returns_table_or_input_error_for_fuzzed_files(tmp_path):
    results = list(fuzz_reader.run_cases(first_seed=0, seconds=2, output_directory=tmp_path, max_cases=40))
    assert set(results) == {None}


def test_fuzzer_reports_failure_and_saves_its_input(tmp_path, monkeypatch):
    monkeypatch.setattr(fuzz_reader, "read_case", lambda *arguments: 1 / 0)
    assert "ZeroDivisionError" in fuzz_reader.run_case(7, tmp_path)
    assert (tmp_path / "7.input").exists()
