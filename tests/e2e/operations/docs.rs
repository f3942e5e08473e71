//! Every config in the README and the docs passes `ordergate check`.

use std::fs;
use std::path::{Path, PathBuf};

use ordergate_tests::{Authority, Setup, Signer, plugin, root};
use toml::{Table, Value};

#[tokio::test]
async fn every_config_in_the_docs_passes_check() {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<PathBuf> =
        docs.filter(|path| path.extension() == Some("md".as_ref())).collect();
    pages.push(root().join("README.md"));
    let (files, mut checked, mut failures) = (named_files(), 0, Vec::new());
    for page in pages {
        for (line, config) in configs(&fs::read_to_string(&page).unwrap()) {
            let output = prepare(&config, files.folder()).cli(&["check"]).await;
            if output.code != Some(0) {
                failures.push(format!("{}:{line}\n{}", page.display(), output.stderr));
            }
            checked += 1;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(checked >= 10, "found only {checked} configs");
}

/// The `toml` blocks that are not Cargo's, with the line that each starts on.
fn configs(page: &str) -> Vec<(usize, String)> {
    let mut lines = page.lines().map(str::trim).zip(1..);
    let mut blocks = Vec::new();
    while let Some((_, number)) = lines.find(|(line, _)| *line == "```toml") {
        let block = lines.by_ref().map(|(line, _)| line).take_while(|line| *line != "```");
        blocks.push((number, block.collect::<Vec<_>>().join("\n")));
    }
    blocks
        .retain(|(_, text)| !text.starts_with("[package]") && !text.starts_with("[dependencies]"));
    blocks
}

/// A file for each kind that a config can name, under the name of its setting.
fn named_files() -> Setup {
    let authority = Authority::generate();
    let identity = authority.issue(&["shop.example"]);
    Setup::new("")
        .file("ca", authority.pem())
        .file("cert", identity.cert)
        .file("key", identity.key)
        .file("public_key", Signer::ec("docs").public_key)
        .file("html", "<p>{detail}</p>")
}

fn prepare(config: &str, files: &Path) -> Setup {
    let Ok(mut tables) = config.parse::<Table>() else { return Setup::new(config) };
    point_at_files(&mut tables, files);
    let names = config.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    names.fold(Setup::new(&tables.to_string()), |setup, name| match name {
        _ if name.contains("REDIS_URL") => setup.env(name, "redis://127.0.0.1:6379"),
        _ if name.contains("URL") => setup.env(name, "http://127.0.0.1:3000"),
        // This passes for a secret, a token or a SHA-256.
        _ => setup.env(name, "0123456789abcdef".repeat(4)),
    })
}

fn point_at_files(table: &mut Table, files: &Path) {
    // Only beside a certificate is `key` a file.
    let key = table.contains_key("cert").then_some("key");
    for setting in ["ca", "cert", "public_key", "html"].into_iter().chain(key) {
        if let Some(path) = table.get_mut(setting) {
            *path = files.join(setting).to_str().unwrap().into();
        }
    }
    if let Some(wasm) = table.get("path").and_then(|path| path.as_str()?.strip_suffix(".wasm")) {
        let mut name = wasm.rsplit('/').next().unwrap().replace('_', "-");
        // A plugin that the reader is to build gets a stand-in, which knows none of its settings.
        if !root().join("plugins").join(&name).join("Cargo.toml").exists() {
            name = "probe".into();
            table.remove("config");
        }
        table.insert("path".into(), plugin(&name).into());
    }
    for (_, value) in table.iter_mut() {
        let values = match value {
            Value::Array(items) => items.as_mut_slice(),
            value => std::slice::from_mut(value),
        };
        values.iter_mut().filter_map(Value::as_table_mut).for_each(|t| point_at_files(t, files));
    }
}
