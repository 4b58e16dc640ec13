//! A tool's state, reduced to what can be held against a cluster.

pub mod align;
mod decode;
pub(super) mod defaults;
pub(super) mod limits;
mod place;
mod quantity;

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

pub use self::decode::decode;
pub use self::limits::max_size;
use crate::api::{Generation, StateIdentity, ToolName};
use crate::object::{Change, FieldPath, Object, ObjectRef, Packed, ResourceVersion};

const STRAY_TEXT: &str = "take that out, and keep standard error out of the state: no `2>&1`";

/// None of these quotes a value from the file, which may hold secrets.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("it is larger than {}", limits::describe())]
    TooLarge,
    #[error("it is cut short; was it still being written?")]
    Truncated,
    #[error("it is {what}; {remedy}")]
    NotAState { what: String, remedy: String },
    #[error("it {problem} at line {line}, column {column}")]
    Json { problem: &'static str, line: usize, column: usize },
    #[error("its {format} data is cut short or damaged")]
    Compressed { format: &'static str },
    #[error("it is neither UTF-8 nor UTF-16 text, from byte {offset}")]
    NotText { offset: usize },
    #[error("it is not valid UTF-16")]
    InvalidUtf16,
    #[error("it has too many values for {}", limits::describe())]
    TooManyValues,
    #[error(
        "{subject} is nested more than {} levels deep at line {line}, which driftgate cannot read",
        limits::MAX_DEPTH
    )]
    TooDeep { subject: String, line: usize },
    #[error(
        "other text, such as a warning, comes before its JSON, which starts at line {line}; {STRAY_TEXT}"
    )]
    TextBefore { line: usize },
    #[error(
        "other text, such as a warning or a second state, follows its JSON at line {line}; {STRAY_TEXT}"
    )]
    TextAfter { line: usize },
    #[error(
        "it is not the state of stack {stack}: it is a state of {own}, and the stack is deployed \
         by {wanted}"
    )]
    OtherTool { stack: String, own: &'static str, wanted: &'static str },
    #[error(
        "it is not the state of stack {stack}: its {field} is {own:?}, and spec.state.{field} is \
         {wanted:?}"
    )]
    OtherStack { stack: String, field: &'static str, own: String, wanted: String },
    /// The tool's own reader found something wrong in it.
    #[error(transparent)]
    Content(Box<dyn std::error::Error + Send + Sync>),
}

/// An error that is peculiar to one tool. Its reader and its driver can both return it.
pub trait ToolError: std::error::Error + Send + Sync + 'static {}

impl<E: ToolError> From<E> for StateError {
    fn from(error: E) -> Self {
        Self::Content(error.into())
    }
}

impl From<serde_json::Error> for StateError {
    fn from(error: serde_json::Error) -> Self {
        let problem = if error.is_data() { "has an unexpected value" } else { "is not valid JSON" };
        if error.is_eof() {
            return Self::Truncated;
        }
        Self::Json { problem, line: error.line(), column: error.column() }
    }
}

#[derive(Debug)]
pub struct ToolState {
    pub tool: ToolName,
    pub identity: StateIdentity,
    /// When the tool last wrote it, if it says.
    pub written: Option<Timestamp>,
    /// Its Kubernetes objects, less those that it only reads or knows to be gone.
    pub resources: Vec<Recorded>,
    /// The address of each resource that cannot be checked, or needs a word, and that word.
    pub remarks: Vec<(String, String)>,
}

impl ToolState {
    /// That of a tool which has yet to write one.
    pub fn empty(tool: ToolName) -> Self {
        let identity = StateIdentity::default();
        Self { tool, identity, written: None, resources: Vec::new(), remarks: Vec::new() }
    }

    /// The resource that lags, if the tool names it.
    pub fn resource_of(&self, lag: &Lag) -> Option<&Recorded> {
        self.resources.get(lag.resource?)
    }

