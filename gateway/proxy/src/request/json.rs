//! JSON as guards need it: numbers keep their exact text, and repeated members are all kept.

mod canonical;
mod spelling;
mod walk;

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::document::{Length, Tree};
use super::values::Reading;

const MAX_DEPTH: usize = 64;

/// One flat list of tokens over one buffer, so that parsing a body takes two allocations.
#[derive(Default)]
pub(super) struct Json {
    nodes: Vec<Node>,
    /// The body, and after it the decoded text of the strings that have escapes.
    text: Vec<u8>,
    /// It had half a surrogate pair, for which its strings have a stand-in.
    is_mended: bool,
}

/// A container is followed by its items; in an object, each item by a node with its name.
#[derive(Clone, Copy)]
struct Node {
    kind: Kind,
    /// A scalar's place in `text`. For a container, `end` is the node after its last item.
    start: u32,
    end: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Null,
    /// A number or a boolean.
    Bare,
    /// A string as it stands in the body, between its quotes.
    String,
    Escaped,
    Array,
    Object,
}

impl Tree for Json {
    const NAME: &str = "JSON";
    const KEYS_IGNORE_LABELS: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        Self::strict(text.as_bytes()).or_else(|why| {
            let mended = spelling::with_stand_ins(text).ok_or(why)?;
            Ok(Self { is_mended: true, ..Self::strict(mended.as_bytes())? })
        })
    }

    fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    fn size(&self) -> usize {
        self.nodes.capacity() * size_of::<Node>() + self.text.capacity()
    }

    /// Several, if a member on the way is repeated. Null, `[]` and `{}` are empty; other containers
    /// come in canonical form.
    fn values(&self, path: &[String], reading: Reading) -> Vec<Cow<'_, [u8]>> {
        let value = |at: Option<usize>| match at.map(|at| (at, self.nodes[at].kind)) {
            Some((at, Kind::Bare)) => self.bare(at, reading),
            Some((at, Kind::String | Kind::Escaped)) => self.scalar(at).into(),
            Some((at, Kind::Array | Kind::Object)) if self.after(at) > at + 1 => {
                let mut text = Vec::new();
                self.write(at, reading, &mut text);
                text.into()
            }
            _ => Cow::default(),
        };
        let values = self.find(path).into_iter().map(value);
        match reading {
            Reading::Text if self.is_mended => values.map(spelling::without_stand_ins).collect(),
            _ => values.collect(),
        }
    }

    fn lengths(&self, path: &[String]) -> Vec<Length> {
        let length = |at: Option<usize>| match at.map(|at| (at, self.nodes[at].kind)) {
            None | Some((_, Kind::Null)) => Length::Missing,
            Some((at, Kind::Array)) => Length::Of(self.items(at).count()),
            Some(_) => Length::NoList,
        };
        self.find(path).into_iter().map(length).collect()
    }

    fn has_shape_of(&self, other: &Self) -> bool {
        let shape = |node: &Node| match node.kind {
            Kind::Array | Kind::Object => (node.kind, node.end),
            Kind::Escaped => (Kind::String, 0),
            kind => (kind, 0),
        };
        self.nodes.iter().map(shape).eq(other.nodes.iter().map(shape))
    }
}

