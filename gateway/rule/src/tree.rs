//! A parsed body, as rules read it in place.

use std::borrow::Cow;

/// Its nodes have numbers, which only the tree can make sense of.
pub trait Tree {
    fn root(&self) -> usize;

    fn shape(&self, node: usize) -> Shape<'_>;

    /// The item, member, attribute or element of `parent` that comes after `last`, or else its first.
    fn next(&self, parent: usize, last: Option<usize>) -> Option<usize>;

    /// The name of a member or an element. An attribute's starts with `@`.
    fn name(&self, node: usize) -> Cow<'_, [u8]>;
}

pub enum Shape<'a> {
    Null,
    Bool(bool),
    /// As it was written.
    Number(&'a str),
    Text(Cow<'a, str>),
    List,
    Object,
    /// In XML. It has a text unless it holds other elements.
    Element(Option<&'a str>),
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub tree: &'a dyn Tree,
    pub at: usize,
}

impl<'a> Node<'a> {
    pub(crate) fn shape(self) -> Shape<'a> {
        self.tree.shape(self.at)
    }

    pub(crate) fn name(self) -> Cow<'a, [u8]> {
        self.tree.name(self.at)
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let Self { tree, at } = self;
        std::iter::successors(tree.next(at, None), move |last| tree.next(at, Some(*last)))
            .map(move |at| Self { tree, at })
    }
}
