name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Install the CPU build of PyTorch, which is 3 GB smaller
        run: |
          python -m venv .venv
          .venv/bin/pip install --no-deps --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch
      - run: make test
