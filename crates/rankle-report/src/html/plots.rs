//! Progress and the use of resources over time, each against its ceiling.

use super::markup::{Html, html, list, section};
use crate::peaks;
use rankle_model::{Gauge, Peaks, Progress, grouped, span};

/// The area within the axes.
const LEFT: f64 = 58.0;
const WIDTH: f64 = 236.0;
const TOP: f64 = 16.0;
const HEIGHT: f64 = 78.0;
/// A ceiling that is more than this many times the peak is only named, since it would flatten the curve.
const FAR: f64 = 20.0;
const HEADROOM: f64 = 1.5;

struct Plot<'a> {
    title: &'a str,
    whose: &'a str,
    summary: String,
    /// Milliseconds, and the amount then.
    points: Vec<(u64, f64)>,
    peak: f64,
    ceiling: Option<(&'a str, f64)>,
    amount: &'a dyn Fn(f64) -> String,
}

impl Plot<'_> {
    fn draw(&self) -> Html {
        let (near, far): (Vec<_>, Vec<_>) = self.ceiling.iter().partition(|it| it.1 <= FAR * self.peak);
        let tick = near.iter().fold(self.peak, |tick, ceiling: &(&str, f64)| tick.max(ceiling.1));
        let tick = if tick > 0.0 { tick } else { 1.0 };
        // Only what has come near its ceiling may look full.
        let top = if near.is_empty() { HEADROOM * tick } else { tick };
        let end = self.points.iter().map(|point| point.0).max().unwrap_or(0).max(1) as f64;
        let y = |amount: f64| format!("{:.1}", TOP + HEIGHT * (1.0 - (amount / top).min(1.0)));
        let x = |at: u64| format!("{:.1}", LEFT + WIDTH * at as f64 / end);
        let curve = self.points.first().zip(self.points.last()).map(|(first, last)| {
            html!(
                r#"<polygon class="area" points="{0},{2} {3} {1},{2}"/><polyline class="curve" points="{3}"/><circle cx="{1}" cy="{4}" r="2.5"/>"#,
                x(first.0),
                x(last.0),
                y(0.0),
                Vec::from_iter(self.points.iter().map(|point| format!("{},{}", x(point.0), y(point.1)))).join(" "),
                y(last.1),
            )
        });
        let near = near.into_iter().map(|(name, amount)| {
            html!(
                r#"<path class="ceiling" d="M{0} {1}h{2}"/><text class="limit" x="{0}" y="{1}" dx="4" dy="-4">{3} {4}</text>"#,
                LEFT,
                y(amount),
                WIDTH,
                name,
                (self.amount)(amount),
            )
        });
        let far = far.into_iter().map(|(name, amount)| {
            html!(
                r#"<text class="far" x="{}" y="{}" dx="4">↑ {} {}</text>"#,
                LEFT,
                TOP,
                name,
                (self.amount)(amount)
            )
        });
        html!(
            r#"<figure class="plot"><figcaption><b>{0}</b> <span>{1}</span><br>{2}</figcaption>
<svg viewBox="0 0 300 112" role="img" aria-label="{0} over {3}"><path class="axis" d="M{4} {5}V{6}H{7}"/>{8}{9}
<g class="ticks"><text x="{4}" y="{11}" dx="-5" dy="4">{10}</text><text x="{4}" y="{6}" dx="-5">0</text><text x="{7}" y="108">{3}</text></g></svg></figure>"#,
            self.title,
            self.whose,
            &self.summary,
            span(end / 1e3),
            LEFT,
            TOP,
            TOP + HEIGHT,
            LEFT + WIDTH,
            Html::from_iter(curve),
            Html::from_iter(near.chain(far)),
            (self.amount)(tick),
            y(tick),
        )
    }
}

