//! The fold and the protocol, one case at a time. The simulation covers their interleavings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt as _;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use super::*;
use crate::api::{Deploy, Seq, Stack};
use crate::examples::{DEPLOYER, attempt, created, key};
use crate::k8s::ApiError;
use crate::object::ResourceVersion;
use crate::server::webhook::Evaluation;

/// A storage in memory that never fails.
#[derive(Clone, Default)]
pub struct Memory {
    pub parts: Arc<Mutex<BTreeMap<PartName, Part>>>,
    counter: Arc<Mutex<u64>>,
}

impl Memory {
    fn next(&self) -> u64 {
        let mut counter = self.counter.lock();
        *counter += 1;
        *counter
    }

    /// Stores `part` if what is stored is at `part.version`; for a new part, if nothing is.
    pub fn swap(&self, name: PartName, part: &Part) -> Option<ResourceVersion> {
        let mut parts = self.parts.lock();
        (parts.get(&name).map(|stored| stored.version).unwrap_or_default() == part.version).then(
            || {
                let version = ResourceVersion(self.next());
                parts.insert(name, Part { version, ..part.clone() });
                version
            },
        )
    }
}

impl Storage for Memory {
    fn stack(&self) -> &'static str {
        "shop"
    }

    async fn get(&self, name: PartName) -> Result<Option<Part>, ApiError> {
        Ok(self.parts.lock().get(&name).cloned())
    }

    async fn names(&self) -> Result<Vec<PartName>, ApiError> {
        Ok(self.parts.lock().keys().copied().collect())
    }

    async fn create(
        &self,
        name: PartName,
        part: &Part,
    ) -> Result<Option<ResourceVersion>, ApiError> {
        Ok(self.swap(name, part))
    }

    async fn replace_head(&self, part: &Part) -> Result<Option<ResourceVersion>, ApiError> {
        Ok(self.swap(PartName::Head, part))
    }

    async fn delete(&self, name: PartName) -> Result<(), ApiError> {
        self.parts.lock().remove(&name);
        Ok(())
    }

    async fn pause(&self, _: u32) {}

    fn fresh_id(&self) -> String {
        self.next().to_string()
    }

    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }
}

/// Runs work on a storage that never makes it wait.
pub fn at_once<T>(work: impl Future<Output = Result<T, LedgerError>>) -> T {
    work.now_or_never().unwrap().unwrap()
}

fn open(storage: &Memory) -> Journal<Memory> {
    let mut journal = Journal::new(storage.clone(), Arc::default());
    at_once(journal.sync());
    journal
}

fn append(journal: &mut Journal<Memory>, submission: Submission) -> Option<Fence> {
    at_once(journal.append(&mut [submission])).remove(0)
}

fn record(journal: &mut Journal<Memory>, record: Record) {
    append(journal, Submission { records: vec![record], ..Submission::default() }).unwrap();
}

/// Records and commits the creates of this many objects, sealing as a replica would.
fn deploy(storage: &Memory, journal: &mut Journal<Memory>, count: u64) {
    for _ in 0..count {
        let seq = journal.head().header.seq.next();
        let object = created("ConfigMap", &format!("c{seq}"), "helm", &json!({"data": {"a": "1"}}));
        let (stack, create) = (
            Stack::example("shop", &json!({})),
            attempt(DEPLOYER, Some("helm"), None, Some(&object)),
        );
        let evaluation = Evaluation::new(
            &stack,
            &journal.state().read(),
            &[],
            &create,
            Timestamp::UNIX_EPOCH,
            Duration::from_mins(5),
        );
        record(journal, Record::Intent(Box::new(evaluation.intent(&key()).unwrap())));
        let version = Some(object.version);
        record(
            journal,
            Record::Settled(Settlement {
                seq,
                outcome: Outcome::Committed,
                version,
                also_by: Vec::new(),
            }),
        );
        if let Some(head) = journal.due_for_sealing() {
            journal.set_sealed(at_once(seal(storage.clone(), head)));
        }
    }
}

fn filled(count: u64) -> (Memory, Journal<Memory>) {
    let storage = Memory::default();
    let mut journal = open(&storage);
    deploy(&storage, &mut journal, count);
    (storage, journal)
}

fn acknowledge(journal: &mut Journal<Memory>, through: u64) {
    let (through, time) = (Seq(through), Timestamp::UNIX_EPOCH);
    record(
        journal,
        Record::Acknowledged(Acknowledgement {
            through,
            time,
            user: DEPLOYER.to_owned(),
            proof: None,
        }),
    );
}

