//! XML as guards need it: elements, attributes and trimmed text, however they were spelled.

mod parser;
mod walk;

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use quick_xml::escape::escape;

use super::document::{Length, Tree};
use super::values::Reading;

/// One flat list of nodes over one buffer. An element is followed by its attributes, in one order,
/// and then by its content.
#[derive(Default)]
pub(super) struct Xml {
    nodes: Vec<Node>,
    text: String,
}

struct Node {
    kind: Kind,
    /// A digest of the namespace's name, or 0 for none.
    namespace: u64,
    /// The places of the local name and of the value in `text`.
    name: Range<u32>,
    value: Range<u32>,
    /// The node after all that this one holds.
    end: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Element,
    Attribute,
    Text,
}

impl Tree for Xml {
    const NAME: &str = "XML";
    const KEYS_IGNORE_LABELS: bool = false;

    fn parse(text: &str) -> Result<Self, String> {
        parser::parse(text)
    }

    fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    fn size(&self) -> usize {
        self.nodes.capacity() * size_of::<Node>() + self.text.capacity()
    }

    /// An element that holds other elements, or only attributes, comes in canonical form. A last
    /// step `name()` gives an element's name, so that an empty one can be told from none.
    fn values(&self, path: &[String], _: Reading) -> Vec<Cow<'_, [u8]>> {
        let (path, is_for_name) = match path {
            [path @ .., last] if last == "name()" => (path, true),
            path => (path, false),
        };
        let value = |at: usize| match is_for_name {
            true => self.piece(&self.nodes[at].name).as_bytes().into(),
            false => self.value(at),
        };
        self.find(path).into_iter().map(|(_, at)| at.map(value).unwrap_or_default()).collect()
    }

    /// The elements of one name are a list, even if there is only one.
    fn lengths(&self, path: &[String]) -> Vec<Length> {
        let Some((name, way)) = path.split_last() else { return Vec::new() };
        let length = |(inside, _)| match self.named(inside, name).count() {
            0 => Length::Missing,
            count => Length::Of(count),
        };
        self.find(way).into_iter().map(length).collect()
    }

    fn has_shape_of(&self, other: &Self) -> bool {
        let shape = |node: &Node| (node.kind, node.end);
        self.nodes.iter().map(shape).eq(other.nodes.iter().map(shape))
    }
}

impl Xml {
    /// The same text for the same document, with a digest in place of each prefix.
    pub(super) fn write_canonical(&self, out: &mut Vec<u8>) {
        self.siblings(0..self.nodes.len()).for_each(|root| self.write(root, out));
    }

    /// Every node at `path` with the nodes inside it, and `None` for each way that leads nowhere.
    fn find(&self, path: &[String]) -> Vec<(Range<usize>, Option<usize>)> {
        let mut steps = path.iter().peekable();
        let mut found = vec![(0..self.nodes.len(), None)];
        while let Some(step) = steps.next() {
            let index = steps.next_if(|next| next.parse::<usize>().is_ok());
            let index: Option<usize> = index.and_then(|index| index.parse().ok());
            let step_into = |(nodes, _)| {
                let named = self.named(nodes, step).skip(index.unwrap_or(0));
                let named = named.take(index.map_or(usize::MAX, |_| 1));
                let next: Vec<_> = named.map(|at| (self.inside(at), Some(at))).collect();
                if next.is_empty() { vec![(0..0, None)] } else { next }
            };
            found = found.into_iter().flat_map(step_into).collect();
        }
        found
    }

    fn piece(&self, place: &Range<u32>) -> &str {
        &self.text[place.start as usize..place.end as usize]
    }

    fn inside(&self, at: usize) -> Range<usize> {
        at + 1..self.nodes[at].end as usize
    }

    fn siblings(&self, nodes: Range<usize>) -> impl Iterator<Item = usize> {
        let within = move |at: usize| (at < nodes.end).then_some(at);
        std::iter::successors(within(nodes.start), move |at| within(self.inside(*at).end))
    }

    fn named(&self, nodes: Range<usize>, step: &str) -> impl Iterator<Item = usize> {
        let wanted = step.strip_prefix('@').map_or((Kind::Element, step), |n| (Kind::Attribute, n));
        let is_wanted = move |node: &Node| (node.kind, self.piece(&node.name)) == wanted;
        self.siblings(nodes).filter(move |at| is_wanted(&self.nodes[*at]))
    }

    fn value(&self, at: usize) -> Cow<'_, [u8]> {
        let inside = &self.nodes[self.inside(at)];
        let text = inside.iter().find(|node| node.kind == Kind::Text);
        // One in a namespace, such as `xsi:nil`, says something of the value and is no part of it.
        let is_content = |node: &Node| match node.kind {
            Kind::Attribute => text.is_none() && node.namespace == 0,
            kind => kind == Kind::Element,
        };
        if inside.iter().any(is_content) {
            let mut text = Vec::new();
            self.write(at, &mut text);
            return text.into();
        }
        self.piece(&text.unwrap_or(&self.nodes[at]).value).as_bytes().into()
    }

    fn write(&self, at: usize, out: &mut Vec<u8>) {
        let Node { kind, namespace, name, value, .. } = &self.nodes[at];
        let (name, value) = (self.piece(name), escape(self.piece(value)));
        let _ = match kind {
            Kind::Text => write!(out, "{value}"),
            Kind::Attribute => write!(out, "<@{namespace:x}:{name}=\"{value}\">"),
            Kind::Element => write!(out, "<{namespace:x}:{name}>").and_then(|()| {
                self.siblings(self.inside(at)).for_each(|inner| self.write(inner, out));
                write!(out, "</>")
            }),
        };
    }
}
