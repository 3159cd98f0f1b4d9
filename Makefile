PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Benchmarks read reviews/, human/ and the rest from here: see docs/performance.md.
DATA ?= ../shared/data
CODE := $(shell find core trainer -name '*.py')

.PHONY: demo keyboard test check format proto constraints bench

demo: $(VENV)/.demo $(VENV)/.kernels
	$(BIN)/phrasebar demo

keyboard: $(VENV)/.demo $(VENV)/.kernels
	$(BIN)/phrasebar demo --keyboard

test: check $(VENV)/.browser $(VENV)/.kernels
	$(BIN)/pytest

check: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(VENV)/.dev $(VENV)/.kernels
	$(BIN)/python -m benchmarks.speed $(DATA)

proto: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc -Iproto \
		--python_out=proto --mypy_out=quiet:proto proto/phrasebar/v1/*.proto
	PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc -Iproto \
		--grpc_python_out=proto --mypy_grpc_out=quiet:proto proto/phrasebar/v1/suggestion.proto

constraints: $(VENV)/.dev
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate pyproject.toml -o constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[$*]'
	touch $@

# The browser tests are skipped, with a reason, if there is no Chromium and none can be fetched.
$(VENV)/.browser: | $(VENV)/.dev
	command -v chromium || command -v google-chrome || $(BIN)/playwright install chromium || true
	touch $@

# numba does not notice when a kernel that another file calls has changed.
$(VENV)/.kernels: $(CODE) | $(BIN)/pip
	find core trainer -name '*.nb[ic]' -delete
	touch $@
