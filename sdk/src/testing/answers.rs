//! Answers for tests, and what the gateway makes of a plugin's changes to one.

use super::Host;
use super::fake::State;
use super::rules::{MAX_ITEMS, declare_body, fault_of_header};
use crate::__private::answering::{AnswerChange, BackendAnswer};
use crate::{Answer, AnswerPlugin, Request};

const OF_THE_OLD_BODY: [&str; 5] =
    ["etag", "digest", "content-digest", "repr-digest", "content-md5"];

/// For tests. These don't exist on the Wasm target.
impl Answer {
    /// The backend's answer to this request.
    pub fn to(request: &Request, status: u16, body: impl Into<Vec<u8>>) -> Self {
        let crate::types::Request { id, route, method, path, caller, vars, .. } = request.0.clone();
        let (headers, body) = (Vec::new(), body.into());
        Self(BackendAnswer { id, route, method, path, caller, vars, status, headers, body })
    }

    /// Adds a header.
    pub fn with_header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.0.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }
}

impl Host {
    /// Shows the plugin an answer, and gives that answer with its changes. The error is what the
    /// gateway would log.
    ///
    /// ```
    /// # use ordergate_sdk::{Answer, Changes, Request, testing::Host};
    /// let refuse = |_: &Answer| Ok(Changes::none().set_status(422));
    /// let answer = Answer::to(&Request::post("/orders"), 200, "");
    /// assert_eq!(Host::new().show(refuse, &answer).unwrap().status(), 422);
    /// ```
    pub fn show<Form, P: AnswerPlugin<Form>>(
        &self,
        plugin: P,
        answer: &Answer,
    ) -> Result<Answer, String> {
        // Only the check's own type is strict about the settings.
        let config = serde_json::from_str(&self.config).map_err(|why| why.to_string())?;
        State::with(|state| (state.logs, state.is_for_answer) = (Vec::new(), true));
        let changes = plugin.call(answer, &config);
        State::with(|state| state.is_for_answer = false);
        let changes = changes.map_err(|error| error.to_string())?.0;
        if changes.len() > MAX_ITEMS {
            return Err(format!("an answer has at most {MAX_ITEMS} changes"));
        }
        changes.into_iter().try_fold(answer.clone(), apply)
    }
}

fn apply(mut answer: Answer, change: AnswerChange) -> Result<Answer, String> {
    let mut remove = |name: &str, value: &[u8]| {
        answer.0.headers.retain(|(found, _)| !found.eq_ignore_ascii_case(name));
        let coding = name.eq_ignore_ascii_case("content-encoding");
        let fault = coding.then(|| "the header `content-encoding` is the gateway's to set".into());
        fault.or(fault_of_header(name, value)).map_or(Ok(()), Err)
    };
    match change {
        AnswerChange::SetStatus(status @ 200..600) => answer.0.status = status,
        AnswerChange::SetStatus(status) => {
            return Err(format!("the status {status} is not from 200 to 599"));
        }
        AnswerChange::SetHeader((name, value)) => {
            remove(&name, &value)?;
            return Ok(answer.with_header(&name, value));
        }
        AnswerChange::RemoveHeader(name) => remove(&name, &[])?,
        AnswerChange::SetBody(body) => {
            answer.0.headers.retain(|(name, _)| !OF_THE_OLD_BODY.contains(&name.as_str()));
            declare_body(&mut answer.0.headers, &body);
            answer.0.body = body;
        }
        AnswerChange::SetVar(var) => answer.0.vars.push(var),
    }
    Ok(answer)
}
