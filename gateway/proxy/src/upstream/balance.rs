//! Which server gets a request: the one that it sticks to, or else the least busy for its weight.

use std::sync::atomic::Ordering::Relaxed;

use config::template::{Placeholder, Source};
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_encode;

use super::{Server, Upstream};
use crate::escape::RESERVED;
use crate::problem::Problem;
use crate::request::{AllCookies, Digest, Hasher, Reading, Request, Values, unless_missing};

#[derive(Clone)]
pub struct Affinity {
    value: Digest,
    /// The server that the gateway's own cookie names.
    pinned: Option<usize>,
}

impl Upstream {
    pub fn affinity(&self, request: &Request) -> Result<Option<Affinity>, Problem> {
        let Some(sticky) = &self.config.sticky else { return Ok(None) };
        let Some(value) = unless_missing(AllCookies(request).key(sticky, &mut Hasher::default()))?
        else {
            return Ok(None);
        };
        let cookie = Placeholder { name: String::new(), source: Source::Cookie(self.pin_name()) };
        let pin = request.value(&cookie, Reading::Identity).ok().flatten().unwrap_or_default();
        let pinned = self.servers.iter().position(|server| *pin == *pin_value(server).as_bytes());
        Ok(Some(Affinity { value, pinned }))
    }

    /// A server that has not `failed` this request. If none is in turn, the others are worth a try.
    pub(super) fn choose(&self, affinity: Option<&Affinity>, failed: &[usize]) -> Option<usize> {
        if self.servers.len() == 1 {
            return failed.is_empty().then_some(0);
        }
        let untried = (0..self.servers.len()).filter(|index| !failed.contains(index));
        let (up, down): (Vec<_>, _) = untried.partition(|i| self.servers[*i].availability.is_up());
        let candidates = if up.is_empty() { down } else { up };
        match affinity {
            Some(Affinity { pinned: Some(index), .. }) if candidates.contains(index) => {
                Some(*index)
            }
            Some(Affinity { value, .. }) => candidates.into_iter().max_by(|a, b| {
                score(&self.servers[*a], value).total_cmp(&score(&self.servers[*b], value))
            }),
            None => self.least_busy(candidates),
        }
    }

    /// A session's id is made by the server that holds the session, so no hash of the id leads back
    /// there. When a server sets the sticky cookie, a cookie with the same attributes names it.
    pub(super) fn pin(&self, server: &Server, headers: &mut HeaderMap) {
        let sticky = self.config.sticky.as_ref().and_then(|template| template.sole());
        let Some(Source::Cookie(name)) = sticky.map(|sole| &sole.source) else { return };
        let pin = |line: &HeaderValue| {
            let rest = line.as_bytes().strip_prefix(name.as_bytes())?;
            let session = rest.trim_ascii_start().strip_prefix(b"=")?;
            let attributes = memchr::memchr(b';', session).map_or(&[][..], |at| &session[at..]);
            let own = format!("{}={}", self.pin_name(), pin_value(server));
            [own.as_bytes(), attributes].concat().try_into().ok()
        };
        // One answer may end a session and begin the next.
        let pins: Vec<HeaderValue> = headers.get_all(SET_COOKIE).iter().filter_map(pin).collect();
        for pin in pins {
            headers.append(SET_COOKIE, pin);
        }
    }

    fn pin_name(&self) -> String {
        format!("ordergate-{}", percent_encode(self.name.as_bytes(), RESERVED))
    }

    fn least_busy(&self, candidates: Vec<usize>) -> Option<usize> {
        let weight = |index: usize| usize::from(self.servers[index].weight);
        let loads: Vec<(usize, usize)> = candidates
            .into_iter()
            .map(|i| (i, (self.servers[i].load() << 16) / weight(i)))
            .collect();
        let least = loads.iter().map(|(_, load)| *load).min()?;
        let mut tied = loads.iter().filter(|(_, load)| *load == least).map(|(index, _)| *index);
        let mut ticket = self.turn.fetch_add(1, Relaxed) % tied.clone().map(weight).sum::<usize>();
        tied.find(|index| ticket.checked_sub(weight(*index)).map(|left| ticket = left).is_none())
    }
}

fn pin_value(server: &Server) -> String {
    hex::encode(&server.id[..8])
}

/// Weighted rendezvous hashing: when a server leaves, only its own values move.
fn score(server: &Server, value: &Digest) -> f64 {
    let [a, b, c, d, ..] = Hasher::default().part(server.id).part(value).finish();
    let uniform = (f64::from(u32::from_be_bytes([a, b, c, d])) + 0.5) / 2_f64.powi(32);
    -f64::from(server.weight) / uniform.ln()
}
