# Every target does its own set-up.
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
WASM := wasm32-unknown-unknown
crates = $(notdir $(patsubst %/Cargo.toml,%,$(wildcard $(1)/*/Cargo.toml)))

# Builds the plugin crates under folder $(1) into $(TARGET)/$(2)/NAME.wasm.
define build_plugins
	scripts/wasm-cargo build --profile plugin --target $(WASM) --target-dir $(TARGET)/wasm \
		$(addprefix -p ,$(call crates,$(1)))
	@mkdir -p $(TARGET)/$(2)
	@cp -p $(patsubst %,$(TARGET)/wasm/$(WASM)/plugin/%.wasm,$(subst -,_,$(call crates,$(1)))) $(TARGET)/$(2)
endef

.PHONY: plugins test-plugins

plugins:
	$(call build_plugins,plugins,plugins)

test-plugins: plugins
	$(call build_plugins,tests/plugins,test-plugins)
