# Each target sets up the virtual environment that it needs.

PYTHON ?= python3
NATIVE := $(wildcard src/cuwire/_native/*.pyx src/cuwire/_native/*.pxd)
BUILD_INPUTS := pyproject.toml setup.py $(NATIVE) $(wildcard src/cuwire/_native/*.h)
DEV := .venv/bin

.PHONY: demo test lint generate clean

demo: .venv-demo/ready
	.venv-demo/bin/python examples/saxpy.py

test: lint
	$(DEV)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	PATH="$(CURDIR)/$(DEV):$$PATH" cython-lint $(NATIVE)

generate: .venv/ready
	$(DEV)/python -m codegen

clean:
	rm -rf .venv .venv-demo build src/*.egg-info src/cuwire/_native/*.so

# The demo gets both toolkits, so that it runs on a driver for either.
.venv-demo/ready: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable ".[cu12,cu13]"
	touch $@

# Dependency groups need pip 25.1.
.venv/ready: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv
	$(DEV)/pip install --quiet "pip>=25.1"
	$(DEV)/pip install --quiet --editable ".[cu12,cu13]" --group dev
	$(DEV)/pip install --quiet --upgrade --target .venv/aarch64 --platform manylinux2014_aarch64 --no-deps \
		--group codegen-aarch64
	if command -v npm >/dev/null; then npm install --silent --no-audit --no-fund --prefix .venv/node pyright@1.1.414; fi
	touch $@
