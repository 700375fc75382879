name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # Both go on the PATH, where .ci/run finds them. The last is `python3`.
          python-version: |
            3.13
            3.11
      - run: bash .ci/run
