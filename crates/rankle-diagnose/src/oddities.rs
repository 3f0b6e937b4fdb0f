//! Ranks and nodes whose fingerprint differs from the rest's, where nothing says that it is meant to.

use crate::draft::{exclusion, hosts_named};
use rankle_model::fingerprint::{Deviation, Key, Portrait, Section, builds};
use rankle_model::{Certainty, Evidence, Finding, Kind, RankSet, counted};
use std::collections::{BTreeMap, BTreeSet};

/// Words in the names of variables that give each rank or node its share of the machine.
const SHARES: &str = "VISIBLE ORDINAL AFFINITY BIND PLACES CPUSET CPUS GPUS MASK DEVICE NIC HCA RANK LOCAL \
                      HOST HOSTNAME NODE IP ADDR PORT PID ID MEM TMPDIR";

/// The differences that one warning lists, and the characters of each value.
const LISTED: usize = 8;
const WIDTH: usize = 100;

struct Launch<'a> {
    portrait: &'a Portrait,
    common: BTreeMap<&'a Key, &'a String>,
    ranks: usize,
    /// Its ranks run several programs.
    is_mixed: bool,
}

/// One for each set of ranks that differs, the gravest first.
pub fn warnings(portrait: &Portrait) -> Vec<Finding> {
    if portrait.deviations.is_empty() {
        return Vec::new();
    }
    let common = BTreeMap::from_iter(portrait.facts());
    let executable = Key::new(Section::Binary, "executable");
    let program = |value: Option<&String>| Some(builds(value?).next()?.0.rsplit('/').next()?.to_owned());
    let usual = program(common.get(&executable).copied());
    let is_mixed = portrait
        .deviations
        .iter()
        .any(|other| other.key == executable && program(other.value.as_ref()) != usual);
    let launch = Launch { portrait, common, ranks: portrait.ranks().count(), is_mixed };

    let mut odd: BTreeMap<&RankSet, Vec<&Deviation>> = BTreeMap::new();
    for same_key in portrait.deviations.chunk_by(|a, b| a.key == b.key) {
        for deviation in same_key.iter().filter(|one| launch.is_odd(one, same_key)) {
            odd.entry(&deviation.ranks).or_default().push(deviation);
        }
    }
    let gravity = |deviation: &&Deviation| match deviation.key.section {
        Section::System => 0,
        Section::Binary => 1,
        Section::Limit => 2,
        Section::Module => 3,
        _ => 4,
    };
    let mut odd = Vec::from_iter(odd.into_values());
    odd.iter_mut().for_each(|all| all.sort_by_key(gravity));
    odd.sort_by_key(|all| gravity(&all[0]));
    let hosts_of = portrait.locator();
    odd.iter().map(|all| launch.warning(all, hosts_of(&all[0].ranks))).collect()
}

