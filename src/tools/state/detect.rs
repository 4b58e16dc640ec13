//! Which tool's state a text is.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::{StateError, ToolState, limits};
use crate::tools::{helm, pulumi, terraform};

/// How many lines of a JSON log are looked past for a state.
const MAX_STRAY_OBJECTS: usize = 100;

/// Which keys the top level has.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    deployment: Present,
    checkpoint: Present,
    steps: Present,
    #[serde(rename = "resourcePlans")]
    resource_plans: Present,
    lineage: Present,
    encrypted_data: Present,
    format_version: Present,
    planned_values: Present,
    manifest: Present,
    kind: Present,
}

#[derive(Default)]
struct Present(bool);

impl<'de> Deserialize<'de> for Present {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self(true))
    }
}

pub fn read(text: &str) -> Result<ToolState, StateError> {
    const PULL: &str = "run `terraform state pull`";
    let unusable =
        |what: &str, remedy: &str| Err(StateError::Unusable(format!("it is {what}; {remedy}")));
    let any_state =
        "pass the output of `pulumi stack export`, `terraform state pull` or `helm status -o json`";
    match text.trim_start().chars().next() {
        None => return unusable("empty", "did the command that wrote it fail?"),
        Some('{') => {}
        Some(_) if text.starts_with("apiVersion:") => {
            return unusable("YAML", "use `-o json` in place of `-o yaml`");
        }
        Some('[') if serde_json::from_str::<IgnoredAny>(text).is_ok() => {
            return unusable("a JSON list, as `helm list` prints, and not a state", any_state);
        }
        Some(_) => return stray_text(text).map_or(unusable("not a JSON object", any_state), Err),
    }
    let keys: Keys = serde_json::from_str(text)
        .map_err(|error| stray_text(text).unwrap_or_else(|| error.into()))?;
    limits::check(text)?;
    if keys.deployment.0 || keys.checkpoint.0 {
        pulumi::read(text)
    } else if keys.steps.0 || keys.resource_plans.0 {
        unusable("a Pulumi preview or plan, not a state", "run `pulumi stack export`")
    } else if keys.encrypted_data.0 {
        unusable("an encrypted OpenTofu state", "run `tofu state pull`, which decrypts it")
    } else if keys.lineage.0 {
        terraform::read(text)
    } else if keys.planned_values.0 {
        unusable("a Terraform plan, not a state", PULL)
    } else if keys.format_version.0 {
        unusable("the output of `terraform show -json`, which has no lineage", PULL)
    } else if keys.manifest.0 || keys.kind.0 {
        helm::read(text)
    } else {
        unusable("not a state of Pulumi, Terraform or Helm", any_state)
    }
}

/// The error for a state that has other output around it. That is not quoted: it may be secret.
fn stray_text(text: &str) -> Option<StateError> {
    const REMEDY: &str = "take that out, and keep standard error out of the state: no `2>&1`";
    let line = |at: usize| text[..at].matches('\n').count() + 1;
    let starts = std::iter::once(0).chain(text.match_indices("\n{").map(|(at, _)| at + 1));
    let (start, end) = starts.take(MAX_STRAY_OBJECTS).find_map(|start| {
        let rest = Some(&text[start..]).filter(|rest| rest.trim_start().starts_with('{'))?;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Keys>();
        let keys = values.next()?.ok()?;
        let is_state = [keys.deployment, keys.checkpoint, keys.lineage, keys.manifest, keys.kind];
        is_state.iter().any(|key| key.0).then(|| (start, start + values.byte_offset()))
    })?;
    let problem = if text[..start].trim().is_empty() {
        let stray = line(text.len() - text[end..].trim_start().len());
        format!("other text, such as a warning or a second state, follows its JSON at line {stray}")
    } else {
        let start = line(start);
        format!(
            "other text, such as a warning, comes before its JSON, which starts at line {start}"
        )
    };
    Some(StateError::Unusable(format!("{problem}; {REMEDY}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXPORT: &str = "{\n  \"version\": 3,\n  \"deployment\": {}\n}";

    fn error_of(text: &str) -> String {
        read(text).unwrap_err().to_string()
    }

    #[test]
    fn other_output_around_a_state_is_named_as_the_cause_and_not_quoted() {
        for above in ["warning: hunter2 is old", "[WARN] hunter2", r#"{"level":"hunter2"}"#] {
            let error = error_of(&format!("{above}\n\n{EXPORT}"));
            assert!(error.contains("a warning, comes before its JSON, which starts at line 3"));
            assert!(!error.contains("hunter2"), "{error}");
        }
        assert!(error_of(&format!("{EXPORT}\nDone.")).contains("follows its JSON at line 5"));
    }

    #[test]
    fn a_resource_nested_too_deeply_is_refused_by_name_unless_it_is_in_no_cluster() {
        let deep = format!("{}\"[\\\"\"{}", r#"{"a":"#.repeat(200), "}".repeat(200));
        let pulumi = |token: &str| {
            let resource = format!(
                r#"{{"urn":"urn:pulumi:a::b::{token}::deep","custom":true,"outputs":{deep},"type":"{token}"}}"#
            );
            format!(r#"{{"version":3,"checkpoint":{{"latest":{{"resources":[{resource}]}}}}}}"#)
        };
        let terraform = |kind: &str| {
            let resource = format!(
                r#"{{"mode":"managed","type":"{kind}","name":"deep","instances":[{{"attributes":{deep}}}]}}"#
            );
            format!(r#"{{"version":4,"lineage":"a","resources":[{resource}]}}"#)
        };
        for (text, subject) in [
            (pulumi("kubernetes:a.io/v1:Widget"), "Widget::deep is nested more than 120"),
            (terraform("kubernetes_manifest"), "kubernetes_manifest.deep is nested more than 120"),
            (format!(r#"{{"manifest":"","config":{deep}}}"#), "it is nested more than 120"),
        ] {
            assert!(error_of(&text).contains(subject), "{}", error_of(&text));
        }
        assert!(read(&pulumi("aws:wafv2:WebAcl")).is_ok() && read(&terraform("aws_waf")).is_ok());
    }

    #[test]
    fn a_small_state_that_would_fill_the_memory_once_parsed_is_refused() {
        let dense = format!(r#"{{"kind":"List","items":[{}0]}}"#, r#"{"":0},"#.repeat(1 << 20));
        assert!(error_of(&dense).contains("too many values for the limit of 64 MiB"));
    }
}
