//! The posterior over all ways to cut the list into segments. Places between two nodes are alike, so the sums
//! run over nodes, with at most one change in each gap, and take time in the square of their number.

use super::model::{BEFORE, Forecast, MIXED, Model, Prior, shows};
use super::places::Places;
use crate::rate::{entropy, ln_sum};

/// A change in the likeliest segmentation, other than the first onset and changes of rate alone.
pub struct Change {
    pub at: usize,
    pub fails_after: bool,
}

/// Entries are by node. One for a change is for the gap that ends with that node.
pub struct Posterior {
    pub nodes: Vec<usize>,
    /// The probability that the first failing segment begins there.
    pub first: Vec<f64>,
    /// That of a later change of outcome.
    pub later: Vec<f64>,
    /// That no segment fails.
    pub never: f64,
    pub likeliest: Vec<Change>,
    forecasts: Vec<Forecast>,
}

impl Posterior {
    pub fn new(prior: &Prior, places: &Places) -> Posterior {
        let model = Model::new(prior, places);
        let (count, kinds) = (model.nodes.len(), model.kinds());
        let rest = Rest::new(&model, ln_sum);
        let total = ln_sum(&Vec::from_iter((0..kinds).map(|kind| model.start(kind) + rest.from[0][kind])));
        let (mut first, mut later) = (vec![0.0; count], vec![0.0; count]);
        first[0] = (MIXED..kinds).map(|kind| (model.start(kind) + rest.from[0][kind] - total).exp()).sum();

        // The weight of all that precedes a segment of each kind that begins at each node.
        let mut until = vec![Vec::from_iter((0..kinds).map(|kind| model.start(kind)))];
        let (mut forecasts, mut terms) = (vec![Forecast::default(); count], Vec::new());
        for last in 0..count {
            let (mut ending, mut covering) = (Vec::new(), vec![Forecast::default(); last + 1]);
            for kind in 0..kinds {
                terms.clear();
                let starts = until.iter().enumerate();
                terms.extend(starts.map(|(node, until)| until[kind] + model.segment(node, last, kind)));
                ending.push(ln_sum(&terms));
                for (node, term) in terms.iter().enumerate() {
                    let weight = term + rest.after[last][kind] - total;
                    if weight > -16.0 {
                        covering[node].add(&model.forecast(node, last, kind), weight.exp());
                    }
                }
            }
            let mut sum = Forecast::default();
            for (forecast, beginning) in forecasts.iter_mut().zip(&covering) {
                sum.add(beginning, 1.0);
                forecast.add(&sum, 1.0);
            }
            let next = last + 1;
            if next == count {
                break;
            }
            until.push(Vec::from_iter((0..kinds).map(|new| {
                terms.clear();
                terms.extend((0..kinds).map(|old| ending[old] + model.change(next, old, new)));
                for (old, term) in terms.iter().enumerate().filter(|&(old, _)| shows(old, new)) {
                    let changes = if old == BEFORE { &mut first } else { &mut later };
                    changes[next] += (term + rest.from[next][new] - total).exp();
                }
                ln_sum(&terms)
            })));
        }
        if prior.sizes {
            // Where the rate changes is not asked, only whether a size can fail.
            for forecast in &mut forecasts {
                let rate = forecast.failure() / forecast.can_fail.max(f64::MIN_POSITIVE);
                forecast.chance = forecast.can_fail * entropy([rate, 1.0 - rate]);
            }
        }
        let never = (model.segment(0, count - 1, BEFORE) - total).exp();
        Posterior { likeliest: likeliest(&model), nodes: model.nodes, first, later, never, forecasts }
    }

    pub fn forecast(&self, at: usize) -> Forecast {
        let node = self.nodes.partition_point(|&node| node < at);
        let short = (self.nodes[node] - at) as f64 / self.width(node);
        let mut forecast = Forecast::default();
        forecast.add(&self.forecasts[node], 1.0 - short);
        forecast.add(&self.forecasts[node.saturating_sub(1)], short);
        forecast
    }

    /// The first place of the gap that ends with this node.
    pub fn gap(&self, node: usize) -> usize {
        node.checked_sub(1).map_or(0, |before| self.nodes[before] + 1)
    }

    pub fn width(&self, node: usize) -> f64 {
        (self.nodes[node] + 1 - self.gap(node)) as f64
    }
}

/// By node and kind, the weight of the rest of the list.
struct Rest {
    /// If such a segment begins at the node.
    from: Vec<Vec<f64>>,
    /// If one ends there.
    after: Vec<Vec<f64>>,
}

impl Rest {
    /// `combine` makes one weight of those of alternatives.
    fn new(model: &Model, combine: fn(&[f64]) -> f64) -> Rest {
        let (count, kinds) = (model.nodes.len(), model.kinds());
        let mut from = vec![vec![0.0; kinds]; count];
        let (mut after, mut terms) = (from.clone(), Vec::new());
        for node in (0..count).rev() {
            for kind in 0..kinds {
                if node + 1 < count {
                    terms.clear();
                    terms.extend(
                        (0..kinds).map(|new| model.change(node + 1, kind, new) + from[node + 1][new]),
                    );
                    after[node][kind] = combine(&terms);
                }
                terms.clear();
                terms.extend((node..count).map(|last| model.segment(node, last, kind) + after[last][kind]));
                from[node][kind] = combine(&terms);
            }
        }
        Rest { from, after }
    }
}

fn likeliest(model: &Model) -> Vec<Change> {
    let (count, kinds) = (model.nodes.len(), model.kinds());
    let rest = Rest::new(model, |terms| terms.iter().copied().fold(f64::NEG_INFINITY, f64::max));
    let mut kind = greatest(0..kinds, |kind| model.start(kind) + rest.from[0][kind]);
    let (mut node, mut changes) = (0, Vec::new());
    loop {
        node = 1 + greatest(node..count, |last| model.segment(node, last, kind) + rest.after[last][kind]);
        if node == count {
            return changes;
        }
        let new = greatest(0..kinds, |new| model.change(node, kind, new) + rest.from[node][new]);
        if kind != BEFORE && shows(kind, new) {
            changes.push(Change { at: model.nodes[node], fails_after: new >= MIXED });
        }
        kind = new;
    }
}

/// The index with the greatest weight.
pub fn greatest(indices: impl Iterator<Item = usize>, weight: impl Fn(usize) -> f64) -> usize {
    let weighed = indices.map(|index| (index, weight(index)));
    weighed.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |best| best.0)
}
