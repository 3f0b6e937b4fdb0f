//! A range of commits, and a work tree for one of them.
//!
//! A tree is a clone that borrows the repository's objects. Unlike `git worktree`, that writes nothing in
//! the repository, so a hunt that is killed leaves nothing there.

use super::plan::MOST_VALUES;
use anyhow::{Context, Result, ensure};
use rankle_diagnose::shell_word;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

/// With these, git in a tree would act on the user's checkout.
pub const VARIABLES: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];
/// A larger file is data, and is linked to.
const LARGEST_COPY: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub checkout: Checkout,
    /// Oldest first.
    pub commits: Vec<String>,
}

/// The user's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub top: PathBuf,
    /// The working directory, from the top.
    pub within: PathBuf,
}

fn git(folder: &Path, words: &[&str]) -> Result<String> {
    let mut git = Command::new("git");
    VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
    git.current_dir(folder).args(words).process_group(0);
    Ok(rankle_cluster::ask(&mut git, Duration::from_secs(3600))?.trim_end_matches('\n').to_owned())
}

/// What may be paths in a word or a shell command.
pub fn paths(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || ";&|<>()'\"=`".contains(c));
    std::iter::once(text).chain(words).filter(|word| !word.is_empty())
}

impl Range {
    pub fn new(range: &str) -> Result<Range> {
        let git = |words: &[&str]| git(Path::new("."), words);
        let ends = range.split_once("..").filter(|(good, bad)| !good.is_empty() && !bad.starts_with('.'));
        let (good, bad) = ends.context("give --git a range, such as v1.8..HEAD")?;
        let top =
            git(&["rev-parse", "--show-toplevel"]).context("--git needs to be run inside a git checkout")?;
        let commit = |name: &str| {
            git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
                .ok()
                .with_context(|| format!("{name} is no commit here; `git log --oneline` lists them"))
        };
        let (good, bad) = (commit(good)?, commit(if bad.is_empty() { "HEAD" } else { bad })?);
        let base = git(&["merge-base", &good, &bad]).ok();
        let base = base.with_context(|| format!("the ends of {range} have no history in common"))?;
        let later = git(&["rev-list", "--first-parent", "--reverse", &format!("{base}..{bad}")])?;
        let commits = Vec::from_iter([base.as_str()].into_iter().chain(later.lines()).map(str::to_owned));
        ensure!(commits.len() > 1, "{range} has no commit; give the older one, which passes, first");
        ensure!(commits.len() <= MOST_VALUES, "{range} has over {MOST_VALUES} commits; give a later start");
        let within = git(&["rev-parse", "--show-prefix"])?.into();
        Ok(Range { checkout: Checkout { top: top.into(), within }, commits })
    }

    /// Makes the paths that lead out of the checkout absolute, since they would lead elsewhere from a tree.
    /// After a `cd`, as in `cd build && cmake ../`, nothing tells where they lead.
    pub fn anchor(&self, text: &mut String) {
        let outside = |path: &str| {
            let Checkout { top, within } = &self.checkout;
            let ups = Path::new(path).components().take_while(|part| *part == Component::ParentDir).count();
            let whole = top.join(within).join(path);
            (path.contains('/') && ups > within.components().count() && whole.exists())
                .then(|| whole.display().to_string())
        };
        if let Some(whole) = outside(text) {
            return *text = whole;
        }
        let known =
            paths(text).position(|word| ["cd", "pushd"].contains(&word)).map_or(usize::MAX, |cd| cd + 2);
        let found = Vec::from_iter(paths(text).take(known).filter_map(|path| {
            let start = path.as_ptr() as usize - text.as_ptr() as usize;
            Some((start..start + path.len(), outside(path)?))
        }));
        found.into_iter().rev().for_each(|(place, whole)| text.replace_range(place, &shell_word(&whole)));
    }
}

