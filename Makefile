.PHONY: run build dist bench test soak lint libclang clients tools

export PATH := $(PATH):$(CURDIR)/.tools/runtimes/bin

# Serves ./tarn-data. Pass flags with ARGS, as in: make run ARGS="--port 6000"
run: libclang
	cargo run --release --bin tarn -- serve $(ARGS)

build: libclang
	cargo build --release --bin tarn

# Packs the binary and its manual into target/dist.
dist: build
	@scripts/pack.sh

# Compares Tarn with PostgreSQL and DuckDB, which takes about half an hour.
bench:
	@bench/all.sh

test: tools
	cargo test --workspace

# Tries the release binary at its limits, and runs the random tests for longer.
soak: build tools
	@tests/soak/run.sh target/release/tarn

lint: libclang clients
	cargo fmt --all --check
	.tools/python/bin/python scripts/check-imports.py
	cargo clippy --workspace --all-targets -- -D warnings
	.tools/python/bin/ruff format --check scripts tests/clients tests/soak
	.tools/python/bin/ruff check scripts tests/clients tests/soak
	.tools/python/bin/mypy --strict --cache-dir .tools/mypy-cache scripts
	npm run --prefix tests/clients --silent lint

tools: libclang clients
	@scripts/postgres-bin.sh --install >/dev/null
	@scripts/s3-server.sh --install

libclang:
	@scripts/install-libclang.sh

clients:
	@scripts/install-clients.sh
