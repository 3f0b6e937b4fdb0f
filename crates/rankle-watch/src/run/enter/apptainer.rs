//! Puts the probe into an Apptainer or Singularity container, whatever that keeps of the node's files
//! and variables. The agent stays outside, where it sees every rank.

use super::{SETTINGS, settings_in, text, variable};
use crate::run::devices::{self, INJECTION, LAYERS};
use crate::{heap, probe};
use rankle_shm::{AGENT_VARIABLE, SOCKET_VARIABLE};
use std::path::{Path, PathBuf};
use std::process::Command;

const PREFIXES: [&str; 2] = ["APPTAINER", "SINGULARITY"];
/// Where `CONTAINLIBS` binds libraries, as `--nv` does. Every image that was built has this folder.
const LIBRARIES: &str = "/.singularity.d/libs";
/// Before glibc 2.34 these have some of what the probe calls. Since then they are empty.
pub const OLD_GLIBC: &str = "libdl.so.2:libpthread.so.0";

pub fn prepare(command: &mut Command, apptainer: &Path, words: &[String]) -> Option<()> {
    // As it is, the probe may stop every program of an image with another C library.
    let (libraries, users) = (probe::preloaded()?, probe::preload(None).into_string().ok()?);
    match users.is_empty() {
        true => command.env_remove("LD_PRELOAD"),
        false => command.env("LD_PRELOAD", &users),
    };
    devices::set(command, None);

    let line = Line::read(words)?;
    let copies =
        libraries.iter().map(|library| probe::portable::install(library).ok()?.to_str().map(str::to_owned));
    let copies = Option::<Vec<String>>::from_iter(copies)?;
    let folder = libraries.first()?.parent()?.to_str()?;
    let binds = line.options.iter().cloned().chain(["_BIND", "_BINDPATH"].into_iter().filter_map(either));
    let mut inside = copies.clone();
    if !binds.into_iter().any(|bind| bind.split(['=', ',']).any(|part| part == folder)) {
        (line.can_bind() && !forbids_binds(apptainer) && !folder.contains(',')).then_some(())?;
        set_both(
            command,
            "_CONTAINLIBS",
            &Vec::from_iter(either("_CONTAINLIBS").into_iter().chain(copies)).join(","),
        );
        inside.iter_mut().for_each(|path| path.replace_range(..folder.len(), LIBRARIES));
    }

    let last = inside.pop()?;
    let passed = if line.has(&["cleanenv", "containall", "compat"], "eC") { "" } else { &users };
    // Such a variable replaces the image's own, unless it names that for the container's shell.
    let theirs = either("ENV_LD_PRELOAD").unwrap_or_else(|| match line.has(&["no-eval", "compat"], "") {
        true => passed.to_owned(),
        false => format!("${{LD_PRELOAD-{passed}}}"),
    });
    inside.extend([theirs, last.clone(), OLD_GLIBC.to_owned()]);
    set_both(command, "ENV_LD_PRELOAD", &inside.join(":"));
    set_both(command, &format!("ENV_{}", text(AGENT_VARIABLE)), "");
    for name in [text(SOCKET_VARIABLE), heap::scope_variable()].into_iter().chain(SETTINGS) {
        variable(name).inspect(|value| set_both(command, &format!("ENV_{name}"), value));
    }
    for name in [LAYERS, INJECTION] {
        let inner = format!("ENV_{name}");
        if variable(name).is_some_and(|list| !list.contains(':') && probe::is_probe(list.as_ref()))
            && either(&inner).is_none()
        {
            set_both(command, &inner, &last);
        }
    }
    Some(())
}

fn either(ending: &str) -> Option<String> {
    PREFIXES.into_iter().find_map(|prefix| variable(format!("{prefix}{ending}")))
}

/// Apptainer remarks on Singularity's variable only where its own is not the same.
fn set_both(command: &mut Command, ending: &str, value: &str) {
    command.envs(PREFIXES.map(|prefix| (format!("{prefix}{ending}"), value)));
}

