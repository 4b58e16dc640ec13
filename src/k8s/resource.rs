//! API paths.

use std::borrow::Cow;

use itertools::Itertools as _;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::object::{GroupKind, Object, ObjectError, group_of};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// One version of one kind, as the API server serves it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

impl Resource {
    pub const CONFIG_MAP: Self = Self::namespaced::<ConfigMap>();
    pub const NAMESPACE: Self = Self::cluster_scoped::<Namespace>();
    pub const SECRET: Self = Self::namespaced::<Secret>();
    pub const LEASE: Self = Self::namespaced::<Lease>();
    pub const STACK: Self =
        Self::fixed("driftgate.dev/v1alpha1", "GuardedStack", "guardedstacks", false);
    pub const STACK_SET: Self =
        Self::fixed("driftgate.dev/v1alpha1", "GuardedStackSet", "guardedstacksets", false);
    pub const ALLOW_POLICY: Self =
        Self::fixed("driftgate.dev/v1alpha1", "AllowPolicy", "allowpolicies", false);
    pub const NOTIFIER: Self =
        Self::fixed("driftgate.dev/v1alpha1", "Notifier", "notifiers", false);
    pub const CRD: Self = Self::cluster_scoped::<CustomResourceDefinition>();
    pub const MUTATING_WEBHOOKS: Self = Self::cluster_scoped::<MutatingWebhookConfiguration>();
    pub const VALIDATING_WEBHOOKS: Self = Self::cluster_scoped::<ValidatingWebhookConfiguration>();

    pub const fn namespaced<K: k8s_openapi::Resource<Scope = NamespaceResourceScope>>() -> Self {
        Self::fixed(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT, true)
    }

    pub const fn cluster_scoped<K: k8s_openapi::Resource<Scope = ClusterResourceScope>>() -> Self {
        Self::fixed(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT, false)
    }

    /// For a kind that is not built in.
    pub const fn fixed(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
        namespaced: bool,
    ) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            kind: Cow::Borrowed(kind),
            plural: Cow::Borrowed(plural),
            namespaced,
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind { group: self.group().to_owned(), kind: self.kind.to_string() }
    }

    pub fn in_version(&self, api_version: &str) -> Self {
        Self { api_version: api_version.to_owned().into(), ..self.clone() }
    }

    /// Reads one of its objects. The items of a list do not name their type.
    pub fn parse(&self, item: Value) -> Result<Object, ObjectError> {
        Object::parse_as(&self.api_version, &self.kind, item)
    }

    /// Its objects in one namespace, or in all.
    pub fn within(&self, namespace: Option<&str>) -> Collection {
        let namespace = namespace.filter(|_| self.namespaced).map(str::to_owned);
        let resource = self.clone();
        Collection { resource, namespace, labels: None, fields: None, is_metadata_only: false }
    }
}

/// The two kinds of object that carry a request to the server.
#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub enum RequestKind {
    StackRequest,
    BreakGlass,
}

impl RequestKind {
    pub fn within(self, namespace: &str) -> Collection {
        let (kind, plural) = match self {
            Self::StackRequest => ("StackRequest", "stackrequests"),
            Self::BreakGlass => ("BreakGlass", "breakglasses"),
        };
        Resource::fixed("driftgate.dev/v1alpha1", kind, plural, true).within(Some(namespace))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collection {
    pub resource: Resource,
    pub namespace: Option<String>,
    pub(super) labels: Option<String>,
    pub(super) fields: Option<String>,
    pub(super) is_metadata_only: bool,
}

impl Collection {
    /// A list of this asks for each object's metadata only.
    pub fn metadata(&self) -> Self {
        Self { is_metadata_only: true, ..self.clone() }
    }

    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }

    pub fn with_fields(self, selector: impl Into<String>) -> Self {
        Self { fields: Some(selector.into()), ..self }
    }

    /// Leaves out the Secrets of one type. A collection of any other kind stays as it is.
    pub fn without_secrets_of_type(self, secret_type: &str) -> Self {
        if self.resource == Resource::SECRET {
            self.with_fields(format!("type!={secret_type}"))
        } else {
            self
        }
    }

    /// The same objects in every namespace but one. A cluster-scoped collection stays as it is.
    pub(super) fn everywhere_but(self, namespace: &str) -> Self {
        let outside = self.resource.namespaced.then(|| format!("metadata.namespace!={namespace}"));
        let fields = self.fields.into_iter().chain(outside).reduce(|all, it| all + "," + &it);
        Self { namespace: None, fields, ..self }
    }

    /// Only the object of this name.
    pub fn named(self, name: &str) -> Self {
        let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        self.with_fields(format!("metadata.name={name}"))
    }

    pub fn path(&self) -> String {
        let Resource { api_version, plural, .. } = &self.resource;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let (version, plural) = (api_version.split('/').map(escape).join("/"), escape(plural));
        match &self.namespace {
            Some(namespace) => {
                format!("/{root}/{version}/namespaces/{}/{plural}", escape(namespace))
            }
            None => format!("/{root}/{version}/{plural}"),
        }
    }

    pub fn path_of(&self, name: &str) -> String {
        format!("{}/{}", self.path(), escape(name))
    }

    /// The path with the selectors, and `parameters`, as its query.
    pub fn query(&self, parameters: &[(&str, &str)]) -> String {
        let selectors = [("labelSelector", &self.labels), ("fieldSelector", &self.fields)];
        let selectors =
            selectors.into_iter().filter_map(|(key, text)| Some((key, text.as_deref()?)));
        let parameters = parameters.iter().filter(|(_, value)| !value.is_empty());
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(selectors).extend_pairs(parameters);
        format!("{}?{}", self.path(), query.finish())
    }
}

fn escape(segment: &str) -> String {
    utf8_percent_encode(segment, ESCAPED).to_string()
}
