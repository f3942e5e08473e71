//! JSON Schema. Its `$ref`s lead to local files only, and its patterns take linear time.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Context, anyhow};
use jsonschema::{PatternOptions, Retrieve, Uri, ValidationError, Validator};
use serde_json::Value as Json;
use url::Url;

use crate::evaluate::Fault;
use crate::tree::{Node, Shape, Tree};

/// A refusal lists at most this many errors.
const MAX_LISTED: usize = 100;
/// Of a body with more values only the first error is listed: finding all would take much memory.
const MAX_SEARCHED: usize = 20_000;
const MAX_DETAIL: usize = 300;

pub struct Schema {
    validator: Validator,
    /// The files that its `$ref`s have led to.
    pub parts: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Violation {
    /// As in RFC 6901.
    pub pointer: String,
    pub detail: String,
}

struct LocalFiles {
    address: Url,
    /// The schema's `$id`, which takes the place of its address when a `$ref` is resolved.
    id: Option<Url>,
    read: mpsc::Sender<PathBuf>,
}

impl Schema {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let schema = read(path)?;
        let address = Url::from_file_path(std::path::absolute(path)?);
        let address = address.map_err(|()| anyhow!("its path is no file's"))?;
        let (id, (read, parts)) =
            (schema["$id"].as_str().and_then(|id| id.parse().ok()), mpsc::channel());
        let validator = jsonschema::options()
            .with_base_uri(address.clone())
            .with_retriever(LocalFiles { address, id, read })
            .with_pattern_options(PatternOptions::regex())
            .should_validate_formats(true)
            .build(&schema);
        let parts = parts.try_iter().collect();
        validator.map(|validator| Self { validator, parts }).map_err(|error| {
            match error.instance_path().as_str() {
                "" => anyhow!("{}: {error}", path.display()),
                pointer => anyhow!("{} at {pointer}: {error}", path.display()),
            }
        })
    }

    /// What is wrong with the body; nothing if it is valid.
    pub fn judge(&self, tree: &dyn Tree) -> Result<Vec<Violation>, Fault> {
        let mut count = 0;
        let body = to_json(Node { tree, at: tree.root() }, &mut count)?;
        let Err(first) = self.validator.validate(&body) else { return Ok(Vec::new()) };
        Ok(match count <= MAX_SEARCHED {
            true => self.validator.iter_errors(&body).take(MAX_LISTED).map(Violation::of).collect(),
            false => vec![Violation::of(first)],
        })
    }
}

impl Violation {
    fn of(error: ValidationError) -> Self {
        let cut = |text: &str| text[..text.floor_char_boundary(MAX_DETAIL)].to_owned();
        let detail = cut(&error.masked_with("the value").to_string());
        Self { pointer: cut(error.instance_path().as_str()), detail }
    }
}

impl Retrieve for LocalFiles {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Json, Box<dyn Error + Send + Sync>> {
        let url = Url::parse(uri.as_str())?;
        let relative = self.id.as_ref().and_then(|id| id.make_relative(&url));
        let url = relative.map_or(Ok(url), |relative| self.address.join(&relative))?;
        let path = url.to_file_path().ok().filter(|_| url.scheme() == "file");
        let path = path.ok_or("a `$ref` reads local files only; save it beside the schema")?;
        self.read.send(path.clone())?;
        Ok(read(&path).map_err(|error| format!("{error:#}"))?)
    }
}

fn read(path: &Path) -> anyhow::Result<Json> {
    let name = path.display();
    let text = std::fs::read_to_string(path).with_context(|| format!("{name} can't be read"))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{name} is not JSON"))
}

fn to_json(node: Node, count: &mut usize) -> Result<Json, Fault> {
    let invalid = |why: &str| Fault::Invalid(why.into());
    *count += 1;
    Ok(match node.shape() {
        Shape::Null | Shape::Element(_) => Json::Null,
        Shape::Bool(flag) => flag.into(),
        Shape::Number(text) => {
            Json::Number(text.parse().map_err(|_| invalid("a number is too large"))?)
        }
        Shape::Text(text) => text.into(),
        Shape::List => node.children().map(|it| to_json(it, count)).collect::<Result<_, _>>()?,
        Shape::Object => {
            let mut members = serde_json::Map::new();
            for child in node.children() {
                let (name, value) = (child.name(), to_json(child, count)?);
                let name = String::from_utf8_lossy(&name);
                if members.get(&*name).is_some_and(|earlier| *earlier != value) {
                    let name = &name[..name.floor_char_boundary(64)];
                    return Err(invalid(&format!(
                        "{name:?} is given twice, with different values"
                    )));
                }
                members.insert(name.into(), value);
            }
            members.into()
        }
    })
}
