//! Builds the tree from the parser's events. No DTD is read, and only XML's own entities are known.

use std::collections::HashMap;
use std::ops::Range;

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::{Kind, Node, Xml};
use crate::request::Hasher;

const MAX_DEPTH: usize = 64;
const MALFORMED: &str = "it is malformed";
const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

#[derive(Default)]
struct Builder {
    xml: Xml,
    /// The elements that are open, each with the prefixes that it declares.
    open: Vec<(usize, Vec<String>)>,
    /// What each prefix stands for, innermost last.
    namespaces: HashMap<String, Vec<u64>>,
    /// The text since the last tag.
    pending: String,
}

pub(super) fn parse(text: &str) -> Result<Xml, String> {
    if text.len() > 1 << 30 {
        return Err("it is over 1 GiB".into());
    }
    let (mut reader, mut builder) = (Reader::from_str(text), Builder::default());
    reader.config_mut().expand_empty_elements = true;
    loop {
        let start = reader.buffer_position();
        match reader.read_event().map_err(|_| MALFORMED).and_then(|event| builder.take(event)) {
            Ok(true) => {}
            Ok(false) => return Ok(builder.xml),
            Err(why) => return Err(format!("{why}, at byte {start}")),
        }
    }
}

impl Builder {
    /// Says whether more may follow.
    fn take(&mut self, event: Event) -> Result<bool, &'static str> {
        match event {
            Event::Start(tag) => self.begin(&tag)?,
            Event::End(_) => self.end()?,
            Event::Text(text) => self.pending += &text.xml10_content(),
            Event::CData(text) => self.pending += &text.xml10_content(),
            Event::GeneralRef(reference) => self.refer(&reference)?,
            // Its entities and default attributes would show a backend other values than ours.
            Event::DocType(doctype) if doctype.contains('[') => return Err("it has a DTD"),
            Event::Eof if self.open.is_empty() => return self.end_text().map(|()| false),
            Event::Eof => return Err("it ends inside an element"),
            Event::Empty(_) | Event::Comment(_) | Event::Decl(_) => {}
            Event::PI(_) | Event::DocType(_) => {}
        }
        Ok(true)
    }

    fn begin(&mut self, tag: &BytesStart) -> Result<(), &'static str> {
        self.end_text()?;
        if self.open.is_empty() && !self.xml.nodes.is_empty() {
            return Err("it has a second root");
        }
        if self.open.len() == MAX_DEPTH {
            return Err("it is nested more than 64 deep");
        }
        let (mut declared, mut given) = (Vec::new(), Vec::new());
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|_| MALFORMED)?;
            let value =
                attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|_| MALFORMED)?;
            match split(attribute.key.into_inner()) {
                ("", "xmlns") => declared.push(self.declare("", &value)),
                ("xmlns", prefix) => declared.push(self.declare(prefix, &value)),
                name => given.push((name, value.trim_matches(SPACE).to_owned())),
            }
        }
        let mut attributes = Vec::new();
        for ((prefix, name), value) in given {
            let namespace = if prefix.is_empty() { 0 } else { self.namespace(prefix)? };
            // In `xsi:type="xsd:int"` the value has a prefix too.
            let names_type = namespace != 0 && matches!(name, "type" | "arrayType");
            attributes.push((
                name,
                namespace,
                if names_type { self.type_name(value) } else { value },
            ));
        }
        attributes.sort();
        let (prefix, name) = split(tag.name().into_inner());
        self.open.push((self.xml.nodes.len(), declared));
        self.push(Kind::Element, self.namespace(prefix)?, name, "");
        for (name, namespace, value) in attributes {
            self.push(Kind::Attribute, namespace, name, &value);
        }
        Ok(())
    }

    fn end(&mut self) -> Result<(), &'static str> {
        self.end_text()?;
        let (at, declared) = self.open.pop().ok_or(MALFORMED)?;
        self.xml.nodes[at].end = self.xml.nodes.len() as u32;
        for prefix in declared {
            self.namespaces.get_mut(&prefix).and_then(Vec::pop);
        }
        Ok(())
    }

    fn end_text(&mut self) -> Result<(), &'static str> {
        match std::mem::take(&mut self.pending).trim_matches(SPACE) {
            "" => {}
            _ if self.open.is_empty() => return Err("it has text outside its root"),
            text => self.push(Kind::Text, 0, "", text),
        }
        Ok(())
    }

    fn refer(&mut self, reference: &BytesRef) -> Result<(), &'static str> {
        match reference.resolve_char_ref().map_err(|_| MALFORMED)? {
            Some(character) => self.pending.push(character),
            None => self.pending += resolve_xml_entity(reference).ok_or("it uses an entity")?,
        }
        Ok(())
    }

    fn declare(&mut self, prefix: &str, name: &str) -> String {
        let [a, b, c, d, e, f, g, h, ..] = Hasher::default().part(name).finish();
        let digest = if name.is_empty() { 0 } else { u64::from_be_bytes([a, b, c, d, e, f, g, h]) };
        self.namespaces.entry(prefix.into()).or_default().push(digest);
        prefix.into()
    }

    fn namespace(&self, prefix: &str) -> Result<u64, &'static str> {
        match (self.namespaces.get(prefix).and_then(|all| all.last()), prefix) {
            (Some(digest), _) => Ok(*digest),
            (None, "") => Ok(0),
            (None, "xml") => Ok(1),
            (None, _) => Err("it uses a prefix that it doesn't declare"),
        }
    }

    /// Like an element, a type goes by its local name.
    fn type_name(&self, value: String) -> String {
        match split(&value) {
            (prefix, local) if self.namespace(prefix).is_ok() => local.into(),
            _ => value,
        }
    }

    fn push(&mut self, kind: Kind, namespace: u64, name: &str, value: &str) {
        let (name, value) = (self.keep(name), self.keep(value));
        let end = self.xml.nodes.len() as u32 + 1;
        self.xml.nodes.push(Node { kind, namespace, name, value, end });
    }

    fn keep(&mut self, text: &str) -> Range<u32> {
        let start = self.xml.text.len() as u32;
        self.xml.text += text;
        start..self.xml.text.len() as u32
    }
}

/// The prefix, which may be empty, and the local name.
fn split(name: &str) -> (&str, &str) {
    name.split_once(':').unwrap_or(("", name))
}
