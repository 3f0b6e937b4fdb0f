//! What only tells one job from another inside a value: its id, hosts, pids and temporary folders.

use rankle_model::fingerprint::{Key, Section};
use rankle_model::{Fingerprint, hosts};
use std::collections::HashSet;

const JOB_IDS: [&str; 8] = [
    "SLURM_JOB_ID",
    "SLURM_JOBID",
    "SLURM_ARRAY_JOB_ID",
    "PBS_JOBID",
    "LSB_JOBID",
    "FLUX_JOB_ID",
    "JOB_ID",
    "PALS_APID",
];
/// How a temporary path starts. `/scratch` is not among them: it has a job's inputs and programs too.
const TEMPORARY: [&str; 5] = ["/dev/shm/", "/run/", "/var/run/", "/var/spool/", "/proc/"];
/// A shorter number may be anything, such as a count of threads or a version.
const TELLING: usize = 4;
/// How many of a host name's parts between dashes are looked for.
const PARTS: usize = 8;

/// What one job is known by.
#[derive(Clone, Debug, Default)]
pub struct Noise {
    jobs: Vec<String>,
    hosts: HashSet<String>,
}

/// Whether a word looks as if `mktemp` had made it.
fn is_random(word: &str) -> bool {
    let class = |c: &u8| (c.is_ascii_digit(), c.is_ascii_uppercase());
    let runs = word.as_bytes().chunk_by(|a, b| class(a) == class(b)).count();
    word.len() >= 6 && (runs > 2 || word.len() >= 9 && word.starts_with("tmp"))
}

/// Where a temporary path begins in one item of the variable `name`.
fn temporary(item: &str, name: &str) -> Option<usize> {
    let start = item.find('/')?;
    let is_named = name.split('_').any(|word| ["TMP", "TMPDIR", "TEMP", "TEMPDIR"].contains(&word));
    let is_whole = is_named || TEMPORARY.iter().any(|root| item[start..].starts_with(root));
    is_whole.then_some(start).or_else(|| item.find("/tmp"))
}

impl Noise {
    pub fn of(fingerprint: &Fingerprint) -> Noise {
        let variable = |name: &str| fingerprint.get(Section::Variable, name);
        let listed = fingerprint.get(Section::Shape, "hosts").and_then(|list| hosts::expand(list).ok());
        let mut noise = Noise::default();
        noise.add_hosts(listed.iter().flatten().map(String::as_str));
        noise.add_hosts(["HOSTNAME", "HOST", "SLURMD_NODENAME"].into_iter().filter_map(variable));
        JOB_IDS.into_iter().filter_map(variable).for_each(|id| noise.add_job(id));
        noise
    }

    /// PBS's ids go on with the server's name.
    pub fn add_job(&mut self, id: &str) {
        self.jobs.extend(id.split(['.', '[']).next().map(str::to_owned));
    }

