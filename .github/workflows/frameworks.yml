# Tries each adapter with its framework's newest release, past the range that its extra allows.
name: Newest frameworks

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  adapters:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # One framework at a time, so that a failure names it.
        packages:
          - fastmcp mcp
          - langchain langchain-core langchain-openai langgraph langgraph-checkpoint-sqlite
          - openai-agents openai
          - pydantic-ai-slim
          - smolagents
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - run: make build
      - name: Upgrade the framework
        env:
          PACKAGES: ${{ matrix.packages }}
        run: echo "$PACKAGES" | xargs .venv/bin/uv pip install --upgrade
      - run: .venv/bin/pytest --numprocesses auto tests/agents/adapters
