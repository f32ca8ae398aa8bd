PYTHON ?= python3
# Public data for the benchmarks: mesh/desc2024.xml.gz and medline/topics/*.jsonl.gz.
DATA ?= ../shared/data
BIN := .venv/bin

.PHONY: demo test lint bench stack

demo: .venv/.demo
	$(BIN)/streamer demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python benchmarks/bench.py $(DATA) $(ARGS)

stack: .venv/.services
	$(BIN)/streamer serve stack

# One stamp for each extra that has been installed.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
