//! Asks the backend, which is the truth, what state an entity is in.

use config::Lookup;
use config::template::Expected;
use proxy::problem::Problem;
use proxy::request::{Answer, Scope, Snapshot, Truth, Values, render_call};
use proxy::upstream::Terms;
use room::Rank;

use super::intent::version_in;
use super::{Hold, Machine};
use crate::deadline::Deadline;

const MAX_ANSWER: usize = 4 << 20;

impl Machine {
    /// Brings the held entity up to date. One that the backend doesn't know is left with no state.
    pub(super) async fn look_up(
        &self,
        hold: &mut Hold,
        deadline: &Deadline,
        rank: Rank,
    ) -> Result<(), Problem> {
        let (Some(lookup), Some(backend)) = (&self.config.lookup, &self.backend) else {
            return Ok(());
        };
        let entity = &mut hold.entity;
        let id = Snapshot::of_entity(entity.id.clone());
        let values = Scope { request: &id, answer: None, vars: &lookup.vars };
        let request = render_call(&lookup.call(), &values, backend.config.charset)?;
        let terms = Terms { is_repeatable: true, rank, ..backend.terms(MAX_ANSWER) };
        let outcome =
            tokio::time::timeout_at(deadline.send_by, backend.call(request, &terms)).await;
        let answer = outcome.map_or(Err(Problem::UpstreamTimeout), |outcome| outcome.into_result());
        let found =
            answer.map_err(|why| why.code().into()).and_then(|answer| read(lookup, &id, &answer));
        match found {
            Ok(Some((state, version))) => {
                hold.released.extend(self.learn(entity, self.as_spelled(state)));
                entity.version = version.unwrap_or(std::mem::take(&mut entity.version));
            }
            Ok(None) => (entity.state, entity.version, entity.doubt) = Default::default(),
            Err(why) => {
                tracing::warn!(machine = self.name, why, "a lookup failed");
                return Err(Problem::LookupFailed);
            }
        }
        Ok(())
    }

    /// The machine's own state, if the word differs from one only in its letter case or its padding.
    fn as_spelled(&self, word: String) -> String {
        let states = self.config.states();
        let like = states.iter().find(|state| state.eq_ignore_ascii_case(word.trim()));
        like.filter(|_| !states.contains(&*word)).map_or(word, |state| state.to_string())
    }
}

/// The state and the version.
fn read(
    lookup: &Lookup,
    id: &Snapshot,
    answer: &Answer,
) -> Result<Option<(String, Option<String>)>, String> {
    let values = Scope { request: id, answer: Some(answer), vars: &lookup.vars };
    let is_unknown = match &lookup.not_found {
        Some(condition) => Truth::of(condition, &values),
        None => matches!(answer.status().as_u16(), 404 | 410).into(),
    };
    match is_unknown {
        Truth::Yes => return Ok(None),
        Truth::CantTell(why) => return Err(format!("`not_found` can't tell: {why}")),
        Truth::No => {}
    }
    if !answer.meets(lookup.success.as_ref(), &values).is_yes() {
        return Err(format!("the answer, a {}, is no `success`", answer.status().as_u16()));
    }
    let lacking = |_| "the answer lacks `state` or `version`";
    let word = String::from_utf8_lossy(&values.text(&lookup.state).map_err(lacking)?).into_owned();
    // As in a condition, so that `5.0` is the word "5".
    let is_word = |word: &String| {
        Truth::of_test(&lookup.state, &[Expected::Exactly(word.clone())], &values).is_yes()
    };
    let is_like = |other: &String| other.eq_ignore_ascii_case(word.trim());
    let named = lookup.states.iter().find(|(_, words)| words.iter().any(is_word));
    let named = named.or(lookup.states.iter().find(|(_, words)| words.iter().any(is_like)));
    let version =
        lookup.version.as_ref().map(|it| values.identity(it).map_err(lacking)).transpose()?;
    Ok(Some((named.map_or(word, |(state, _)| state.clone()), version.and_then(|v| version_in(&v)))))
}
