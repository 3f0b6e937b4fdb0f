//! Web addresses and remote paths: `https://site/path?query`, `user@site:path` and `site.org/path`.

use crate::names::Names;
use crate::survey::{Sort, Survey};
use crate::{pattern, words};
use rankle_model::fingerprint::HIDDEN;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// What error messages point to. An address below one of these stays.
const PUBLISHED: &str = "\
    charm.readthedocs.io cppreference.com developer.nvidia.com docs.amd.com docs.nvidia.com gnu.org \
    intel.com julialang.org kernel.org legion.stanford.edu llvm.org mpi-forum.org mpich.org numpy.org open-mpi.org \
    openucx.org openucx.readthedocs.io petsc.org python.org pytorch.org rocm.docs.amd.com schedmd.com \
    slurm.schedmd.com tensorflow.org nvcr.io/nvidia github.com/charmplusplus github.com/mpi4py github.com/nvidia \
    github.com/ofiwg github.com/open-mpi github.com/openucx github.com/pmodels github.com/pytorch github.com/rocm \
    github.com/stanfordlegion";

/// Anyone may have an account on these, so their names stay. A path begins with the account.
const FORGES: &str = "\
    bitbucket.org codeberg.org docker.io ghcr.io github.com gitlab.com huggingface.co nvcr.io quay.io \
    raw.githubusercontent.com wandb.ai";

/// Where its parts are in a text. A part that it lacks is empty.
pub struct Address {
    user: Range<usize>,
    site: Range<usize>,
    path: Range<usize>,
    /// With its `?` or `#`.
    query: Range<usize>,
}

fn is_listed(list: &str, site: &str, owner: &str) -> bool {
    // A firm's other hosts are those of its staff.
    let above =
        site.split_once('.').filter(|(name, _)| ["www", "docs"].contains(name) || site.ends_with(".org"));
    let sites = above.map(|(_, domain)| domain).into_iter().chain([site]);
    let mut names = sites.flat_map(|site| [site.to_lowercase(), format!("{site}/{owner}").to_lowercase()]);
    names.any(|name| list.split(' ').any(|listed| listed == name))
}

pub fn is_public(site: &str) -> bool {
    is_listed(FORGES, site, "") || is_listed(PUBLISHED, site, "")
}

impl Address {
    /// All from `from` on, in order.
    pub fn all(text: &str, from: usize) -> impl Iterator<Item = Address> {
        static START: LazyLock<Regex> = LazyLock::new(|| {
            let url = r"://(?:([!-.0-?A-~]+)@)?([\w.-]*\w|\[[0-9a-f:]+\])(?::\d+)?";
            let remote = r"([\w.-]+)@([A-Za-z][\w.-]*):";
            let bare = r"()((?:[\w-]+\.)+[a-z]{2,3})(?::\d+)?/";
            pattern(&format!("(?-u){url}|{remote}|{bare}"))
        });
        let mut at = if text.contains(['/', '@']) { from } else { text.len() };
        std::iter::from_fn(move || {
            loop {
                let found = START.captures_at(text, at)?;
                let any =
                    |groups: [usize; 3]| groups.iter().find_map(|&group| Some(found.get(group)?.range()));
                let (whole, site) = (found.get(0)?.range(), any([2, 4, 6])?);
                let user = any([1, 3, 5]).unwrap_or(site.start..site.start);
                let (is_url, is_remote) = (found.get(2).is_some(), found.get(4).is_some());
                let start = whole.end - usize::from(!is_url && !is_remote);
                at = whole.end;
                let is_bare = || {
                    let name = &text[site.clone()];
                    !text[..site.start].ends_with('/')
                        && (is_public(name) || words::is_site(name, start > site.end))
                };
                if !is_url && !is_remote && !is_bare() {
                    continue;
                }
                let reach = |from: usize, stops: &str| {
                    let length = text[from..].find(|c: char| c.is_whitespace() || stops.contains(c));
                    from + text[from..length.map_or(text.len(), |length| from + length)]
                        .trim_end_matches(['.', ':'])
                        .len()
                };
                let has_path = is_remote || text[start..].starts_with('/');
                let path = start..if has_path { reach(start, "\"'`<>()[]{},;|\\$?#") } else { start };
                let own = &text[path.clone()];
                // `image@sha256:9f` and `memcpy@GLIBC_2.2:` are none.
                if is_remote && !own.contains(['/', '~']) && !own.ends_with(".git") {
                    at = path.end;
                    continue;
                }
                let mut address = Address { user, site, query: path.end..path.end, path };
                // That of a published page says where in it to look, and is taken as any other text.
                if !is_remote
                    && text[address.path.end..].starts_with(['?', '#'])
                    && !address.is_published(text)
                {
                    address.query.end = reach(address.path.end, "\"'`<>()");
                }
                at = address.query.end;
                return Some(address);
            }
        })
    }

    pub fn range(&self) -> Range<usize> {
        self.user.start..self.query.end
    }

    fn is_published(&self, text: &str) -> bool {
        self.user.is_empty() && is_listed(PUBLISHED, &text[self.site.clone()], self.owner(text))
    }

    fn owner<'a>(&self, text: &'a str) -> &'a str {
        text[self.path.clone()].split('/').find(|part| !part.is_empty()).unwrap_or_default()
    }
}

impl Survey {
    pub(crate) fn address(&mut self, text: &str, address: &Address) {
        let (user, site, owner) =
            (&text[address.user.clone()], &text[address.site.clone()], address.owner(text));
        if user != HIDDEN && !words::is_common(user) {
            self.user(user.split(':').next().unwrap_or(user));
        }
        if is_listed(FORGES, site, "") && !is_listed(PUBLISHED, site, owner) {
            self.owner(owner);
        }
        // Where nobody logs in, a name without a dot or a number may be an image's, a bucket's or a service's.
        if !["", "git", HIDDEN].contains(&user) && !is_public(site) {
            self.host(site);
        } else if site.contains(|c: char| c == '.' || c.is_numeric()) {
            self.site(site);
        }
    }
}

impl Names {
    /// Appends it from its user or site on.
    pub(crate) fn web(&mut self, text: &str, address: &Address, out: &mut String) {
        let [user, site, query] =
            [&address.user, &address.site, &address.query].map(|part| &text[part.clone()]);
        if address.is_published(text) {
            return out.push_str(&text[address.range()]);
        }
        match user.split(':').next().unwrap_or(user) {
            "" | "git" | HIDDEN => out.push_str(&user[..user.find(':').unwrap_or(user.len())]),
            name => out.push_str(&self.stand_in(Sort::User, &name.to_lowercase())),
        }
        out.push_str(&text[address.user.end..address.site.start]);
        out.push_str(&if is_public(site) { site.to_owned() } else { self.site(site) });
        out.push_str(&text[address.site.end..address.path.start]);
        self.private_path(text, address.path.clone(), out);
        if query.len() > 1 {
            out.extend([&query[..1], HIDDEN]);
        } else {
            out.push_str(query);
        }
    }
}
