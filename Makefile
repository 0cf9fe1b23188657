# Each target installs what it needs into .venv, and again when pyproject.toml changes.
BIN := .venv/bin
# The version in .python-version, or else any that is new enough. The second directory is for pyenv, which in this
# one offers only the version in .python-version.
PYTHON ?= $(shell for name in python$$(cat .python-version) python3 python3.15 python; do for directory in . /; do \
	(cd $$directory && $$name -c 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)') \
	2>/dev/null && exit; done; done)

.PHONY: demo test lint installs aarch64 benchmark

demo: .venv/has-netlet
	$(BIN)/netlet demo

test: .venv/has-extra-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/has-extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

installs: .venv/has-extra-dev
	$(BIN)/python .ci/installs.py $(ARGS)

aarch64: .venv/has-netlet
	$(BIN)/python .ci/aarch64.py

benchmark: .venv/has-extra-benchmark
	$(BIN)/python -m benchmarks $(or $(ARGS),training)

.venv/pyvenv.cfg: .python-version
	"$(or $(PYTHON),$(error netlet needs Python 3.14 or later. Install it, or run: make PYTHON=/path/to/python))" -m venv --clear .venv

.venv/has-netlet: .venv/pyvenv.cfg pyproject.toml
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/has-extra-%: .venv/pyvenv.cfg pyproject.toml
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@ .venv/has-netlet