impl Checkout {
    /// Whether it is a path that leads here from any tree.
    pub fn is_named_by(&self, word: &str) -> bool {
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home));
        let path = in_home.and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(word.into());
        let real = path.ancestors().filter(|_| path.is_absolute()).find_map(|part| part.canonicalize().ok());
        real.is_some_and(|real| real.starts_with(&self.top))
    }

    /// Its subject, and whether it is a merge.
    pub fn describe(&self, commit: &str) -> Option<(String, bool)> {
        let text = git(&self.top, &["log", "-1", "--no-show-signature", "--format=%p%n%s", commit]).ok()?;
        text.split_once('\n').map(|(parents, subject)| (subject.to_owned(), parents.contains(' ')))
    }

    pub fn make_tree(&self, commit: &str, tree: &Path) -> Result<()> {
        if tree.exists() {
            fs::remove_dir_all(tree).with_context(|| format!("cannot remove {}", tree.display()))?;
        }
        clone(&self.top, commit, tree)?;
        Ok(fs::create_dir_all(tree.join(&self.within))?)
    }

    /// Gives a tree the untracked files that the texts name and that it lacks, and returns their names.
    /// Before the build it gets no links, since the build might write through them.
    pub fn lend(&self, texts: &[String], tree: &Path, is_built: bool) -> Result<Vec<String>> {
        let (from, to, mut lent) = (self.top.join(&self.within), tree.join(&self.within), Vec::new());
        for path in texts.iter().flat_map(|text| paths(text)) {
            let (own, copy) = (from.join(path), to.join(path.trim_end_matches('/')));
            let ups = Path::new(path).components().filter(|part| *part == Component::ParentDir).count();
            let stays_inside = Path::new(path).is_relative() && ups <= self.within.components().count();
            let Ok(status) = own.metadata() else { continue };
            let is_small = status.is_file() && status.len() <= LARGEST_COPY;
            let is_tracked =
                || git(&from, &["--literal-pathspecs", "ls-files", "--error-unmatch", "--", path]).is_ok();
            // A link to the folder that has the trees would be a loop.
            if !stays_inside
                || copy.symlink_metadata().is_ok()
                || tree.starts_with(&own)
                || !is_small && !is_built
            {
                continue;
            }
            if is_tracked() {
                // A trial would fail for want of it. But a plain word may only happen to be a folder's name.
                let is_needed = is_built && (status.is_file() || path.contains('/'));
                ensure!(
                    !is_needed,
                    "the commit has no {path}; a copy that git does not track would serve all commits"
                );
                continue;
            }
            copy.parent().map_or(Ok(()), fs::create_dir_all)?;
            if is_small {
                // A script that follows a link would find the user's checkout, and make must see an old file.
                fs::copy(&own, &copy)?;
                File::open(&copy)?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(86_400))?;
            } else {
                std::os::unix::fs::symlink(&own, &copy)?;
            }
            lent.push(path.to_owned());
        }
        Ok(lent)
    }
}

/// With the submodules that `source` has checked out.
fn clone(source: &Path, commit: &str, tree: &Path) -> Result<()> {
    git(source, &["clone", "--quiet", "--shared", "--no-checkout", "--", ".", &tree.to_string_lossy()])?;
    git(tree, &["checkout", "--quiet", "--detach", commit])?;
    // git only complains of the files that it cannot read.
    ensure!(
        git(tree, &["ls-files", "--deleted"])?.is_empty(),
        "your clone lacks some of its files; if it is a partial one, run `git fetch --refetch --no-filter`"
    );
    for entry in git(tree, &["ls-files", "--stage", "-z"])?.split('\0') {
        let Some((fields, path)) = entry.strip_prefix("160000 ").and_then(|rest| rest.split_once('\t'))
        else {
            continue;
        };
        if source.join(path).join(".git").exists() {
            clone(&source.join(path), fields.split(' ').next().unwrap_or_default(), &tree.join(path))
                .with_context(|| format!("in the submodule {path}"))?;
        }
    }
    Ok(())
}
