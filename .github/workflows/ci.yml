name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  make:
    name: make ${{ matrix.target }} (${{ matrix.python }})
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: test, python: "3.11" }
          - { target: sanitize, python: "3.11" }
          - { target: demo, python: "3.11" }
          # The native code branches on the version of Python.
          - { target: quick, python: "3.12" }
          - { target: quick, python: "3.13" }
          - { target: quick, python: "3.14" }
          - { target: quick, python: "3.14t" }
          - { target: quick, python: "3.15" }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Keep the GIL off, whatever a dependency asks for
        if: endsWith(matrix.python, 't')
        run: echo PYTHON_GIL=0 >> "$GITHUB_ENV"
      - run: make ${{ matrix.target }} PYTHON=python

  lint-workflows:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: make lint-workflows

  wheels:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx run --spec "cibuildwheel>=3.1" cibuildwheel --archs native --output-dir dist
      - uses: actions/upload-artifact@v5
        with:
          name: wheels-${{ runner.arch }}
          path: dist/*.whl
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v5
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error
