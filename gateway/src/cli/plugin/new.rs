//! `plugin new`: a project from the kit inside the binary, with its own copy of the SDK.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use include_dir::{Dir, DirEntry, include_dir};
use toml::{Table, Value};

use crate::cli::output::say;

/// Most of it is links to the SDK and the ready-made plugins. A name that ends in `.in` loses that,
/// and one that starts with `dot-` gets a dot: cargo would otherwise leave them out of a package.
static KIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/kit");

#[derive(Args)]
pub(in crate::cli) struct New {
    /// The plugin's name, and its folder
    name: PathBuf,
    #[arg(long, value_enum, default_value = "rust")]
    lang: Language,
    /// Start from a ready-made plugin, in Rust, such as order-total
    #[arg(long, value_name = "PLUGIN")]
    from: Option<String>,
    /// Use the Rust SDK in a checkout or at a git URL, and not a copy of this binary's
    #[arg(long, value_name = "PATH|URL", env = "ORDERGATE_SDK")]
    sdk: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Language {
    Rust,
    #[value(aliases = ["javascript", "ts", "typescript"])]
    Js,
    Python,
}

type Files = Vec<(PathBuf, String)>;

impl New {
    pub(super) fn perform(self) -> anyhow::Result<()> {
        let folder = &self.name;
        let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_sound = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        ensure!(
            is_sound,
            "a plugin's name starts with a letter, and has only letters, digits, `-` and `_`"
        );
        ensure!(
            self.from.is_none() || self.lang == Language::Rust,
            "the ready-made plugins are in Rust"
        );
        let (files, test) = match self.lang {
            Language::Rust => (self.in_rust()?, "cargo test"),
            Language::Js => ([part("js")?, part("example")?].concat(), "npm install && npm test"),
            Language::Python => (
                [part("python")?, part("example")?].concat(),
                "ordergate plugin build && ordergate test",
            ),
        };
        std::fs::create_dir(folder)
            .with_context(|| format!("can't create {}", folder.display()))?;
        for (path, text) in files {
            let path = folder.join(path);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
            std::fs::write(path, text.replace("@NAME@", name))?;
        }
        say(format!("Wrote {}. In it, try: {test}", folder.display()))
    }

    fn in_rust(&self) -> anyhow::Result<Files> {
        let mut files = part("rust")?;
        let source = match &self.sdk {
            Some(sdk) => elsewhere(sdk)?,
            None => {
                files.extend(copy_of_sdk()?);
                "path = \"ordergate-sdk\"".into()
            }
        };
        let (own, needs) = match &self.from {
            Some(plugin) => ready_made(plugin)?,
            None => {
                (part("example")?, "serde = { version = \"1\", features = [\"derive\"] }".into())
            }
        };
        for (_, text) in &mut files {
            *text = text.replace("@SDK@", &source).replace("@DEPENDENCIES@", &needs);
        }
        Ok([files, own].concat())
    }
}

/// The files in one of the kit's folders, by the paths that they get.
fn part(name: &str) -> anyhow::Result<Files> {
    fn collect(folder: &Dir, files: &mut Files) {
        for entry in folder.entries() {
            match entry {
                DirEntry::Dir(inner) => collect(inner, files),
                DirEntry::File(file) => files
                    .push((file.path().into(), file.contents_utf8().unwrap_or_default().into())),
            }
        }
    }
    let mut files = Files::new();
    collect(KIT.get_dir(name).with_context(|| format!("the kit has no {name}"))?, &mut files);
    for (path, _) in &mut files {
        *path = path
            .strip_prefix(name)?
            .to_string_lossy()
            .trim_end_matches(".in")
            .replace("dot-", ".")
            .into();
    }
    Ok(files)
}

fn copy_of_sdk() -> anyhow::Result<Files> {
    let place = |(path, text): (PathBuf, String)| {
        let text =
            if path.ends_with("Cargo.toml") { standing_alone(&text)?.to_string() } else { text };
        Ok((Path::new("ordergate-sdk").join(path), text))
    };
    part("rust-sdk")?.into_iter().map(place).collect()
}

/// Its sources, and the lines of its dependencies but for the SDK.
fn ready_made(plugin: &str) -> anyhow::Result<(Files, String)> {
    let mut files = part(&format!("ready-made/{plugin}")).map_err(|_| {
        let all = KIT.get_dir("ready-made").into_iter().flat_map(Dir::dirs);
        let names = Vec::from_iter(all.filter_map(|it| it.path().file_name()?.to_str()));
        anyhow::anyhow!("there is no such plugin; the ready-made ones are {}", names.join(", "))
    })?;
    let (_, manifest) =
        files.extract_if(.., |(path, _)| path.ends_with("Cargo.toml")).next().unwrap_or_default();
    let manifest = standing_alone(&manifest)?;
    let needs = manifest.get("dependencies").and_then(Value::as_table).into_iter().flatten();
    let lines = needs
        .filter(|(name, _)| *name != "ordergate-sdk")
        .map(|(name, it)| format!("{name} = {it}"));
    Ok((files, Vec::from_iter(lines).join("\n")))
}

/// A manifest with what it inherits from our workspace written into it.
fn standing_alone(manifest: &str) -> anyhow::Result<Table> {
    let root = KIT.get_file("workspace.toml").and_then(|file| file.contents_utf8());
    let (root, mut manifest) =
        (root.unwrap_or_default().parse::<Table>()?, manifest.parse::<Table>()?);
    manifest.remove("lints");
    for section in ["package", "dependencies"] {
        let settings =
            manifest.get_mut(section).and_then(Value::as_table_mut).into_iter().flatten();
        for (name, value) in settings.filter(|(_, value)| value.get("workspace").is_some()) {
            let inherited = root.get("workspace").and_then(|it| it.get(section)?.get(name));
            *value =
                inherited.with_context(|| format!("the kit's workspace has no {name}"))?.clone();
        }
    }
    Ok(manifest)
}

/// Where cargo finds an SDK that is not the binary's.
fn elsewhere(sdk: &str) -> anyhow::Result<String> {
    if sdk.contains("://") {
        return Ok(format!("git = {}", Value::from(sdk)));
    }
    let places = [Path::new(sdk).join("sdk"), sdk.into()];
    let found = places.iter().find(|place| place.join("wit/plugin.wit").is_file());
    let found =
        found.with_context(|| format!("{sdk} is not the SDK's folder, nor a checkout with one"))?;
    Ok(format!("path = {}", Value::from(found.canonicalize()?.to_string_lossy().as_ref())))
}
