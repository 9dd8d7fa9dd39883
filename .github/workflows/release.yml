# Builds and tries the wheels and the image. A tag such as v0.1.0 also publishes them.
#
# The `release` environment says where the image goes. It needs the variables IMAGE, the full name
# without a tag, and REGISTRY_USER, and the secret REGISTRY_PASSWORD.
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
      - name: A client tells how to get cells
        if: ${{ !matrix.cells }}
        run: (python -c 'import sandcell; sandcell.Pool()' 2>&1 || true) | grep 'SANDCELL_IMAGE.*SANDCELL_URL'
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.target }}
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
          name: dist-source
          path: dist
          if-no-files-found: error

  image:
    needs: wheel
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, architecture: amd64}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    env:
      NAME: sandcell:${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v5
        with:
          name: dist-${{ matrix.target }}
          path: dist
      - name: Build it
        run: >-
          docker build --file deploy/Dockerfile --tag "$NAME"
          --build-arg WHEEL=prebuilt --build-arg PACKAGES="pandas matplotlib" .
      - name: A script runs in its container
        run: |
          python -m pip install dist/*.whl
          test "$(sandcell run --image "$NAME" -c 'import pandas; int(pandas.Series([40, 2]).sum())')" = 42
      - name: Save it
        run: docker save --output "${NAME#*:}.tar" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: ${{ matrix.architecture }}.tar
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [wheel, source, image]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write # trusted publishing, so that no token is stored
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1

  publish-image:
    needs: publish
    runs-on: ubuntu-24.04
    environment: release
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: image-*
          merge-multiple: true
      - name: Log in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          : "${IMAGE:?give the release environment this variable, as REGISTRY/OWNER/sandcell}"
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<<"$REGISTRY_PASSWORD"
      # There is no `latest`, because a pool refuses an image of another version.
      - name: Publish both architectures under the version
        run: |
          name=$IMAGE:${GITHUB_REF_NAME#v}
          for architecture in amd64 arm64; do
            docker load --input "$architecture.tar"
            docker tag "sandcell:$architecture" "$name-$architecture"
            docker push "$name-$architecture"
          done
          docker buildx imagetools create --tag "$name" "$name-amd64" "$name-arm64"
