PYTHON ?= python3
BIN := .venv/bin
PROTOS := $(wildcard proto/kinscore_wire/v1/*.proto)
STUBS_OUT ?= proto
BUILD_FILES := pyproject.toml setup.py $(wildcard core/kinscore/smpc/*.c core/kinscore/transport/native/*.[ch])

.PHONY: demo test lint stubs check-stubs check-install check-lower-bounds check-old-sqlite check-containers benchmarks fuzz

demo: .venv/.base
	$(BIN)/kinscore demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy deploy/simulate.py
	$(BIN)/lint-imports

stubs: .venv/.dev
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -I proto \
		--python_out=$(STUBS_OUT) --grpc_python_out=$(STUBS_OUT) \
		--mypy_out=quiet:$(STUBS_OUT) --mypy_grpc_out=quiet:$(STUBS_OUT) $(PROTOS)

check-stubs: .venv/.dev
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(MAKE) -s stubs STUBS_OUT="$$fresh" && \
		diff -r -x __pycache__ -x __init__.py -x '*.proto' "$$fresh/kinscore_wire/v1" proto/kinscore_wire/v1 && \
		echo "The stubs match the protos."

check-old-sqlite: .venv/.dev
	bash .ci/check-old-sqlite

check-lower-bounds: .venv/.dev
	bash .ci/check-lower-bounds

check-install: .venv/.dev
	bash .ci/check-install

check-containers: .venv/.dev
	bash .ci/check-containers

benchmarks: .venv/.dev
	$(BIN)/python -m benchmarks

fuzz: .venv/.dev
	$(BIN)/pip install -q atheris
	$(BIN)/python -m tests.fuzzing

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("kinscore needs Python 3.11 or newer: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/.base: $(BUILD_FILES) | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.dev: $(BUILD_FILES) | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	@touch .venv/.base $@
