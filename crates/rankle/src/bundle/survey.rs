//! Shows the redaction all that was read, and this machine's own names.

use super::hiding::frames;
use super::stage::flight_dump;
use crate::explain::{Loaded, catalogue};
use rankle_diagnose::frames::{TABLE, users_rows};
use rankle_logs::line::Line;
use rankle_model::log::Log;
use rankle_redact::{Names, Survey};
use serde_json::to_value;

fn hosts(log: &Log) -> impl Iterator<Item = &str> {
    let events = log
        .events
        .iter()
        .flat_map(|event| event.speakers.iter().chain(event.peers.iter().map(|peer| &peer.0)));
    let traced = log.traces.iter().flat_map(|trace| &trace.sightings).map(|sighting| &sighting.speaker);
    let dumped = log.dumps.iter().flat_map(|dumps| &dumps.processes).map(|process| &process.speaker);
    events.chain(traced).chain(dumped).chain(&log.roster).filter_map(|speaker| speaker.host.as_deref())
}

pub fn survey(loaded: &Loaded) -> Names {
    let mut survey = Survey::default();
    [TABLE, users_rows()].into_iter().for_each(|rules| survey.landmarks(rules));
    let catalogue = catalogue();
    let producers = catalogue.producers.iter().map(|producer| producer.name.replace(' ', "/") + "/");
    producers.for_each(|folders| survey.landmarks(&folders));
    catalogue.literal_texts().iter().for_each(|text| survey.code(&String::from_utf8_lossy(text)));

    survey.host(&rankle_watch::node_name());
    nix::unistd::User::from_uid(nix::unistd::getuid())
        .into_iter()
        .flatten()
        .for_each(|user| survey.user(&user.name));
    rankle_watch::own_environment().for_each(|(name, value)| survey.field(&name, &value));

    let entries = loaded.records.iter().flat_map(|(_, opened)| opened.entries()).flat_map(to_value);
    let scenes = loaded.cores.iter().flat_map(|run| &run.scenes).flat_map(to_value);
    let dumps = loaded.files.flight.iter().flat_map(|file| flight_dump(file));
    entries.chain(scenes).chain(dumps).for_each(|value| survey.json(value));
    for log in &loaded.logs {
        hosts(log).collect::<std::collections::HashSet<_>>().into_iter().for_each(|host| survey.host(host));
        frames(log).for_each(|frame| survey.frame(frame));
    }
    for file in &loaded.files.logs {
        let mut last = None;
        let mut listener = |line: &Line| {
            if line.speaker.host != last {
                last.clone_from(&line.speaker.host);
                last.iter().for_each(|host| survey.host(host));
            }
            survey.text(line.whole);
        };
        rankle_logs::read_aloud(&catalogue, std::slice::from_ref(file), &mut listener);
    }
    survey.into()
}
