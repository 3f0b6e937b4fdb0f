//! Dumps in NCCL's form, which has states and members that gloo's lacks. They are made up here
//! from the recorder's source, since NCCL needs a GPU for each rank.

use rankle_model::{Certainty, Report};
use serde_json::{Value, json};

use crate::dump::Dump;

/// Each rank's text has an operation for each word: `GROUP:NAME`, and `?` after one that is pending.
/// Group 0 has all four ranks, and group 1 has ranks 2 and 3.
fn report(ranks: &[(u32, &str)]) -> Report {
    let dump = |operations: &str| {
        let mut numbers = [0, 0];
        let entry = |(at, word): (usize, &str)| {
            let (group, name) = word.trim_end_matches('?').split_once(':').unwrap();
            let number = &mut numbers[usize::from(group == "1")];
            *number += 1;
            json!({
                "record_id": at, "process_group": [group, if group == "0" { "default_pg" } else { "undefined" }],
                "collective_seq_id": number, "is_p2p": false, "profiling_name": format!("nccl:{name}"),
                "state": if word.ends_with('?') { "scheduled" } else { "completed" }, "retired": !word.ends_with('?'),
            })
        };
        let entries: Vec<Value> = operations.split_whitespace().enumerate().map(entry).collect();
        let groups = json!({ "0": { "ranks": "[0, 1, 2, 3]" }, "1": { "ranks": "[2, 3]" } });
        Dump::parse(json!({ "entries": entries, "pg_config": groups }).to_string().as_bytes()).unwrap()
    };
    crate::verdict::report(&ranks.iter().map(|&(rank, operations)| (rank, dump(operations))).collect())
}

fn blamed(ranks: &[(u32, &str)]) -> Option<(String, Certainty)> {
    report(ranks).findings.first().map(|finding| (finding.ranks.to_string(), finding.certainty))
}

const WAITS: &str = "0:barrier 0:all_reduce?";

#[test]
fn a_rank_that_waits_in_another_group_passes_the_blame_on() {
    let ranks = [(0, WAITS), (1, WAITS), (2, "0:barrier 1:broadcast?"), (3, "0:barrier")];
    assert_eq!(blamed(&ranks), Some(("3".into(), Certainty::Possible)));
}

#[test]
fn a_mismatch_is_found_behind_later_pending_operations() {
    let (usual, odd) = ("0:all_reduce? 0:barrier?", "0:barrier?");
    assert_eq!(
        blamed(&[(0, usual), (1, odd), (2, usual), (3, usual)]),
        Some(("1".into(), Certainty::Likely))
    );
}

#[test]
fn a_rank_without_a_dump_is_blamed_only_among_many_with_one() {
    assert_eq!(blamed(&[(0, WAITS), (1, WAITS), (3, WAITS)]), Some(("2".into(), Certainty::Possible)));
    assert_eq!(blamed(&[(0, WAITS)]), None);
}

#[test]
fn nobody_is_blamed_when_all_have_arrived_or_a_dump_is_older() {
    let arrived = report(&[0, 1, 2, 3].map(|rank| (rank, WAITS)));
    assert!(arrived.findings.is_empty() && arrived.outcome.starts_with("no rank is to blame"));
    let ahead = "0:barrier 0:barrier 0:all_reduce?";
    assert_eq!(blamed(&[(0, ahead), (1, ahead), (2, ahead), (3, "0:barrier")]), None);
}
