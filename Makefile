PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

FRAMEWORKS := $(patsubst tests/frameworks/%/requirements.txt,%,$(wildcard tests/frameworks/*/requirements.txt))

.PHONY: bench demo test test-frameworks test-real lint format

demo: $(VENV)/installed ## Open the UI on the sample traces
	$(BIN)/reflectrace demo

test: $(VENV)/installed-dev $(VENV)/oldest-openai $(VENV)/langgraph $(VENV)/chdb ## Needs no key, model or network beyond the first install
	@# With bytecode, or each of the many subprocesses would compile the source anew.
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n auto --dist worksteal

test-frameworks: $(VENV)/installed-dev $(FRAMEWORKS:%=$(VENV)/frameworks/%/installed) ## Each framework in an environment of its own
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n auto tests/frameworks

test-real: $(VENV)/installed-dev $(VENV)/jaeger2/jaeger ## Jaeger and Phoenix, and their UIs in Chromium: see tests/real/conftest.py
	$(INSTALL) -e '.[browser]'
	$(BIN)/python -m pytest -q -rs tests/real

bench: $(VENV)/installed ## About 45 minutes; the peers are installed the first time. See docs/performance.md
	$(BIN)/python benchmarks/suite

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("reflectrace needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) -e .
	@touch $@

$(VENV)/installed-dev: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) -e '.[dev]'
	@touch $@

# The first openai with today's client, apart from the rest. A test runs an agent with it.
$(VENV)/oldest-openai: | $(VENV)/installed-dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --target $@ \
		openai==1.0.0 httpx==0.27.2 httpcore==1.0.9 certifi==2025.8.3 distro==1.9.0 tqdm==4.67.1

# An instrumented LangGraph agent, which a test points at `reflectrace serve`.
$(VENV)/langgraph: tests/importers/langgraph_agent/requirements.txt | $(VENV)/installed-dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $@ -r $<
	@touch $@

# The requirements pin every package, reflectrace's own dependencies included.
$(VENV)/frameworks/%/installed: tests/frameworks/%/requirements.txt | $(VENV)/installed-dev
	$(BIN)/python -m venv --clear --without-pip $(@D)
	$(BIN)/python -m pip --python $(@D) install --quiet --disable-pip-version-check -r $< -e .
	@touch $@

# Jaeger 2 is released under the tags of Jaeger 1. It takes minutes to build. Without Go, its tests are skipped.
$(VENV)/jaeger2/jaeger: | $(VENV)/pyvenv.cfg
	mkdir -p $(@D)
	-cd $(@D) && { test -f go.mod || go mod init jaeger2; } \
		&& go get -tool github.com/jaegertracing/jaeger/cmd/jaeger@v1.75.0 \
		&& go build -o jaeger github.com/jaegertracing/jaeger/cmd/jaeger

# ClickHouse's engine, without the pandas and pyarrow that it asks for. Where it has no build, its tests are skipped.
$(VENV)/chdb: constraints.txt | $(VENV)/installed-dev
	-$(INSTALL) --no-deps --only-binary :all: chdb-core
	@touch $@