    /// Where the source declares an object, in as many words as the state has for it.
    pub fn declaration_of(&self, object: &ObjectRef) -> Option<String> {
        let is_it = |it: &&Recorded| it.id.name == object.name && object.is_declared_as(&it.id);
        let Recorded { address, source, .. } = self.resources.iter().find(is_it)?;
        Some(
            source
                .as_ref()
                .map_or_else(|| address.clone(), |source| format!("{source} ({address})")),
        )
    }

    /// Adds those `earlier` resources whose objects it lacks, as creates that it has yet to hear of.
    pub fn add_lost(&mut self, earlier: impl Iterator<Item = Recorded>) {
        let held: HashSet<_> = self.resources.iter().map(|own| own.id.key()).collect();
        let lost = earlier.filter(|old| old.role == Role::Whole && !held.contains(&old.id.key()));
        let lost: Vec<_> = lost.map(|old| Recorded { role: Role::Creating, ..old }).collect();
        self.resources.extend(lost);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// An object that the tool made.
    #[default]
    Whole,
    /// Some fields of someone else's object.
    Patch,
    /// An object that the tool set out to create, and has no record of having created.
    Creating,
    /// An old copy that the tool has yet to delete.
    Leaving,
    /// A Helm release inside another tool's state, which holds none of its objects. Its id has the
    /// kind [`RELEASE_KIND`], and its namespace and name.
    Release { revision: u64 },
    /// The tool's own record of a run that never ended, which blocks the next one. Its `held` value
    /// has that run's `status`.
    Stuck,
}

pub const RELEASE_API_VERSION: &str = "helm.sh/v3";
pub const RELEASE_KIND: &str = "Release";

/// One resource of a state.
#[derive(Clone, Debug, Default)]
pub struct Recorded {
    /// The URN, the Terraform address, or for Helm `NAMESPACE/RELEASE`.
    pub address: String,
    /// The place in the source that declares it, such as a file and a line, if the state says.
    pub source: Option<String>,
    /// Resources with the same provider are in the same cluster.
    pub provider: Provider,
    /// The uid is empty where the state has none, and so is a name that is yet to be generated. The
    /// namespace may be set for a kind that has none. If it is `None` for one that has, it is `default`.
    pub id: ObjectRef,
    /// The `generateName` of an object that is to be created, where that may identify it.
    pub name_prefix: Option<String>,
    pub role: Role,

    /// The version that the tool last saw, and the stamp's generation then.
    pub version: Option<ResourceVersion>,
    pub generation: Option<Generation>,
    /// The object as the state holds it, in whatever form `view` takes.
    pub held: Packed,
    /// `None` if nothing is known of its content.
    pub view: Option<fn(&Self, &Object) -> View>,
    /// What the program declared, as content. Null where the state does not say.
    pub declared: Packed,
    /// Whether `held` came from the API server, defaults and all, rather than from the program.
    pub has_defaults: bool,
    /// What the state marks as secret. It is never shown.
    pub secret: Vec<FieldPath>,
    /// What the program told the tool to ignore.
    pub ignored: Vec<FieldPath>,
    /// The field manager that the tool applies it as. `None` if it does not use server-side apply.
    pub manager: Option<String>,
    /// Whether a survey has found its object, or its absence, in the cluster that it is meant for.
    pub is_checked: bool,
    /// What the tool's unfinished runs declared instead, as content.
    pub attempted: Vec<Value>,
    pub hooks: Arc<Hooks>,
    /// How that survey found the object to differ in what is declared, though that is no lag. It is
    /// a ghost if the object has expired or is another's.
    pub tolerated: Option<Box<Lag>>,
}

/// The Pods that the tool runs as a part of a deploy. What they write is the deploy's own doing.
#[derive(Debug, Default)]
pub struct Hooks {
    /// The service accounts that they run as.
    pub users: Vec<String>,
    /// When each last began and ended, by the tool's clock.
    pub runs: Vec<(Timestamp, Timestamp)>,
}

impl Recorded {
    /// Whether it is a Helm release inside another tool's state, or one that is to be created.
    pub fn is_release(&self) -> bool {
        self.id.api_version == RELEASE_API_VERSION && self.id.kind == RELEASE_KIND
    }

