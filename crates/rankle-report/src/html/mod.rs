//! The report as one web page that needs nothing else.
//!
//! All of it is written here as markup, except the stack tree and the map of ranks. Those grow with
//! the job, so the page has their data, and the scripts in `web/` draw as much as is looked at.

mod facts;
mod findings;
mod legend;
mod map;
mod markup;
mod plots;
mod sources;
mod stacks;
mod waits;

pub use sources::{Excerpt, Excerpts};

use base64::Engine;
use legend::Legend;
use markup::{Html, html, list, section};
use rankle_model::Report;
use sha2::{Digest, Sha256};

pub const DOCTYPE: &str = "<!doctype html";
/// What tells such a page from any other.
pub const FOOTER: &str = "<footer>Written by rankle ";

const STYLE: &str = concat!(include_str!("web/page.css"), include_str!("web/figures.css"));
/// They become one module, so each comes after those that it imports, and no two declare one name.
const SCRIPTS: [&str; 6] = [
    include_str!("web/dom.js"),
    include_str!("web/branch.js"),
    include_str!("web/tree.js"),
    include_str!("web/cells.js"),
    include_str!("web/map.js"),
    include_str!("web/main.js"),
];

pub fn page(reports: &[Report], excerpts: &Excerpts) -> String {
    let lines = SCRIPTS.iter().flat_map(|script| script.lines()).filter(|line| !line.starts_with("import "));
    let script = Vec::from_iter(lines).join("\n");
    let digest = |text: &str| base64::prelude::BASE64_STANDARD.encode(Sha256::digest(text));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; img-src data:; \
         base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
        digest(&script),
        digest(STYLE),
    );
    let link = |(number, report)| html!(r##"<a href="#report-{}">{}</a>"##, number, findings::title(report));
    let index = (reports.len() > 1).then(|| {
        html!("<nav><h2>{} reports</h2>{}</nav>", reports.len(), list("index", (1..).zip(reports).map(link)))
    });
    let page = html!(
        r#"{}>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{}</title>
<style>{}</style></head>
<body><main>{}{}</main>
<footer>Written by rankle {}. This page loads nothing and sends nothing.</footer>
<script type="module">{}</script></body></html>
"#,
        Html(DOCTYPE.to_owned()),
        policy,
        reports.first().map(findings::title).unwrap_or_default(),
        Html(STYLE.to_owned()),
        Html::from_iter(index),
        Html::from_iter((1..).zip(reports).map(|(number, report)| article(number, report, excerpts))),
        env!("CARGO_PKG_VERSION"),
        Html(script),
    );
    page.0
}

fn article(number: usize, report: &Report, excerpts: &Excerpts) -> Html {
    let legend = Legend::new(report);
    let related = report.batch.as_ref().zip(report.related.last()).map(|(batch, latest)| {
        let others = rankle_model::counted(report.related.len(), "other run");
        format!("this is {}, which has {others}; the latest is {latest}", batch.name())
    });
    let parts = [
        findings::verdict(report, excerpts),
        stacks::section(report, &legend, excerpts),
        html!(
            r#"<div class="pair">{}{}</div>"#,
            map::section(report, &legend),
            waits::section(report, &legend)
        ),
        findings::others(report, excerpts),
        section("notes", "Notes", list("plain", report.notes.iter().chain(&related))),
        plots::progress(&report.progress),
        plots::resources(&report.peaks),
        facts::section(&report.fingerprint),
    ];
    html!("<article id=\"report-{}\">{}</article>\n", number, Html::from_iter(parts))
}
