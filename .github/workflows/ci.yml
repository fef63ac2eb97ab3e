# This workflow has been checked with actionlint, but has not been run. Nor has any test run on macOS or Windows.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The tests install system packages only as root. Ubuntu's Chromium is a snap, so they take the runner's Chrome.
      - run: sudo apt-get update && sudo apt-get install --yes libvulkan1 mesa-vulkan-drivers openmpi-bin
      - run: CHROMIUM="$CHROME_BIN" CHROMEDRIVER="$CHROMEWEBDRIVER/chromedriver" .ci/run

  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          # Zig links against glibc 2.28, which RHEL 8 has.
          - os: ubuntu-24.04
            flags: --zig --compatibility manylinux_2_28
          - os: macos-14
            flags: ""
          - os: windows-2022
            flags: ""
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install 'maturin[zig]>=1.17,<2'
      - run: maturin build --locked --release --out dist ${{ matrix.flags }}
      - run: pip install dist/*.whl && cubelens demo
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
