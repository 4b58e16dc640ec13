//! What Pulumi does by itself, and so needs no repair.

use crate::object::{Manager, shell_word};

pub fn import_command(file: &str) -> String {
    format!("pulumi stack import --file {}", shell_word(file))
}

/// Before each update it takes kubectl's fields for its own, but for those set through `/scale`.
pub fn takes_over(entry: &Manager) -> bool {
    entry.name.starts_with("kubectl") && entry.subresource.is_empty()
}