    pub fn add_hosts<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        self.hosts.extend(names.into_iter().map(hosts::key));
    }

    /// A fact's value with `{job}`, `{host}`, `{pid}` and `{random}` in place of its noise. Two runs
    /// differ in a fact only if these do.
    pub fn steady(&self, key: &Key, value: &str) -> String {
        match key.section {
            Section::Variable | Section::Changed => self.mask(value, &key.name.to_ascii_uppercase()),
            Section::Launch if key.name != "note" => self.mask(value, ""),
            Section::Binary => {
                let (path, build) = value.split_at(value.rfind(" (").unwrap_or(value.len()));
                self.mask(path, "") + build
            }
            _ => value.to_owned(),
        }
    }

    /// `name` is that of the variable which has this text.
    pub(crate) fn mask(&self, text: &str, name: &str) -> String {
        let items = text.split_inclusive([':', ' ', ',', ';', '=']);
        items.map(|item| self.mask_item(item, name)).collect()
    }

    fn mask_item(&self, item: &str, name: &str) -> String {
        let temporary = temporary(item, name);
        let word_end = |from: usize| {
            item[from..].find(|c: char| !c.is_ascii_alphanumeric()).map_or(item.len(), |end| from + end)
        };
        let (mut masked, mut at) = (String::with_capacity(item.len()), 0);
        while let Some(start) = item[at..].find(|c: char| c.is_ascii_alphanumeric()).map(|gap| at + gap) {
            masked.push_str(&item[at..start]);
            let dashed = |&end: &usize| item[end..].starts_with('-').then(|| word_end(end + 1));
            let ends = std::iter::successors(Some(word_end(start)), dashed).take(PARTS);
            if let Some(end) = ends.filter(|&end| self.hosts.contains(&hosts::key(&item[start..end]))).last()
            {
                masked.push_str("{host}");
                at = end;
                continue;
            }
            at = word_end(start);
            let (word, before) = (&item[start..at], &item[..start]);
            let is_temporary = temporary.is_some_and(|root| root < start);
            let (stem, number) = word.split_at(word.trim_end_matches(|c: char| c.is_ascii_digit()).len());
            let label = if stem.is_empty() { before.trim_end_matches(['.', '_', '-']) } else { stem };
            let is_called = |what: &str| label.to_ascii_uppercase().ends_with(what);
            let is_last_folder = before.ends_with('/') && !item[at..].contains(['/', '.']);
            let is_job = |id: &str| {
                self.jobs.iter().any(|job| job == id)
                    && (id.len() >= TELLING
                        || is_temporary
                        || is_last_folder
                        || before.contains("/scratch")
                        || name.contains("JOB")
                        || ["JOB", "SLURM", "RUN"].into_iter().any(is_called))
            };
            // `mesh4096` and `mesh_4096.h5` are named after what they hold.
            let has_ending =
                item[at..].strip_prefix('.').is_some_and(|end| end.starts_with(char::is_alphabetic));
            let last_word = label.rsplit(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
            let is_pid = last_word.eq_ignore_ascii_case("pid")
                || is_temporary && stem.is_empty() && number.len() >= TELLING && !has_ending
                || name.ends_with("_PID") && word == item;
            match () {
                () if is_job(word) => masked.push_str("{job}"),
                () if is_temporary && (is_random(word) || before.ends_with("/tmp.")) => {
                    masked.push_str("{random}")
                }
                () if is_job(number) => masked.extend([stem, "{job}"]),
                () if is_pid && !number.is_empty() => masked.extend([stem, "{pid}"]),
                () => masked.push_str(word),
            }
        }
        masked + &item[at..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steady(job: &str, name: &str, value: &str) -> String {
        let mut noise = Noise::default();
        noise.add_job(job);
        noise.add_hosts(["n2.site.org", "gpu-a-07"]);
        noise.steady(&Key::new(Section::Variable, name), value)
    }

    #[test]
    fn a_jobs_own_names_are_masked() {
        for (value, masked) in [
            ("/lustre/ann/48213/out:/usr/lib", "/lustre/ann/{job}/out:/usr/lib"),
            ("/tmp/ompi.n2.1000/pid.77/0", "/tmp/ompi.{host}.{pid}/pid.{pid}/0"),
            ("tcp://gpu-a-07:29500", "tcp://{host}:29500"),
            ("/tmp/tmp.abcdefghij/a /var/tmp/x-Qa8zRt", "/tmp/tmp.{random}/a /var/tmp/x-{random}"),
            ("log_job48213.txt", "log_job{job}.txt"),
        ] {
            assert_eq!(steady("48213.pbs01", "X", value), masked);
        }
        assert_eq!(steady("12", "MY_JOB", "12"), "{job}");
        assert_eq!(steady("12", "OUT", "/scratch/12/a"), "/scratch/{job}/a");
        assert_eq!(steady("12", "TMPDIR", "/scratch/x.Qa8zRt"), "/scratch/x.{random}");
    }

    #[test]
    fn counts_and_versions_are_not() {
        for value in ["12", "/opt/gcc/12/bin", "/opt/ucx/1.12.0", "/tmp/ucx-1.14/openmpi4", "n20", "é-"] {
            assert_eq!(steady("12", "OMP_NUM_THREADS", value), value);
        }
    }

    #[test]
    fn nor_are_the_names_of_inputs_and_builds() {
        for value in [
            "/lustre/scratch/ann/run_4096/input",
            "/scratch/ann/spack/ucx-1.14-qz3kd7v2m4xw/lib",
            "/home/ann/run/n512x256",
            "/tmp/mesh4096 /tmp/mesh_4096.h5",
            "lipid128.gro",
        ] {
            assert_eq!(steady("12", "INPUT", value), value);
        }
    }
}
