//! Tells the rows that several imported files have of one run, which must not count twice.

use crate::{Imported, Outcome, Row, Source};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

fn decided(file: &[Imported]) -> impl Iterator<Item = &Imported> {
    file.iter().filter(|run| run.row.outcome != Outcome::Unfinished)
}

/// All that a sheet's row says, of the factors only under the `wanted` headings.
fn content(Imported { row, factors, .. }: &Imported, wanted: impl Fn(&str) -> bool) -> String {
    let factors = Vec::from_iter(factors.iter().filter(|(heading, _)| wanted(heading)));
    format!("{:?}", (row.at, &row.job, &row.outcome, row.seconds, factors)).to_lowercase()
}

/// Whether the `later` sheet has every run of the other. It may have gained rows and columns since.
fn is_within(sheet: &[Imported], later: &[Imported]) -> bool {
    let headings =
        BTreeSet::from_iter(sheet.iter().flat_map(|run| run.factors.keys()).map(|name| name.to_lowercase()));
    let shared = |run| content(run, |heading| headings.contains(&heading.to_lowercase()));
    let mut spare: HashMap<String, usize> = HashMap::new();
    later.iter().for_each(|run| *spare.entry(shared(run)).or_default() += 1);
    let take =
        |run| spare.get_mut(&shared(run)).filter(|count| **count > 0).map(|count| *count -= 1).is_some();
    decided(sheet).next().is_some() && decided(sheet).all(take)
}

/// What one run has alike in every file. Two experiments without a date or job may well be alike, and have none.
fn identity(run: &Imported) -> Option<String> {
    let Row { source, name, at, job, restart, outcome, .. } = &run.row;
    match (source, job) {
        (Source::Log, _) => Some(format!("{:?}", (job.as_ref().unwrap_or(name), outcome))),
        (_, Some(job)) => Some(format!("{:?}", (at, job, restart))),
        (_, None) => at.map(|_| content(run, |_| true)),
    }
}

/// Whether neither says what the other denies.
fn agree(one: &Imported, other: &Imported) -> bool {
    let outcomes = [&one.row.outcome, &other.row.outcome];
    let is_shared = |(heading, value): (&String, &String)| {
        other.factors.get(heading).is_none_or(|theirs| theirs.eq_ignore_ascii_case(value))
    };
    (outcomes[0] == outcomes[1] || outcomes.contains(&&Outcome::Unfinished))
        && one.factors.iter().all(is_shared)
}

/// Without the rows that a copy of a file, or a later version under another name, has again.
pub fn distinct(mut files: Vec<Vec<Imported>>) -> Vec<Imported> {
    let source = |file: &[Imported]| file.first().map(|run| run.row.source);
    let cells = |file: &[Imported]| file.iter().map(|run| 1 + run.factors.len()).sum::<usize>();
    files.sort_by_cached_key(|file| (source(file), Reverse((decided(file).count(), cells(file)))));
    let sheets = files.partition_point(|file| source(file) < Some(Source::Sheet));
    let is_old =
        |at: usize| at > sheets && files[sheets..at].iter().any(|later| is_within(&files[at], later));
    let old = Vec::from_iter((0..files.len()).map(is_old));

    let (mut kept, mut seen) = (Vec::<Imported>::new(), HashMap::<String, Vec<usize>>::new());
    for (file, _) in files.into_iter().zip(old).filter(|(_, is_old)| !is_old) {
        // A job may have several rows in each sheet, which are paired in their order.
        let (mut paired, mut own) = (HashMap::<String, usize>::new(), Vec::new());
        for run in file {
            let identity = identity(&run);
            let same = identity.as_ref().and_then(|identity| {
                let (earlier, next) = (seen.get(identity)?, paired.entry(identity.clone()).or_default());
                *next += 1 + earlier[*next..].iter().position(|&at| agree(&kept[at], &run))?;
                Some(earlier[*next - 1])
            });
            match same {
                Some(at) => {
                    kept[at].row.add(run.row);
                    run.factors
                        .into_iter()
                        .for_each(|(name, value)| _ = kept[at].factors.entry(name).or_insert(value));
                }
                None => {
                    own.extend(identity.map(|identity| (identity, kept.len())));
                    kept.push(run);
                }
            }
        }
        own.into_iter().for_each(|(identity, at)| seen.entry(identity).or_default().push(at));
    }
    // A job's stdout may have been imported apart from its stderr.
    let job = |run: &Imported, is_open: bool| {
        let Row { source, outcome, job, .. } = &run.row;
        job.clone().filter(|_| *source == Source::Log && (*outcome == Outcome::Unfinished) == is_open)
    };
    let told = HashSet::<String>::from_iter(kept.iter().filter_map(|run| job(run, false)));
    kept.retain(|run| job(run, true).is_none_or(|job| !told.contains(&job)));
    kept
}

#[cfg(test)]
mod tests {
    use crate::sheet::{Hints, read};

    /// Each run's outcome and the values of its factors, whichever sheet was imported first.
    fn runs(texts: [&str; 2]) -> String {
        let [forth, back] = [texts, [texts[1], texts[0]]].map(|texts| {
            let files =
                texts.map(|text| read(text, "a.csv", &Hints::default(), false).unwrap().unwrap().runs);
            let words = |run: crate::Imported| {
                format!("{} {}", run.row.outcome.word(), String::from_iter(run.factors.into_values()))
            };
            let mut runs = Vec::from_iter(super::distinct(files.into()).into_iter().map(words));
            runs.sort();
            runs.join(", ")
        });
        assert_eq!(forth, back);
        forth
    }

    #[test]
    fn a_later_version_of_a_sheet_takes_its_place() {
        let old = "x,result\na,ok\na,ok\nb,running\n";
        assert_eq!(runs([old, "x,y,result\na,1,ok\na,2,ok\nb,3,hang\n"]), "failed b3, passed a1, passed a2");
    }

    #[test]
    fn two_sheets_of_the_same_jobs_add_up() {
        let sheets = ["job,x,result\n41,a,ok\n42,b,running\n", "job,y,result\n42,2,hang\n43,3,ok\n"];
        assert_eq!(runs(sheets), "failed b2, passed 3, passed a");
    }

    #[test]
    fn rows_that_only_look_alike_are_all_kept() {
        assert_eq!(
            runs(["x,result\na,ok\nb,ok\n", "x,result\na,ok\nc,ok\n"]),
            "passed a, passed a, passed b, passed c"
        );
        assert_eq!(runs(["job,x,result\n1,a,ok\n", "job,x,result\n1,b,ok\n"]), "passed a, passed b");
    }
}
