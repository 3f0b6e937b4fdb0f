//! The legend and the data of the map of ranks by host, which `web/map.js` draws.

use super::legend::{Legend, REST, SIGNS, badge, label, many};
use super::markup::{self, Html, data, html, list, visible};
use rankle_model::{Rank, RankSet, Report};
use serde::Serialize;

/// With more ranks than this, the canvas would be larger than browsers allow.
const CELLS: usize = 1 << 21;
/// A larger map takes the page's whole width.
const NARROW: usize = 256;

/// The type of `web/cells.js`.
#[derive(Serialize)]
struct Data<'a> {
    hosts: Vec<(String, &'a RankSet)>,
    spans: &'a [(Rank, Rank, usize)],
    groups: Vec<String>,
    blamed: &'a [&'a RankSet],
    signs: [char; SIGNS.len()],
}

pub fn section(report: &Report, legend: &Legend) -> Html {
    let placed: usize = report.hosts.iter().map(|host| host.1.len()).sum();
    let grouped: usize = legend.groups.iter().map(|group| group.ranks.len()).sum();
    if placed.max(grouped) > CELLS {
        let excuse = html!("<p>The map has room for {}.</p>", many(CELLS, "rank"));
        return markup::section("map", "Ranks by host", excuse);
    }
    let known = RankSet::from_iter(report.hosts.iter().flat_map(|host| host.1.iter()));
    let ranks = legend.groups.iter().flat_map(|group| group.ranks.iter());
    let homeless = RankSet::from_iter(ranks.filter(|&rank| !known.contains(rank)));
    let count = placed + homeless.len();
    if count < 2 {
        return Html::default();
    }
    let hosts = report.hosts.iter().map(|(host, ranks)| (visible(host), ranks));
    let hosts = hosts.chain([("an unknown host".to_owned(), &homeless)]).filter(|host| !host.1.is_empty());
    let groups = Vec::from_iter(legend.groups.iter().map(|group| visible(&label(&group.frames))));

    let key = |name: &dyn std::fmt::Display, sign: Html, count: usize, text: &str| {
        html!(
            r#"<button type="button" value="{}" aria-pressed="false">{} <span>{}</span> <code>{}</code></button>"#,
            name,
            sign,
            many(count, "rank"),
            text,
        )
    };
    let sizes = Vec::from_iter(legend.groups.iter().map(|group| group.ranks.len()));
    let mut keys =
        Vec::from_iter((0..groups.len().min(REST)).map(|at| key(&at, badge(at), sizes[at], &groups[at])));
    if let Some(rest @ [_, ..]) = sizes.get(REST..) {
        keys.push(key(&REST, badge(REST), rest.iter().sum(), &many(rest.len(), "other group")));
    }
    if count > grouped {
        keys.push(key(
            &"unseen",
            html!(r#"<b class="badge unseen"></b>"#),
            count - grouped,
            "no stack was taken",
        ));
    }
    let shown = known.iter().chain(homeless.iter());
    let blamed = shown.filter(|&rank| legend.blames(rank)).count();
    keys.extend(
        (blamed > 0).then(|| key(&"blamed", html!(r#"<b class="badge ring"></b>"#), blamed, "to blame")),
    );

    let content = html!(
        r#"<noscript><p>The map needs JavaScript.</p></noscript><div class="scripted" hidden>
<div class="tools"><input type="search" aria-label="Find a rank or host" placeholder="Rank or host"></div>
<canvas tabindex="0" role="application" aria-label="Map of {}"></canvas><output></output>
<p class="hint keys">← → by rank, ↑ ↓ by host, Enter finds its stack. Choose a group to see it alone.</p></div>{}{}"#,
        many(count, "rank"),
        list("legend", keys),
        data(&Data {
            hosts: hosts.collect(),
            spans: &legend.spans,
            groups,
            blamed: &legend.blamed,
            signs: SIGNS
        }),
    );
    let title = match report.hosts.len() {
        0 => many(count, "rank"),
        hosts => format!("{} on {}", many(count, "rank"), many(hosts, "host")),
    };
    markup::section(if count > NARROW { "map wide" } else { "map" }, &title, content)
}
