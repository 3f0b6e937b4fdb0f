//! What `--dry-run` prints.

use super::amount;
use super::json::document;
use crate::text::joined;
use rankle_model::{Seconds, counted, span};
use serde_json::{Map, json};

/// Where a trial's time comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    Trials,
    Records,
    Limit,
}

#[derive(Default)]
pub struct Forecast {
    pub name: String,
    pub done: usize,
    /// `None` if the hunt would run no trial.
    pub next: Option<String>,
    /// Each with its command line.
    pub steps: Vec<(&'static str, String)>,
    /// Roughly how many are left.
    pub trials: usize,
    /// Of the next trial, and of one at the largest size.
    pub nodes: Option<u32>,
    pub most_nodes: Option<u32>,
    pub seconds: Option<(Seconds, Basis)>,
}

impl Forecast {
    fn node_hours(&self, nodes: Option<u32>) -> Option<f64> {
        Some(self.trials as f64 * nodes? as f64 * self.seconds?.0 / 3600.0)
    }
}

pub fn forecast_text(forecast: &Forecast) -> String {
    let Forecast { name, done, trials, .. } = forecast;
    let Some(next) = &forecast.next else {
        return format!(
            "{name} would run no more trials within these limits; see `rankle hunt status {name}`\n"
        );
    };
    let mut lines = vec![format!("next trial: {next}"), String::new()];
    lines.extend(forecast.steps.iter().map(|(step, line)| format!("  {step:<9}{line}")));
    let nodes = forecast
        .nodes
        .map_or("an unknown number of nodes".to_owned(), |nodes| counted(nodes as usize, "node"));
    let so_far = if *done > 0 { format!(" more, after {done} in {name}") } else { String::new() };
    let product = format!("about {}{so_far} × {nodes}", counted(*trials, "trial"));
    lines.push(String::new());
    lines.push(match (forecast.node_hours(forecast.nodes), forecast.seconds) {
        (Some(hours), Some((seconds, basis))) => {
            let basis = match basis {
                Basis::Trials => "as earlier trials took",
                Basis::Records => "as recorded runs of this command took",
                Basis::Limit => "which is the limit",
            };
            format!("  estimate: {} node-hours, for {product} × {}, {basis}", amount(hours), span(seconds))
        }
        (_, Some((seconds, _))) => {
            format!("  estimate: node-hours unknown, for {product} × {}", span(seconds))
        }
        (_, None) => format!("  estimate: node-hours unknown, for {product} × a time that no run has shown"),
    });
    if let Some(most) = forecast.most_nodes.filter(|&most| Some(most) > forecast.nodes) {
        let hours = forecast.node_hours(Some(most));
        let hours = hours
            .map_or(String::new(), |hours| format!(", which would make it {} node-hours", amount(hours)));
        lines.push(format!("  later trials may have up to {most} nodes{hours}"));
    }
    lines.extend(forecast.seconds.is_none().then(|| "  next: give --timeout for an upper bound".to_owned()));
    joined(lines)
}

pub fn forecast_json(forecast: &Forecast) -> String {
    let steps = forecast.steps.iter().map(|(step, line)| (step.to_string(), json!(line)));
    let next = forecast
        .next
        .as_ref()
        .map(|next| Map::from_iter([("tried".to_owned(), json!(next))].into_iter().chain(steps)));
    document(json!({
        "hunt": forecast.name,
        "trials": forecast.done,
        "next": next,
        "trials_left": forecast.trials,
        "nodes": forecast.nodes,
        "seconds": forecast.seconds.map(|(seconds, _)| seconds),
        "node_hours": forecast.node_hours(forecast.nodes),
    }))
}
