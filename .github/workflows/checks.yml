name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  nox:
    name: ${{ matrix.session }} (Python ${{ matrix.python }})
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        session: [lint, types, tests, conformance, docs, package]
        python: ["3.11"]
        include:
          - session: tests
            python: "3.13"
    steps:
      - uses: actions/checkout@v4
        with:
          # The package session installs from a git URL, which a shallow clone cannot serve.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install nox uv
      - run: nox --session ${{ matrix.session }}
