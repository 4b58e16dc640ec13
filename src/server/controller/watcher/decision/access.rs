//! Who may open a run, and what its end and a break-glass grant add to the ledger.

use jiff::Timestamp;

use super::requests::Decision;
use crate::api::{Answer, Deploy, RequestResult, Runner, Stack};
use crate::ledger::{Grant, LeaseStatus, OpenRun, Record, Run, RunEvent, Summary};
use crate::object::printable;
use crate::server::controller::requests::RunStep;

type Refusal = Box<Answer>;

/// A deployer's `run` or `rollback`, making a request.
pub struct Caller<'a> {
    pub stack: &'a Stack,
    pub summary: &'a Summary,
    pub user: String,
    pub runner: Runner,
    pub now: Timestamp,
}

impl Caller<'_> {
    pub fn decide(&self, step: RunStep) -> Decision {
        let decision = match step {
            RunStep::Run => self.run(),
            RunStep::RollBack(deploy) => self.roll_back(deploy),
            RunStep::Finish { succeeded } => self.finish(succeeded),
        };
        decision.unwrap_or_else(|refusal| (*refusal, Vec::new()))
    }

    /// Opens the next deploy. Its holder may ask again, and gets another only if it has used this one.
    fn run(&self) -> Result<Decision, Refusal> {
        let mut records = Vec::new();
        match self.own_run()? {
            Some(run) if !run.wrote && !run.rolling_back => {
                let is_news = run.runner.as_ref() != Some(&self.runner);
                records.extend(is_news.then(|| self.record(run.deploy, RunEvent::Opened)));
                return Ok(opened(run.deploy, records));
            }
            Some(run) => records.push(Record::Run(run.record(end(run, true), self.now))),
            None => {}
        }
        let deploy = self.summary.deploy.next();
        records.push(self.record(deploy, RunEvent::Opened));
        Ok(opened(deploy, records))
    }

    fn roll_back(&self, deploy: Deploy) -> Result<Decision, Refusal> {
        let (name, latest) = (&self.stack.name, self.summary.deploy);
        if self.stack.spec.rollback.is_none() {
            return refuse(format!(
                "stack {name} keeps nothing to roll back to. Set its spec.rollback to {{}} for later deploys"
            ));
        }
        if !(Deploy(1)..=latest).contains(&deploy) {
            return refuse(format!("stack {name} has no deploy {deploy}; its latest is {latest}"));
        }
        let mut records = Vec::new();
        match self.own_run()? {
            Some(run) if run.rolling_back && run.deploy == deploy => {
                return Ok(opened(deploy, records));
            }
            Some(run) => records.push(Record::Run(run.record(end(run, false), self.now))),
            None => {}
        }
        records.push(self.record(deploy, RunEvent::RollingBack));
        Ok(opened(deploy, records))
    }

    fn finish(&self, succeeded: bool) -> Result<Decision, Refusal> {
        self.refuse_if_expired()?;
        let own = self.summary.run.as_ref().filter(|run| self.holds(run));
        Ok(close(own, succeeded, self.now))
    }

    /// The open run if it is the caller's, or why the caller cannot have one.
    fn own_run(&self) -> Result<Option<&OpenRun>, Refusal> {
        self.refuse_if_expired()?;
        match &self.summary.run {
            Some(run) if !self.holds(run) => Err(busy(&self.stack.name, run).into()),
            run => Ok(run.as_ref()),
        }
    }

    /// The id is no secret, so the identity must match too.
    fn holds(&self, run: &OpenRun) -> bool {
        run.user == self.user && run.runner.as_ref().is_some_and(|own| own.id == self.runner.id)
    }

    fn refuse_if_expired(&self) -> Result<(), Refusal> {
        match self.summary.dead.iter().find(|dead| dead.id == self.runner.id) {
            Some(dead) => refuse(format!("the Lease of deploy {} has expired", dead.deploy)),
            None => Ok(()),
        }
    }

    fn record(&self, deploy: Deploy, event: RunEvent) -> Record {
        let (user, runner) = (self.user.clone(), Some(self.runner.clone()));
        let (time, tools) = (self.now, Box::default());
        Record::Run(Run { deploy, event, time, user, runner, until: None, tools })
    }
}

