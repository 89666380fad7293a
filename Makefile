PYTHON_VERSION := $(shell cat .python-version)
# A version or a path, as an argument of make. uv finds that interpreter, or downloads it.
PYTHON := $(PYTHON_VERSION)
# Where torch comes from: PyPI's Linux build brings 5 GB of CUDA, which only an NVIDIA GPU uses. Empty means PyPI.
TORCH_INDEX ?= $(shell nvidia-smi --list-gpus >/dev/null 2>&1 || echo https://download.pytorch.org/whl/cpu)

BIN := .venv/bin
# The uv in an activated .venv would be deleted when .venv is replaced.
UV := $(if $(filter-out %/.venv/bin/uv,$(shell command -v uv 2>/dev/null)),uv,.uv/bin/uv)
UV_INSTALL := $(UV) pip install --python $(BIN)/python --constraint constraints.txt --build-constraint constraints.txt
VENV_STAMP := .venv/created-with-$(subst /,-,$(PYTHON))

.PHONY: demo test test-all lint faults install install-dev docs lock

demo: install
	$(BIN)/kithrec demo $(if $(PORT),--port $(PORT))

# PostgreSQL joins SQLite when KITHREC_TEST_POSTGRES_URL names a server on which the tests may create databases.
test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow'

# Also the few end-to-end tests that take longest.
test-all: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The fault tests alone, with every repetition and every stage.
faults: install-dev
	KITHREC_TEST_THOROUGH=1 $(BIN)/pytest tests/faults

# The command reference, from the commands' help texts.
docs: install
	$(BIN)/python -m kithrec.cli.reference > docs/commands.md

# Pin the latest release of every library, for all platforms.
lock: | $(VENV_STAMP)
	$(UV) pip compile pyproject.toml --all-extras --group dev --universal --upgrade --python $(BIN)/python \
		--no-annotate --custom-compile-command 'make lock' --quiet --output-file constraints.txt

install: .venv/installed

install-dev: .venv/installed-dev

.venv/installed: .venv/installed-torch pyproject.toml
	$(UV_INSTALL) --compile-bytecode --only-binary :all: --editable '.[train,s3]'
	@touch $@

.venv/installed-dev: .venv/installed
	$(UV_INSTALL) --compile-bytecode --group dev
	@touch $@

# The later steps keep this build, as it satisfies the pin. Without it they install PyPI's.
.venv/installed-torch: $(VENV_STAMP) constraints.txt
	@test -z '$(TORCH_INDEX)' || { \
		echo 'Installing torch from $(TORCH_INDEX)'; \
		$(UV_INSTALL) --no-deps --default-index '$(TORCH_INDEX)' torch 2>.venv/torch.log || \
		echo "That failed (see .venv/torch.log), so torch comes from PyPI. On Linux that build takes 5 GB more."; }
	@touch $@

# uv clears .venv only once it has the interpreter. The second stamp keeps that choice for a make without PYTHON.
$(VENV_STAMP): .python-version | $(filter .uv/%,$(UV))
	@$(UV) venv --quiet --clear --python '$(PYTHON)' .venv || { \
		echo 'kithrec needs Python $(PYTHON): install it with pyenv, Homebrew or conda, or give make the argument PYTHON=/path/to/python.' >&2; \
		exit 1; }
	@touch $@ .venv/created-with-$(PYTHON_VERSION)

# It starts outside the checkout, where pyenv does not hold python3 to a version in .python-version that may be absent.
.uv/bin/uv:
	@(cd / && python3 -m venv '$(CURDIR)/.uv') && .uv/bin/pip install --quiet --constraint constraints.txt uv || { \
		echo 'make needs uv to get Python $(PYTHON): install it from https://docs.astral.sh/uv/ and run make again.' >&2; \
		exit 1; }
