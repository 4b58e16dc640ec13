//! Finds a tool by its name. A new one needs its folder, and a line in [`with_tools`].

use super::state::ToolState;
use super::tool::{Profile, Registered, Tool};
use crate::api::{Stack, ToolName, with_tools};

/// The tool that makes releases, on its own or inside any other.
pub use super::helm::release_tool;
/// Reads and writes the records that the [`release_tool`] keeps in the cluster.
pub use super::helm::store as release_store;

macro_rules! register {
    ($($folder:ident::$tool:ident,)*) => {
        /// In the order of the variants of [`ToolName`].
        pub static TOOLS: &[&dyn Tool] = &[$(&super::$folder::$tool),*];

        $(impl Registered for super::$folder::$tool {
            fn name(&self) -> ToolName {
                ToolName::$tool
            }

            fn profile(&self) -> &'static Profile {
                &super::$folder::PROFILE
            }
        })*
    };
}
with_tools!(register);

pub fn named(name: ToolName) -> &'static dyn Tool {
    TOOLS[name as usize]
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