fn forbids_binds(apptainer: &Path) -> bool {
    let roots = [apptainer.ancestors().nth(2).unwrap_or(Path::new("/")), Path::new("/")];
    let name = if apptainer.ends_with("apptainer") { "apptainer" } else { "singularity" };
    let files = roots.map(|root| root.join(format!("etc/{name}/{name}.conf")));
    settings_in(files).iter().any(|line| line.replace(' ', "") == "userbindcontrol=no")
}

/// A command line that runs something in a container.
struct Line<'a> {
    options: &'a [String],
    image: &'a str,
}

impl Line<'_> {
    fn read(words: &[String]) -> Option<Line<'_>> {
        /// Those whose value may be a file, as the image is.
        const VALUED: [&str; 19] = [
            "-B",
            "-H",
            "-S",
            "-W",
            "-o",
            "--apply-cgroups",
            "--bind",
            "--cwd",
            "--env",
            "--env-file",
            "--fusemount",
            "--home",
            "--mount",
            "--netns-path",
            "--no-mount",
            "--overlay",
            "--pwd",
            "--scratch",
            "--workdir",
        ];
        let is_verb = |word: &String| ["exec", "run", "shell", "test"].contains(&word.as_str());
        let verb = words.iter().position(|word| is_verb(word) || word == "instance" || word == "build")?;
        is_verb(&words[verb]).then_some(())?;
        let is_image = |pair: &[String]| {
            let may_be = pair[1].contains("://") || PathBuf::from(&pair[1]).exists();
            may_be && !pair[1].starts_with('-') && !VALUED.contains(&&*pair[0])
        };
        let image = verb + 1 + words[verb..].windows(2).position(is_image)?;
        Some(Line { options: &words[verb + 1..image], image: &words[image] })
    }

    /// Whether one of some switches is on, by its name, its letter or its variable.
    fn has(&self, names: &[&str], letters: &str) -> bool {
        let is_on = |value: &str| !["false", "0", "f"].contains(&&*value.to_lowercase());
        let among = |word: &String| match word.strip_prefix("--") {
            Some(long) => long
                .split_once('=')
                .map_or(names.contains(&long), |(name, value)| names.contains(&name) && is_on(value)),
            // What follows one of these letters is its value.
            None => word
                .strip_prefix('-')
                .and_then(|word| word.split(['B', 'H', 'S', 'W', 'o']).next())
                .is_some_and(|word| word.contains(|c| letters.contains(c))),
        };
        let variables =
            names.iter().filter_map(|name| either(&format!("_{}", name.to_uppercase().replace('-', "_"))));
        self.options.iter().any(among) || variables.into_iter().any(|value| is_on(&value))
    }

    /// An instance has had its binds, and a writable image gets no new mount point.
    fn can_bind(&self) -> bool {
        let has_place = Path::new(&format!("{}{LIBRARIES}", self.image)).is_dir();
        !self.image.starts_with("instance://") && (has_place || !self.has(&["writable"], "w"))
    }
}

#[cfg(test)]
mod tests {
    use super::Line;

    #[test]
    fn only_the_options_before_the_image_are_apptainers() {
        let read = |line: &str| {
            let words = Vec::from_iter(line.split(' ').map(str::to_owned));
            Line::read(&words).map(|line| (line.image.to_owned(), line.has(&["cleanenv"], "e")))
        };
        assert_eq!(read("-q exec -B /usr -B/etc /tmp ./app -e"), Some(("/tmp".into(), false)));
        assert_eq!(read("run -ce --hostname n1 docker://debian"), Some(("docker://debian".into(), true)));
        assert_eq!(read("exec --cleanenv=false /tmp"), Some(("/tmp".into(), false)));
        assert_eq!(read("instance run /tmp name"), None);
    }
}
