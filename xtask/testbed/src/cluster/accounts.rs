//! Making users and service accounts. Each authenticates for real; none is impersonated.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{ControlPlane, Identity};
use crate::wait::{TIMEOUT, wait_for};

/// Longer than any soak test.
const TOKEN_SECONDS: u32 = 30 * 24 * 60 * 60;

impl ControlPlane {
    /// A user with `cluster-admin`, so that only admission can stop them.
    pub fn user(&self, name: &str, groups: &[&str]) -> Result<Identity> {
        self.make_admin(self.unprivileged_user(name, groups)?)
    }

    /// A user with no rights but those already bound to the name or the groups.
    pub fn unprivileged_user(&self, name: &str, groups: &[&str]) -> Result<Identity> {
        self.certified(name, groups)
    }

    /// A service account with `cluster-admin`. It and its namespace are created if missing.
    pub fn service_account(&self, namespace: &str, name: &str) -> Result<Identity> {
        self.make_admin(self.unprivileged_service_account(namespace, name)?)
    }

    /// As [`Self::service_account`], with no rights but those already bound to it.
    pub fn unprivileged_service_account(&self, namespace: &str, name: &str) -> Result<Identity> {
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        self.ensure_exists("/api/v1/namespaces", namespace)?;
        self.ensure_exists(&accounts, name)?;
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let issued =
            self.admin().api().post(&format!("{accounts}/{name}/token"), &request).check()?;
        let token = issued["status"]["token"].as_str().context("no token was issued")?;
        self.bearer(&format!("system:serviceaccount:{namespace}:{name}"), token)
    }

    fn ensure_exists(&self, collection: &str, name: &str) -> Result<()> {
        let api = self.admin().api();
        // Even a create that fails passes through admission, where a test may be counting.
        if api.get(&format!("{collection}/{name}")).succeeded() {
            return Ok(());
        }
        match api.post(collection, &json!({"metadata": {"name": name}})) {
            lost_race if lost_race.status == 409 => Ok(()),
            created => created.check().map(drop),
        }
    }

    fn make_admin(&self, identity: Identity) -> Result<Identity> {
        let binding = json!({
            "metadata": {"generateName": "testbed-"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": identity.name()}],
        });
        let bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
        self.admin().api().post(bindings, &binding).check()?;

        // The authorizer reads from a cache, which learns of the binding a moment later.
        let reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let review =
            json!({"spec": {"resourceAttributes": {"verb": "*", "group": "*", "resource": "*"}}});
        wait_for(&format!("{} to get its rights", identity.name()), TIMEOUT, || {
            let answer = identity.api().post(reviews, &review).check()?;
            Ok((answer["status"]["allowed"] == Value::Bool(true)).then_some(()))
        })?;
        Ok(identity)
    }
}
