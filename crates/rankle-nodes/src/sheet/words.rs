//! What people write in the headings and cells of a table of nodes.

use crate::Standing;
use anyhow::{Result, ensure};
use rankle_sheet::cells;

/// `yes`, `x` and `1` are not here: they mean "works" in one table and "broken" in the next.
const STATUSES: [(Standing, &str); 4] = [
    (
        Standing::Good,
        "good,ok,okay,pass,passed,passes,passing,work,works,worked,working,healthy,fine,success,successful,\
         succeeded,completed,✓,✔,✅",
    ),
    (
        Standing::Bad,
        "bad,fail,fails,failed,failing,failure,defective,defect,broken,faulty,error,crash,crashed,crashes,hang,\
         hangs,hung,oom,out of memory,unhealthy,not working,not ok,nok,does not work,doesn't work,✗,✘,❌",
    ),
    (Standing::Flaky, "flaky,flakey,intermittent,sometimes,unstable,sporadic"),
    (
        Standing::Unknown,
        "unknown,untested,not tested,not run,skip,skipped,pending,busy,down,drain,drained,offline,unavailable,\
         cancelled,canceled,na,n/a,#n/a,?,-,–,—",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Column {
    Node,
    Status,
    Sweep,
    Date,
    Job,
    /// It is known to hold no results.
    Other,
}

const COLUMNS: [(Column, &str); 6] = [
    (Column::Node, "node host machine nodelist computenode server"),
    (Column::Status, "status state result outcome verdict health"),
    (Column::Sweep, "sweep round run trial attempt campaign test"),
    (Column::Date, "date day time timestamp datetime when sweepdate checked tested"),
    (Column::Job, "job slurmjob"),
    (Column::Other, "note comment remark reason total sum"),
];

pub fn standing(word: &str, own: &[(String, Standing)]) -> Option<Standing> {
    cells::meaning(word, own).or_else(|| cells::listed(word, &STATUSES))
}

pub fn column(heading: &str) -> Option<Column> {
    cells::headed(heading, &COLUMNS)
}

pub fn hosts(cell: &str) -> Result<Vec<String>> {
    let list = cell.to_lowercase().replace(", ", ",");
    ensure!(!list.contains(' '), "{cell:?} is no host; write its name as the scheduler does");
    crate::hosts::expand(&list)
}
