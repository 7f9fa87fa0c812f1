PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: setup demo test test-gpu bench lint

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[hf,dev]'
	touch $@

demo: $(READY)
	$(BIN)/specdec run recipes/demo.toml --yes

test: $(READY)
	$(BIN)/specdec engine install
	$(BIN)/python -m pytest

test-gpu: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[exl3]'
	$(BIN)/python -m pytest tests/engines/exllama/test_on_gpu.py

bench: $(READY)
	$(BIN)/python -m benchmarks

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict specdec
