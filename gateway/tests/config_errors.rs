//! What `ordergate check` says of each `NAME.toml` in the two folders beside this file is in `NAME.txt`.
//!
//! After changing a message on purpose, run this with `BLESS=1` and read the difference.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::Path;
use std::process::Command;
use std::{env, fs};

#[test]
fn check_reports_every_error_with_its_place() {
    compare("config_errors", 1);
}

#[test]
fn check_warns_of_what_works_but_is_hardly_meant() {
    compare("config_warnings", 0);
}

fn compare(folder: &str, code: i32) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(folder);
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let configs: Vec<_> = files.filter(|path| path.extension() == Some("toml".as_ref())).collect();
    assert!(!configs.is_empty());
    let mut changed = Vec::new();
    for config in configs {
        let cache = tempfile::tempdir().unwrap();
        let mut check = Command::new(env!("CARGO_BIN_EXE_ordergate"));
        check.args(["check", "-c"]).arg(config.file_name().unwrap()).current_dir(&folder);
        let output = check.env_clear().env("HOME", cache.path()).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{}: {said}", config.display());
        let golden = config.with_extension("txt");
        if env::var("BLESS").is_ok_and(|value| value == "1") {
            fs::write(golden, said).unwrap();
        } else if fs::read_to_string(&golden).ok().as_ref() != Some(&said) {
            changed.push(format!("{} differs from:\n{said}", golden.display()));
        }
    }
    assert!(changed.is_empty(), "{}", changed.join("\n"));
}
