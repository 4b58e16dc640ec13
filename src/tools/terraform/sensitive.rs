//! An instance's `sensitive_attributes`, as the fields that must not be shown.
//!
//! A path is cut off at the first step whose field is not certain, which hides more and never less.

use heck::ToLowerCamelCase as _;
use serde::Deserialize;
use serde_json::Value;

use super::kinds::list_field;
use crate::object::{FieldPath, Step};

/// Blocks of one item, and attributes, whose field has the same name.
const BLOCKS: [&str; 4] = ["job_template", "metadata", "spec", "template"];
const LEAVES: [&str; 8] =
    ["annotations", "args", "command", "data", "host", "image", "labels", "value"];

/// `{"type": "get_attr", "value": NAME}`, or `{"type": "index", "value": {"value": KEY}}`.
#[derive(Debug, Deserialize)]
pub struct AttributeStep {
    value: Value,
}

impl AttributeStep {
    /// `None` for an index into a list or a set.
    fn name(&self) -> Option<&str> {
        self.value.as_str().or_else(|| self.value["value"].as_str())
    }
}

pub fn fields(type_name: &str, paths: &[Vec<AttributeStep>]) -> Vec<FieldPath> {
    if type_name == super::kubectl::TYPE {
        // The provider takes the whole of its YAML for sensitive.
        return vec![FieldPath::default()];
    }
    let mut fields = Vec::new();
    for path in paths {
        let Some((first, rest)) = path.split_first() else { continue };
        match first.name().unwrap_or_default() {
            "manifest" | "object" if type_name == super::resource::MANIFEST => {
                fields.push(in_manifest(rest));
            }
            "binary_data" => {
                fields.extend(["data", "binaryData"].map(|name| FieldPath::of(&[name])));
            }
            name @ ("labels" | "annotations") => fields.push(FieldPath::of(&["metadata", name])),
            "env" | "template_annotations" => fields.push(FieldPath::of(&["spec"])),
            name if name.ends_with("_wo") => {}
            _ => fields.push(in_typed(path)),
        }
    }
    fields
}

fn in_manifest(path: &[AttributeStep]) -> FieldPath {
    let step =
        |step: &AttributeStep| step.name().map_or(Step::Any, |name| Step::Field(name.to_owned()));
    FieldPath(path.iter().map(step).collect())
}

fn in_typed(path: &[AttributeStep]) -> FieldPath {
    let (mut steps, mut names) = (Vec::new(), path.iter().filter_map(AttributeStep::name));
    while let Some(name) = names.next() {
        if BLOCKS.contains(&name) {
            steps.push(Step::Field(name.to_lower_camel_case()));
        } else if let Some(field) = list_field(name).filter(|_| !["port", "rule"].contains(&name)) {
            steps.extend([Step::Field(field.to_owned()), Step::Any]);
        } else {
            if LEAVES.contains(&name) {
                let leaf = [name].into_iter().chain(names.next());
                steps.extend(leaf.map(|name| Step::Field(name.to_owned())));
            }
            break;
        }
    }
    FieldPath(steps)
}
