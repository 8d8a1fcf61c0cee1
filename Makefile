PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# Tests run with a temporary HOME, which hides the Docker context that says where the engine is.
DOCKER_HOST ?= $(shell docker context inspect --format '{{.Endpoints.docker.Host}}' 2>/dev/null)
ifneq ($(DOCKER_HOST),)
export DOCKER_HOST
endif

.PHONY: bench claude score-model test test-browser test-cargo test-cluster test-crash test-deploy test-grpcurl demo lint setup image fuzz

# Most tests start the command, which takes three times as long without cached bytecode.
test: image claude
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 4 --dist worksteal

# The real Claude Code client, which its makers ship inside this package. About 300 MB.
CLAUDE_SDK := 0.2.205
claude: .tools/claude/claude_agent_sdk-$(CLAUDE_SDK).dist-info

.tools/claude/claude_agent_sdk-$(CLAUDE_SDK).dist-info: | $(INSTALLED)
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .tools/claude claude-agent-sdk==$(CLAUDE_SDK)

# Needs Chromium or Chrome: on the PATH, or named by CHROMIUM.
test-browser: image
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest tests/history/check_page.py tests/archive/check_dashboard.py

# Fetches Rust into Docker, which takes several hundred MB.
test-cargo: image
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest tests/replay/check_cargo_lock.py

# Starts PostgreSQL, SeaweedFS and Temporal on loopback. Needs micromamba to install them.
SERVERS := .tools/cluster
test-cluster: image $(SERVERS)/bin/temporal
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -m cluster

$(SERVERS)/bin/temporal:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(SERVERS)" --channel conda-forge \
		temporalio-cli=1.7 postgresql=18 seaweedfs=4.18

test-crash: image
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest tests/crash --full

# Runs the manual's example. Needs openssl, and micromamba to install grpcurl and jq.
GRPCURL := .tools/grpcurl
test-grpcurl: image $(GRPCURL)/bin/grpcurl
	PATH="$(CURDIR)/$(GRPCURL)/bin:$$PATH" $(BIN)/pytest tests/deploy/check_grpcurl.py

$(GRPCURL)/bin/grpcurl:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(GRPCURL)" --channel conda-forge grpcurl=1.9 jq

# Builds the server image and starts deploy/compose.yaml. Needs Compose, openssl and micromamba.
test-deploy: image $(GRPCURL)/bin/grpcurl
	PATH="$(CURDIR)/$(GRPCURL)/bin:$$PATH" $(BIN)/pytest tests/deploy/check_compose.py

# Sends the corpus's commands to Anthropic, and needs ANTHROPIC_API_KEY.
CORPUS ?= tests/corpus/recorded
score-model: image
	$(BIN)/python -m tests.model.compare $(CORPUS)

# BENCH names the parts to run, as in `make bench BENCH=logs`. Needs 7 GB of temporary space.
PEER := .tools/peer
bench: image $(PEER)/bin/claude-file-recovery $(SERVERS)/bin/temporal
	$(BIN)/python -m compileall -q service
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m bench $(BENCH)

$(PEER)/bin/claude-file-recovery:
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/python -m pip install --quiet claude-file-recovery==0.2.0

demo: $(INSTALLED)
	rm -rf .demo
	REPLAYBOX_HOME="$(CURDIR)/.demo/store" $(BIN)/replaybox recover \
		--claude-dir tests/corpus/recorded/git-history/claude \
		--source-root /home/dev/projects/unitconv \
		--author 'Zoë Lindqvist <zoe@example.org>' \
		--target .demo/unitconv --report .demo/report.json
	@echo; ls -A .demo/unitconv; echo
	@if command -v git >/dev/null; then git -C .demo/unitconv --no-pager log --graph --oneline --decorate --all; fi

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(INSTALLED)

FUZZ_SECONDS ?= 60
fuzz: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[fuzz]'
	$(BIN)/python -m tests.fuzz.run logs -max_total_time=$(FUZZ_SECONDS)
	$(BIN)/python -m tests.fuzz.run frames -max_total_time=$(FUZZ_SECONDS)

# One small recovery fails clearly without Docker, and builds the image before the tests race to.
image: $(INSTALLED)
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	REPLAYBOX_HOME="$$scratch/store" $(BIN)/replaybox recover \
		--claude-dir tests/corpus/hazards/heredoc-sed/claude \
		--source-root /home/dev/ledger --target "$$scratch/tree" >/dev/null

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "replaybox needs Python 3.11 or newer. Name one: make PYTHON=python3.12" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
