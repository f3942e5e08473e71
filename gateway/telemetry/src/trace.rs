//! W3C trace context, and a request's stages as OTLP spans.

use std::time::{SystemTime, UNIX_EPOCH};

use hex::FromHex;
use http::HeaderValue;
use serde_json::{Value, json};
use tokio::sync::mpsc;

/// Starts traces, and passes finished ones to the exporter.
pub struct Tracer {
    pub sample: f64,
    pub finished: mpsc::Sender<Box<Trace>>,
}

pub struct Trace {
    id: [u8; 16],
    parent: Option<[u8; 8]>,
    span: [u8; 8],
    /// The span of the stage that calls the backend, which becomes the backend's parent.
    forward: [u8; 8],
    /// Each stage lasts until the next mark.
    marks: Vec<(&'static str, SystemTime)>,
    name: String,
    request_id: String,
    status: u16,
}

impl Tracer {
    /// A trace, if the caller's `traceparent` asks for one, or there is none and the lot falls so.
    pub fn start(&self, traceparent: Option<&HeaderValue>) -> Option<Box<Trace>> {
        let (id, parent, sampled) = match traceparent.and_then(parse) {
            Some((id, parent, sampled)) => (id, Some(parent), sampled),
            None => (rand::random(), None, rand::random_bool(self.sample)),
        };
        sampled.then(|| {
            Box::new(Trace {
                id,
                parent,
                span: rand::random(),
                forward: rand::random(),
                marks: vec![("route", SystemTime::now())],
                name: String::new(),
                request_id: String::new(),
                status: 0,
            })
        })
    }

    /// Drops the trace if the exporter is behind.
    pub fn finish(&self, mut trace: Box<Trace>, name: &str, request_id: &str, status: u16) {
        trace.stage("end");
        (trace.name, trace.request_id, trace.status) = (name.into(), request_id.into(), status);
        let _ = self.finished.try_send(trace);
    }
}

impl Trace {
    pub fn stage(&mut self, name: &'static str) {
        self.marks.push((name, SystemTime::now()));
    }

    pub fn traceparent(&self) -> String {
        format!("00-{}-{}-01", hex::encode(self.id), hex::encode(self.forward))
    }

    /// The request's span, then one for each stage, in OTLP's JSON encoding.
    pub fn spans(&self) -> Vec<Value> {
        const INTERNAL: u8 = 1;
        const SERVER: u8 = 2;
        const CLIENT: u8 = 3;
        let nanos = |mark: usize| {
            self.marks[mark].1.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string()
        };
        let span = |name: &str, id: [u8; 8], parent: Option<[u8; 8]>, kind, (from, to)| {
            json!({
                "traceId": hex::encode(self.id),
                "spanId": hex::encode(id),
                "parentSpanId": parent.map(hex::encode).unwrap_or_default(),
                "name": name,
                "kind": kind,
                "startTimeUnixNano": nanos(from),
                "endTimeUnixNano": nanos(to),
            })
        };
        let last = self.marks.len() - 1;
        let mut whole = span(&self.name, self.span, self.parent, SERVER, (0, last));
        whole["attributes"] = json!([
            { "key": "http.response.status_code", "value": { "intValue": self.status } },
            { "key": "ordergate.request_id", "value": { "stringValue": self.request_id } },
        ]);
        whole["status"] = json!({ "code": if self.status >= 500 { 2 } else { 0 } });
        let stages = (0..last).map(|mark| match self.marks[mark].0 {
            name @ "forward" => span(name, self.forward, Some(self.span), CLIENT, (mark, mark + 1)),
            name => span(name, rand::random(), Some(self.span), INTERNAL, (mark, mark + 1)),
        });
        std::iter::once(whole).chain(stages).collect()
    }
}

fn parse(traceparent: &HeaderValue) -> Option<([u8; 16], [u8; 8], bool)> {
    let mut fields = traceparent.to_str().ok()?.split('-');
    fields.next().filter(|version| version.len() == 2 && *version != "ff")?;
    let id = <[u8; 16]>::from_hex(fields.next()?).ok().filter(|id| *id != [0; 16])?;
    let parent = <[u8; 8]>::from_hex(fields.next()?).ok().filter(|id| *id != [0; 8])?;
    let [flags] = <[u8; 1]>::from_hex(fields.next()?).ok()?;
    Some((id, parent, flags & 1 == 1))
}
