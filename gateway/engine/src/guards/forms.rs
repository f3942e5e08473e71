//! `issue_token` with `into`: a token for each form of a page, stored before the client can see it.

use std::sync::Arc;

use config::FormTokens;
use config::template::Template;
use futures_util::future::join_all;
use futures_util::stream::poll_fn;
use http_body_util::StreamBody;
use hyper::body::Frame;
use proxy::request::{AllCookies, Body, Caller, Dialect, Jar, Page, PageTerms, Request, Response};
use store::{Expect, Store};
use tokio::sync::mpsc;

use super::idempotency::Idempotency;
use super::spent::NewSession;
use super::tokens::Tokens;
use crate::origin::Origin;
use crate::requests::RequestRecord;

/// Further forms on one page get no token.
const MAX_FORMS: usize = 256;

pub(crate) struct Forms {
    pub route: String,
    pub config: FormTokens,
    pub tokens: Tokens,
    /// The route's `caller` template.
    pub caller: Option<Template>,
    /// The route's own keys, if they are these tokens.
    pub keys: Option<Arc<Idempotency>>,
    pub dialect: Option<Arc<Dialect>>,
    pub max_body: usize,
}

impl Forms {
    /// Leaves the response as it is unless it is a page, for a visitor who has a session by now.
    pub(crate) fn fill(&self, response: &mut Response, request: &mut Request, store: &Store) {
        let Some((caller, change)) = self.session_after(response, request) else { return };
        let (issued, unstored) = mpsc::unbounded_channel();
        let mut forms = 0..MAX_FORMS;
        let issue = move || {
            let token = forms.next().map(|_| Tokens::for_form())?;
            issued.send(token.clone()).ok().map(|()| token)
        };
        let terms = PageTerms {
            forms: &self.config,
            host: request.site(),
            charset: self.dialect.as_ref().and_then(|dialect| dialect.charset),
            max_body: self.max_body,
        };
        let label = caller.as_ref().map(|caller| caller.label().into_owned());
        let issuer = Issuer {
            tokens: self.tokens.clone(),
            origin: Origin { caller: label, ..Origin::of(request, &self.route) },
            caller,
            store: store.clone(),
        };
        match Page::take(response, &terms, issue) {
            Some(page) => *response.body_mut() = issuer.stream(page, unstored, change),
            // A redirect can change the session too.
            None => self.hand_over(change, store),
        }
    }

    /// For the gateway's own error, which passes on the cookies of the pages that it has read.
    pub(crate) fn follow_session(&self, error: &Response, request: &mut Request, store: &Store) {
        self.hand_over(self.session_after(error, request).and_then(|(_, change)| change), store);
    }

    fn hand_over(&self, change: Option<NewSession>, store: &Store) {
        if let Some(change) = change {
            let (tokens, own) = (self.tokens.clone(), store.clone());
            store.tasks.spawn(async move { change.hand_over(&tokens, &own).await });
        }
    }

    fn session_after(
        &self,
        response: &Response,
        request: &mut Request,
    ) -> Option<(Option<Caller>, Option<NewSession>)> {
        let given = self.keys.as_ref().and_then(|keys| keys.key(request).ok()?);
        let spent = given.filter(|given| given.is_form_token).map(|given| given.key);
        let before = request.identity.known().cloned();
        let caller = self.caller_after(response, request)?;
        let is_new = |after: &Caller| before.as_ref().is_none_or(|before| before.id != after.id);
        let heir = caller.clone().filter(|it| is_new(it) && (before.is_some() || spent.is_some()));
        Some((caller, heir.map(|heir| NewSession { before, heir, spent })))
    }

    /// Who the customer is with the cookies that the response sets. The outer `None` is nobody yet.
    fn caller_after(&self, response: &Response, request: &mut Request) -> Option<Option<Caller>> {
        let is_verified = request.identity.known().is_some_and(|caller| caller.is_verified);
        let Some(template) = self.caller.as_ref().filter(|_| !is_verified) else {
            return Some(request.identity.known().cloned());
        };
        let mut jar = Jar::default();
        jar.learn(response.headers());
        jar.send_with(&mut request.head.headers, None);
        Caller::from_template(template, &AllCookies(request)).ok().map(Some)
    }
}

struct Issuer {
    tokens: Tokens,
    origin: Origin,
    caller: Option<Caller>,
    store: Store,
}

impl Issuer {
    fn stream(
        self,
        mut page: Page,
        mut unstored: mpsc::UnboundedReceiver<String>,
        change: Option<NewSession>,
    ) -> Body {
        let (sender, mut pieces) = mpsc::channel(1);
        tokio::spawn(async move {
            if let Some(change) = change {
                let _ = change.hand_over(&self.tokens, &self.store).await;
            }
            let copy = async {
                while let Some(piece) = page.next().await.transpose() {
                    let tokens = Vec::from_iter(std::iter::from_fn(|| unstored.try_recv().ok()));
                    join_all(tokens.iter().map(|token| self.store(token))).await;
                    let is_last = piece.is_err();
                    if let Err(error) = &piece {
                        let Origin { route, request_id, .. } = &self.origin;
                        tracing::warn!(route, request_id, %error, "a page was cut short");
                    }
                    if sender.send(piece.map(Frame::data)).await.is_err() || is_last {
                        break;
                    }
                }
            };
            tokio::select! {
                () = copy => {}
                () = sender.closed() => {}
            }
        });
        Body::stream(StreamBody::new(poll_fn(move |cx| pieces.poll_recv(cx))))
    }

    /// If the store is down the page still goes out, and its form will count as stale.
    async fn store(&self, token: &str) {
        let key = self.tokens.key(None, token.as_bytes());
        let owner = self.caller.as_ref().map(|caller| caller.id);
        let write = RequestRecord::token(key, self.origin.clone(), owner, self.tokens.ttl);
        let _ = self.store.commit_if(Expect::Absent, write, Vec::new()).await;
    }
}
