//! Objects that the state lacks, and that may be another stack's.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::driver::{FILE, Script, pulumi, repair, snapshot};
use super::{lag, parse, recording, resource, resources};
use crate::tools::driver::{Killed, Repair};
use crate::tools::pulumi::command::Invocation;
use crate::tools::pulumi::neighbours::during_a_failure;
use crate::tools::state::{Lag, LagKind, Role};

const STACKS: (&str, &str) = ("stack ls", r#"[{"name": "dev"}]"#);

/// The export of a stack that holds `object`.
fn holding(object: &Value) -> String {
    let mut export = parse(&recording("in-step"));
    resource(&mut export, "web")["outputs"]["metadata"]["uid"] = object["metadata"]["uid"].clone();
    export.to_string()
}

#[test]
fn a_create_cancelled_in_flight_is_claimed_and_a_neighbours_lookalike_is_not() {
    let (mut export, live) =
        (parse(&recording("killed-create")), parse(&recording("killed-create-live")));
    let planned = export["deployment"]["pending_operations"].take()[0]["resource"].take();
    let steps = json!({"steps": [{"op": "create", "newState": planned}]}).to_string();
    let created: Timestamp =
        live["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    let history = |kind: &str, result: &str, minutes_later: i64| {
        let at = |minutes| created + SignedDuration::from_mins(minutes_later + minutes);
        json!([{"version": 2, "kind": kind, "result": result, "startTime": at(-1), "endTime": at(0)}])
            .to_string()
    };
    let (failed, own, theirs) =
        (history("update", "failed", 0), export.to_string(), holding(&live));
    let mut twin = live.clone();
    twin["metadata"]["name"] = "worker-0123abcd".into();
    let mut other = vec![live.clone()];
    other[0]["spec"]["template"]["spec"]["containers"][0]["image"] = "theirs:1".into();
    let (one, two) = (vec![live.clone()], vec![live.clone(), twin]);

    for (history, neighbour, steps, unclaimed, is_ours) in [
        (failed.clone(), &own, &*steps, &one, true),
        (failed.clone(), &theirs, &steps, &one, false),
        (failed.clone(), &own, r#"{"steps": []}"#, &one, false),
        (failed.clone(), &own, &steps, &two, false),
        (failed.clone(), &own, &steps, &other, false),
        (history("update", "succeeded", 0), &own, &steps, &one, false),
        (history("refresh", "failed", 0), &own, &steps, &one, false),
        (history("update", "failed", 2), &own, &steps, &one, false),
        (history("update", "failed", -1), &own, &steps, &one, false),
    ] {
        let script = Script::new(&[
            FILE,
            STACKS,
            ("history", &history),
            ("--stack=dev", neighbour),
            ("preview", steps),
            ("export", &own),
        ]);
        let (up, mut current) =
            (pulumi("pulumi up -c a=1 --config b.c=2 --config-path"), snapshot(&export));

        up.claim(&script, &mut current, unclaimed, &[]).unwrap();

        let is_claimed = current.state.resources.iter().any(|own| own.role == Role::Creating);
        assert_eq!(is_claimed, is_ours, "{history} {steps:.20}");
        if is_ours {
            let preview = "preview --json --config=a=1 --config=b.c=2 --config-path";
            assert_eq!(script.lines().last().unwrap(), preview);
            let lags = &[lag(&current.state, "worker", LagKind::Orphan, Some(&live))];
            let orphan = Repair { current: &current, lags, earlier: None };
            assert_eq!(up.repair(&script, &orphan).unwrap().len(), 1);
            let id = resource(&mut script.imported().unwrap(), "worker")["id"].take();
            assert_eq!(id, "shop/worker-34c3bdf5");
        }
    }
}

#[test]
fn an_up_that_was_killed_counts_as_failed_while_it_lived_if_it_was_this_stacks() {
    let live = [parse(&recording("killed-create-live"))];
    let created = crate::tools::json::created(&live[0]).unwrap();
    let at = |seconds| created + jiff::SignedDuration::from_secs(seconds);
    for (operation, from, until, is_during) in [
        ("update", -3, 2, true),
        ("preview and update", -3, 2, true),
        ("update, perhaps of another stack", -3, 2, false),
        ("refresh", -3, 2, false),
        ("update", -9, -2, false),
        ("update", 2, 9, false),
    ] {
        let killed = [Killed { operation: operation.into(), life: (at(from), at(until)) }];
        let up = Invocation::parse(&super::driver::command("pulumi up")).unwrap();

        let found = during_a_failure(&up, &Script::new(&[("history", "[]")]), &live, &killed);

        assert_eq!(found.unwrap().len(), usize::from(is_during), "{operation} {from} {until}");
    }
}

#[test]
fn a_pending_create_whose_name_has_gone_to_another_stack_is_dropped() {
    let (export, mut live) =
        (parse(&recording("killed-create")), parse(&recording("killed-create-live")));
    live["metadata"]["annotations"]["pulumi.com/autonamed"].take();
    live["metadata"]["annotations"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
    let current = snapshot(&export);
    let mut orphan: Lag = lag(&current.state, "worker", LagKind::Orphan, Some(&live));
    orphan.object.uid = live["metadata"]["uid"].as_str().unwrap().into();
    for (neighbour, is_adopted) in [(recording("in-step"), true), (holding(&live), false)] {
        let answers = [FILE, STACKS, ("--stack=dev", &neighbour), ("export", &current.text)];
        let script = Script::new(&answers);

        repair(&script, &current, std::slice::from_ref(&orphan), None).unwrap();

        let mut imported = script.imported().unwrap();
        let has_it = resources(&mut imported).iter().any(|own| own["id"] == "shop/worker-34c3bdf5");
        assert_eq!(has_it, is_adopted);
    }
}

#[test]
fn an_adopted_volume_claim_is_kept_if_the_program_does_not_have_it() {
    for (kind, is_kept) in [("PersistentVolumeClaim", true), ("ConfigMap", false)] {
        let (mut export, mut live) =
            (parse(&recording("killed-create")), parse(&recording("killed-create-live")));
        let retyped = json!({"apiVersion": "v1", "kind": kind});
        json_patch::merge(&mut live, &retyped);
        let pending = &mut export["deployment"]["pending_operations"][0]["resource"];
        json_patch::merge(&mut pending["inputs"], &retyped);
        let current = snapshot(&export);
        let script = Script::new(&[("export", &current.text)]);
        let orphan = lag(&current.state, "worker", LagKind::Orphan, Some(&live));

        repair(&script, &current, &[orphan], None).unwrap();

        let worker = resource(&mut script.imported().unwrap(), "worker").take();
        assert_eq!(worker["retainOnDelete"] == true, is_kept, "{kind}");
    }
}
