# Entry points for building, trying and checking rankle. Each installs what it needs where it can.
.PHONY: build demo test bench fuzz gpu-check lint audit dist test-packages

build:
	cargo build --release

demo: build
	@scripts/install-deps demo
	@scripts/demo "$${CARGO_TARGET_DIR:-target}/release/rankle"

test:
	@scripts/install-deps test
	cargo test --workspace
	scripts/test-aarch64

# The packages, into dist/. PROFILE=quick makes them unoptimised, for testing only.
PROFILE = release
dist:
	@scripts/install-deps dist
	scripts/dist $(PROFILE)

test-packages: dist
	@scripts/install-deps packages
	scripts/test-packages $(PROFILE)

# For some sections only: make bench SECTIONS="attach probe"
SIMULATED = versions sizes settings
bench:
ifneq ($(if $(SECTIONS),$(filter-out $(SIMULATED),$(SECTIONS)),all),)
	@scripts/install-deps bench
	cargo bench -p rankle --bench speed -- $(filter-out $(SIMULATED),$(SECTIONS))
endif
ifneq ($(if $(SECTIONS),$(filter $(SIMULATED),$(SECTIONS)),all),)
	cargo bench -p rankle-hunt --bench simulate -- $(filter $(SIMULATED),$(SECTIONS))
endif

fuzz:
	scripts/fuzz $(or $(SECONDS),60)

# On a real NVIDIA GPU. Without cargo, name a binary: make gpu-check RANKLE=path
gpu-check: $(if $(RANKLE),,build)
	@scripts/gpu-check "$(or $(RANKLE),$${CARGO_TARGET_DIR:-target}/release/rankle)"

lint audit: export PATH := $(PATH):$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rankle-test/cargo-deny/bin

# Apart from lint, because it downloads RustSec's database.
audit:
	@scripts/install-deps lint
	cargo deny --locked check advisories

lint:
	@scripts/install-deps lint
	cargo fmt --all --check
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --workspace --all-targets -- -D warnings
	scripts/lint-python
	scripts/lint-web
	@if [ -n "$$CI" ] || command -v shellcheck >/dev/null; then \
		set -x; shellcheck -x .ci/run $$(find scripts -type f ! -name "*.conf") $$(find crates examples -name '*.sh') examples/cases/*/run; \
	else echo "SKIPPED: shellcheck is not installed"; fi
	@if [ -n "$$CI" ] || command -v cargo-deny >/dev/null; then \
		set -x; cargo deny --locked check licenses bans sources; \
	else echo "SKIPPED: cargo-deny is not installed"; fi