fn retain(storage: &Memory, journal: &mut Journal<Memory>, keep: u64) {
    let edit = at_once(compact(storage, journal.snapshot(), Keep { entries: keep, since: None }));
    assert!(edit.is_some());
    append(journal, Submission { edit, ..Submission::default() }).unwrap();
    at_once(sweep(storage));
}

fn problems(storage: &Memory) -> Vec<String> {
    at_once(verify(storage)).damage.iter().map(ToString::to_string).collect()
}

#[test]
fn a_deploy_ends_with_a_quiet_spell_or_an_acknowledgement() {
    let (_, mut journal) = filled(2);
    let deploy_after = |journal: &Journal<Memory>, minutes| {
        journal
            .state()
            .read()
            .deploy_at(Timestamp::UNIX_EPOCH + Duration::from_mins(minutes), Duration::from_mins(5))
    };
    assert_eq!((deploy_after(&journal, 4), deploy_after(&journal, 5)), (Deploy(1), Deploy(2)));
    acknowledge(&mut journal, 2);
    assert_eq!(deploy_after(&journal, 0), Deploy(2));
}

#[test]
fn retention_drops_old_entries_and_keeps_their_objects_and_their_lag() {
    let (storage, mut journal) = filled(100);
    acknowledge(&mut journal, 30);
    retain(&storage, &mut journal, 20);

    let report = at_once(verify(&storage));
    assert!(report.intact && (20..40).contains(&report.entries), "{report:?}");
    let reopened = open(&storage);
    let state = reopened.state().read();
    assert_eq!(
        (state.owned_count(), state.lagging().count(), state.is_in_doubt()),
        (100, 70, false)
    );
}

#[test]
fn a_replica_that_fell_behind_retention_starts_again_from_the_checkpoint() {
    let (storage, mut journal) = filled(1);
    let mut behind = open(&storage);
    deploy(&storage, &mut journal, 60);
    retain(&storage, &mut journal, 10);
    at_once(behind.sync());
    assert_eq!((behind.state().read().owned_count(), behind.damage()), (61, &[][..]));
}

#[test]
fn a_history_that_is_read_in_two_steps_is_that_of_one_reading() {
    let (storage, mut journal) = filled(30);
    let early = || at_once(HistoryReader::default().catch_up(&storage));
    let (first, overtaken) = (early(), early());
    let whole = || at_once(History::read(&storage)).entries;

    deploy(&storage, &mut journal, 100);
    assert_eq!(at_once(first.catch_up(&storage)).history.entries, whole());
    assert_eq!(whole().len(), 130);

    retain(&storage, &mut journal, 20);
    assert_eq!(at_once(overtaken.catch_up(&storage)).history.entries, whole());
}

#[test]
fn a_replica_that_has_not_heard_of_a_run_records_nothing_until_it_has() {
    let (storage, mut behind) = filled(1);
    let (deploy, event, time) = (Deploy(7), RunEvent::Opened, Timestamp::UNIX_EPOCH);
    let run = Run {
        deploy,
        event,
        time,
        user: DEPLOYER.to_owned(),
        runner: None,
        until: None,
        tools: [].into(),
    };
    append(&mut open(&storage), Submission { records: vec![Record::Run(run)], ..<_>::default() });

    for is_stored in [false, true] {
        let assumes = Some(RunState::of(&behind.state().read().summary));
        let records = vec![Gap::record(time, None, GapCause::Relist, String::new())];
        assert_eq!(
            append(&mut behind, Submission { records, assumes, ..<_>::default() }).is_some(),
            is_stored
        );
    }
    assert_eq!(at_once(verify(&storage)).entries, 2);
}

#[test]
fn a_long_ledger_gets_a_checkpoint_that_drops_nothing() {
    let (storage, mut journal) = filled(1);
    for _ in 0..500 {
        let records =
            vec![Gap::record(Timestamp::UNIX_EPOCH, None, GapCause::Relist, String::new())];
        append(&mut journal, Submission { records, ..<_>::default() });
    }
    retain(&storage, &mut journal, 10_000);

    let reopened = open(&storage);
    assert_eq!(reopened.head().header.checkpoint.unwrap().seq, Seq(501));
    assert_eq!(
        (reopened.state().read().owned_count(), at_once(verify(&storage)).entries),
        (1, 501)
    );
}

