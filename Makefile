PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
WINDOWS := .venv-windows
JOBS ?= 2
PYTEST := $(BIN)/python -m pytest --numprocesses $(JOBS) --dist worksteal

.PHONY: setup demo quick test test-gpu test-windows bench lint

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[hf,dev]'
	touch $@

demo: $(READY)
	$(BIN)/specdec run recipes/demo.toml --yes

# The tests that need no network and no compiler.
quick: $(READY)
	$(PYTEST) -m 'not network and not engine'

test: $(READY)
	$(BIN)/specdec engine install
	$(PYTEST)

test-gpu: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[exl3]'
	$(BIN)/python -m pytest tests/engines/exllama/test_on_gpu.py

$(WINDOWS)/.installed: $(READY) tests/windows/prepare.py
	$(BIN)/python -m tests.windows.prepare $(WINDOWS)
	touch $@

# Windows' own Python, under Wine. It needs wine and micromamba.
test-windows: $(WINDOWS)/.installed
	$(BIN)/specdec engine install
	SPECDEC_TEST_WINDOWS=$(WINDOWS) $(BIN)/python -m pytest tests/windows

bench: $(READY)
	$(BIN)/python -m benchmarks

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict specdec
	$(BIN)/mypy --strict specdec --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --strict specdec --platform darwin --cache-dir .mypy_cache/darwin
