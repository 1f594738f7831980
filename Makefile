PYTHON ?= python3
BIN := .venv/bin
TOOLS := .tools
# OpenClaw takes no other.
NODE_FITS := node -e 'process.exit(+!/^24\.(1[6-9]|[2-9]\d)/.test(process.versions.node))' 2>/dev/null
# The tests spend much of their time waiting for other processes, so each core takes two.
PYTEST := -m pytest -q -n $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN)))) --dist worksteal
OFFLINE := sh tests/interop/offline.sh
OWN_TESTS := --ignore=tests/interop --ignore=tests/release
# These run one at a time, since each agent gives its servers only seconds to start.
CODING_AGENTS := tests/interop/test_coding_agents.py
FASTMCP_3 := 3.4.18
FASTMCP_4 := 4.2.12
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

# Hermes and seven other agents, real servers, the conformance suite, other proxies and the SDKs.
interop: .venv/dev.stamp $(TOOLS)/hermes.stamp $(TOOLS)/mcp-proxy.stamp $(TOOLS)/agents.stamp \
		$(TOOLS)/fastmcp-3.stamp $(TOOLS)/fastmcp-4.stamp
	$(OFFLINE) $(BIN)/python $(PYTEST) tests/interop --ignore=$(CODING_AGENTS)
	$(OFFLINE) $(BIN)/python -m pytest -q $(CODING_AGENTS)

# A wheel, an sdist and a git URL, each installed into a clean environment.
release-check: .venv/dev.stamp
	$(BIN)/python $(PYTEST) tests/release

# The tests again on Python 3.14, and with the lowest versions that pyproject.toml allows.
versions: .venv/dev.stamp
	python3.14 -V >/dev/null 2>&1 || test -d $(TOOLS)/python || \
		micromamba create -qy -p $(TOOLS)/python -c conda-forge python=3.14
	$(BIN)/uv venv -q --clear $(TOOLS)/newest \
		-p "$$(test -d $(TOOLS)/python && echo $(TOOLS)/python/bin/python || echo python3.14)"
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

$(TOOLS)/fastmcp-%.stamp: Makefile | .venv/dev.stamp
	$(BIN)/uv venv -q --clear $(TOOLS)/fastmcp-$* -p $(BIN)/python
	$(BIN)/uv pip install -q --compile-bytecode -p $(TOOLS)/fastmcp-$* fastmcp==$(FASTMCP_$*)
	touch $@

# esbuild and workerd have install scripts, and work without them.
$(TOOLS)/npm.stamp: tests/interop/package.json
	mkdir -p $(TOOLS)
	$(NODE_FITS) || micromamba create -qy -p $(TOOLS)/node -c conda-forge 'nodejs>=24.16,<25'
	cp $< $(TOOLS)/package.json
	cd $(TOOLS) && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

# Their install scripts are their own programs too, so those run without the network.
$(TOOLS)/agents.stamp: tests/interop/agents.json $(TOOLS)/npm.stamp
	mkdir -p $(TOOLS)/agents
	cp $< $(TOOLS)/agents/package.json
	cd $(TOOLS)/agents && npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	$(OFFLINE) npm rebuild --silent --prefix $(TOOLS)/agents @anthropic-ai/claude-code opencode-ai openclaw
	touch $@
