# DGL has no wheel for later versions.
SUPPORTED := import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 13))
PYTHON ?= $(shell for p in python3 python3.12 python3.11 python3.10; do $$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
SOURCES := pyproject.toml setup.py CMakeLists.txt $(shell find csrc -type f)

.PHONY: demo test lint sanitize

.venv/installed: $(SOURCES)
	test -x $(BIN)/python || $(or $(PYTHON),$(error dhgeep needs Python 3.10 to 3.12: install one, or name it with PYTHON=)) -m venv .venv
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

# A second build, from the sdist so that a file missing there is noticed. Python itself needs the runtimes preloaded.
sanitize: .venv/installed
	rm -rf build/sdist && $(BIN)/python -m build --sdist --outdir build/sdist > /dev/null
	DHGEEP_CUDA=0 DHGEEP_SANITIZE=1 $(BIN)/pip install --quiet --no-deps --upgrade --target build/sanitized build/sdist/*
	PYTHONPATH=build/sanitized ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(BIN)/pytest --capture=sys tests/ops -k "not forked"