fn refuse<T>(message: String) -> Result<T, Refusal> {
    Err(Answer::refused(message).into())
}

fn opened(deploy: Deploy, records: Vec<Record>) -> Decision {
    let answer = Answer::done(format!("Deploy {deploy} is held."));
    (Answer { deploy: Some(deploy.0), ..answer }, records)
}

fn busy(stack: &str, run: &OpenRun) -> Answer {
    let doing = if run.rolling_back { "rolling back" } else { "in" };
    let by = run.runner.as_ref().map_or_else(
        || "the driftgate server".to_owned(),
        |Runner { host, started, link, .. }| {
            let link = link.as_ref().map(|link| format!(" ({link})")).unwrap_or_default();
            format!("{} on {host} since {started:.0}{link}", run.user)
        },
    );
    let message = if run.is_checking() {
        format!("stack {stack} is being checked before a deploy, run by {}", printable(&by))
    } else {
        format!("stack {stack} is {doing} deploy {}, run by {}", run.deploy, printable(&by))
    };
    Answer { result: RequestResult::Busy, message, deploy: Some(run.deploy.0), ..Answer::default() }
}

fn end(run: &OpenRun, succeeded: bool) -> RunEvent {
    match (run.rolling_back, succeeded) {
        (false, true) => RunEvent::Succeeded,
        (false, false) => RunEvent::Failed,
        (true, true) => RunEvent::RolledBack,
        (true, false) => RunEvent::RollbackFailed,
    }
}

/// Ends the run, if there still is one.
pub fn close(run: Option<&OpenRun>, succeeded: bool, now: Timestamp) -> Decision {
    let record = run.map(|run| Record::Run(run.record(end(run, succeeded), now)));
    (Answer::done("The run is closed."), Vec::from_iter(record))
}

/// Ends a run that has gone silent, and hands what it did to the server to undo, if the stack says
/// so. `last` is what the runner last put in its Lease.
pub fn expire(stack: &Stack, run: &OpenRun, last: LeaseStatus, now: Timestamp) -> Vec<Record> {
    let end = |it: &Runner| last.renewed.unwrap_or(it.started).checked_add(it.lease()).ok();
    let until = run.runner.as_ref().and_then(end);
    let expired = Run { until, tools: last.tools.into(), ..run.record(RunEvent::Expired, now) };
    let mut records = vec![Record::Run(expired)];
    let has_work = run.rolling_back || (run.wrote && !run.is_checking());
    if let Some(user) = stack.rollback_user().filter(|_| has_work) {
        let servers = OpenRun { user, runner: None, ..run.clone() };
        records.push(Record::Run(servers.record(RunEvent::RollingBack, now)));
    }
    records
}

