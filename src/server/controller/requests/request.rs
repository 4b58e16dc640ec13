//! What a `StackRequest` or a `BreakGlass` asks for, and who may ask it. Nothing here does I/O.

use jiff::{SignedDuration, Timestamp};

use crate::api::{
    Action, BreakGlassSpec, Deploy, Identity, ImagesWanted, Runner, Seq, Stack, StackRequestSpec,
    Target, Verb,
};
use crate::object::printable;

/// What a `run` or a `rollback` asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Run,
    RollBack(Deploy),
    Finish { succeeded: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum RequestBody {
    Record(Action),
    Hold(Runner, Step),
    /// The request controller sees to it, for it records nothing.
    Images(ImagesWanted),
    /// One that lasts no time ends the requester's grant.
    Grant {
        from: Timestamp,
        lasting: SignedDuration,
        reason: String,
    },
}

pub(super) struct Request {
    pub stack: String,
    pub requester: Identity,
    pub body: RequestBody,
}

impl Request {
    pub fn of_request(spec: StackRequestSpec) -> Result<Self, String> {
        let objects = spec.objects.into_iter().map(Target::into_parts);
        let hold = |step| {
            spec.runner.map(|runner| RequestBody::Hold(runner, step)).ok_or("it has no runner")
        };
        let body = match spec.action {
            Verb::Acknowledge => {
                RequestBody::Record(Action::Acknowledge { through: Seq(spec.through.unwrap_or(0)) })
            }
            Verb::Adopt => RequestBody::Record(Action::Adopt { objects: objects.collect() }),
            Verb::Release => RequestBody::Record(Action::Release {
                objects: objects.map(|(id, _)| id).collect(),
            }),
            Verb::ReleaseAll => RequestBody::Record(Action::ReleaseAll),
            Verb::Images => RequestBody::Images(spec.images.ok_or("it names no images")?),
            Verb::Run => hold(Step::Run)?,
            Verb::Rollback => hold(Step::RollBack(Deploy(spec.deploy.unwrap_or(0))))?,
            Verb::Finish => hold(Step::Finish { succeeded: spec.succeeded == Some(true) })?,
        };
        Ok(Self { stack: spec.stack, requester: spec.requester, body })
    }

    /// It runs from the object's creation, so that answering it twice gives no more time.
    pub fn of_grant(spec: BreakGlassSpec, created: Timestamp) -> Result<Self, String> {
        let lasting = spec.duration.parse().map_err(|_| "its duration is not like 1h30m")?;
        let body = RequestBody::Grant { from: created, lasting, reason: spec.reason };
        Ok(Self { stack: spec.stack, requester: spec.requester, body })
    }

    /// The error says why the requester may not ask this.
    pub fn authorize(&self, stack: &Stack) -> Result<(), String> {
        let (user, name) = (printable(&self.requester.username), &stack.name);
        Err(match &self.body {
            RequestBody::Grant { lasting, .. } if lasting.is_zero() => return Ok(()),
            RequestBody::Grant { .. } if stack.break_glass.is_empty() => {
                format!("stack {name} has no spec.breakGlass, so nobody may unlock it")
            }
            RequestBody::Grant { .. } if !self.requester.is_among(&stack.break_glass) => format!(
                "{user} may not unlock stack {name}. Ask one of its spec.breakGlass.subjects"
            ),
            RequestBody::Grant { lasting, .. } if *lasting > stack.max_grant => format!(
                "a grant for stack {name} lasts at most {:#}, and {lasting:#} was asked for",
                stack.max_grant
            ),
            RequestBody::Record(_) | RequestBody::Hold(..) | RequestBody::Images(_)
                if !self.requester.is_among(&stack.deployers) =>
            {
                format!(
                    "{user} is not a deployer of stack {name}. Ask as one of its spec.deployers"
                )
            }
            _ => return Ok(()),
        })
    }
}
