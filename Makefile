PYTHON ?= python3
BIN := .venv/bin
TOOLS := .tools
NODE_IS_NEW := node -e 'process.exit(+(parseInt(process.versions.node) < 22))' 2>/dev/null
# The tests spend much of their time waiting for other processes, so each core takes two.
PYTEST := -m pytest -q -n $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN)))) --dist worksteal
OFFLINE := sh tests/interop/offline.sh
OWN_TESTS := --ignore=tests/interop --ignore=tests/release
export PATH := $(CURDIR)/$(TOOLS)/node/bin:$(PATH)

.PHONY: demo test lint interop release-check versions bench picture

demo: .venv/demo.stamp
	@$(BIN)/mcp-oauth demo

test: .venv/test.stamp
	$(BIN)/python $(PYTEST) $(OWN_TESTS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Hermes Agent, oidc-provider, the conformance suite, server-everything, other proxies and the SDKs.
interop: .venv/dev.stamp $(TOOLS)/hermes.stamp $(TOOLS)/mcp-proxy.stamp $(TOOLS)/npm.stamp
	$(OFFLINE) $(BIN)/python $(PYTEST) tests/interop

# A wheel, an sdist and a git URL, each installed into a clean environment.
release-check: .venv/dev.stamp
	$(BIN)/python $(PYTEST) tests/release

# The tests again on Python 3.13, and with the lowest versions that pyproject.toml allows.
versions: .venv/dev.stamp
	python3.13 -V >/dev/null 2>&1 || test -d $(TOOLS)/python || \
		micromamba create -qy -p $(TOOLS)/python -c conda-forge python=3.13
	$(BIN)/uv venv -q --clear $(TOOLS)/newest \
		-p "$$(test -d $(TOOLS)/python && echo $(TOOLS)/python/bin/python || echo python3.13)"
	$(BIN)/uv pip install -q --compile-bytecode -p $(TOOLS)/newest '.[test]'
	$(TOOLS)/newest/bin/python $(PYTEST) $(OWN_TESTS)
	$(BIN)/uv venv -q --clear $(TOOLS)/lowest -p $(BIN)/python
	$(BIN)/uv pip install -q --compile-bytecode -p $(TOOLS)/lowest --resolution lowest-direct \
		-r pyproject.toml --extra test .
	$(TOOLS)/lowest/bin/python $(PYTEST) $(OWN_TESTS)

bench: .venv/dev.stamp $(TOOLS)/hermes.stamp $(TOOLS)/npm.stamp
	$(BIN)/python -m compileall -q mcp_oauth_tools
	$(OFFLINE) $(BIN)/python -m benchmarks.run

picture: .venv/test.stamp
	$(BIN)/python -m docs.picture

.venv/%.stamp: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e '.[$*]'
	$(BIN)/python -m compileall -q mcp_oauth_tools
	touch $@

$(TOOLS)/hermes.stamp: | .venv/dev.stamp
	$(BIN)/uv venv -q --clear $(TOOLS)/hermes -p $(BIN)/python
	$(BIN)/uv pip install -q --compile-bytecode -p $(TOOLS)/hermes 'hermes-agent[mcp]==0.19.0'
	touch $@

# mcp-proxy brings version 1 of the SDK, so our auth object is tried against that here too.
$(TOOLS)/mcp-proxy.stamp: pyproject.toml | .venv/dev.stamp
	$(BIN)/uv venv -q --clear $(TOOLS)/mcp-proxy -p $(BIN)/python
	$(BIN)/uv pip install -q --compile-bytecode -p $(TOOLS)/mcp-proxy mcp-proxy==0.13.0 'mcp<2' -e .
	touch $@

$(TOOLS)/npm.stamp: tests/interop/package.json
	mkdir -p $(TOOLS)
	$(NODE_IS_NEW) || micromamba create -qy -p $(TOOLS)/node -c conda-forge 'nodejs>=22,<25'
	cp $< $(TOOLS)/package.json
	cd $(TOOLS) && npm install --silent --no-package-lock --no-audit --no-fund
	touch $@
