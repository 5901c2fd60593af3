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
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # The stages install Debian's packages. On Ubuntu, Chromium is a snap and Prometheus has another version.
    container:
      image: python:3.11-bookworm
      options: --init --shm-size 1g  # an init reaps the children of the servers that tests stop
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # the packaging stage installs from this repository by a git URL
          persist-credentials: false
      - name: Trust the checkout, which belongs to the runner's user
        run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run