impl Json {
    /// Takes only UTF-8 with whole surrogate pairs. A byte order mark is skipped.
    pub(super) fn strict(body: &[u8]) -> Result<Self, String> {
        let body = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body);
        if i32::try_from(body.len()).is_err() {
            return Err("it is over 2 GiB".into());
        }
        let mut json = Self::default();
        if body.trim_ascii().is_empty() {
            return Ok(json);
        }
        json.nodes.reserve(body.len().min(4096) / 4);
        json.text.extend_from_slice(body);
        let mut jiter = Jiter::new(body);
        let parsed = jiter.peek().and_then(|peek| json.read(body, &mut jiter, peek, 0));
        match parsed.and_then(|()| jiter.finish()) {
            Ok(()) => Ok(json),
            Err(error) if error.error_type == TOO_DEEP => {
                Err(format!("it is nested more than {MAX_DEPTH} deep"))
            }
            Err(error) => Err(error.description(&jiter)),
        }
    }

    /// Most values are scalars, for which a call would cost as much as the work.
    #[inline(always)]
    fn read(
        &mut self,
        body: &[u8],
        jiter: &mut Jiter,
        peek: Peek,
        depth: usize,
    ) -> Result<(), JiterError> {
        let start = jiter.current_index();
        match peek {
            Peek::Array | Peek::Object if depth == MAX_DEPTH => {
                return Err(JiterError { error_type: TOO_DEEP, index: start });
            }
            Peek::Array => self.read_array(body, jiter, depth + 1)?,
            Peek::Object => self.read_object(body, jiter, depth + 1)?,
            Peek::String => self.push_string(body, jiter.known_str()?),
            _ => {
                jiter.known_skip(peek)?;
                let kind = if peek == Peek::Null { Kind::Null } else { Kind::Bare };
                self.push(kind, start, jiter.current_index());
            }
        }
        Ok(())
    }

    fn read_array(
        &mut self,
        body: &[u8],
        jiter: &mut Jiter,
        depth: usize,
    ) -> Result<(), JiterError> {
        let (at, mut next) = (self.nodes.len(), jiter.known_array()?);
        self.push(Kind::Array, 0, 0);
        while let Some(peek) = next {
            self.read(body, jiter, peek, depth)?;
            next = jiter.array_step()?;
        }
        self.nodes[at].end = self.nodes.len() as u32;
        Ok(())
    }

    fn read_object(
        &mut self,
        body: &[u8],
        jiter: &mut Jiter,
        depth: usize,
    ) -> Result<(), JiterError> {
        let (at, mut next) = (self.nodes.len(), jiter.known_object()?);
        self.push(Kind::Object, 0, 0);
        while let Some(name) = next {
            self.push_string(body, name);
            let peek = jiter.peek()?;
            self.read(body, jiter, peek, depth)?;
            next = jiter.next_key()?;
        }
        self.nodes[at].end = self.nodes.len() as u32;
        Ok(())
    }

    fn push(&mut self, kind: Kind, start: usize, end: usize) {
        self.nodes.push(Node { kind, start: start as u32, end: end as u32 });
    }

    /// The parser lends a string from the body unless it had to decode it.
    #[inline(always)]
    fn push_string(&mut self, body: &[u8], text: &str) {
        match text.as_bytes().first().and_then(|first| body.element_offset(first)) {
            Some(start) => self.push(Kind::String, start, start + text.len()),
            None => {
                self.push(Kind::Escaped, self.text.len(), self.text.len() + text.len());
                self.text.extend_from_slice(text.as_bytes());
            }
        }
    }

    fn scalar(&self, at: usize) -> &[u8] {
        &self.text[self.nodes[at].start as usize..self.nodes[at].end as usize]
    }

    fn bare(&self, at: usize, reading: Reading) -> Cow<'_, [u8]> {
        let whole = (reading == Reading::Compared).then(|| spelling::whole_number(self.scalar(at)));
        whole.flatten().map_or(self.scalar(at).into(), |digits| digits.into_bytes().into())
    }

    /// The node that follows the value at `at` and all that it holds.
    fn after(&self, at: usize) -> usize {
        match self.nodes[at].kind {
            Kind::Array | Kind::Object => self.nodes[at].end as usize,
            _ => at + 1,
        }
    }

    fn items(&self, at: usize) -> impl Iterator<Item = usize> {
        let end = self.after(at);
        let inside = move |item: usize| (item < end).then_some(item);
        std::iter::successors(inside(at + 1), move |item| inside(self.after(*item)))
    }

    /// The nodes of an object's member names. Each one's value is the next node.
    fn names(&self, at: usize) -> impl Iterator<Item = usize> {
        self.items(at).step_by(2)
    }

    /// Every node at `path`, with `None` for each way that leads nowhere.
    fn find(&self, path: &[String]) -> Vec<Option<usize>> {
        let mut found = if self.nodes.is_empty() { vec![] } else { vec![Some(0)] };
        for step in path {
            let step_into = |at: Option<usize>| {
                let next = at.map_or_else(Vec::new, |at| self.step(at, step));
                if next.is_empty() { vec![None] } else { next.into_iter().map(Some).collect() }
            };
            found = found.into_iter().flat_map(step_into).collect();
        }
        found
    }

    fn step(&self, at: usize, step: &str) -> Vec<usize> {
        match self.nodes[at].kind {
            Kind::Object => self
                .names(at)
                .filter(|name| self.scalar(*name) == step.as_bytes())
                .map(|n| n + 1)
                .collect(),
            Kind::Array => {
                step.parse().ok().and_then(|n| self.items(at).nth(n)).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }
}

const TOO_DEEP: JiterErrorType = JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded);
