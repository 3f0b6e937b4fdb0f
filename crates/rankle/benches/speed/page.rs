//! How long `explain --html` takes to write the page of a very large job, and Chromium to show it.

use crate::figures::{Bar, judge, median, show, time};
use crate::support::swarm::{Fault, Swarm};
use crate::support::{Browser, Lab, all_unlike};
use rankle_report::html;
use std::time::Instant;

const NODES: u32 = 8192;

fn open(lab: &Lab, browser: &mut Browser, what: &str) {
    let page = lab.path("page.html");
    let seconds = Vec::from_iter((0..5).map(|_| {
        browser.open(&page);
        browser.painted()
    }));
    judge(&format!("opening the page of {what}"), median(&seconds), "s", Bar::Under(2.0));
    show("  its size", page.metadata().unwrap().len() as f64 / 1e6, "MB");
    let began = Instant::now();
    browser.fill(".stacks input", "7");
    browser.painted();
    show("  a search for a rank", began.elapsed().as_secs_f64(), "s");
    assert!(browser.count(".row .ending") > 0 && browser.troubles().is_empty());
}

pub fn opening() {
    let lab = Lab::new();
    let Some(mut browser) = Browser::start(&lab) else { return };
    let swarm = Swarm::new(NODES, Fault::Loop);
    swarm.write_joined(&lab.path("record"));
    show("writing the page", time(&mut lab.shell("rankle explain record --html page.html")).0 / 1e3, "s");
    open(&lab, &mut browser, &format!("{} ranks", swarm.size()));

    let page = html::page(&[all_unlike(swarm.size())], &html::Excerpts::new());
    std::fs::write(lab.path("page.html"), page).unwrap();
    open(&lab, &mut browser, "as many stacks and hosts");
}
