# Each target does its own set-up. It needs Linux, Rust, a C compiler and CPython 3.11 or later.
PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
export VIRTUAL_ENV := $(CURDIR)/$(VENV)
export PYO3_PYTHON := $(BIN)/python

.PHONY: build demo test lint bench soak fuzz wheel

$(VENV)/installed: requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt
	touch $@

build: $(VENV)/installed
	$(BIN)/maturin develop --release --quiet

demo: build
	$(BIN)/python examples/flights/main.py
	$(BIN)/python examples/tour/main.py

test: build
	PATH="$(BIN):$$PATH" cargo test --locked --workspace --exclude sandcell-python
	$(BIN)/pytest

lint: $(VENV)/installed
	cargo fmt --all --check
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: build
	$(BIN)/python benches/speed

soak: build
	$(BIN)/python benches/soak.py

# RUSTC_BOOTSTRAP lets a stable toolchain build with the address sanitizer. It needs a C++ compiler.
FUZZ_SECONDS ?= 600
target/tools/bin/cargo-fuzz:
	cargo install --quiet --locked --debug --root target/tools cargo-fuzz

fuzz: target/tools/bin/cargo-fuzz
	RUSTC_BOOTSTRAP=1 $< fuzz run decode -- -max_total_time=$(FUZZ_SECONDS) -timeout=10 -malloc_limit_mb=64

wheel: $(VENV)/installed
	$(BIN)/maturin build --release --out dist
