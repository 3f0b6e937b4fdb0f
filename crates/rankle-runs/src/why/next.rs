//! The run that would tell the most, in terms of what a user can set.

use super::factor::{Factor, Split};
use super::{Lead, Relation, SIGNIFICANT, Verdict};
use crate::{Source, Table};
use rankle_diagnose::shell_word;
use rankle_model::fingerprint::{HIDDEN, Key, Section, UNSET};

/// A tag or a sheet's column with one of these words says where, or by whom, a job was run.
const OF_THE_SITE: &str =
    "system upgrade upgraded update maintenance os kernel driver firmware machine cluster user who hunt";
const MOST_REPEATS: usize = 20;

pub enum Purpose<'a> {
    /// If it fails, the cause is among the first; if it passes, among the second. `None` is time.
    Separate(Vec<Option<&'a Key>>, Vec<Option<&'a Key>>),
    /// Whether changing only this factor does what the lead says: the run should fail, or pass.
    Confirm { key: &'a Key, should_fail: bool },
    /// Where between two numbers failures begin.
    Narrow(&'a Key),
    /// It has been tried the least.
    Explore(&'a Key),
    /// Whether the failure still comes, since nothing that can be set goes with it.
    Repeat,
}

pub struct Next<'a> {
    /// The row to start from.
    pub like: usize,
    /// A value may be [`UNSET`].
    pub set: Vec<(&'a Key, String)>,
    pub purpose: Purpose<'a>,
    /// So many passes would hardly be luck.
    pub repeats: usize,
    /// A `rankle hunt` that would settle it, as a line for a shell.
    pub hunt: Option<String>,
    /// The rows of the latest pass and failure.
    pub pair: (usize, usize),
}

fn can_set(key: &Key) -> bool {
    let name = key.name.to_lowercase();
    match key.section {
        Section::Tag => !name
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| OF_THE_SITE.split(' ').any(|known| known == word)),
        // Those of a shell or the module system only follow from something else.
        Section::Variable => rankle_diff::suspicion(key).weight >= 30,
        Section::Shape => name != "hosts",
        Section::Git => name == "commit",
        Section::Limit | Section::Module => true,
        Section::Launch => name == "command",
        Section::Changed | Section::Binary | Section::System => false,
    }
}

pub(super) fn is_settable(lead: &Lead) -> bool {
    lead.key.is_some_and(can_set) && lead.factor.levels.iter().all(|level| !level.text.contains(HIDDEN))
}

impl<'a> Lead<'a> {
    /// A value that meets its condition, or one that does not: the nearest to a threshold, or the most tried.
    fn value(&self, meets: bool) -> &'a str {
        let levels =
            self.factor.levels.iter().enumerate().filter(|(place, _)| self.meets_at(*place) == Some(meets));
        let best = levels.max_by_key(|(place, level)| match self.split {
            Split::From(first) => usize::MAX - place.abs_diff(first),
            Split::Value(_) => level.runs,
        });
        best.map_or("", |(_, level)| level.text)
    }

    fn setting(&self, meets: bool) -> Option<(&'a Key, String)> {
        Some((self.key?, self.value(meets).to_owned()))
    }

    /// Whether things are no longer as they were when runs failed more, so that no run can have that again.
    /// What came and went, or is part of a job, comes back with the run that is repeated.
    fn is_past(&self) -> bool {
        let mut turns = Vec::from_iter((0..self.factor.places.len()).filter_map(|run| self.meets(run)));
        turns.dedup();
        let is_the_jobs = self.key.is_some_and(|key| match key.section {
            Section::Variable => true,
            Section::Binary | Section::Changed | Section::Git | Section::Launch => turns.len() > 2,
            _ => can_set(key),
        });
        !is_the_jobs && turns.last() == Some(&false)
    }

    /// A count between the two at its threshold, if they are far apart.
    fn middle(&self) -> Option<String> {
        let [a, b] = [true, false].map(|meets| self.value(meets).parse::<u32>().ok().map(f64::from));
        let (low, high) = (a?.min(b?), a?.max(b?));
        let is_count = matches!(self.split, Split::From(_)) && self.key?.section == Section::Shape;
        (is_count && low >= 1.0 && high > 2.0 * low).then(|| (low * high).sqrt().round().to_string())
    }
}

/// `command` is a line for a shell already.
fn hunt(suspects: &[&Lead], command: &str) -> Option<String> {
    let (first, key) = (suspects.first()?, suspects.first()?.key?);
    let tried = |lead: &&Lead| {
        let key = lead.key.filter(|key| key.section == Section::Variable)?;
        // The shell may lack the value that fails, and then no trial would.
        let values = [false, true].map(|meets| lead.value(meets)).into_iter().filter(|value| *value != UNSET);
        let words = values.map(|value| format!(" {}={}", shell_word(&key.name), shell_word(value)));
        Some(format!(" --try{}", String::from_iter(words)))
    };
    let settings = String::from_iter(suspects.iter().filter_map(tried));
    let [good, bad] = [false, true].map(|meets| first.value(meets));
    match (key.section, [good, bad].map(|size| size.parse::<u32>().ok())) {
        (Section::Shape, [Some(from), Some(to)]) if from < to => {
            Some(format!("rankle hunt scale --from {from} --to {to} -- COMMAND   # with {{}} for the size"))
        }
        (Section::Git, _) => {
            let range = shell_word(&format!("{good}..{bad}"));
            Some(format!("rankle hunt versions --git {range} --build BUILD -- {command}"))
        }
        _ => (!settings.is_empty()).then(|| format!("rankle hunt settings{settings} -- {command}")),
    }
}

