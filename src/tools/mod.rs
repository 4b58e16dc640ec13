//! The infrastructure-as-code tools.
//!
//! All that is peculiar to one tool is in its folder, behind the [`Tool`] trait, and `registry`
//! lists them. The other files name no tool. `state` is what every tool's state is reduced to,
//! `driver` is what `run` needs of a command, `releases` describes the releases that any tool may
//! deploy, and `gitops` the tools that run as controllers.

mod argocd;
mod command;
mod custom;
mod detect;
pub mod driver;
mod fields;
mod flags;
mod flux;
pub mod gitops;
pub mod helm;
mod json;
mod masking;
mod objects;
mod pulumi;
mod registry;
pub mod releases;
pub mod state;
pub mod survey;
mod terraform;
mod tool;

pub use self::command::{CommandError, Subject, ToolCommand, plugin_of, subject_of, with_program};
pub use self::detect::{one_of, read_export, read_state};
pub use self::objects::{
    echoes, held_fields, holds_fixes, hook_annotations, is_bookkeeping, is_control, is_disposable,
    is_from_elsewhere, is_marked_for_another, is_never_updated, is_only_reconciled, is_source,
    is_tool, is_untraceable, listed_fields, managers, manages, mark, may_stamp, mutates, origin,
    releases_require_run, state_secrets, writes_as,
};
pub use self::registry::{TOOLS, named, of, release_store, release_tool};
pub use self::tool::{Plugin, StateSecrets, Tool};
