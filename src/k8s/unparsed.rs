//! Lets kube's watcher carry objects that may not be readable.

use std::borrow::Cow;
use std::marker::PhantomData;

use kube::core::ObjectMeta;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Metadata, Named};

/// An object as text, so that one that cannot be parsed does not fail the list that it is in.
///
/// Kube's `DeserializeGuard` is not enough: it parses `managedFields`, which any writer can fill with
/// a time that is out of range, or nest too deeply.
#[derive(Clone, Debug)]
pub struct Unparsed<K> {
    pub metadata: Metadata,
    /// The watcher needs only the version.
    version: ObjectMeta,
    json: Box<RawValue>,
    kind: PhantomData<K>,
}

impl<K: DeserializeOwned> Unparsed<K> {
    pub fn parse(self) -> serde_json::Result<K> {
        serde_json::from_str(self.json.get())
    }
}

impl<'de, K> Deserialize<'de> for Unparsed<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Named { metadata } = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let resource_version = Some(metadata.resource_version.into());
        let version = ObjectMeta { resource_version, ..ObjectMeta::default() };
        Ok(Self { metadata, version, json, kind: PhantomData })
    }
}

impl<K: kube::Resource<DynamicType = ()>> kube::Resource for Unparsed<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(kind: &()) -> Cow<'_, str> {
        K::kind(kind)
    }

    fn group(kind: &()) -> Cow<'_, str> {
        K::group(kind)
    }

    fn version(kind: &()) -> Cow<'_, str> {
        K::version(kind)
    }

    fn plural(kind: &()) -> Cow<'_, str> {
        K::plural(kind)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.version
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.version
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::ResourceExt as _;
    use kube::core::{ObjectList, WatchEvent};

    use super::*;

    #[test]
    fn an_unreadable_object_spoils_neither_its_list_nor_its_event() {
        let object = |entry: &str| {
            format!(
                r#"{{"metadata":{{"name":"a","resourceVersion":"7","managedFields":[{entry}]}}}}"#
            )
        };
        let deep = format!(r#"{{"fieldsV1":{}{{}}{}}}"#, r#"{"f:a":"#.repeat(200), "}".repeat(200));
        for bad in [object(&deep), object(r#"{"time":"9999-12-31T23:59:59Z"}"#)] {
            let list = format!(r#"{{"items":[{bad},{}],"metadata":{{}}}}"#, object(""));
            let list: ObjectList<Unparsed<ConfigMap>> = serde_json::from_str(&list).unwrap();
            let parsed: Vec<_> = list.into_iter().map(|item| item.parse().is_ok()).collect();
            assert_eq!(parsed, [false, true]);

            let event = serde_json::from_str(&format!(r#"{{"type":"ADDED","object":{bad}}}"#));
            let Ok(WatchEvent::<Unparsed<ConfigMap>>::Added(added)) = event else {
                panic!("{event:?}")
            };
            assert_eq!(
                (added.resource_version().unwrap().as_str(), &*added.metadata.name),
                ("7", "a")
            );
        }
    }
}
