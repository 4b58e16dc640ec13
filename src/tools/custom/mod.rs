//! Any other tool. It is known by the `fieldManagers` of its stack, or by its deployers alone.

use super::terraform::Terraform;
use super::tool::Tool;
use crate::api::ToolName;
use crate::object::Object;

pub struct Custom;

impl Tool for Custom {
    fn name(&self) -> ToolName {
        ToolName::Custom
    }

    fn title(&self) -> &'static str {
        "its deploy tool"
    }

    fn field_managers(&self) -> &'static [&'static str] {
        &[]
    }

    /// A state that is still empty does not say whose it is, and may be Terraform's.
    fn may_have_let_go(&self, object: &Object) -> bool {
        Terraform.may_have_let_go(object)
    }
}
