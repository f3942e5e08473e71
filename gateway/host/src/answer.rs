//! A plugin's second call: it sees the backend's answer, and may change what clients get.

use anyhow::ensure;
use bytes::Bytes;
use config::{Mode, OnError};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, ETAG, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue, StatusCode};
use proxy::request::{Answer, Response};
use store::Store;

use super::instance::Instance;
use super::state::Invocation;
use super::verdict::{MAX_CHANGES, header_list, header_name, header_value};
use super::wit::answering::exports::ordergate::plugin::answers::{AnswerChange, BackendAnswer};
use super::{Fault, Plugin};

/// What a plugin is told of the request that an answer is for.
pub struct Asked {
    pub id: String,
    pub route: String,
    pub method: String,
    pub path: String,
    pub caller: Option<String>,
    pub vars: Vec<(String, String)>,
}

pub enum AnswerEdit {
    Status(StatusCode),
    Header(HeaderName, Option<HeaderValue>),
    Body(Bytes),
    Var(String, String),
}

impl Plugin {
    pub fn sees_answers(&self) -> bool {
        self.code.answering.is_some()
    }

    /// Whether an answer goes on unchanged when this plugin fails on it.
    pub fn may_fail(&self) -> bool {
        self.grants.config.on_error == OnError::Allow
    }

    /// Shows it the answer, with the `earlier` plugins' edits. `None` if it fails, which is logged.
    pub async fn see(
        &self,
        asked: &Asked,
        answer: &Answer,
        earlier: &[AnswerEdit],
        store: &Store,
    ) -> Option<Vec<AnswerEdit>> {
        let invocation = Invocation {
            store: Some(store.clone()),
            request_id: asked.id.parse().ok(),
            is_for_answer: true,
            ..Invocation::default()
        };
        let edits = match describe(asked, answer, earlier) {
            Ok(input) => {
                let call = async |instance: &mut Instance| {
                    let changes = instance.answer(&self.code, &input, &self.settings).await?;
                    vet(changes).map_err(Fault::new)
                };
                self.invoke(invocation, call).await.0.logged(self, &asked.id)
            }
            Err(why) => {
                self.log_failure(
                    Fault::new(format!("it can't be given the answer: {why}")),
                    &asked.id,
                );
                None
            }
        };
        if self.grants.config.mode == Mode::Shadow { Some(Vec::new()) } else { edits }
    }
}

impl AnswerEdit {
    /// The response must be whole.
    pub fn apply(edits: &[Self], original: &Response) -> http::Response<Bytes> {
        let mut response =
            http::Response::new(original.body().whole().cloned().unwrap_or_default());
        (*response.status_mut(), *response.headers_mut()) =
            (original.status(), original.headers().clone());
        for edit in edits {
            match edit {
                Self::Status(status) => *response.status_mut() = *status,
                Self::Header(name, Some(value)) => {
                    drop(response.headers_mut().insert(name, value.clone()))
                }
                Self::Header(name, None) => drop(response.headers_mut().remove(name)),
                Self::Body(body) => {
                    let headers = response.headers_mut();
                    // A digest of the old body could give away what was masked in it.
                    for name in ["content-md5", "content-digest", "repr-digest", "digest"] {
                        headers.remove(name);
                    }
                    for name in [CONTENT_ENCODING, TRANSFER_ENCODING, ETAG] {
                        headers.remove(name);
                    }
                    headers.insert(CONTENT_LENGTH, body.len().into());
                    *response.body_mut() = body.clone();
                }
                Self::Var(..) => {}
            }
        }
        response
    }
}

fn describe<'a>(
    asked: &Asked,
    answer: &'a Answer,
    earlier: &[AnswerEdit],
) -> Result<BackendAnswer, &'a str> {
    let plain = answer.plain()?;
    let (mut head, body) = AnswerEdit::apply(earlier, &answer.response).into_parts();
    let is_coded = head.headers.remove(CONTENT_ENCODING).is_some();
    let Asked { id, route, method, path, caller, vars } = asked;
    Ok(BackendAnswer {
        id: id.clone(),
        route: route.clone(),
        method: method.clone(),
        path: path.clone(),
        caller: caller.clone(),
        vars: vars.clone(),
        status: head.status.as_u16(),
        headers: header_list(&head.headers),
        body: if is_coded { plain.to_vec() } else { body.into() },
    })
}

fn vet(changes: Vec<AnswerChange>) -> anyhow::Result<Vec<AnswerEdit>> {
    ensure!(changes.len() <= MAX_CHANGES, "an answer has at most {MAX_CHANGES} changes");
    let name = |name: &str| {
        let name = header_name(name)?;
        ensure!(name != CONTENT_ENCODING, "the header `{name}` is the gateway's to set");
        Ok(name)
    };
    let edit = |change| {
        Ok(match change {
            AnswerChange::SetStatus(status) => {
                ensure!((200..600).contains(&status), "a status is from 200 to 599, not {status}");
                AnswerEdit::Status(StatusCode::from_u16(status)?)
            }
            AnswerChange::SetHeader((it, value)) => {
                AnswerEdit::Header(name(&it)?, Some(header_value(value)?))
            }
            AnswerChange::RemoveHeader(it) => AnswerEdit::Header(name(&it)?, None),
            AnswerChange::SetBody(body) => AnswerEdit::Body(body.into()),
            AnswerChange::SetVar((name, value)) => AnswerEdit::Var(name, value),
        })
    };
    changes.into_iter().map(edit).collect()
}
