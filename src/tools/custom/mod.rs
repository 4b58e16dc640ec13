//! Any other tool. It is known by the `fieldManagers` of its stack, or by its deployers alone.

use super::terraform::Terraform;
use super::tool::{Profile, Tool};
use crate::object::Object;

pub static PROFILE: Profile = Profile::DEFAULT;

pub struct Custom;

impl Tool for Custom {
    /// A state that is still empty does not say whose it is, and may be Terraform's.
    fn may_have_let_go(&self, object: &Object) -> bool {
        Terraform.may_have_let_go(object)
    }
}
