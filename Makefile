PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-slow lint docs

setup: .venv/.dev

demo: .venv/.base
	@echo "To stay quick, the demo trains no reward heads: no content reward, and structure by a rule."
	$(BIN)/socialjax train --config=social_r1:demo --workdir=runs/demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder -m "not slow"

test-slow: .venv/.dev
	$(BIN)/pytest --numprocesses=2 --dist=loadfile -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --editable '.[tpu]' >.venv/tpu.log 2>&1 || \
		echo "The TPU compiler is not to be had here (see .venv/tpu.log), so plan estimates memory by formula."
	touch $@ .venv/.base
