//! Finds the fields in XML, by their local names.

use quick_xml::Reader;
use quick_xml::events::Event;

use crate::{Config, Masked, place};

/// In the body's order. `None` if it is not one XML element, or is a page, whose fields have other forms.
pub(crate) fn find(body: &str, config: &Config) -> Option<Vec<Masked>> {
    let text = body.trim_start_matches('\u{feff}');
    let is_field = |name: &str| config.fields.iter().any(|field| field == name);
    let (mut reader, mut found, mut depth) = (Reader::from_str(text), Vec::new(), 0_usize);
    loop {
        let event = reader.read_event().ok()?;
        if let Event::Start(tag) | Event::Empty(tag) = &event {
            let is_named =
                tag.try_get_attribute("name").ok()?.is_some_and(|it| is_field(&it.value));
            for attribute in tag.attributes() {
                let attribute = attribute.ok()?;
                let name = attribute.key.local_name();
                if is_field(name.as_ref()) || (is_named && name.as_ref() == "value") {
                    found.push((place(&attribute.value, body), config.mask(&attribute.value)));
                }
            }
        }
        match event {
            Event::Start(tag) if depth == 0 && tag.name().as_ref().eq_ignore_ascii_case("html") => {
                return None;
            }
            Event::Start(tag) if is_field(tag.local_name().as_ref()) => {
                let span = reader.read_to_end(tag.name()).ok()?;
                let inside = text.get(span.start as usize..span.end as usize)?;
                let plain = if inside.contains('<') { "" } else { inside.trim() };
                found.push((place(inside, body), config.mask(plain)));
            }
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.checked_sub(1)?,
            Event::Text(outside) if depth == 0 && !outside.trim().is_empty() => return None,
            Event::Eof => return (depth == 0).then_some(found),
            _ => {}
        }
    }
}
