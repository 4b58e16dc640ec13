//! The commands, custom resources and chart values of the release. None of this needs a cluster.

use std::fs;
use std::process::Command;

use serde_json::Value;
use testbed::Outcome;

use super::{Facts, REQUIRES, assert_still_offered, binary, checkout};
use crate::steps::text;

#[test]
fn every_command_and_flag_is_still_there() {
    let help = driftgate(&["-h"]);
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = commands.take_while(|line| !line.is_empty()).filter(|line| indent(line) == 2);
    let mut facts = Facts::new();
    for command in commands.filter_map(|line| line.split_whitespace().next()) {
        if command != "help" {
            add_command(&mut facts, command, &driftgate(&[command, "-h"]));
        }
    }
    assert_still_offered("commands.txt", &facts);
}

#[test]
fn every_field_of_a_custom_resource_is_still_there() {
    let objects: Vec<Value> = serde_saphyr::from_multiple(&driftgate(&["manifests"])).unwrap();
    let mut facts = Facts::new();
    for crd in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
        let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
        let kind = text(&names["kind"]);
        facts.insert(format!("{kind} is {}, {}", crd["metadata"]["name"], spec["scope"]));
        facts.extend(list(&names["shortNames"]).map(|name| format!("{kind} is also {name}")));
        for version in list(&spec["versions"]).filter(|version| version["served"] == true) {
            let root = format!("{kind}/{}", text(&version["name"]));
            let columns = list(&version["additionalPrinterColumns"]);
            facts.extend(columns.map(|column| format!("{root} prints {}", column["name"])));
            let schema = &version["schema"]["openAPIV3Schema"];
            add_schema(&mut facts, &root, schema, schema);
        }
    }
    assert_still_offered("resources.txt", &facts);
}

#[test]
fn every_chart_value_is_still_there() {
    let read = |name| fs::read_to_string(checkout().join("deploy/helm/driftgate").join(name));
    let schema: Value = serde_json::from_str(&read("values.schema.json").unwrap()).unwrap();
    let mut facts = Facts::new();
    add_schema(&mut facts, "values", &schema, &schema);
    let defaults = serde_saphyr::from_str(&read("values.yaml").unwrap()).unwrap();
    add_defaults(&mut facts, "values", &defaults);
    assert_still_offered("chart-values.txt", &facts);
}

fn driftgate(args: &[&str]) -> String {
    Outcome::of(Command::new(binary()).env_clear().env("COLUMNS", "1000").args(args), "").ok()
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn add_command(facts: &mut Facts, command: &str, help: &str) {
    facts.insert(command.to_owned());
    let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
    let required = usage.split(' ').filter(|word| word.starts_with("--"));
    facts.extend(required.map(|flag| format!("{command}{REQUIRES}{flag}")));

    for (synopsis, description) in arguments(help) {
        // The name of a value is only documentation.
        let mut words = synopsis.split(['<', '[', ',', ' ']).filter(|word| word.starts_with('-'));
        let (name, short) = (words.next_back().unwrap_or("ARGUMENT"), words.next());
        let subject = format!("{command} {name}");
        let bracketed = |label| description.rsplit_once(label)?.1.split(']').next();
        let values = bracketed("[possible values: ").into_iter().flat_map(|all| all.split(", "));
        // A default of several words is a description of one.
        let default = bracketed("[default: ").filter(|default| !default.contains(' '));

        facts.extend(short.map(|short| format!("{subject} is also {short}")));
        facts.extend(synopsis.contains('<').then(|| format!("{subject} takes a value")));
        facts.extend(values.map(|value| format!("{subject} accepts {value}")));
        facts.extend(default.map(|default| format!("{subject} defaults to {default}")));
        facts.insert(subject);
    }
}

/// Each argument's synopsis, such as `-o, --output <FORMAT>`, and its description on one line.
fn arguments(help: &str) -> Vec<(&str, String)> {
    let mut arguments = Vec::<(&str, String)>::new();
    for line in help.lines() {
        let words = line.trim_start();
        if (2..=6).contains(&indent(line)) && words.starts_with(['-', '<', '[']) {
            let (synopsis, description) = words.split_once("  ").unwrap_or((words, ""));
            arguments.push((synopsis, description.to_owned()));
        } else if let Some((_, description)) = arguments.last_mut().filter(|_| indent(line) > 6) {
            description.extend([" ", words]);
        }
    }
    arguments
}

fn add_schema(facts: &mut Facts, path: &str, schema: &Value, root: &Value) {
    let schema = schema["$ref"].as_str().map_or(schema, |to| root.pointer(&to[1..]).unwrap());
    facts.insert(path.to_owned());
    let types = list(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str);
    facts.extend(types.map(|name| format!("{path} may be {name}")));
    facts.extend(list(&schema["enum"]).map(|value| format!("{path} accepts {value}")));
    facts.extend(schema.get("default").map(|value| format!("{path} defaults to {value}")));
    facts.extend(list(&schema["required"]).map(|name| format!("{path}{REQUIRES}{name}")));

    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        add_schema(facts, &format!("{path}.{name}"), field, root);
    }
    for (keyword, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            add_schema(facts, &format!("{path}{step}"), &schema[keyword], root);
        }
    }
}

fn add_defaults(facts: &mut Facts, path: &str, value: &Value) {
    if let Some(fields) = value.as_object() {
        for (name, field) in fields {
            add_defaults(facts, &format!("{path}.{name}"), field);
        }
    } else {
        facts.insert(format!("{path} defaults to {value}"));
    }
}
