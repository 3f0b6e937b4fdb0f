//! The fingerprint: what was run, where and with what.

use super::legend::many;
use super::markup::{self, Html, html};
use rankle_model::fingerprint::{Exception, Section};
use rankle_model::{Fingerprint, host_list};

/// A variable may have another value in each rank.
const EXCEPTIONS: usize = 200;

fn table<T: markup::Part>(rows: impl Iterator<Item = (String, T)>) -> Html {
    html!(
        "<dl>{}</dl>",
        Html::from_iter(rows.map(|(name, value)| html!("<dt>{}</dt><dd>{}</dd>", name, value)))
    )
}

fn fold(title: &str, count: usize, content: Html) -> Html {
    match count {
        0 => Html::default(),
        _ => html!("<details><summary>{} <span>{}</span></summary>{}</details>", title, count, content),
    }
}

fn exception(Exception { key, value, ranks, hosts }: &Exception) -> (String, Html) {
    let hosts = if hosts.len() > 8 { many(hosts.len(), "host") } else { host_list(hosts) };
    let value = value.as_deref().unwrap_or("(missing)");
    (
        format!("{} {}", key.section.name(), key.name),
        html!("{} <span>{} on {}</span>", value, ranks.named(), hosts),
    )
}

pub fn section(fingerprint: &Fingerprint) -> Html {
    use Section::*;
    if fingerprint.facts.is_empty() {
        return Html::default();
    }
    let rows = |section| {
        let prefix =
            if matches!(section, Tag | Git) { format!("{} ", section.name()) } else { String::new() };
        fingerprint.section(section).map(move |(name, value)| (format!("{prefix}{name}"), value))
    };
    let main = table([Launch, Tag, Shape, Git, System].into_iter().flat_map(rows));
    let folded = [
        (Module, "Modules"),
        (Binary, "Program and libraries"),
        (Limit, "Limits"),
        (Variable, "Variables at the start"),
        (Changed, "Variables set later"),
    ];
    let folded = folded.map(|(section, title)| fold(title, rows(section).count(), table(rows(section))));
    let exceptions = &fingerprint.exceptions;
    let more = (exceptions.len() > EXCEPTIONS).then(|| ("…".to_owned(), html!("--json has the rest")));
    let unlike = table(exceptions.iter().take(EXCEPTIONS).map(exception).chain(more));
    let parts = [main, fold("Not alike in all ranks", exceptions.len(), unlike)].into_iter().chain(folded);
    markup::section("facts", "Fingerprint", parts.collect())
}
