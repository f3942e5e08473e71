//! `plugin build`: runs the language's own tools, and leaves NAME.wasm in the project's folder.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use crate::cli::output::say;

pub(super) fn build(folder: &Path) -> anyhow::Result<()> {
    let whole =
        folder.canonicalize().with_context(|| format!("can't find {}", folder.display()))?;
    let name = format!("{}.wasm", whole.file_name().unwrap_or_default().display());
    let (has, wasm) = (|file| whole.join(file).exists(), whole.join(&name));
    if has("Cargo.toml") {
        in_rust(&whole, &wasm)?;
    } else if has("package.json") {
        in_javascript(&whole, &wasm)?;
    } else if has("app.py") {
        in_python(&whole, &wasm)?;
    } else {
        bail!(
            "{} has no Cargo.toml, package.json or app.py; start with `ordergate plugin new`",
            whole.display()
        );
    }
    say(format!("Built {}", folder.join(name).display()))
}

fn in_rust(folder: &Path, wasm: &Path) -> anyhow::Result<()> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--release", "--target", "wasm32-unknown-unknown"]);
    let printed = run(cargo.arg("--message-format=json-render-diagnostics"), folder)?;
    let mut messages = printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let built =
        messages.rfind(|it| it["filenames"][0].as_str().is_some_and(|it| it.ends_with(".wasm")));
    let built = built.context("cargo built no .wasm file; is `crate-type` \"cdylib\"?")?;
    std::fs::copy(built["filenames"][0].as_str().unwrap_or_default(), wasm)?;
    Ok(())
}

fn in_javascript(folder: &Path, wasm: &Path) -> anyhow::Result<()> {
    if !folder.join("node_modules").exists() {
        run(Command::new("npm").args(["install", "--no-audit", "--no-fund"]), folder)?;
    }
    run(Command::new("node").arg("ordergate-sdk/build.js").arg(wasm), folder).map(drop)
}

fn in_python(folder: &Path, wasm: &Path) -> anyhow::Result<()> {
    let tool = |name: &str| Command::new(folder.join(".venv/bin").join(name));
    if !folder.join(".venv/bin/pip").exists() {
        run(Command::new("python3").args(["-m", "venv", ".venv"]), folder)?;
    }
    let install = ["install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt"];
    run(tool("pip").args(install), folder)?;
    let sees_answers = std::fs::read_to_string(folder.join("app.py"))?.contains("class Answers");
    let world = if sees_answers { "plugin-with-answers" } else { "plugin" };
    let mut componentize = tool("componentize-py");
    componentize.args(["--quiet", "--wit-path", "wit", "--world", world, "componentize", "app"]);
    run(componentize.arg("--output").arg(wasm), folder).map(drop)
}

/// Its standard output. What it says of errors goes straight to the author.
fn run(command: &mut Command, folder: &Path) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.current_dir(folder).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("can't run {program}; is it installed?"))?;
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
