//! An event in plain words.

use super::{Event, Kind};

impl Event {
    pub fn sentence(&self) -> String {
        let fact = |name| self.fact(name).unwrap_or_default();
        let part = |before: &str, name, after: &str| {
            self.fact(name).map(|it| [before, it, after].concat()).unwrap_or_default()
        };
        let (call, by) = (self.fact("call").unwrap_or("The request"), part(" by ", "caller", ""));
        let (status, times) = (
            fact("status"),
            if self.count > 1 { format!(" ({} times)", self.count) } else { String::new() },
        );
        let main = match self.kind {
            Kind::Request => {
                let ending = match fact("outcome") {
                    "success" => "succeeded",
                    "failure" => "was refused by the backend",
                    "unclear" => "had an unclear answer",
                    "unknown" => "had no answer, so its outcome is unknown",
                    "accepted" => "was accepted, to be answered later",
                    "freed" => "never took effect, and its key is free",
                    _ => "was answered",
                };
                format!(
                    "{call}{by} {ending}{}{}",
                    part(" (", "status", ")"),
                    part(", says ", "by", "")
                )
            }
            Kind::Replay => format!("{call}{by} got the stored answer again ({status}){times}"),
            Kind::Refusal => format!(
                "{call}{by} got {status} {}{}{times}",
                fact("code"),
                part(" from ", "check", "")
            ),
            Kind::Shadow => format!(
                "In shadow mode, {} would have refused it with {}{times}",
                fact("check"),
                fact("code")
            ),
            Kind::State => {
                let state = self.fact("state").unwrap_or("in no known state");
                let more = part(", at version ", "version", "")
                    + &part(", and awaits a notice of ", "awaits", "");
                format!("{} {} is {state}{more}", fact("machine"), fact("entity"))
            }
            Kind::Job => {
                let tried = if fact("attempts") == "0" {
                    String::new()
                } else {
                    part(" after attempt ", "attempts", "")
                };
                format!(
                    "Job {} is {}{tried}{}",
                    fact("name"),
                    fact("state"),
                    part(", due at ", "due", "")
                )
            }
            Kind::Verification => {
                format!("The backend was asked, with the result {}{times}", fact("result"))
            }
            Kind::Operator => {
                let subject = self.fact("name").or(self.fact("key")).unwrap_or(fact("target"));
                format!(
                    "An operator did this: {} ({subject}){}",
                    fact("action"),
                    part(". Their note: ", "note", "")
                )
            }
        };
        main + &part(": ", "reason", "")
    }
}
