//! XML as rules walk it.

use std::borrow::Cow;

use rule::{Shape, Tree};

use super::{Kind, Xml};

/// Stands for what holds the outermost element.
const DOCUMENT: usize = usize::MAX;

impl Tree for Xml {
    fn root(&self) -> usize {
        DOCUMENT
    }

    fn shape(&self, node: usize) -> Shape<'_> {
        let Some(own) = self.nodes.get(node) else { return Shape::Element(None) };
        if own.kind == Kind::Attribute {
            return Shape::Text(self.piece(&own.value).into());
        }
        // Text comes in one piece, so anything after it is an element.
        let mut content =
            self.nodes[self.inside(node)].iter().filter(|it| it.kind != Kind::Attribute);
        Shape::Element(match (content.next(), content.next()) {
            (None, _) => Some(""),
            (Some(only), None) if only.kind == Kind::Text => Some(self.piece(&only.value)),
            _ => None,
        })
    }

    fn next(&self, parent: usize, last: Option<usize>) -> Option<usize> {
        let inside = if parent == DOCUMENT { 0..self.nodes.len() } else { self.inside(parent) };
        let start = last.map_or(inside.start, |last| self.inside(last).end);
        self.siblings(start..inside.end).find(|at| self.nodes[*at].kind != Kind::Text)
    }

    fn name(&self, node: usize) -> Cow<'_, [u8]> {
        let name = self.piece(&self.nodes[node].name).as_bytes();
        match self.nodes[node].kind {
            Kind::Attribute => [b"@", name].concat().into(),
            _ => name.into(),
        }
    }
}
