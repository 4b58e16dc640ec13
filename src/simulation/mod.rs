//! A seeded simulation of the ledger's state machine.
//!
//! It runs the product's own evaluation, journal, sealing, retention and tracker, on three replicas, over
//! a storage and a cluster in memory. A scheduler picks one step at a time by the seed. Requests fail,
//! land late or lose their replies; replicas crash between any two steps; deposed watchers go on
//! working; events repeat and overtake those of other objects. Then the faults stop, and an oracle
//! compares the ledger with what really happened.
//!
//! `DRIFTGATE_SEEDS=FIRST..END` runs other seeds, or replays one.

mod actors;
mod oracle;
mod storage;
mod world;

use std::ops::Range;

use self::oracle::Tally;
use self::world::World;

/// As many as take about ten seconds of one core in a debug build.
const QUICK_SEEDS: Range<u64> = 0..180;

/// What can be taken out, to show that the oracle notices. Each says what happens without it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Safeguard {
    /// The watcher decides without reading the ledger again.
    Reread,
    /// A deposed watcher's records are accepted.
    Fence,
    /// A new watcher compares afresh, but does not say that it was blind.
    Gap,
    /// The webhook allows a write even though it could not store the intent.
    WriteAhead,
    /// The head is replaced whatever its version.
    CompareAndSwap,
}

fn run(seed: u64, lacking: Option<Safeguard>) -> Result<Tally, String> {
    let world = World::new(seed, lacking);
    actors::play(&world);
    oracle::check(&world).map_err(|violation| format!("seed {seed}: {violation}"))
}

#[test]
fn nothing_is_lost_falsely_committed_or_forgotten_whatever_fails() {
    let seeds = std::env::var("DRIFTGATE_SEEDS").map_or(QUICK_SEEDS, |range| {
        let (first, end) = range.split_once("..").expect("DRIFTGATE_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    check(&seeds);
}

#[test]
#[ignore = "it takes minutes; `cargo xtask test --full` runs it"]
fn nothing_is_lost_over_many_seeds() {
    check(&(0..2000));
}

fn check(seeds: &Range<u64>) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let total = std::thread::scope(|scope| {
        let share = |thread| {
            let seeds = seeds.clone();
            move || {
                seeds
                    .skip(thread)
                    .step_by(threads)
                    .map(|seed| run(seed, None))
                    .sum::<Result<Tally, _>>()
            }
        };
        let workers: Vec<_> = (0..threads).map(|thread| scope.spawn(share(thread))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum::<Result<Tally, _>>()
    });
    let total = total.unwrap();
    println!("{total:?}");
    // A simulation that never reaches a case proves nothing about it.
    if *seeds == QUICK_SEEDS || seeds.clone().count() >= 1000 {
        for case in Tally::CASES {
            let count = total.0.get(case).copied().unwrap_or_default();
            assert!(count >= 20, "too few of {case}: {total:?}");
        }
    }
}

#[test]
fn the_oracle_notices_each_safeguard_that_is_taken_out() {
    use Safeguard::{CompareAndSwap, Fence, Gap, Reread, WriteAhead};
    for lacking in [Reread, Fence, Gap, WriteAhead, CompareAndSwap] {
        let violation = (0..2000).find_map(|seed| run(seed, Some(lacking)).err());
        println!(
            "without {lacking:?}: {}",
            violation.unwrap_or_else(|| panic!("{lacking:?} went unnoticed"))
        );
    }
}
