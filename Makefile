PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py CMakeLists.txt $(shell find csrc -type f)

.PHONY: demo test lint

.venv/installed: $(SOURCES)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e ".[test,lint]"
	touch $@

demo: .venv/installed
	$(BIN)/dhgeep train demo --target 'writes/^writes' --out build/demo --overwrite
	$(BIN)/dhgeep predict build/demo --target 'writes/^writes' --sources data/authors.txt --top 3

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(filter csrc/%,$(SOURCES))
