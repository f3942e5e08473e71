//! An instance's HTTP calls. Each runs by itself, and its reply waits here for the instance.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::HeaderValue;
use http::header::HOST;
use proxy::upstream::Upstream;
use tokio::sync::{Notify, mpsc};

use super::edits::own_headers;
use super::message::Message;
use crate::grants;

/// Of one instance, at once.
const MAX_CALLS: usize = 32;

/// A call's id, and its reply. That of a call that failed has no headers.
pub(super) type Reply = (u32, Message);

pub(super) struct Call {
    pub to: Arc<Upstream>,
    pub request: http::Request<Bytes>,
    pub request_id: Option<HeaderValue>,
    /// Zero leaves it to the upstream's own.
    pub timeout: Duration,
}

pub(super) struct Calls {
    last_id: u32,
    /// They leave only once the callback that made them has returned, and never while a config is
    /// checked.
    unsent: Vec<(u32, Call)>,
    unanswered: usize,
    sender: mpsc::UnboundedSender<Reply>,
    replies: mpsc::UnboundedReceiver<Reply>,
    replied: Arc<Notify>,
    /// The reply that the filter is being shown.
    pub shown: Message,
}

impl Call {
    pub(super) fn request(head: &Message, body: &[u8]) -> anyhow::Result<http::Request<Bytes>> {
        let pseudo = |name| head.pseudo(name).with_context(|| format!("it has no `{name}`"));
        let mut request = grants::call_to(pseudo(":method")?, pseudo(":path")?)?;
        *request.headers_mut() = own_headers(head.headers())?;
        request.headers_mut().insert(HOST, HeaderValue::from_bytes(pseudo(":authority")?)?);
        *request.body_mut() = Bytes::copy_from_slice(body);
        Ok(request)
    }

    async fn reply(self) -> Option<Message> {
        let limit = if self.timeout.is_zero() { Duration::MAX } else { self.timeout };
        let reply =
            tokio::time::timeout(limit, grants::send(self.request, &self.to, self.request_id));
        Some(Message::of_response(reply.await.ok()?.ok()?.map(Some)))
    }
}

impl Calls {
    pub(super) fn new(replied: Arc<Notify>) -> Self {
        let ((sender, replies), shown) = (mpsc::unbounded_channel(), Message::default());
        Self { last_id: 0, unsent: Vec::new(), unanswered: 0, sender, replies, replied, shown }
    }

    /// Its id, or `None` if there are too many.
    pub(super) fn add(&mut self, call: Call) -> Option<u32> {
        (self.unanswered < MAX_CALLS).then(|| {
            (self.last_id, self.unanswered) = (self.last_id % u32::MAX + 1, self.unanswered + 1);
            self.unsent.push((self.last_id, call));
            self.last_id
        })
    }

    pub(super) fn send(&mut self) {
        for (id, call) in self.unsent.drain(..) {
            let (sender, replied) = (self.sender.clone(), self.replied.clone());
            tokio::spawn(async move {
                // The instance may have been dropped.
                let _ = sender.send((id, call.reply().await.unwrap_or_default()));
                replied.notify_one();
            });
        }
    }

    pub(super) fn need_attention(&self) -> bool {
        !self.unsent.is_empty() || !self.replies.is_empty()
    }

    pub(super) fn arrived(&self) -> usize {
        self.replies.len()
    }

    pub(super) async fn next_reply(&mut self) -> Option<Reply> {
        let reply = self.replies.recv().await?;
        self.unanswered -= 1;
        Some(reply)
    }
}
