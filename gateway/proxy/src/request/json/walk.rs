//! JSON as rules walk it.

use std::borrow::Cow;

use rule::{Shape, Tree};

use super::{Json, Kind, spelling};

impl Tree for Json {
    fn root(&self) -> usize {
        0
    }

    fn shape(&self, node: usize) -> Shape<'_> {
        match self.nodes[node].kind {
            Kind::Null => Shape::Null,
            Kind::Array => Shape::List,
            Kind::Object => Shape::Object,
            Kind::Bare => match self.scalar(node) {
                flag @ (b"true" | b"false") => Shape::Bool(flag == b"true"),
                number => Shape::Number(str::from_utf8(number).unwrap_or_default()),
            },
            _ if self.is_mended => {
                let text = spelling::without_stand_ins(self.scalar(node).into());
                Shape::Text(String::from_utf8_lossy(&text).into_owned().into())
            }
            _ => Shape::Text(str::from_utf8(self.scalar(node)).unwrap_or_default().into()),
        }
    }

    fn next(&self, parent: usize, last: Option<usize>) -> Option<usize> {
        let next = last.map_or(parent + 1, |last| self.after(last));
        let name = usize::from(self.nodes[parent].kind == Kind::Object);
        (next < self.after(parent)).then_some(next + name)
    }

    fn name(&self, node: usize) -> Cow<'_, [u8]> {
        self.scalar(node - 1).into()
    }
}
