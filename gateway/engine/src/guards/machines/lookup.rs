//! Asks the backend, which is the truth, what state an entity is in.

use config::Lookup;
use proxy::problem::Problem;
use proxy::request::{Answer, Snapshot, Truth, Values, render_call};
use proxy::upstream::Terms;

use super::intent::expected_version;
use super::{Hold, Machine};
use crate::deadline::Deadline;

const MAX_ANSWER: usize = 4 << 20;

impl Machine {
    /// Brings the held entity up to date. One that the backend doesn't know is left with no state.
    pub(super) async fn look_up(
        &self,
        hold: &mut Hold,
        deadline: &Deadline,
    ) -> Result<(), Problem> {
        let (Some(lookup), Some(backend)) = (&self.config.lookup, &self.backend) else {
            return Ok(());
        };
        let entity = &mut hold.entity;
        let request = render_call(&lookup.call(), &Snapshot::of_entity(entity.id.clone()))?;
        let terms = Terms { is_repeatable: true, ..backend.terms(MAX_ANSWER) };
        let outcome =
            tokio::time::timeout_at(deadline.send_by, backend.call(request, &terms)).await;
        let answer = outcome.map_or(Err(Problem::UpstreamTimeout), |outcome| outcome.into_result());
        let found =
            answer.map_err(|why| why.code().into()).and_then(|answer| read(lookup, &answer));
        match found {
            Ok(Some((state, version))) => {
                hold.released.extend(self.learn(entity, state));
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
}

/// The state and the version.
fn read(lookup: &Lookup, answer: &Answer) -> Result<Option<(String, Option<String>)>, String> {
    let is_unknown = match &lookup.not_found {
        Some(condition) => answer.test(condition),
        None => matches!(answer.status().as_u16(), 404 | 410).into(),
    };
    match is_unknown {
        Truth::Yes => return Ok(None),
        Truth::CantTell(why) => return Err(format!("`not_found` can't tell: {why}")),
        Truth::No => {}
    }
    if !answer.meets(lookup.success.as_ref(), answer).is_yes() {
        return Err(format!("the answer, a {}, is no `success`", answer.status().as_u16()));
    }
    let text =
        |template| answer.text(template).map_err(|_| "the answer lacks `state` or `version`");
    let word = String::from_utf8_lossy(&text(&lookup.state)?).into_owned();
    let named = lookup.states.iter().find(|(_, words)| words.contains(&word));
    let version = lookup.version.as_ref().map(text).transpose()?;
    Ok(Some((
        named.map_or(word, |(state, _)| state.clone()),
        version.and_then(|v| expected_version(&v)),
    )))
}
