.PHONY: run build test lint libclang

# Serves ./tarn-data. Pass flags with ARGS, as in: make run ARGS="--port 6000"
run: libclang
	cargo run --release --bin tarn -- serve $(ARGS)

build: libclang
	cargo build --release --bin tarn

test: libclang
	@scripts/postgres-bin.sh --install >/dev/null
	cargo test --workspace

lint: libclang
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings

libclang:
	@scripts/install-libclang.sh
