name: wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-14, windows-2022]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      # The libraries come from conda-forge. Linux gets them inside its container; see pyproject.toml.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ github.workspace }}/build-tools/micromamba${{ runner.os == 'Windows' && '.exe' || '' }}
          init-shell: none
      - uses: pypa/cibuildwheel@v3.1
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
