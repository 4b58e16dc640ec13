//! Where a value stands in an object.

/// Maps of users' own keys. There, an empty string is a value and nothing is a default.
pub const FREE_MAPS: [&str; 7] =
    ["annotations", "binaryData", "data", "labels", "matchLabels", "nodeSelector", "parameters"];

/// Maps whose values are quantities, and fields that are one.
const QUANTITY_MAPS: [&str; 10] = [
    "capacity",
    "default",
    "defaultRequest",
    "hard",
    "limits",
    "max",
    "maxLimitRequestRatio",
    "min",
    "overhead",
    "requests",
];

const QUANTITIES: [&str; 4] = ["averageValue", "divisor", "sizeLimit", "targetAverageValue"];

/// Where a value stands: its own field's name, and that of the field around it. Lists do not count.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place<'a> {
    pub parent: &'a str,
    pub name: &'a str,
}

impl<'a> Place<'a> {
    pub fn child(self, name: &'a str) -> Self {
        Self { parent: self.name, name }
    }

    pub fn holds_quantity(self) -> bool {
        QUANTITY_MAPS.contains(&self.parent)
            || (QUANTITIES.contains(&self.name) && !FREE_MAPS.contains(&self.parent))
            || (self.parent, self.name) == ("target", "value")
    }
}
