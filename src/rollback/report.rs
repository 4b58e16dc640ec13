//! What a rollback would do, and what it did. This is the JSON that `driftgate rollback` prints.

use itertools::Itertools as _;
use serde::Serialize;

use super::raw::Raw;
use super::undo::Undo;
use crate::api::Deploy;
use crate::object::{Change, Glob, ObjectRef};

#[derive(Serialize)]
pub struct Plan {
    pub stack: String,
    pub deploy: Deploy,
    /// The Helm release that it is confined to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// In the order in which they are taken.
    pub steps: Vec<Step>,
    pub skipped: Vec<Skip>,
    /// How many of the deploy's objects are as they were before it already.
    pub unchanged: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display, Serialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Update it in place.
    Revert,
    /// Create it again.
    Restore,
    /// Delete what holds its name, and create it again.
    Replace,
    Remove,
}

#[derive(Serialize)]
pub struct Step {
    pub object: ObjectRef,
    pub action: Action,
    /// From the live object to what it will be. Already redacted.
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
    /// The object as the plan found it.
    #[serde(skip)]
    pub(super) found: Option<Raw>,
    /// The field managers that stand for the tool.
    #[serde(skip)]
    pub(super) tool: Vec<Glob>,
    /// `None` for a removal.
    #[serde(skip)]
    pub(super) undo: Option<Undo>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    ChangedSince,
    /// Another stack has an equal claim, or this one has let it go.
    NotOwned,
    /// It was written for another release or state, while the run was open.
    OtherWriter,
    /// It may have been.
    Unattributed,
    NoImage,
    /// Something that stays as it is needs it.
    InUse,
    /// It takes a [`super::Hazard`] that was not included.
    Spared,
    /// The API server refused the write, or could not be reached.
    Failed,
}

/// An object that is left as it is.
#[derive(Clone, Debug, Serialize)]
pub struct Skip {
    pub object: ObjectRef,
    pub reason: Reason,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Done {
    pub object: ObjectRef,
    pub action: Action,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub stack: String,
    pub deploy: Deploy,
    pub done: Vec<Done>,
    /// The plan's, and those of its steps that could not be taken.
    pub skipped: Vec<Skip>,
    /// It was told to stop, with steps still to take.
    pub interrupted: bool,
}

impl Outcome {
    pub const WARNING: &str =
        "The next deploy will bring the bad change back unless the source is reverted.";

    /// Whether all is as it was before the deploy, but for what is spared on purpose or is another's.
    pub fn is_complete(&self) -> bool {
        let is_meant = |skip: &Skip| matches!(skip.reason, Reason::Spared | Reason::OtherWriter);
        !self.interrupted && self.skipped.iter().all(is_meant)
    }

    /// Whether running it again may get further.
    pub fn is_unfinished(&self) -> bool {
        self.interrupted || self.skipped.iter().any(|skip| skip.reason == Reason::Failed)
    }

    /// `Rolled back deploy 7 of stack shop: 2 reverted, 1 removed.`
    pub fn headline(&self) -> String {
        let done = |action| self.done.iter().filter(|done| done.action == action).count();
        let failed = self.skipped.iter().filter(|skip| skip.reason == Reason::Failed).count();
        let counts = [
            (done(Action::Revert), "reverted"),
            (done(Action::Restore), "restored"),
            (done(Action::Replace), "replaced"),
            (done(Action::Remove), "removed"),
            (self.skipped.len() - failed, "skipped"),
            (failed, "failed"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts = counts.map(|(count, word)| format!("{count} {word}")).join(", ");
        let counts = if counts.is_empty() { "nothing changed" } else { &counts };
        let verb = match self {
            Self { interrupted: true, .. } => "Stopped rolling back",
            _ if self.is_complete() => "Rolled back",
            _ if self.done.is_empty() => "Did not roll back",
            _ => "Partly rolled back",
        };
        format!("{verb} deploy {} of stack {}: {counts}.", self.deploy, self.stack)
    }
}
