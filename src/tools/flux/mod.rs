//! Flux. Its controllers label each object with the Kustomization or Helm release that made it.

use super::tool::Tool;
use crate::api::ToolName;
use crate::object::Object;

pub struct Flux;

impl Tool for Flux {
    fn name(&self) -> ToolName {
        ToolName::Flux
    }

    fn title(&self) -> &'static str {
        "Flux"
    }

    fn field_managers(&self) -> &'static [&'static str] {
        &["kustomize-controller", "helm-controller"]
    }

    fn mark(&self, object: &Object) -> Option<String> {
        ["kustomize", "helm"].iter().find_map(|controller| {
            let label = |name| object.label(&format!("{controller}.toolkit.fluxcd.io/{name}"));
            Some(format!("{}/{}", label("namespace")?, label("name")?))
        })
    }

    fn deploy_command(&self, _: Option<&str>) -> Option<String> {
        Some("git push".to_owned())
    }

    fn keeps_state(&self) -> bool {
        false
    }
}
