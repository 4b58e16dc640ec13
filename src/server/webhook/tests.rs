use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::review::Answer;
use super::*;
use crate::api::Stack;
use crate::examples::{DEPLOYER, attempt, created, key};
use crate::ledger::LedgerView;

fn review(overrides: &Value) -> Result<Review, String> {
    let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}});
    let mut review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {"uid": "1", "operation": "CREATE", "userInfo": {"username": "alice"}, "object": object},
    });
    json_patch::merge(&mut review, overrides);
    Review::parse(review.to_string().as_bytes()).map_err(|error| error.to_string())
}

#[test]
fn a_bad_review_gets_an_error_that_names_the_cause_and_quotes_nothing() {
    assert!(review(&json!({})).is_ok());
    for (overrides, cause) in [
        (
            json!({"apiVersion": "admission.k8s.io/v9", "request": "hunter2"}),
            "version is not supported",
        ),
        (json!({"request": null}), "no request"),
        (json!({"request": {"uid": null}}), "no request.uid"),
        (json!({"request": {"dryRun": "hunter2"}}), "wrong type"),
        (json!({"request": {"operation": "UPDATE"}}), "do not fit its operation"),
        (json!({"request": {"object": {"metadata": "hunter2"}}}), "no metadata"),
    ] {
        let error = review(&overrides).err().unwrap();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn each_denial_has_the_code_that_clients_act_on() {
    let status = |answer: Answer, is_dry_run| {
        answer.to_review("1", is_dry_run)["response"]["status"].clone()
    };
    assert_eq!(status(Answer::Refuse(String::new()), false)["code"], 403);
    assert_eq!(status(Answer::Refuse(String::new()), true)["code"], 400);
    for (answer, code) in
        [(Answer::Unavailable(String::new()), 503), (Answer::OverBudget(String::new()), 429)]
    {
        let status = status(answer, false);
        assert!(
            status["code"] == code && status["details"]["retryAfterSeconds"].is_u64(),
            "{status}"
        );
    }
}

#[test]
fn the_intent_of_a_huge_object_is_small_and_says_that_it_is_cut() {
    let data: Value = (0..5000).map(|index| (format!("key-{index}"), "x".repeat(200))).collect();
    let create = attempt(
        DEPLOYER,
        Some("helm"),
        None,
        Some(&created("ConfigMap", "big", "helm", &json!({"data": data}))),
    );
    let stack = Stack::example("shop", &json!({}));
    let evaluation = Evaluation::new(
        &stack,
        &LedgerView::default(),
        &[],
        &create,
        Timestamp::UNIX_EPOCH,
        Duration::ZERO,
    );
    let intent = evaluation.intent(&key()).unwrap();
    assert!(intent.write.truncated && !intent.write.changes.is_empty());
    assert!(json!(intent).to_string().len() < 2400);
}