#[test]
fn an_earlier_watcher_is_fenced_off() {
    let (storage, mut old) = filled(1);
    let take_over = || Submission { edit: Some(Edit::TakeOver), ..Submission::default() };
    let fence = append(&mut old, take_over());
    append(&mut open(&storage), take_over());
    let gap = Gap::record(Timestamp::UNIX_EPOCH, None, GapCause::Relist, String::new());
    assert_eq!(
        append(&mut old, Submission { records: vec![gap], fence, edit: None, assumes: None }),
        None
    );
    assert_eq!(at_once(verify(&storage)).entries, 1);
}

#[test]
fn each_kind_of_damage_is_named_and_leaves_the_state_in_doubt() {
    type Harm = fn(&mut BTreeMap<PartName, Part>);
    const SECOND: PartName = PartName::Segment(2);
    let table: [(Harm, &str); 4] = [
        (|parts| drop(parts.remove(&SECOND)), "is missing"),
        (|parts| parts.get_mut(&SECOND).unwrap().records.push('x'), "does not match its sha256"),
        (
            |parts| parts.get_mut(&SECOND).unwrap().header = r#"{"format":2}"#.to_owned(),
            "is in format 2",
        ),
        (
            |parts| {
                let header: serde_json::Value =
                    serde_json::from_str(&parts[&SECOND].header).unwrap();
                parts.insert(SECOND, Part::new(&header, String::new()));
            },
            "was replaced",
        ),
    ];
    for (harm, problem) in table {
        let (storage, mut journal) = filled(50);
        acknowledge(&mut journal, 5);
        harm(&mut storage.parts.lock());
        let found = problems(&storage);
        assert!(
            found.len() == 1
                && found[0].starts_with("ConfigMap shop.segment-0000000002")
                && found[0].contains(problem),
            "{found:?}"
        );

        let mut reopened = open(&storage);
        assert!(reopened.state().read().is_in_doubt(), "{problem}");
        deploy(&storage, &mut reopened, 1);
        assert_eq!(reopened.head().header.seq, Seq(51));
    }
}

#[test]
fn a_part_that_cannot_be_read_is_never_overwritten_or_swept() {
    let (storage, mut journal) = filled(1);
    let stranger = Part { header: r#"{"format":2}"#.to_owned(), ..Part::default() };
    storage.swap(PartName::Segment(1), &stranger);
    deploy(&storage, &mut journal, 60);
    assert_eq!(at_once(verify(&storage)).strays, ["shop.segment-0000000001"]);
    retain(&storage, &mut journal, 10);
    assert_eq!(storage.parts.lock()[&PartName::Segment(1)].header, stranger.header);

    storage.parts.lock().get_mut(&PartName::Head).unwrap().header.clone_from(&stranger.header);
    let opened = Journal::new(storage.clone(), Arc::default()).sync().now_or_never().unwrap();
    assert!(matches!(opened, Err(LedgerError::Damaged(_))));
    assert_eq!(storage.parts.lock()[&PartName::Head].header, stranger.header);
}

#[test]
fn a_lost_head_is_founded_anew_on_what_remains_with_a_gap() {
    let (storage, mut journal) = filled(60);
    retain(&storage, &mut journal, 30);
    storage.parts.lock().remove(&PartName::Head);
    assert_eq!(problems(&storage), ["ConfigMap shop.head is missing"]);

    let reopened = open(&storage);
    let state = reopened.state().read();
    assert_eq!((state.owned_count(), state.summary.seq, state.is_in_doubt()), (60, Seq(61), true));
    assert_eq!(problems(&storage), [""; 0]);
}

#[test]
fn what_a_later_version_adds_within_the_format_is_skipped_and_kept() {
    let (storage, _) = filled(1);
    let stored = storage.parts.lock()[&PartName::Head].clone();
    let mut header: serde_json::Value = serde_json::from_str(&stored.header).unwrap();
    header["novelty"] = 1.into();
    let part = Part::new(&header, stored.records + "{\"novelty\":{}}\n");
    storage.swap(PartName::Head, &Part { version: stored.version, ..part });

    deploy(&storage, &mut open(&storage), 1);
    let head = storage.parts.lock()[&PartName::Head].clone();
    assert!(head.header.contains("novelty") && head.records.contains("novelty"));
    assert_eq!((problems(&storage).len(), at_once(verify(&storage)).entries), (0, 2));
}
