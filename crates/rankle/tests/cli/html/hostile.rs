//! A job's text stays text, wherever on the page it lands.

use super::{assert_shows, assert_untroubled, page};
use crate::support::{Browser, Lab};
use rankle_model::fingerprint::{Exception, Key, Section};
use rankle_model::{Certainty, Course, Evidence, Finding, Frame, Gauge, Group, Holder, Kind};
use rankle_model::{Party, Path, Progress, Report};
use rankle_report::html::{self, Excerpt, Excerpts};
use std::fs;

const TEXT: &str =
    "\"'></script></title></template><!--<script><img src=x onerror=alert(1)>&lt;\u{202e}\x1b\0";
const SHOWN: &str =
    r#""'></script></title></template><!--<script><img src=x onerror=alert(1)>&lt;\u{202e}\u{1b}\u{0}"#;
/// Short enough to be shown whole.
const FUNCTION: &str = "</script><img src=x onerror=alert(1)>";

fn report() -> Report {
    let text = || TEXT.to_owned();
    let frame =
        Frame { function: Some(FUNCTION.into()), file: Some(text()), line: Some(1), ..Frame::default() };
    let finding = Finding {
        kind: Kind::Hang,
        certainty: Certainty::Likely,
        summary: text(),
        ranks: 0.into(),
        hosts: vec![text()],
        frame: Some(frame.clone()),
        process: Some(text()),
        evidence: vec![Evidence { source: text(), line: Some(1), text: text() }, Evidence::new(TEXT, text())],
        next_steps: vec![text()],
        spare: None,
    };
    let (ranks, key) = (|| (0..2).collect(), Key::new(Section::Tag, TEXT));
    let mut report = Report {
        findings: vec![finding.clone(); 2],
        warnings: vec![finding],
        groups: vec![Group { ranks: ranks(), unranked: 0, frames: vec![frame.clone()] }],
        paths: vec![Path { ranks: ranks(), unranked: 1, frames: vec![frame], note: text() }],
        hosts: vec![(text(), ranks())],
        waits: vec![Party { ranks: ranks(), awaits: vec![0], in_cycle: true }],
        progress: Progress { host: text(), course: Course(vec![(0, 0, 0), (9, 9, 9)]), threshold: None },
        notes: vec![text()],
        ..Report::default()
    };
    report.peaks.gauges.push((text(), Gauge { holder: Holder::Device(text()), ..Gauge::default() }));
    report.fingerprint.facts.insert(key.clone(), text());
    report.fingerprint.exceptions.push(Exception {
        key,
        value: Some(text()),
        ranks: ranks(),
        hosts: vec![text()],
    });
    report
}

#[test]
fn in_every_field_and_in_a_log() {
    let lab = Lab::idle();
    let excerpt = Excerpt { first: 1, lines: vec![TEXT.into()], has_changed: false };
    let excerpts = Excerpts::from([(TEXT.into(), [(1, excerpt)].into())]);
    let forged = html::page(&[report(), Report { outcome: TEXT.into(), ..Report::default() }], &excerpts);
    assert!(!forged.contains(['\u{202e}', '\x1b', '\0']) && !forged.contains("<img"));
    fs::write(lab.path("forged.html"), forged).unwrap();
    let line = "app: a.c:3: step: Assertion `</script><img src=x onerror=alert(1)>' failed.";
    fs::write(lab.path("<img src=y>.log"), format!("{line}\n")).unwrap();
    page(&lab, "'<img src=y>.log'");

    let Some(browser) = &mut Browser::start(&lab) else { return };
    browser.open(&lab.path("forged.html"));
    let places = "title,nav,h1,h3,.where,samp,cite,.steps,header .line,.detail .hint,.row .ending,.detail .line,\
                  .map bdi,.plot,dt,dd,.notes,#report-2 h1";
    places.split(',').for_each(|place| assert_shows(browser, place, &[SHOWN]));
    for place in [".row .call", ".legend", ".waits title"] {
        assert_shows(browser, place, &[FUNCTION]);
    }
    assert_shows(browser, ".row", &["ranks 0-1 and 1 of unknown rank", "some are to blame"]);
    browser.fill(".stacks input", "<img src=x");
    assert_eq!((browser.count("mark.call"), browser.count("img"), browser.count("script")), (1, 0, 3));
    assert_untroubled(browser);

    browser.open(&lab.path("page.html"));
    assert_shows(browser, "header", &[line, "<img src=y>.log:1"]);
    assert_untroubled(browser);

    // Had anything slipped through, the policy would stop it.
    browser.eval("document.body.append(Object.assign(new Image(), { src: 'missing.png' }))");
    assert!(browser.troubles().iter().any(|trouble| trouble.contains("Content Security Policy")));
}
