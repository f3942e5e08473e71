//! Where the checkout, the binary and the compiled plugins are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The top of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Cargo's target folder.
pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// The gateway under test: `$ORDERGATE_BINARY`, or else the debug build.
pub fn binary() -> PathBuf {
    let chosen = std::env::var_os("ORDERGATE_BINARY");
    chosen.map_or_else(|| target().join("debug/ordergate"), |path| root().join(path))
}

/// The path of a ready-made or test plugin, such as `order_total`. The first call builds them all.
pub fn plugin(name: &str) -> String {
    static BUILD: LazyLock<std::process::Output> = LazyLock::new(|| {
        Command::new("make").arg("test-plugins").current_dir(root()).output().expect("make runs")
    });
    assert!(BUILD.status.success(), "{}", String::from_utf8_lossy(&BUILD.stderr));
    let file = format!("{}.wasm", name.replace('-', "_"));
    let paths = ["plugins", "test-plugins"].map(|folder| target().join(folder).join(&file));
    let path = paths.iter().find(|path| path.exists());
    path.unwrap_or_else(|| panic!("no plugin {file} was built")).display().to_string()
}
