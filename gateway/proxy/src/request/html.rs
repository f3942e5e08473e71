//! Values in HTML, as a browser would parse it.

use html5ever::tendril::TendrilSink;
use scraper::{Html, HtmlTreeSink, Selector};

/// The parser's time grows with the square of the depth. Browsers stop nesting here too.
const MAX_DEPTH: usize = 512;

/// The trimmed text, or `attribute`, of the first element that matches.
pub(super) fn select(
    page: &str,
    selector: &Selector,
    attribute: Option<&str>,
) -> Result<Option<String>, &'static str> {
    let page = parse(page)?;
    let Some(element) = page
        .root_element()
        .select(selector)
        .next()
        .or_else(|| Some(page.root_element()).filter(|root| selector.matches(root)))
    else {
        return Ok(None);
    };
    let text = match attribute {
        Some(name) => element.attr(&name.to_ascii_lowercase()).map(String::from),
        None => Some(element.text().collect()),
    };
    Ok(text.map(|text| text.trim().into()))
}

/// An attribute's value, from the text between its quotes.
pub(super) fn unescape_attribute(raw: &str) -> String {
    let tag = Html::parse_fragment(&format!("<a href=\"{}\">", raw.replace('"', "&quot;")));
    let link = tag.root_element().child_elements().next();
    link.and_then(|link| link.attr("href")).unwrap_or_default().into()
}

fn parse(mut rest: &str) -> Result<Html, &'static str> {
    let sink = HtmlTreeSink::new(Html::new_document());
    let mut parser = html5ever::parse_document(sink, Default::default());
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.ceil_char_boundary(4096));
        parser.process(piece.into());
        rest = after;
        let so_far = parser.tokenizer.sink.sink.0.borrow();
        if so_far.tree.nodes().next_back().is_some_and(|last| last.ancestors().count() > MAX_DEPTH)
        {
            return Err("its HTML is nested more than 512 deep");
        }
    }
    Ok(parser.finish())
}
