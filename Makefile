PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
JOBS ?= 2
PYTEST := $(BIN)/python -m pytest --numprocesses $(JOBS) --dist worksteal

.PHONY: setup demo quick test test-gpu bench lint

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

bench: $(READY)
	$(BIN)/python -m benchmarks

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict specdec
	$(BIN)/mypy --strict specdec --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --strict specdec --platform darwin --cache-dir .mypy_cache/darwin
