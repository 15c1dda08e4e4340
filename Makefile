PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py CMakeLists.txt $(shell find csrc -type f)

# pip finds no DGL for Python 3.13 or later, but the wheel for 3.11 runs there.
DGL := --no-deps --python-version 3.11 --target $$(echo .venv/lib/python3*/site-packages) dgl==1.1.3

.PHONY: demo test lint sanitize lanes

.venv/installed: $(SOURCES)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e ".[test,lint]"
	test -d .venv/lib/python3*/site-packages/dgl || $(BIN)/pip install --quiet $(DGL)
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
	DHGEEP_CUDA=0 DHGEEP_ISA=baseline DHGEEP_SANITIZE=1 $(BIN)/pip install --quiet --no-deps --upgrade --target build/sanitized build/sdist/*
	PYTHONPATH=build/sanitized ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(BIN)/pytest --capture=sys tests/ops -k "not forked"

# A build that runs the GPU's warps on the host, lane by lane.
lanes: .venv/installed
	DHGEEP_ISA=baseline DHGEEP_LANES=1 $(BIN)/pip install --quiet --no-deps --upgrade --target build/lanes .
	PYTHONPATH=build/lanes $(BIN)/pytest tests/ops
