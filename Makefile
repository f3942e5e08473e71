# Every target does its own set-up.
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
WASM := wasm32-unknown-unknown
WASM_FLAGS := --target $(WASM) --target-dir $(TARGET)/wasm
GO = GOOS=wasip1 GOARCH=wasm $$(scripts/go)/go -C tests/go
crates = $(notdir $(patsubst %/Cargo.toml,%,$(wildcard $(1)/*/Cargo.toml)))

# Builds the plugin crates $(1) into $(TARGET)/$(2)/NAME.wasm.
define build_plugins
	@scripts/wasm-cargo build --quiet --profile plugin $(WASM_FLAGS) $(addprefix -p ,$(1))
	@mkdir -p $(TARGET)/$(2)
	@cp -up $(patsubst %,$(TARGET)/wasm/$(WASM)/plugin/%.wasm,$(subst -,_,$(1))) $(TARGET)/$(2)
endef

.PHONY: demo serve plugins test lint interop faults stress bench dist install-check debug release tools
.PHONY: lint-rust lint-others test-plugins test-programs test-valkey upgrade-check

## The naive shop, directly and through the gateway. `serve` leaves both running.
demo serve:
	cargo build --locked --workspace --bin ordergate --example shop
	$(call build_plugins,order-total,plugins)
	@$(TARGET)/debug/examples/shop $@

plugins:
	$(call build_plugins,$(call crates,plugins),plugins)

## Many tests only wait for a lease, so they run more than one to a core.
test: test-programs debug test-plugins
	cargo test --locked --workspace --no-fail-fast -- --test-threads=$$(($$(getconf _NPROCESSORS_ONLN) + 4))

## The store's tests again, on Valkey.
test-valkey: debug
	REDIS_SERVER=$$(scripts/valkey) cargo test --locked --workspace --lib --test e2e -- \
		--test-threads=4 _the_contract tests::batches tests::a_repeated tests::asking stores::

lint: lint-rust lint-others

lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	scripts/wasm-cargo clippy --locked --profile plugin $(WASM_FLAGS) $(addprefix -p ,$(call crates,plugins) $(call crates,tests/plugins)) -- -D warnings
	cd tests/bench/envoy-rule && cargo fmt --check && ../../../scripts/wasm-cargo clippy --locked $(WASM_FLAGS) -- -D warnings

lint-others:
	@scripts/need shellcheck php=php-cli npx=npm
	shellcheck --external-sources --source-path=SCRIPTDIR $$(git grep -lE '^#!/(usr/)?bin/(env )?(ba)?sh')
	for file in $$(git ls-files '*.php'); do php -l $$file || exit; done
	sdk/python/lint
	scripts/lint-js
	scripts/lint-lua
	$(GO) vet && test -z "$$($$(scripts/go)/gofmt -l tests/go)"

## Real backends and shops behind the gateway, and real clients and a browser before it.
interop: debug
	tests/interop/run

## These take their options from ARGS.
faults stress: release tools
	@scripts/need redis-server nginx prlimit=util-linux
	PATH=$$PATH:/usr/sbin $(TARGET)/release/$@ $(TARGET)/release/ordergate $(ARGS)

## The fault run, with the first release and this version on one Redis.
upgrade-check: release tools
	mkdir -p $(TARGET)/first-release
	git archive 67153a6 | tar -x -C $(TARGET)/first-release
	cd $(TARGET)/first-release && cargo build --locked --release -p ordergate --target-dir target
	$(TARGET)/release/faults $(TARGET)/release/ordergate 100000 --only upgrade \
		--earlier $(TARGET)/first-release/target/release/ordergate

bench: release tools plugins
	tests/bench/setup
	rm -rf $(TARGET)/bench/order-total && mkdir -p $(TARGET)/bench
	$(TARGET)/release/ordergate plugin new $(TARGET)/bench/order-total --lang js
	cp tests/js/order-total.js $(TARGET)/bench/order-total/src/plugin.js
	$(TARGET)/release/ordergate plugin build $(TARGET)/bench/order-total
	$(TARGET)/release/bench $(TARGET)/release/ordergate $(ARGS)

## An archive of the binary, the ready-made plugins and the docs.
dist: test-programs debug test-plugins tools
	tests/bench/setup
	scripts/pgo $(TARGET)
	scripts/dist $(TARGET)

## Installs from git and from the package, outside the checkout, and tries each binary.
install-check: plugins
	tests/install/run $(TARGET)

# Everything, so that the tests can use the same build of the dependencies.
debug:
	cargo build --locked --workspace --all-targets

release:
	cargo build --locked --release -p ordergate

# Their own speed matters less than the time to build them.
tools:
	CARGO_PROFILE_RELEASE_LTO=false CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16 \
		cargo build --locked --release -p ordergate-tests --bins

test-plugins: plugins
	$(call build_plugins,$(call crates,tests/plugins),test-plugins)
	@$(GO) build -buildvcs=false -buildmode=c-shared -o $(TARGET)/test-plugins/go_filter.wasm

test-programs:
	@scripts/need redis-server curl npm firefox-esr chromium chromedriver=chromium-driver promtool=prometheus \
		openssl pebble prlimit=util-linux /usr/lib/$$(uname -m)-linux-gnu/libnss_wrapper.so=libnss-wrapper
	@scripts/geckodriver >/dev/null
	@scripts/envoy >/dev/null
