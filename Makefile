PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint

setup: .venv/.dev

demo: .venv/.base
	$(BIN)/socialjax train --config=social_r1:cpu --workdir=runs/demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.base