/// Gives a grant that lasts until `grant.until`, or if that is past, ends the user's.
pub fn grant(stack: &str, summary: &Summary, grant: Grant) -> Decision {
    let (user, is_held) =
        (printable(&grant.user), summary.grant(&grant.user, grant.time).is_some());
    let until = Some(grant.until).filter(|until| *until > grant.time);
    let message = match until {
        Some(until) => format!("Stack {stack} is unlocked for {user} until {until:.0}."),
        None if is_held => format!("Stack {stack} is locked again for {user}."),
        None => format!("Stack {stack} is locked: {user} holds no grant."),
    };
    let record = (until.is_some() || is_held).then_some(Record::Grant(grant));
    (Answer { until, ..Answer::done(message) }, Vec::from_iter(record))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::ledger::LedgerView;

    struct Fixture {
        stack: Stack,
        state: LedgerView,
    }

    impl Fixture {
        fn new(overrides: &serde_json::Value) -> Self {
            Self { stack: Stack::example("shop", overrides), state: LedgerView::default() }
        }

        fn ask(&mut self, (user, runner): (&str, &Runner), step: RunStep) -> Answer {
            let (user, runner, now) = (user.to_owned(), runner.clone(), Timestamp::UNIX_EPOCH);
            let caller =
                Caller { stack: &self.stack, summary: &self.state.summary, user, runner, now };
            let (answer, records) = caller.decide(step);
            for record in records {
                self.state.apply(record);
            }
            answer
        }

        fn write(&mut self) {
            self.state.summary.run.as_mut().unwrap().wrote = true;
        }

        fn expire(&mut self) {
            let run = self.state.summary.run.clone().unwrap();
            let records = expire(&self.stack, &run, LeaseStatus::default(), Timestamp::UNIX_EPOCH);
            for record in records {
                self.state.apply(record);
            }
        }
    }

    fn runner() -> Runner {
        Runner::here(Duration::from_secs(30))
    }

    #[test]
    fn one_run_holds_a_stack_at_a_time() {
        let (mut fixture, first, second) = (Fixture::new(&json!({})), runner(), runner());
        assert_eq!(fixture.ask(("ci", &first), RunStep::Run).deploy, Some(1));
        assert_eq!(fixture.ask(("ci", &first), RunStep::Run).deploy, Some(1), "asked twice");
        for rival in [("ci", &second), ("eve", &first)] {
            assert_eq!(fixture.ask(rival, RunStep::Run).result, RequestResult::Busy);
            fixture.ask(rival, RunStep::Finish { succeeded: true });
            assert!(fixture.state.summary.run.is_some());
        }
        fixture.write();
        assert_eq!(fixture.ask(("ci", &first), RunStep::Run).deploy, Some(2));
        fixture.ask(("ci", &first), RunStep::Finish { succeeded: false });
        assert_eq!(fixture.ask(("ci", &second), RunStep::Run).deploy, Some(3));
    }

    #[test]
    fn only_a_run_that_starts_its_command_spends_a_number() {
        let mut fixture = Fixture::new(&json!({}));
        let checking = || Runner { checking: true, ..runner() };
        let (refused, dead, going) = (checking(), checking(), checking());
        fixture.ask(("ci", &refused), RunStep::Run);
        fixture.ask(("ci", &refused), RunStep::Finish { succeeded: false });
        fixture.ask(("ci", &dead), RunStep::Run);
        fixture.expire();
        fixture.ask(("ci", &going), RunStep::Run);
        assert_eq!(fixture.state.summary.deploy, Deploy(0));

        let going = Runner { checking: false, ..going };
        assert_eq!(fixture.ask(("ci", &going), RunStep::Run).deploy, Some(1));
        assert_eq!(fixture.state.summary.deploy, Deploy(1));
    }

    #[test]
    fn a_rollback_needs_a_deploy_and_a_stack_that_keeps_images() {
        let (mut plain, mut fixture) =
            (Fixture::new(&json!({})), Fixture::new(&json!({"rollback": {}})));
        let caller = ("ci", &runner());
        for fixture in [&mut plain, &mut fixture] {
            fixture.ask(caller, RunStep::Run);
        }
        assert_eq!(plain.ask(caller, RunStep::RollBack(Deploy(1))).result, RequestResult::Refused);
        assert_eq!(
            fixture.ask(caller, RunStep::RollBack(Deploy(2))).result,
            RequestResult::Refused
        );
        assert_eq!(fixture.ask(caller, RunStep::RollBack(Deploy(1))).result, RequestResult::Done);
        assert!(fixture.state.summary.run.as_ref().unwrap().rolling_back);
    }

    #[test]
    fn the_server_takes_over_an_expired_run_only_if_there_is_something_to_undo() {
        let account = json!({"serviceAccount": {"namespace": "ci", "name": "undo"}});
        for (rollback, wrote, is_taken) in
            [(&account, true, true), (&account, false, false), (&json!({}), true, false)]
        {
            let (mut fixture, runner) = (Fixture::new(&json!({"rollback": rollback})), runner());
            fixture.ask(("ci", &runner), RunStep::Run);
            if wrote {
                fixture.write();
            }
            fixture.expire();
            let summary = &fixture.state.summary;
            assert_eq!(summary.run.as_ref().is_some_and(OpenRun::is_server_rollback), is_taken);
            assert_eq!(summary.dead[0].until, runner.started + runner.lease());
            assert_eq!(
                fixture.ask(("ci", &runner), RunStep::Finish { succeeded: true }).result,
                RequestResult::Refused
            );
        }
    }
}
