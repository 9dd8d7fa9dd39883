name: Set up
description: Adds what the Makefile needs to Rust's Debian image.

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        apt-get update -qq
        apt-get install -qq --no-install-recommends python3-dev python3-venv
        rustup component add clippy rustfmt
        # The checkout belongs to the runner's user, and some tests ask git for its files.
        git config --global --add safe.directory "$GITHUB_WORKSPACE"
