//! A request given on the command line, in curl's manner.

use std::io::Read;
use std::net::Ipv4Addr;

use anyhow::{Context, ensure};
use bytes::Bytes;
use clap::Args;
use http::HeaderValue;
use http::header::{CONTENT_TYPE, HOST};
use proxy::request::{Body, Peer, Request};

#[derive(Args)]
pub(super) struct Sample {
    /// A header
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// The body; @FILE reads a file, and @- standard input
    #[arg(short, long)]
    pub data: Option<String>,
}

impl Sample {
    pub(super) fn request(&self, method: &str, target: &str) -> anyhow::Result<Request> {
        ensure!(target.starts_with('/') || target.contains("://"), "a path starts with `/`");
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut head = http::Request::builder().method(&*method.to_uppercase()).uri(path);
        head = self
            .headers
            .iter()
            .fold(head, |head, (name, value)| head.header(name, value.as_bytes()));
        let body = Bytes::from(body(self.data.as_deref().unwrap_or_default())?);
        let mut request = head.body(Body::from(body)).context("that is no request")?;
        request.headers_mut().entry(HOST).or_insert(HeaderValue::from_static("localhost"));
        if self.data.is_some() {
            let form = HeaderValue::from_static("application/x-www-form-urlencoded");
            request.headers_mut().entry(CONTENT_TYPE).or_insert(form);
        }
        let peer = Peer::new((Ipv4Addr::LOCALHOST, 0), false);
        let mut request = Request::new(request, &peer, &config::Server::default());
        request.set_query(query.split('#').next().unwrap_or_default())?;
        request.admit()?;
        Ok(request)
    }
}

/// The text itself, or with `@` before it a file's name.
pub(super) fn body(data: &str) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match data.strip_prefix('@') {
        None => bytes = data.into(),
        Some("-") => drop(std::io::stdin().read_to_end(&mut bytes)?),
        Some(path) => bytes = std::fs::read(path).with_context(|| format!("can't read {path}"))?,
    }
    Ok(bytes)
}

pub(super) fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("expected `Name: value`")?;
    Ok((name.trim().into(), value.trim().into()))
}
