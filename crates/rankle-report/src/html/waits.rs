//! The wait-for graph as a column of boxes. An arrow to the next box is straight; the others are arcs,
//! downwards on the left and upwards on the right, so none crosses a box whatever the graph.

use super::legend::{Legend, REST, SIGNS, label, many};
use super::markup::{self, Html, html};
use rankle_model::{Party, Report};

const LEFT: usize = 64;
const WIDTH: usize = 380;
const HEIGHT: usize = 46;
const PITCH: usize = 72;
/// The characters that a box has room for.
const ROOM: usize = 45;

/// Those that nobody waits for come first, and each party before the ones it waits for, as far as
/// cycles allow.
fn order(parties: &[Party]) -> Vec<usize> {
    fn visit(parties: &[Party], at: usize, seen: &mut [bool], order: &mut Vec<usize>) {
        if !std::mem::replace(&mut seen[at], true) {
            parties[at].awaits.iter().for_each(|&next| visit(parties, next, seen, order));
            order.insert(0, at);
        }
    }
    let (mut seen, mut order) = (vec![false; parties.len()], Vec::new());
    (0..parties.len()).for_each(|at| visit(parties, at, &mut seen, &mut order));
    let is_awaited = |at| parties.iter().any(|party| party.awaits.contains(&at));
    order.retain(|&at| !parties[at].awaits.is_empty() || is_awaited(at));
    order
}

/// From one row to another, with its head.
fn arrow(from: usize, to: usize) -> String {
    let (middle, right) = (|row| row * PITCH + HEIGHT / 2, LEFT + WIDTH);
    let bend = 20 + 5 * from.abs_diff(to).min(8);
    let (start, end) = (middle(from), middle(to));
    if to == from + 1 {
        format!("M{} {}V{}m-5 -7l5 7l5 -7", LEFT + WIDTH / 2, from * PITCH + HEIGHT, to * PITCH - 2)
    } else if to > from {
        format!("M{LEFT} {}H{}V{}H{}m-7 -5l7 5l-7 5", start + 8, LEFT - bend, end - 8, LEFT - 2)
    } else {
        let (start, end) = (start - 9, end + 9);
        format!("M{right} {start}H{}V{end}H{}m7 -5l-7 5l7 5", right + bend, right + 2)
    }
}

/// The end says most: the file, the line and the routine.
fn fitted(text: &str) -> String {
    match text.chars().count().checked_sub(ROOM) {
        Some(excess @ 1..) => "…".chars().chain(text.chars().skip(excess + 1)).collect(),
        _ => text.to_owned(),
    }
}

fn node(row: usize, party: &Party, legend: &Legend) -> Html {
    let group = legend.group_of(&party.ranks);
    let sign = group.map_or(REST, |group| group.min(REST));
    let place = group.map_or("several groups".to_owned(), |group| label(&legend.groups[group].frames));
    let is_blamed = legend.blames_all(&party.ranks) || party.in_cycle;
    let remark = match (party.in_cycle, is_blamed) {
        (true, _) => "in the cycle",
        (_, true) => "to blame",
        _ => "",
    };
    let name = party.ranks.named();
    html!(
        r#"<g transform="translate({} {})"><title>{}: {}</title><rect class="box{}" width="{}" height="{}" rx="7"/>
<rect class="g{}" x="9" y="13" width="20" height="20" rx="4"/><text class="sign" x="19" y="27">{}</text>
<text class="name" x="38" y="19">{}</text><text class="remark" x="{}" y="19">{}</text><text class="place" x="38" y="36">{}</text></g>"#,
        LEFT,
        row * PITCH,
        &name,
        &place,
        if is_blamed { " blamed" } else { "" },
        WIDTH,
        HEIGHT,
        sign,
        SIGNS[sign],
        if name.len() > 30 { many(party.ranks.len(), "rank") } else { name.clone() },
        WIDTH - 10,
        remark,
        fitted(&place),
    )
}

pub fn section(report: &Report, legend: &Legend) -> Html {
    let (parties, rows) = (&report.waits, order(&report.waits));
    if rows.is_empty() {
        return Html::default();
    }
    let (mut arrows, mut sentences) = (Vec::new(), Vec::new());
    for (from, waiter) in rows.iter().map(|&at| &parties[at]).enumerate() {
        for (to, &at) in rows.iter().enumerate().filter(|(_, at)| waiter.awaits.contains(at)) {
            let in_cycle = waiter.in_cycle && parties[at].in_cycle;
            arrows.push(html!(
                r#"<path class="arrow{}" d="{}"/>"#,
                if in_cycle { " cycle" } else { "" },
                arrow(from, to)
            ));
            sentences.push(format!(
                "{} {} for {}{}",
                waiter.ranks.named(),
                waiter.ranks.verb("waits", "wait"),
                parties[at].ranks.named(),
                if in_cycle { ", in a cycle" } else { "" },
            ));
        }
    }
    let nodes = rows.iter().enumerate().map(|(row, &at)| node(row, &parties[at], legend));
    let has_cycle = parties.iter().any(|party| party.in_cycle);
    let content = html!(
        r#"<svg viewBox="0 -2 {} {}" role="img" aria-label="{}">{}{}</svg>
<p class="hint">An arrow: some of these ranks wait for some of those.{}</p>"#,
        2 * LEFT + WIDTH,
        rows.len() * PITCH - (PITCH - HEIGHT) + 4,
        sentences.join("; "),
        Html::from_iter(arrows),
        Html::from_iter(nodes),
        if has_cycle { " Thick arrows are the cycle." } else { "" },
    );
    markup::section("waits", "Who waits for whom", content)
}
