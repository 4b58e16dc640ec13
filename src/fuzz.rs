//! What the targets in `fuzz/` assert of any input. They are here because the parsers are private.

#![expect(clippy::expect_used, reason = "a panic is how a target reports a finding")]

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::Stack;
use crate::ledger::{History, Item, LedgerView, Outcome, Record};
use crate::object::{FieldPath, Key, Redactor, printable};
use crate::policy::Verdict;
use crate::server::webhook::{Evaluation, Review};

/// A path that parses prints as safe text, which parses to the same path.
pub fn field_path(input: &[u8]) {
    let Ok(Ok(path)) = str::from_utf8(input).map(str::parse::<FieldPath>) else { return };
    let text = path.to_string();
    assert_eq!(printable(&text), text);
    assert_eq!(text.parse().as_ref(), Ok(&path));
    assert!(path.covers(&path));
}

/// Records, one to a line, survive being stored, and both folds take them in any order.
pub fn ledger(input: &[u8]) {
    let (mut state, mut history) = (LedgerView::default(), History::new("shop"));
    for line in String::from_utf8_lossy(input).lines() {
        let Ok(Some(record)) = Record::parse(line) else { continue };
        assert_reads_back(&record);
        state.apply(record.clone());
        history.add(Item::Record(record));
        assert_indexed(&state);
    }
    let last = history.entries.keys().next_back().copied();
    assert_eq!(state.summary.seq, last.unwrap_or_default());
    assert!(state.settled_through() <= state.summary.seq);
    for entry in history.entries.values() {
        serde_json::to_string(entry).expect("an entry can be printed");
    }
    for intent in state.pending() {
        assert!(history.entries.contains_key(&intent.write.seq));
    }
}

/// An error quotes nothing of the body, and a review that parses can be judged and recorded.
pub fn review(input: &[u8]) {
    match Review::parse(input) {
        Ok(review) => STACKS.iter().for_each(|stack| judge(stack, &review)),
        Err(error) => assert_quotes_nothing(&error.to_string(), input),
    }
}

/// One for each way of telling a tool's writes, and for each mode.
static STACKS: LazyLock<[Stack; 4]> = LazyLock::new(|| {
    [("helm", "enforce"), ("pulumi", "warn"), ("terraform", "enforce"), ("argocd", "audit")].map(
        |(tool, mode)| {
            let spec = json!({
                "tool": tool,
                "mode": mode,
                "namespaces": ["shop*"],
                "clusterScoped": true,
                "deployers": [{"kind": "User", "name": "ci"}],
                "allow": [{"subjects": [{"kind": "User", "name": "hpa"}], "fields": ["spec.replicas"]}],
                "redact": ["spec.tokens[*].value"],
            });
            let metadata = json!({"name": "shop", "uid": "1", "generation": 1});
            let resource = serde_json::from_value(json!({"metadata": metadata, "spec": spec}));
            Stack::new(resource.expect("it is a GuardedStack"), "driftgate-system")
                .expect("its spec is valid")
        },
    )
});

fn judge(stack: &Stack, Review { attempt, .. }: &Review) {
    let (key, mut state) = (Key::new(b"a key for fuzzing"), LedgerView::default());
    let evaluation =
        Evaluation::new(stack, &state, &[], attempt, Timestamp::UNIX_EPOCH, Duration::ZERO);
    let (patch, intent) = (evaluation.patch(), evaluation.intent(&key));
    for operation in &patch {
        let path = operation["path"].as_str().unwrap_or_default();
        let name =
            path.strip_prefix("/metadata/annotations").expect("only annotations are patched");
        assert!(name.is_empty() || name.starts_with("/driftgate.dev~1"), "{path}");
    }
    if let Verdict::Refuse(violation) | Verdict::Tolerate(violation) = &evaluation.verdict {
        let redactor = Redactor { key: &key, paths: &stack.redact };
        let refusal = evaluation.refusal(violation, &redactor);
        assert!(refusal.message().contains("by stack shop"));
        assert!(refusal.warning().chars().count() <= 256, "the API server would cut it");
    }
    if matches!(evaluation.verdict, Verdict::Refuse(_)) {
        assert!(patch.is_empty() && intent.is_none(), "a refused write leaves no trace");
    }
    if let Some(intent) = intent {
        let record = Record::Intent(Box::new(intent));
        assert_reads_back(&record);
        state.apply(record);
        let settled = json!({"settled": {"seq": 0, "outcome": Outcome::Committed}});
        state.apply(serde_json::from_value(settled).expect("it is a record"));
        assert_eq!(state.pending().count(), 0);
        assert_indexed(&state);
    }
}

fn assert_reads_back(record: &Record) {
    let line = serde_json::to_string(record).expect("a record can be written");
    assert!(!line.contains('\n'));
    let read = Record::parse(&line).expect("it reads back").expect("its type is known");
    assert_eq!(without_floats(json!(read)), without_floats(json!(record)));
}

/// `serde_json` may read the last digit of a float wrong.
fn without_floats(value: Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => Value::Null,
        Value::Array(items) => items.into_iter().map(without_floats).collect(),
        Value::Object(map) => map.into_iter().map(|(k, v)| (k, without_floats(v))).collect(),
        other => other,
    }
}

/// The answers that come from the state's index agree with a walk of the state.
fn assert_indexed(state: &LedgerView) {
    let owned = || state.objects().map(|known| &known.record).filter(|t| t.ownership().is_some());
    assert_eq!(state.owned_count(), owned().count());
    let (kinds, pinned) = (state.kinds(), state.pinned());
    for record in owned() {
        assert!(kinds.contains(&record.object.group_kind()));
        assert!(!record.pinned || pinned.contains(&record.object.uid));
    }
    for intent in state.pending() {
        assert!(state.pending_for(&intent.write.object.uid).any(|found| found == intent));
    }
}

/// Swaps two letters that no keyword of a review has. An error that changes has quoted them.
fn assert_quotes_nothing(error: &str, input: &[u8]) {
    let swap = |byte: &u8| match byte {
        b'x' => b'z',
        b'z' => b'x',
        other => *other,
    };
    let other = Review::parse(&input.iter().map(swap).collect::<Vec<_>>());
    assert_eq!(other.err().map(|error| error.to_string()).as_deref(), Some(error));
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    /// Runs `target` on each of its seeds, whole and cut short, and returns them.
    fn run(name: &str, target: fn(&[u8])) -> Vec<String> {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(name);
        let read = |file: std::io::Result<fs::DirEntry>| fs::read_to_string(file?.path());
        let seeds: Vec<_> = fs::read_dir(dir).unwrap().map(|file| read(file).unwrap()).collect();
        assert!(!seeds.is_empty());
        for seed in seeds.iter().map(String::as_bytes) {
            target(seed);
            target(&seed[..seed.len() / 2]);
        }
        seeds
    }

    #[test]
    fn the_seed_paths_parse_and_pass() {
        for seed in run("field_path", field_path) {
            seed.parse::<FieldPath>().unwrap();
        }
    }

    #[test]
    fn the_seed_records_parse_and_pass() {
        for line in run("ledger", ledger).iter().flat_map(|seed| seed.lines()) {
            assert!(Record::parse(line).unwrap().is_some(), "{line}");
        }
    }

    #[test]
    fn the_seed_reviews_parse_and_pass() {
        for seed in run("review", review) {
            Review::parse(seed.as_bytes()).unwrap();
        }
    }
}
