# Each target sets up the virtual environment that it needs.
# For another Python: make test PYTHON=python3.13 VENV=.venv-3.13

PYTHON ?= python3
VENV ?= .venv
DEV := $(VENV)/bin
NATIVE := $(shell find src -name '*.pyx' -o -name '*.pxd' ! -name 'cy*' -o -name '*.pxi')
BUILD_INPUTS := pyproject.toml setup.py $(NATIVE) $(shell find src -name '*.[ch]' ! -path '*/include/*')
PYTEST := $(DEV)/pytest --numprocesses auto --maxprocesses 4
# numba-cuda can't be installed on a free-threaded Python, and no marker of pip's can say so.
GROUP = $(if $(findstring t,$(shell $(PYTHON) -c "import sys; print(sys.abiflags)")),tests,dev)

.PHONY: demo test lint sanitize docs generate clean

demo: .venv-demo/ready
	.venv-demo/bin/python examples/saxpy.py

test: lint
	$(PYTEST) $(TESTS)

lint: $(VENV)/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	PATH="$(CURDIR)/$(DEV):$$PATH" cython-lint $(NATIVE)
	$(DEV)/clang-format --dry-run --Werror $(wildcard src/cuwire/sim/_ptx/native/*.[ch])

sanitize: $(VENV)/ready
	tests/sanitize.sh $(DEV)/python --numprocesses auto --maxprocesses 4 $(TESTS)

docs: $(VENV)/ready
	$(DEV)/sphinx-build --fail-on-warning --quiet docs build/docs

generate: $(VENV)/ready
	$(DEV)/python -m codegen

clean:
	rm -rf .venv* build src/*.egg-info
	find src -name '*.so' -delete

# The demo gets both toolkits, so that it runs on a driver for either.
.venv-demo/ready: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable ".[cu12,cu13]"
	touch $@

# Dependency groups need pip 25.1.
$(VENV)/ready: $(BUILD_INPUTS)
	$(PYTHON) -m venv $(VENV)
	$(DEV)/pip install --quiet "pip>=25.1"
	$(DEV)/pip install --quiet --editable ".[cu12,cu13]" --group $(GROUP)
	$(DEV)/pip install --quiet --upgrade --target $(VENV)/aarch64 --platform manylinux2014_aarch64 --no-deps \
		--group codegen-aarch64
	for group in nvrtc-12-6 nvrtc-12-8 pytorch; do $(DEV)/pip install --quiet --upgrade --no-compile --target $(VENV)/$$group --group $$group || exit; done
	if command -v npm >/dev/null; then npm install --silent --no-audit --no-fund --prefix $(VENV)/node pyright@1.1.414; fi
	touch $@
