name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The release check clones the checkout.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # The last one becomes python3.
          python-version: |
            3.14
            3.11
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Run every check, as root so that file ownership is tested
        run: |
          sudo git config --system --add safe.directory '*'
          sudo env "PATH=$PATH" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" CI=true bash .ci/run
