//! Objects as people name them: `KIND/NAMESPACE/NAME`, or `KIND/NAME` for a cluster-scoped one.

use crate::k8s::{Catalog, Resource};
use crate::object::{GroupKind, ObjectRef};

#[derive(Debug, thiserror::Error)]
#[error("failed to read {text:?} as an object: {cause}")]
pub struct ObjectNameError {
    text: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("expected {0}/NAMESPACE/NAME")]
    Namespaced(String),
    #[error("expected {0}/NAME")]
    ClusterScoped(String),
    #[error("the cluster serves no kind {0}")]
    UnknownKind(String),
    #[error("write {} or {}", .0[0], .0[1])]
    AmbiguousKind(Box<[GroupKind; 2]>),
}

/// The result has no uid, so it stands for whichever object holds the name.
pub fn object(catalog: &Catalog, text: &str) -> Result<ObjectRef, ObjectNameError> {
    let failed = |cause| ObjectNameError { text: text.to_owned(), cause };
    let (kind, rest) = text.split_once('/').unwrap_or((text, ""));
    let resource = find(catalog, kind).map_err(failed)?;
    let parts: Vec<_> = rest.split('/').collect();
    let (namespace, name) = match (resource.namespaced, parts.as_slice()) {
        (true, [namespace, name]) if !parts.contains(&"") => (Some(*namespace), *name),
        (false, [name]) if !name.is_empty() => (None, *name),
        (true, _) => return Err(failed(Cause::Namespaced(kind.to_owned()))),
        (false, _) => return Err(failed(Cause::ClusterScoped(kind.to_owned()))),
    };
    Ok(ObjectRef::named(&resource.api_version, &resource.kind, namespace, name))
}

/// Accepts upper or lower case, singular or plural, with or without the group. As in kubectl,
/// core kinds win.
fn find<'a>(catalog: &'a Catalog, text: &str) -> Result<&'a Resource, Cause> {
    let (name, group) = text.split_once('.').map_or((text, None), |(n, g)| (n, Some(g)));
    let fits = |resource: &&Resource| {
        [&resource.kind, &resource.plural].iter().any(|own| own.eq_ignore_ascii_case(name))
            && group.is_none_or(|group| group == resource.group())
    };
    match *catalog.resources.values().filter(fits).collect::<Vec<_>>() {
        [] => Err(Cause::UnknownKind(text.to_owned())),
        [only] => Ok(only),
        [first, ..] if first.group().is_empty() => Ok(first),
        [first, second, ..] => {
            Err(Cause::AmbiguousKind([first.group_kind(), second.group_kind()].into()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_as_kubectl_would_or_refused_with_the_form_to_use() {
        let resources = [
            Resource::fixed("v1", "Service", "services", true),
            Resource::fixed("serving.knative.dev/v1", "Service", "services", true),
            Resource::fixed("a.dev/v1", "Zone", "zones", false),
            Resource::fixed("b.dev/v1", "Zone", "zones", false),
        ];
        let resources = resources.map(|resource| (resource.group_kind(), resource)).into();
        let catalog = Catalog { resources, ..Catalog::default() };
        for (text, wanted) in [
            ("SERVICES/shop/web", "v1 Service shop/web"),
            ("service.serving.knative.dev/shop/web", "serving.knative.dev/v1 Service shop/web"),
            ("zone.b.dev/eu.example", "b.dev/v1 Zone eu.example"),
            ("zone/eu", "write Zone.a.dev or Zone.b.dev"),
            ("zone.a.dev/shop/eu", "expected zone.a.dev/NAME"),
            ("service/web", "expected service/NAMESPACE/NAME"),
            ("service//web", "expected service/NAMESPACE/NAME"),
            ("", "the cluster serves no kind "),
        ] {
            let read = object(&catalog, text);
            let read = read.map_or_else(|e| e.to_string(), |id| format!("{} {id}", id.api_version));
            assert!(read.ends_with(wanted), "{text}: {read}");
        }
    }
}
