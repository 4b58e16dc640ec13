//! The tools that driftgate knows. A new one needs its folder, and a line in [`TOOLS`].

use super::state::ToolState;
use super::tool::Tool;
use super::{argocd, custom, flux, helm, pulumi, terraform};
use crate::api::{Stack, ToolName};

/// The tool that makes releases, on its own or inside any other.
pub use super::helm::release_tool;
/// Reads and writes the records that the [`release_tool`] keeps in the cluster.
pub use super::helm::store as release_store;

/// A state or a command is offered to each in this order.
pub static TOOLS: &[&dyn Tool] = &[
    &pulumi::Pulumi,
    &terraform::Terraform,
    &helm::Helm,
    &flux::Flux,
    &argocd::ArgoCd,
    &custom::Custom,
];

pub fn named(name: ToolName) -> &'static dyn Tool {
    TOOLS.iter().copied().find(|tool| tool.name == name).unwrap_or(&custom::Custom)
}

/// The tool that deploys the stack.
pub fn of(stack: &Stack) -> &'static dyn Tool {
    named(stack.spec.tool)
}

impl ToolState {
    /// The tool that wrote it.
    pub fn tool(&self) -> &'static dyn Tool {
        named(self.tool)
    }

    /// Whether it is the records of releases. A state that only embeds releases is not.
    pub fn is_releases(&self) -> bool {
        self.tool().state_is_releases
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_of_spec_tool_is_registered() {
        let schema = schemars::schema_for!(ToolName);
        let registered: Vec<_> = TOOLS.iter().map(|tool| tool.name.to_string()).collect();
        assert_eq!(schema.get("enum"), Some(&registered.into()));
    }
}
