//! An attempt that is in doubt, on a job that holds those: it is asked about before a person is.

use std::sync::Arc;
use std::time::Duration;

use room::Rank;
use store::{Fate, Lease, Store, Stored};
use tokio::time::Instant;

use super::{Job, JobRecord, State};
use crate::guards::machines::Holder;
use crate::settlement::{Payer, Settlement};
use crate::verify::{Attempts, Finding, NO_ROOM, Period};
use crate::workload::Place;

impl Job {
    /// Ends the turn of an attempt that may have taken effect.
    pub(super) fn doubt(&self, record: &mut JobRecord, period: Period, note: String) -> Fate {
        let Some(verification) = record.verification.as_mut().filter(|_| self.verifier.is_some())
        else {
            return self.end(record, State::Held, note);
        };
        (verification.period, verification.attempts) = (period, Attempts::default());
        self.end(record, State::Verifying, note);
        Fate::due_in(Duration::ZERO)
    }

    pub(super) async fn verify(
        &self,
        mut record: JobRecord,
        (lease, _place): (Lease, Place),
        store: &Store,
    ) {
        let (Some(verifier), Some(verification)) = (&self.verifier, &mut record.verification)
        else {
            return lease.leave();
        };
        let (period, began, started) = (verification.period, lease.taken_at, Instant::now());
        let hearing = verifier.ask(&verification.question, (period, began), Rank::Background).await;
        let (attempt, now) = (hearing.attempt(began), began + started.elapsed());
        if !matches!(hearing.finding, Finding::NoRoom) {
            verifier.count(&attempt.result);
            verification.attempts.add(attempt);
        }
        let pause = verifier.pause(&verification.question, &verification.attempts, period, now);
        let mut settlement = Settlement::default();
        let fate = match (hearing.finding, pause) {
            (Finding::NoRoom, _) => Fate::due_in(NO_ROOM),
            (Finding::Undecided(_), Some(pause)) => Fate::due_in(pause),
            (Finding::Undecided(why), None) => {
                verifier.count("given-up");
                self.end(&mut record, State::Held, format!("`verify` gave up: {why}"))
            }
            (Finding::Found(_), _) => {
                verifier.count_resolution(period, now);
                if let Some((machine, id, action)) = self.entity_of(&record) {
                    settlement.debts.push(machine.tell_success(id, action, Holder::job(lease.key)));
                }
                self.end(&mut record, State::Delivered, "`verify` found it".into())
            }
            (Finding::NotFound, _) => {
                // Before the job can be taken again. After a failure it is asked about once more.
                if let Some((machine, id, action)) = self.entity_of(&record)
                    && machine.rule_out(id, action, &lease, store).await.is_err()
                {
                    return lease.leave();
                }
                verifier.count_resolution(period, now);
                let note = "`verify` did not find the last attempt".into();
                match self.config.attempts.used_up(record.attempts) {
                    true => self.end(&mut record, State::Dead, note),
                    false => {
                        self.end(&mut record, State::Pending, note);
                        Fate::due_in(Duration::ZERO)
                    }
                }
            }
        };
        let payers = Vec::from_iter(self.machine.iter().map(|it| it.clone() as Arc<dyn Payer>));
        let write = record.write(lease.key, fate);
        settlement.decision = Some((lease, write));
        // If an operator has had a say meanwhile, that stands. After a failure it is asked again.
        let _ = settlement.apply(&payers, store).await;
    }
}