    /// A resource of which nothing is known but its name.
    pub fn new(address: String, provider: Provider, id: ObjectRef, role: Role) -> Self {
        Self { address, provider, id, role, ..Self::default() }
    }

    /// What it says that the content of `live` is.
    pub fn view(&self, live: &Object) -> View {
        let unknown = || View { content: live.content.clone(), opaque: vec![FieldPath::default()] };
        self.view.map_or_else(unknown, |view| view(self, live))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Provider {
    /// Such as `kubernetes` or `helm`.
    pub plugin: &'static str,
    /// What `--provider` takes: a Pulumi provider's name, or a Terraform provider's name and alias.
    pub name: String,
    /// Tells apart two that have one name.
    pub reference: String,
}

/// What a state says that an object's content is, spelt as the live object spells it. So `1000m`
/// is `1` here if the cluster says `1`.
#[derive(Clone, Debug)]
pub struct View {
    pub content: Value,
    /// Where the state is encrypted or cannot be mapped. What `content` has there means nothing, and
    /// the ledger is asked instead.
    pub opaque: Vec<FieldPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display, Serialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum LagKind {
    /// The state missed a change that its own tool made.
    Behind,
    /// It missed a change that something else made.
    Drifted,
    /// It lacks an object that its tool created.
    Orphan,
    /// It holds an object that is gone.
    Ghost,
}

/// One way in which a state lags, with all that is needed to correct it. It holds secret values.
#[derive(Clone, Debug)]
pub struct Lag {
    pub kind: LagKind,
    /// The live object, or for a ghost the one that the state holds.
    pub object: ObjectRef,
    /// An index into [`ToolState::resources`]. `None` for an orphan that the tool does not name.
    pub resource: Option<usize>,
    /// The live object, whole, with its `apiVersion` and `kind`.
    pub live: Option<Value>,
    /// From the state's view to the live content. For a release, the paths `revision`, `status`
    /// and `objects`.
    pub changes: Vec<Change>,
    /// Whether it also changed in an opaque part, or in a way that is not known.
    pub is_opaque: bool,
    /// If the last change to it undid a deploy, when that deploy first changed it.
    pub undone: Option<Timestamp>,
}

impl Lag {
    /// The live value of a top-level field that has changed.
    pub fn live_value(&self, field: &str) -> Option<&Value> {
        self.changes.iter().find(|change| change.path == FieldPath::of(&[field]))?.after.as_ref()
    }

    pub fn live_object(&self) -> Option<Object> {
        Object::parse(self.live.clone()?).ok()
    }
}

/// How to correct a state with its own tool. Commands are single lines for a POSIX shell.
#[derive(Debug, Default)]
pub struct Advice {
    /// For each lag, the command that corrects it alone. `None` where a corrected state does, or,
    /// for an orphan that the tool does not name, where nothing safely can.
    pub fixes: Vec<Option<String>>,
    /// The fewest commands that do all that `fixes` do, in an order that works.
    pub commands: Vec<String>,
    /// What to know before running them, in whole sentences.
    pub notes: Vec<String>,
}

/// A corrected state.
#[derive(Debug)]
#[expect(clippy::struct_field_names, reason = "no other word says it")]
pub struct Corrected {
    pub text: String,
    /// For each lag, whether it is corrected.
    pub corrected: Vec<bool>,
    pub notes: Vec<String>,
}

/// The `NAMESPACE/NAME` of a release inside another tool's state.
pub fn release_address(id: &ObjectRef) -> String {
    format!("{}/{}", id.namespace_or_default(), id.name)
}

#[cfg(test)]
mod tests;