impl Launch<'_> {
    fn is_odd(&self, deviation: &Deviation, same_key: &[Deviation]) -> bool {
        /// With more values than this, each rank or node has its own by design.
        const VALUES: usize = 4;
        let Deviation { key, value, ranks } = deviation;
        let both = self.common.get(key).zip(value.as_ref());
        if same_key.len() > VALUES {
            return false;
        }
        let is_rare = || {
            let others: usize = same_key.iter().map(|other| other.ranks.len()).sum();
            !self.is_mixed && 2 * others < self.ranks && !self.is_by_place(ranks)
        };
        match key.section {
            // A node without some device has no version of it.
            Section::System => both.is_some(),
            // One rank may well load more than the others, or compile its own kernels.
            Section::Binary => {
                let is_installed = key.name == "executable" || key.name.starts_with("lib");
                !self.is_mixed
                    && is_installed
                    && both.is_some_and(|(usual, own)| are_other_builds(usual, own))
            }
            // The limit on processes follows from each node's memory.
            Section::Limit => key.name != "nproc" && is_rare(),
            Section::Variable | Section::Changed | Section::Module => {
                let has = |wanted: &str| key.name.split('_').any(|word| word == wanted);
                // A script that gives each rank the nearest adapter does so on every node.
                let is_share = SHARES.split(' ').any(has) || has("DEVICES") && !self.are_nodes(ranks);
                // A rank that has failed early has yet to set what the others have.
                let may_lack = key.section == Section::Changed;
                // Scripts have rank 0 alone log, profile or write.
                let is_meant = is_share || *ranks == RankSet::from(0);
                !is_meant && !key.is_noise() && (both.is_some() || !may_lack) && is_rare()
            }
            Section::Tag | Section::Launch | Section::Shape | Section::Git => false,
        }
    }

    /// Whether they are the ranks on or off the first node, where `mpirun` passes on its whole environment,
    /// or some on every node, such as each node's leader, or those of nodes with fewer or more ranks.
    fn is_by_place(&self, ranks: &RankSet) -> bool {
        let hosts = &self.portrait.hosts;
        let Some((_, first)) = hosts.iter().find(|host| hosts.len() > 1 && host.1.contains(0)) else {
            return false;
        };
        let (theirs, others): (Vec<_>, Vec<_>) =
            hosts.iter().map(|host| &host.1).partition(|all| all.overlaps(ranks));
        let usual = BTreeSet::from_iter(others.iter().map(|all| all.len()));
        first == ranks
            || ranks.len() + first.len() == self.ranks && !first.overlaps(ranks)
            || others.is_empty()
            || self.are_nodes(ranks) && theirs.iter().all(|all| !usual.contains(&all.len()))
    }

    fn are_nodes(&self, ranks: &RankSet) -> bool {
        let whole = self.portrait.hosts.iter().filter(|host| host.1.iter().all(|rank| ranks.contains(rank)));
        whole.map(|host| host.1.len()).sum::<usize>() == ranks.len()
    }

    fn warning(&self, all: &[&Deviation], hosts: Vec<String>) -> Finding {
        let Deviation { key, ranks, .. } = all[0];
        let are_nodes = self.are_nodes(ranks);
        let who = match are_nodes {
            true => format!("{}, with {},", hosts_named(&hosts), ranks.named()),
            false => ranks.named(),
        };
        let verb = if are_nodes && hosts.len() == 1 { "differs" } else { ranks.verb("differs", "differ") };
        let more = if all.len() > 1 { format!(" and {} more", all.len() - 1) } else { String::new() };
        let line = |deviation: &&Deviation| {
            let (own, usual) = contrast(deviation.value.as_ref(), self.common.get(&deviation.key).copied());
            Evidence::new("fingerprint", format!("{}: {own}, and elsewhere {usual}", subject(&deviation.key)))
        };
        let mut evidence = Vec::from_iter(all.iter().take(LISTED).map(line));
        if all.len() > LISTED {
            let rest = counted(all.len() - LISTED, "more difference");
            evidence.push(Evidence::new("fingerprint", format!("`rankle explain --json` has {rest}")));
        }
        let advice = match key.section {
            Section::System => format!("if that is not meant, tell the site, or {}", exclusion(&hosts)),
            Section::Binary => "if that is not meant, compare LD_LIBRARY_PATH, and see whether the file was \
                                replaced while the job started"
                .to_owned(),
            _ => "if that is not meant, look at the scripts around the ranks and at what the launcher passes on"
                .to_owned(),
        };
        Finding {
            kind: Kind::LaunchFailure,
            certainty: Certainty::Possible,
            summary: format!("{who} {verb} from the rest in {}{more}", subject(key)),
            ranks: ranks.clone(),
            hosts,
            frame: None,
            process: None,
            evidence,
            next_steps: vec![advice],
            spare: Some("a difference is no failure"),
        }
    }
}

/// A copy of one build in another place is the same, and a rank may have a second library of one name.
fn are_other_builds(usual: &str, own: &str) -> bool {
    let [usual, own] = [usual, own]
        .map(|value| BTreeSet::from_iter(builds(value).map(|(path, build)| build.unwrap_or(path))));
    !usual.is_subset(&own) && !own.is_subset(&usual)
}

