//! Hands back to the tool the fields that other managers took, so that its next apply meets no
//! conflict. Only `managedFields` change.

use http::StatusCode;

use super::error::RepairError;
use crate::drift::assessment::Conflict;
use crate::drift::check::CheckError;
use crate::k8s::Api;
use crate::object::ObjectRef;

/// Returns the objects that were patched.
pub async fn release_fields<'a>(
    api: &Api,
    conflicts: &'a [Conflict],
) -> Result<Vec<&'a ObjectRef>, RepairError> {
    let catalog = api.catalog().await.map_err(CheckError::discovery)?;
    let mut released = Vec::new();
    for Conflict { object, patch, .. } in conflicts {
        let Some(collection) = catalog.collection_of(object) else { continue };
        api.patch(&collection.path_of(&object.name), patch).await.map_err(|source| {
            let object = Box::new(object.clone());
            if source.is(StatusCode::UNPROCESSABLE_ENTITY) {
                RepairError::ObjectMoved(object)
            } else {
                RepairError::Fields { object, source }
            }
        })?;
        released.push(object);
    }
    Ok(released)
}
