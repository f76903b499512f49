name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container: python:3.11-bookworm
    defaults:
      run:
        working-directory: main
    steps:
      - uses: actions/checkout@v4
        with:
          path: main
      # The real samples are not in the repository, and no test may skip here: see CONTRIBUTING.md.
      - name: Fetch the real samples
        env:
          URL: ${{ secrets.SHARED_ARCHIVE_URL }}
        run: curl --fail --silent --show-error --location "$URL" | tar -xz -C ..
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Install the newest supported Python
        run: |
          micromamba create -y -q -p /opt/python3.13 -c conda-forge python=3.13
          ln -s /opt/python3.13/bin/python3.13 /usr/local/bin/python3.13
      - run: git config --global --add safe.directory '*' && .ci/run