fn grid(plots: impl IntoIterator<Item = Html>) -> Html {
    let plots = Html::from_iter(plots);
    if plots.0.is_empty() { plots } else { html!(r#"<div class="grid">{}</div>"#, plots) }
}

pub fn progress(Progress { host, course, threshold }: &Progress) -> Html {
    let [_, .., (_, operations, _)] = course.0[..] else { return Html::default() };
    let whose = &format!("on {host}");
    let highest = |points: &[(u64, f64)]| points.iter().map(|point| point.1).fold(0.0, f64::max);
    // A rate holds for the whole time between two points.
    let rates = Vec::from_iter(course.0.windows(2).filter(|pair| pair[0].0 < pair[1].0).flat_map(|pair| {
        let rate = pair[1].1.saturating_sub(pair[0].1) as f64 * 1e3 / (pair[1].0 - pair[0].0) as f64;
        [(pair[0].0, rate), (pair[1].0, rate)]
    }));
    let pace = Plot {
        title: "MPI operations a second",
        whose,
        summary: format!("{} completed in all", grouped(operations)),
        peak: highest(&rates),
        points: rates,
        ceiling: None,
        amount: &|rate| if rate < 10.0 { format!("{rate:.2}") } else { grouped(rate as u64) },
    };
    let lulls = Vec::from_iter(course.0.iter().map(|point| (point.0, point.2 as f64 / 1e3)));
    let stall = threshold.map_or(String::new(), |threshold| format!("; {} is a stall", span(threshold)));
    let lull = Plot {
        title: "time without progress",
        whose,
        summary: format!("at most {}{stall}", span(highest(&lulls))),
        peak: highest(&lulls),
        points: lulls,
        ceiling: threshold.map(|threshold| ("stall after", threshold)),
        amount: &span,
    };
    section("plots", "Progress", grid((operations > 0).then(|| pace.draw()).into_iter().chain([lull.draw()])))
}

fn gauge((host, gauge): &(String, Gauge)) -> Html {
    let amount = |amount| gauge.resource.amount(amount);
    let against = gauge.ceiling.map_or(", with no known ceiling".to_owned(), |ceiling| match ceiling {
        0 => ", where none is allowed".to_owned(),
        _ => format!(" of {} ({:.0}%)", amount(ceiling), 100.0 * gauge.fullness(gauge.peak)),
    });
    let plot = Plot {
        title: gauge.resource.noun(),
        whose: &format!("{} on {host}", peaks::holder(gauge)),
        summary: format!("at most {}{against}", amount(gauge.peak)),
        points: gauge.points.iter().map(|point| (point.0, point.1 as f64)).collect(),
        peak: gauge.peak as f64,
        ceiling: gauge.ceiling.map(|ceiling| ("ceiling", ceiling as f64)),
        amount: &|number| amount(number as u64),
    };
    match gauge.points.len() {
        0 | 1 => html!("<b>{}</b> <span>{}</span> {}", plot.title, plot.whose, plot.summary),
        _ => plot.draw(),
    }
}

/// The fullest first. What was read only once has no curve, and is a line of text.
pub fn resources(peaks: &Peaks) -> Html {
    let mut gauges = Vec::from_iter(&peaks.gauges);
    gauges.sort_by(|a, b| b.1.height().0.total_cmp(&a.1.height().0));
    let sites = Peaks { gauges: Vec::new(), ..peaks.clone() };
    let lines = [peaks::requests(&sites), peaks::lines(&sites, true)].concat();
    let lines = Html::from_iter(lines.iter().skip(1).map(|line| html!("{}\n", line)));
    let sites = (!lines.0.is_empty()).then(|| {
        html!(r#"<details open><summary>Requests, call sites and error counters</summary><pre tabindex="0">{}</pre></details>"#, lines)
    });
    let (curves, once): (Vec<_>, Vec<_>) = gauges.into_iter().partition(|it| it.1.points.len() > 1);
    let parts = [grid(curves.into_iter().map(gauge)), list("plain plot", once.into_iter().map(gauge))];
    section("plots", "Resources", parts.into_iter().chain(sites).collect())
}
