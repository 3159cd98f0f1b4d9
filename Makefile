PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
# Benchmarks read reviews/, human/ and the rest from here: see docs/performance.md.
DATA ?= ../shared/data

.PHONY: demo keyboard test test-lowest check check-js format proto constraints bench

demo: $(VENV)/.run
	$(BIN)/phrasebar demo

keyboard: $(VENV)/.run
	$(BIN)/phrasebar demo --keyboard

# Three processes, even on two cores: many tests spend their time waiting on a server.
test: check $(VENV)/.browser
	$(BIN)/python -m tests.preloaded  # compiles the kernels once, and not in each process
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# The tests that lean hardest on dependencies, with the oldest ones that pyproject.toml allows.
test-lowest: $(VENV)/.dev
	$(PYTHON) -m venv --clear build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct -e .
	$(BIN)/uv pip install --quiet --python build/lowest pytest hypothesis psutil playwright
	build/lowest/bin/python -m pytest tests/cli/test_commands.py tests/stored tests/store \
		tests/server/test_writer_tokens.py tests/trainer/logs \
		tests/gateway/test_gateway.py -k "not javascript"

check: $(VENV)/.dev $(if $(shell command -v npm),check-js)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-js: client/node_modules
	npm run --silent --prefix client check

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.speed $(DATA)

proto: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc -Iproto \
		--python_out=proto --mypy_out=quiet:proto proto/phrasebar/v1/*.proto
	PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc -Iproto \
		--grpc_python_out=proto --mypy_grpc_out=quiet:proto proto/phrasebar/v1/suggestion.proto

constraints: $(VENV)/.dev
	$(BIN)/uv pip compile --quiet --upgrade --universal --all-extras \
		--no-header --no-annotate pyproject.toml -o constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.dev: EXTRAS := [dev]
$(VENV)/.run $(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.$(EXTRAS)'
	touch $@

client/node_modules: client/package.json
	npm install --silent --prefix client
	touch $@

# The browser tests are skipped, with a reason, if there is no Chromium and none can be fetched.
$(VENV)/.browser: | $(VENV)/.dev
	command -v chromium || command -v google-chrome || $(BIN)/playwright install chromium || true
	touch $@
