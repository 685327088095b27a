name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # spares the CUDA libraries
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last one listed becomes python3.
          python-version: |
            3.14
            3.11
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/earwitness/encoders
            ~/.cache/huggingface
          key: encoders-${{ hashFiles('src/earwitness/pretrained/catalogue.py') }}
      - run: .ci/run
