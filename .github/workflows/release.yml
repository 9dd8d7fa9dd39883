# Builds and tries the wheels. A tag such as v0.1.0 also publishes them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUST: "1.95"

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, cells: true}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, cells: true}
          - {runner: macos-15, target: aarch64-apple-darwin, cells: false}
          - {runner: macos-15-intel, target: x86_64-apple-darwin, cells: false}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc, cells: false}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: ${{ env.RUST }}
          manylinux: "2_28"
          args: --release --out dist ${{ !matrix.cells && '--no-default-features' || '' }}
      - name: Install it
        run: python -m pip install dist/*.whl
      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "$(python -c 'import sandcell; print(end="v" + sandcell.__version__)')"
      - name: A script runs in a cell
        if: matrix.cells
        run: test "$(sandcell run -c '6 * 7')" = 42
      - name: A client tells how to reach a server
        if: ${{ !matrix.cells }}
        run: (python -c 'import sandcell; sandcell.Pool()' 2>&1 || true) | grep SANDCELL_URL
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          rust-toolchain: ${{ env.RUST }}
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [wheel, source]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write # trusted publishing, so that no token is stored
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
