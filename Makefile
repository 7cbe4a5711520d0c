# Each target sets up the virtual environment that it needs. docs/testing.md describes them.

PYTHON ?= python3
VENV ?= .venv
DEV := $(VENV)/bin
NATIVE := $(shell find src -name '*.pyx' -o -name '*.pxd' ! -name 'cy*' -o -name '*.pxi')
BUILD_INPUTS := pyproject.toml setup.py $(NATIVE) $(shell find src -name '*.[ch]' ! -path '*/include/*')
WORKERS := --numprocesses auto --maxprocesses 4
# numba-cuda can't be installed on a free-threaded Python, and no marker of pip's can say so.
GROUP = $(if $(findstring t,$(shell $(DEV)/python -c "import sys; print(sys.abiflags)")),tests,dev)

.PHONY: demo quick test lint lint-workflows sanitize docs generate clean

demo: .venv-demo/ready
	.venv-demo/bin/python examples/saxpy.py

# By default the modules with the fewest tests run last, and some of those take longest.
quick: lint
	$(DEV)/pytest $(WORKERS) --no-loadscope-reorder -m "quick or not slow" --timeout 120 --durations 5 $(TESTS)

# On another Python, in an environment of its own: quick-3.14, or quick-3.14t for the free-threaded build.
quick-%:
	python=$$(.ci/find-tool python$*) && $(MAKE) quick PYTHON="$$python" VENV=.venv-$*

test: $(VENV)/ready-full lint
	$(DEV)/pytest $(WORKERS) $(TESTS)

lint: $(VENV)/ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	@echo cython-lint
	@PATH="$(abspath $(DEV)):$$PATH" cython-lint $(NATIVE)
	$(DEV)/clang-format --dry-run --Werror src/cuwire/sim/_ptx/native/*.[ch]

lint-workflows:
	actionlint=$$(.ci/find-tool actionlint) && "$$actionlint" .github/workflows/*.yml

sanitize: $(VENV)/ready-full
	tests/sanitize.sh $(DEV)/python $(WORKERS) $(TESTS)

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

# The package, built in place, and what the lint and the quick tests need. Dependency groups need pip 25.1.
$(VENV)/ready: $(BUILD_INPUTS)
	$(PYTHON) -m venv $(VENV)
	$(DEV)/pip install --quiet "pip>=25.1"
	$(DEV)/pip install --quiet --editable ".[cu12,cu13]" --group tests
	$(DEV)/pip install --quiet --upgrade --target $(VENV)/aarch64 --platform manylinux2014_aarch64 --no-deps \
		--group codegen-aarch64
	touch $@

# What only the whole suite needs. A change of the native code does not install it again.
$(VENV)/ready-full: pyproject.toml | $(VENV)/ready
	$(DEV)/pip install --quiet --group $(GROUP)
	for group in nvrtc-12-6 nvrtc-12-8 pytorch; do $(DEV)/pip install --quiet --upgrade --no-compile --target $(VENV)/$$group --group $$group || exit; done
	if command -v npm >/dev/null; then npm install --silent --no-audit --no-fund --prefix $(VENV)/node pyright@1.1.414; \
	else echo "npm is missing, so the test that runs pyright will be skipped."; fi
	touch $@
