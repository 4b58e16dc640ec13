//! A JSON object whose members stay text unless they are edited.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::state::StateError;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Fields(pub BTreeMap<String, Box<RawValue>>);

impl Fields {
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    pub fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default()
    }

    pub fn set(&mut self, name: &str, value: &impl Serialize) -> Result<(), StateError> {
        self.0.insert(name.to_owned(), to_raw_value(value)?);
        Ok(())
    }

    pub fn take_list(&mut self, name: &str) -> Result<Vec<Self>, StateError> {
        let list = self.0.remove(name).map(|raw| serde_json::from_str::<Option<_>>(raw.get()));
        Ok(list.transpose()?.flatten().unwrap_or_default())
    }
}
