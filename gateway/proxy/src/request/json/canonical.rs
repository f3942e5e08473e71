//! The same text for the same value: members sorted, no spaces, one way to escape.

use std::ops::Range;

use super::{Json, Kind, Node, spelling};
use crate::request::values::Reading;

struct Writer<'a> {
    json: &'a Json,
    reading: Reading,
    /// Room for sorting, shared by all the objects on the way down.
    names: Vec<usize>,
    /// The piece of the body that is to follow `out`. Most bodies are nearly canonical already, so it
    /// grows for as long as they agree, and is then copied at once.
    piece: Range<usize>,
    out: &'a mut Vec<u8>,
}

impl Json {
    pub(in crate::request) fn write_canonical(&self, reading: Reading, out: &mut Vec<u8>) {
        if !self.nodes.is_empty() {
            self.write(0, reading, out);
        }
    }

    pub(super) fn write(&self, at: usize, reading: Reading, out: &mut Vec<u8>) {
        let names = Vec::with_capacity(32);
        let mut writer = Writer { json: self, reading, names, piece: 0..0, out };
        writer.value(at);
        writer.flush();
    }
}

impl Writer<'_> {
    #[inline(always)]
    fn value(&mut self, at: usize) {
        let Node { kind, start, end } = self.json.nodes[at];
        let (start, end) = (start as usize, end as usize);
        match kind {
            Kind::String => self.copy(start - 1..end + 1),
            Kind::Bare if spelling::may_be_respelled(self.json.scalar(at)) => {
                let number = self.json.bare(at, self.reading);
                self.flush().extend_from_slice(&number);
            }
            Kind::Null | Kind::Bare => self.copy(start..end),
            Kind::Escaped => {
                let text = String::from_utf8_lossy(self.json.scalar(at));
                drop(serde_json::to_writer(self.flush(), &text));
            }
            Kind::Array => self.array(at),
            Kind::Object => self.object(at),
        }
    }

    fn array(&mut self, at: usize) {
        self.mark(b'[');
        for item in self.json.items(at) {
            if item > at + 1 {
                self.mark(b',');
            }
            self.value(item);
        }
        self.mark(b']');
    }

    fn object(&mut self, at: usize) {
        let (json, first) = (self.json, self.names.len());
        self.names.extend(json.names(at));
        // Stable: backends differ in which of two repeated members they take.
        self.names[first..].sort_by(|a, b| json.scalar(*a).iter().cmp(json.scalar(*b)));
        self.mark(b'{');
        for place in first..self.names.len() {
            let name = self.names[place];
            if place > first {
                self.mark(b',');
            }
            self.value(name);
            self.mark(b':');
            self.value(name + 1);
        }
        self.mark(b'}');
        self.names.truncate(first);
    }

    #[inline(always)]
    fn mark(&mut self, mark: u8) {
        match self.json.text.get(self.piece.end) == Some(&mark) {
            true => self.piece.end += 1,
            false => self.flush().push(mark),
        }
    }

    #[inline(always)]
    fn copy(&mut self, piece: Range<usize>) {
        if piece.start != self.piece.end {
            self.flush();
            self.piece.start = piece.start;
        }
        self.piece.end = piece.end;
    }

    #[inline(never)]
    fn flush(&mut self) -> &mut Vec<u8> {
        self.out.extend_from_slice(&self.json.text[self.piece.clone()]);
        self.piece.start = self.piece.end;
        self.out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_the_body_are_joined_only_where_they_agree() {
        let canonical = r#"{"":[],"a":[1,"x,",{},true,null,20,1.5],"b":{"c":"\"","c":":"}}"#;
        let others = [
            r#"{"b":{"c":"\u0022","c":":"},"a":[1,"x,",{},true,null,2e1,1.5],"":[]}"#,
            "{\"\" :[ ],\r\n\"\\u0061\":[1.0,\"x,\" ,{ },true, null,20,1.5 ],\"b\": {\"c\":\"\\\"\",\"c\":\":\"} }",
        ];
        for body in others.into_iter().chain([canonical]) {
            let mut text = Vec::new();
            Json::strict(body.as_bytes()).unwrap().write_canonical(Reading::Compared, &mut text);
            assert_eq!(String::from_utf8(text).unwrap(), canonical);
        }
    }
}