/// The value of a factor that can be set which the fewest runs have had.
fn least_tried<'a>(table: &'a Table, runs: &[(usize, bool)]) -> Option<(&'a Key, String)> {
    let columns = table.columns.iter().filter(|column| can_set(&column.key) && !column.is_restless());
    let rarest = columns.filter_map(|column| {
        let levels = Factor::of_column(column, runs).levels;
        let level = levels
            .iter()
            .filter(|level| levels.len() > 1 && !level.text.contains(HIDDEN))
            .min_by_key(|level| level.runs)?;
        Some((level.runs, &column.key, level.text.to_owned()))
    });
    rarest.min_by_key(|rarest| rarest.0).map(|(_, key, value)| (key, value))
}

pub(super) fn choose<'a>(
    table: &'a Table,
    runs: &[(usize, bool)],
    leads: &[Lead<'a>],
    verdict: Verdict,
) -> Option<Next<'a>> {
    let latest = |failed: bool| runs.iter().rposition(|run| run.1 == failed);
    let pair = (runs[latest(false)?].0, runs[latest(true)?].0);
    let mut next =
        Next { like: pair.1, set: Vec::new(), purpose: Purpose::Repeat, repeats: 1, hunt: None, pair };
    let Some(head) = leads.first() else {
        let (key, value) = least_tried(table, runs)?;
        return Some(Next { set: vec![(key, value)], purpose: Purpose::Explore(key), ..next });
    };
    // Starting from a failure keeps whatever else it takes to fail.
    let like = (0..runs.len()).rfind(|&run| runs[run].1 && head.meets(run) == Some(true))?;
    let rate = (head.counts.failed + 1) as f64 / (head.counts.runs + 2) as f64;
    next.like = runs[like].0;
    next.repeats = ((SIGNIFICANT.ln() / (1.0 - rate).ln()).ceil() as usize).clamp(1, MOST_REPEATS);

    let rivals = head.confounded.iter().filter(|other| other.0 != Relation::Explained).map(|other| &other.1);
    let (mut settable, fixed): (Vec<&Lead>, Vec<&Lead>) =
        [head].into_iter().chain(rivals).partition(|lead| is_settable(lead));
    // The launch line has the number of ranks in it, which goes with that of nodes: they are one choice.
    let is_size =
        |lead: &Lead| lead.key.is_some_and(|key| matches!(key.section, Section::Shape | Section::Launch));
    settable.sort_by_key(|lead| lead.key.is_some_and(|key| key.section == Section::Launch));
    let mut has_size = false;
    settable.retain(|lead| !is_size(lead) || !std::mem::replace(&mut has_size, true));
    let command = table.value(next.like, &Key::new(Section::Launch, "command"));
    // What is hidden or masked cannot be run.
    let is_whole = |line: &&str| {
        table.rows[next.like].source == Source::Record && !line.contains(HIDDEN) && !line.contains('{')
    };
    next.hunt = hunt(&settable, command.filter(is_whole).unwrap_or("COMMAND"));
    let keys = |leads: &[&Lead<'a>]| Vec::from_iter(leads.iter().map(|lead| lead.key));
    let set = |leads: &[&Lead<'a>], meets: bool| {
        Vec::from_iter(leads.iter().filter_map(|lead| lead.setting(meets)))
    };
    (next.set, next.purpose) = match (&settable[..], &fixed[..]) {
        ([], _) => (Vec::new(), Purpose::Repeat),
        (_, [_, ..]) => match fixed.iter().partition::<Vec<&Lead>, _>(|lead| lead.is_past()) {
            (past, _) if past.is_empty() => {
                (set(&settable, false), Purpose::Separate(keys(&fixed), keys(&settable)))
            }
            (past, kept) => (
                set(&settable, true),
                Purpose::Separate([keys(&settable), keys(&kept)].concat(), keys(&past)),
            ),
        },
        ([only], []) => match only.middle().filter(|_| verdict == Verdict::Found) {
            Some(middle) => (vec![(only.key?, middle)], Purpose::Narrow(only.key?)),
            None => {
                let should_fail = verdict != Verdict::Found && only.counts.runs < only.counts.other_runs;
                (set(&settable, should_fail), Purpose::Confirm { key: only.key?, should_fail })
            }
        },
        (_, []) => {
            let (changed, kept) = settable.split_at(settable.len().div_ceil(2));
            ([set(changed, false), set(kept, true)].concat(), Purpose::Separate(keys(kept), keys(changed)))
        }
    };
    Some(next)
}
