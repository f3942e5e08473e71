//! Every config in the README and the docs passes `ordergate check`, and every recipe its scenarios.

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

/// A recipe is what the table in `recipes.md` links to, and its scenarios have its heading's name.
#[tokio::test]
async fn every_recipe_passes_its_scenarios() {
    let docs = root().join("docs");
    let read = |page: &str| fs::read_to_string(docs.join(page)).unwrap();
    let recipes = read("recipes.md");
    let rows = recipes
        .lines()
        .take_while(|line| !line.starts_with("## "))
        .filter(|line| line.starts_with("| ["));
    let links =
        rows.flat_map(|row| row.split("](").skip(1)).map(|rest| rest.split_once(')').unwrap().0);
    let (mut ran, mut failures) = (0, Vec::new());
    for link in links {
        let (page, anchor) = link.split_once('#').unwrap_or((link, ""));
        let name = if anchor.is_empty() { page.trim_end_matches(".md") } else { anchor };
        let text = if page.is_empty() { recipes.clone() } else { read(page) };
        let is_named = |part: &&str| {
            let heading = part.lines().next().unwrap().trim_start_matches(['#', ' ']);
            anchor.is_empty() || heading.to_lowercase().replace(' ', "-") == anchor
        };
        let configs = configs(text.split("\n##").find(is_named).unwrap());
        assert!(!configs.is_empty(), "{link} has no config");
        for (_, config) in configs {
            let files = ["order.schema.json", "sorry.html"].into_iter();
            let setup = files.fold(Setup::new(&config), |it, file| {
                it.file(file, read(&format!("scenarios/{file}")))
            });
            let scenarios = docs.join(format!("scenarios/{name}.test.toml"));
            let output = setup.cli(&["test", scenarios.to_str().unwrap()]).await;
            failures.extend((output.code != Some(0)).then(|| output.stdout + &output.stderr));
            ran += 1;
        }
    }
    assert!(failures.is_empty() && ran >= 19, "{ran} ran:\n{}", failures.join("\n"));
}

/// The `toml` blocks that are not Cargo's or scenarios, with the line that each starts on.
fn configs(page: &str) -> Vec<(usize, String)> {
    let mut lines = page.lines().map(str::trim).zip(1..);
    let mut blocks = Vec::new();
    while let Some((_, number)) = lines.find(|(line, _)| *line == "```toml") {
        let block = lines.by_ref().map(|(line, _)| line).take_while(|line| *line != "```");
        blocks.push((number, block.collect::<Vec<_>>().join("\n")));
    }
    blocks.retain(|(_, text)| {
        !["[package]", "[dependencies]", "[scenarios"].iter().any(|it| text.starts_with(it))
    });
    blocks
}

/// A file for each kind that a config can name, under the name of its setting.
fn named_files() -> Setup {
    let authority = Authority::generate();
    let identity = authority.issue(&["shop.example"]);
    Setup::new("")
        .file("ca", authority.pem())
        .file("client_cert", &identity.cert)
        .file("client_key", &identity.key)
        .file("file", "<p>Back soon</p>")
        .file("cert", identity.cert)
        .file("key", identity.key)
        .file("public_key", Signer::ec("docs").public_key)
        .file("schema", "{}")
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
    let settings = "ca cert client_cert client_key public_key html file schema";
    for setting in settings.split(' ').chain(key) {
        if let Some(path) = table.get_mut(setting) {
            *path = files.join(setting).to_str().unwrap().into();
        }
    }
    if let Some(wasm) = table.get("path").and_then(|path| path.as_str()?.strip_suffix(".wasm")) {
        let mut name = wasm.rsplit('/').next().unwrap().replace('_', "-");
        // A plugin that the reader is to build gets a stand-in, which knows none of its settings.
        if !root().join("plugins").join(&name).join("Cargo.toml").exists() {
            name = if name == "filter" { name } else { "probe".into() };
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
