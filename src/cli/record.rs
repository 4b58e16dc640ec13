//! `driftgate repair --record`

use std::fmt::Write as _;

use serde_json::json;

use super::output::{self, Format};
use super::status::in_progress;
use super::{Cluster, Error, Exit};
use crate::drift::check::{self, StateChecker};
use crate::ledger::ConfigMaps;
use crate::tools;
use crate::tools::releases::ReleaseRevision;

pub async fn run(
    cluster: &Cluster,
    stack: &str,
    release: &ReleaseRevision,
    format: Format,
) -> Result<Exit, Error> {
    let api = &cluster.connect().await?;
    let stack = &cluster.stack(api, stack).await?;
    let storage = &ConfigMaps::new(api.clone(), &cluster.ledger_namespace, &stack.name);
    let ledger = &match check::settled_ledger(storage).await {
        Ok(ledger) => ledger,
        Err(error) => return Err(cluster.explain(api, &stack.name, error).await),
    };
    let (name, address) = (&stack.name, release.address());
    let is_named = stack.mark().is_none_or(|own| tools::mark_names(&address, own));
    if !is_named || !(stack.covers_namespace(&release.namespace) || ledger.has_mark(&address)) {
        return Err(Error::Other(format!("release {address} is not one of stack {name}")));
    }
    if let Some(run) = &ledger.summary.run {
        let held = in_progress(run);
        return Err(Error::Other(format!(
            "nothing was changed, since stack {name} is held. {held}"
        )));
    }

    let checker = StateChecker { api, storage, stack, ledger, progress: &|_, _| (), release: None };
    let repaired = checker.repair_release(release).await?;
    let mut text = String::new();
    for object in &repaired.released {
        let _ = writeln!(text, "The fields of {object} are Helm's again.");
    }
    for step in &repaired.steps {
        let _ = writeln!(text, "Repair: {step}.");
    }
    if text.is_empty() {
        text = format!("Release {address} has nothing to record.\n");
    }
    match format {
        Format::Text => output::print(&text)?,
        Format::Json => output::print_json(
            &json!({"stack": name, "released": repaired.released, "steps": repaired.steps}),
        )?,
    }
    Ok(Exit::Done)
}
