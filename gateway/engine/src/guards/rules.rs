//! A rule of the config. A cheap one is judged at once, and a costly one on another thread.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use config::template::Part;
use config::{Mode, Operand, Requirement};
use host::Entity;
use http::StatusCode;
use proxy::problem::{Breach, Problem};
use proxy::request::{Reading, Request, Truth, Values};
use rule::{Fault, Schema, Value, Violation};
use store::Store;
use tokio::sync::Semaphore;

use crate::stage::{Passage, Stage, Stop};

/// What may be done on the thread that serves other requests too.
const QUICK_STEPS: usize = 20_000;
const QUICK_BODY: usize = 16 << 10;
/// Enough for several passes over a body of 1 MiB. A larger body gets more in proportion.
const STEPS: usize = 4_000_000;
/// How long a costly rule may wait for its turn and run, which leases allow for.
const LONGEST: Duration = Duration::from_secs(2);
const MAX_QUOTED: usize = 200;

/// Costly rules take turns, so that together they use one core.
static TURN: Semaphore = Semaphore::const_new(1);

#[derive(Clone)]
pub(crate) struct Rule {
    pub name: String,
    pub config: config::Rule,
    pub schema: Option<Arc<Schema>>,
}

/// What a rule sees beside the request.
struct Facts<'a> {
    entity: Option<&'a Entity>,
    store: &'a Store,
}

/// `Ok(None)` if it passes, and otherwise with what a schema has found.
type Finding = Result<Option<Vec<Violation>>, Doubt>;

enum Doubt {
    Refused(Problem),
    OutOfSteps,
}

#[async_trait]
impl Stage for Rule {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let facts = Facts { entity: passage.entity.as_deref(), store: passage.store };
        let Err(problem) = self.judge(passage.request, facts).await else { return Ok(()) };
        if self.config.mode == Mode::Enforce {
            return Err(problem.into());
        }
        passage.request.spare(passage.route, &self.name, &problem);
        Ok(())
    }

    fn longest(&self) -> Duration {
        LONGEST
    }
}

impl Rule {
    async fn judge(&self, request: &mut Request, facts: Facts<'_>) -> Result<(), Problem> {
        match Truth::of_when(self.config.when.as_ref(), &*request) {
            Truth::Yes => {}
            Truth::No => return Ok(()),
            Truth::CantTell(why) => return Err(why),
        }
        let finding = match request.content.bytes().len() {
            ..=QUICK_BODY => self.examine(request, &facts, QUICK_STEPS),
            _ => Err(Doubt::OutOfSteps),
        };
        let finding = match finding {
            Err(Doubt::OutOfSteps) => Box::pin(self.examine_aside(request.copy(), facts)).await,
            finding => finding,
        };
        match finding {
            Ok(None) => Ok(()),
            Ok(Some(errors)) => Err(self.breach(request, errors)),
            Err(Doubt::Refused(problem)) => Err(problem),
            Err(Doubt::OutOfSteps) => Err(self.unfit("it would take too long. Send less")),
        }
    }

    async fn examine_aside(&self, request: Request, facts: Facts<'_>) -> Finding {
        let (rule, entity, store) = (self.clone(), facts.entity.cloned(), facts.store.clone());
        let steps = STEPS.max(request.content.bytes().len() * 4);
        let work = async {
            let turn = TURN.acquire().await.ok()?;
            let examine = move || {
                let _turn = turn;
                rule.examine(&request, &Facts { entity: entity.as_ref(), store: &store }, steps)
            };
            tokio::task::spawn_blocking(examine).await.ok()
        };
        let busy = Problem::Overloaded("The gateway is checking too many large requests.");
        tokio::time::timeout(LONGEST, work)
            .await
            .ok()
            .flatten()
            .unwrap_or(Err(Doubt::Refused(busy)))
    }

    fn examine(&self, request: &Request, facts: &Facts, steps: usize) -> Finding {
        let result = match (&self.schema, self.config.requirement()) {
            (Some(schema), _) => {
                let errors = schema.judge(request.json().map_err(Doubt::Refused)?);
                errors.map(|errors| Some(errors).filter(|errors| !errors.is_empty()))
            }
            (None, Some(requirement)) => {
                let Requirement { expression, operands } = &**requirement;
                let inputs = |place: usize| {
                    read(&operands[place], request, facts).map_err(|_| Fault::Unreadable(place))
                };
                let holds = expression.holds(&inputs, steps);
                if let Err(Fault::Unreadable(place)) = holds {
                    read(&operands[place], request, facts).map_err(Doubt::Refused)?;
                }
                holds.map(|holds| (!holds).then(Vec::new))
            }
            (None, None) => Ok(Some(Vec::new())),
        };
        result.map_err(|fault| match fault {
            Fault::OutOfSteps => Doubt::OutOfSteps,
            Fault::Missing(name) => Doubt::Refused(Problem::MissingValue(name)),
            Fault::Invalid(why) => Doubt::Refused(self.unfit(&why)),
            Fault::Unreadable(_) => Doubt::Refused(self.unfit("a value can't be read")),
        })
    }

    fn unfit(&self, why: &str) -> Problem {
        Problem::bad_request(format!("The rule `{}` can't judge this request: {why}.", self.name))
    }

    fn breach(&self, request: &Request, errors: Vec<Violation>) -> Problem {
        let part = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Value(it) => {
                let value = request.value(it, Reading::Text).ok().flatten().unwrap_or_default();
                String::from_utf8_lossy(&value).chars().take(MAX_QUOTED).collect()
            }
        };
        let detail = match (&self.config.detail, errors.first()) {
            (Some(detail), _) => detail.parts.iter().map(part).collect(),
            (None, Some(Violation { pointer, detail })) => {
                format!("The body doesn't fit its schema at \"{pointer}\": {detail}.")
            }
            (None, None) => format!("The request breaks the rule `{}`.", self.name),
        };
        let status = self.config.status.and_then(|status| StatusCode::from_u16(status).ok());
        let status = status.unwrap_or(StatusCode::UNPROCESSABLE_ENTITY);
        let code = self.config.code(&self.name).into();
        Problem::Breached(Box::new(Breach { status, code, detail, errors }))
    }
}

fn read<'a>(
    operand: &Operand,
    request: &'a Request,
    facts: &Facts<'a>,
) -> Result<Option<Value<'a>>, Problem> {
    Ok(match operand {
        Operand::Value(placeholder) => request.operand(placeholder)?,
        Operand::Method => Some(Value::text(request.head.method.as_str())),
        Operand::Roles => {
            Some(Value::list(request.identity.roles.iter().map(|it| Value::text(it))))
        }
        Operand::Now => Some(Value::time(facts.store.time_of_day().0)),
        Operand::Entity => facts.entity.map(|Entity { machine, id, state, version }| {
            let all = [("machine", machine), ("id", id), ("state", state), ("version", version)];
            Value::map(all.map(|(name, text)| (name, Value::text(text))))
        }),
    })
}