fn subject(Key { section, name }: &Key) -> String {
    match section {
        Section::Binary if name == "executable" => "the executable's build".to_owned(),
        Section::Binary => format!("the build of {name}"),
        Section::Limit => format!("the {name} limit"),
        Section::Module => format!("the module {name}"),
        Section::Changed => format!("what was made of {name} after the start"),
        Section::System => format!("the {name}"),
        _ => name.clone(),
    }
}

/// Two values, cut to where they part if they are long.
fn contrast(own: Option<&String>, usual: Option<&String>) -> (String, String) {
    let alike =
        own.zip(usual).map_or(0, |(a, b)| a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count());
    let show = |value: Option<&String>| {
        let Some(value) = value else { return "not set".to_owned() };
        let length = value.chars().count();
        let from = if length > WIDTH { alike.saturating_sub(WIDTH / 2) } else { 0 };
        let dots = |is_cut| if is_cut { "…" } else { "" };
        let middle = String::from_iter(value.chars().skip(from).take(WIDTH));
        format!("{}{middle}{}", dots(from > 0), dots(from + WIDTH < length))
    };
    (show(own), show(usual))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rankle_model::fingerprint::bundled;

    /// The warnings on four nodes of two ranks, each with the value that `of` gives it.
    fn summaries(section: Section, name: &str, of: impl Fn(u32) -> Option<String>) -> Vec<String> {
        let rank = |rank: u32| Portrait {
            hosts: vec![(format!("n{}", rank / 2), rank.into())],
            common: bundled(of(rank).map(|value| (Key::new(section, name), value)).into_iter().collect()),
            ..Portrait::default()
        };
        let whole = Portrait::merge((0..8).map(rank).collect()).unwrap();
        warnings(&whole).into_iter().map(|warning| warning.summary).collect()
    }

    fn on(ranks: &[u32], own: Option<&str>, usual: Option<&str>) -> impl Fn(u32) -> Option<String> {
        move |rank| if ranks.contains(&rank) { own } else { usual }.map(str::to_owned)
    }

    #[test]
    fn a_minority_with_another_value_is_named() {
        assert_eq!(
            summaries(Section::System, "nvidia driver", on(&[0, 1], Some("535"), Some("550"))),
            ["node n0, with ranks 0-1, differs from the rest in the nvidia driver"]
        );
        assert_eq!(
            summaries(Section::Binary, "libucp.so", on(&[5], Some("/l (build 1)"), Some("/l (build 2)"))),
            ["rank 5 differs from the rest in the build of libucp.so"]
        );
        assert_eq!(
            summaries(Section::Variable, "FI_PROVIDER", on(&[2, 3, 7], None, Some("cxi"))),
            ["ranks 2-3,7 differ from the rest in FI_PROVIDER"]
        );
    }

    #[test]
    fn what_differs_by_design_is_not() {
        let (a, b) = (Some("a"), Some("b"));
        for (section, name, ranks, own, usual) in [
            (Section::Variable, "CUDA_VISIBLE_DEVICES", &[3][..], a, b),
            (Section::Variable, "VERBOSE", &[0], a, None),
            (Section::Variable, "VERBOSE", &[0], a, b),
            (Section::Variable, "PATH", &[0, 1], a, b),
            (Section::Variable, "LEADER", &[0, 2, 4, 6], a, b),
            (Section::Changed, "FI_PROVIDER", &[3], None, a),
            (Section::Limit, "stack", &[0, 1], a, b),
            (Section::Binary, "libhdf5.so", &[3], a, None),
            (Section::Binary, "libz.so", &[3], Some("/a (build 1)"), Some("/b (build 1)")),
            (Section::Binary, "libz.so", &[3], Some("/a (build 1), /b (build 2)"), Some("/a (build 1)")),
            (Section::Binary, "executable", &[3], Some("/ocean (build 1)"), Some("/air (build 2)")),
            (Section::System, "gpu", &[2, 3], None, a),
        ] {
            assert_eq!(summaries(section, name, on(ranks, own, usual)), [""; 0], "{name}");
        }
        assert_eq!(summaries(Section::Variable, "SEED", |rank| Some(rank.to_string())), [""; 0]);
        assert_eq!(summaries(Section::Variable, "SCRATCH", |rank| Some((rank / 2).to_string())), [""; 0]);
    }
}
