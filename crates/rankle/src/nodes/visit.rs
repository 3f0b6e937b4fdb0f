//! What runs on each node: every check of the plan, each in a process of its own and within its deadline.

use super::child::{self, Child};
use super::wire::{Message, Plan};
use super::{command, now};
use anyhow::Result;
use rankle_checks::Settings;
use rankle_cluster::wire::{self, Line, Receiver};
use rankle_model::{signal_name, span};
use rankle_nodes::{Check, Identity, Name, Status};
use rankle_watch::{Secrets, own_environment};
use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// How long a check's process has to give back what it holds.
const LEAVING: Duration = Duration::from_secs(5);
/// The characters of a sentence or a line.
const LONGEST: usize = 1500;

pub fn visit(plan: &Plan, words: &[OsString]) -> Result<()> {
    child::catch_interrupts();
    let (host, secrets) = (rankle_watch::node_name(), Secrets::new(own_environment()));
    let mut outlet: Box<dyn Write> = match &plan.mailbox {
        Some(folder) => Box::new(OpenOptions::new().append(true).create(true).open(folder.join(&host))?),
        None => Box::new(std::io::stdout()),
    };
    let mut send = |message: Message| wire::send(&mut outlet, &host, &message);
    send(Message::Hello(Identity {
        boot: rankle_checks::boot_id(),
        hardware: rankle_checks::hardware(),
        job: rankle_cluster::own_batch().map(|batch| batch.id),
        at: Some(now()),
    }))?;
    for round in 0..plan.repeat {
        for &(name, deadline) in &plan.checks {
            let within = deadline + if name == Name::Command { command::AFTERMATH } else { LEAVING };
            send(Message::Begin { name, round, within: within.as_secs_f64() })?;
            let began = Instant::now();
            let check = match name {
                Name::Command => command::run(plan, words, deadline, &host),
                _ => built_in(name, plan, deadline),
            };
            if child::is_interrupted() {
                return Ok(());
            }
            let mut check = check.unwrap_or_else(|error| Check::new(Status::Missed, format!("{error:#}")));
            (check.name, check.deadline) = (name, deadline.as_secs_f64());
            check.seconds = began.elapsed().as_millis() as f64 / 1000.0;
            for text in check.details.iter_mut().chain([&mut check.seen]) {
                *text = secrets.hide(text, LONGEST);
            }
            send(Message::Done(Box::new(check)))?;
        }
    }
    Ok(send(Message::Goodbye)?)
}

fn built_in(name: Name, plan: &Plan, deadline: Duration) -> Result<Check> {
    // By this name it starts even if the file system that it came from has since hung.
    let mut command = Command::new("/proc/self/exe");
    command.envs(plan.variables.iter().cloned());
    command.args(["nodes", "try", name.word(), &serde_json::to_string(&plan.settings)?]);
    let ((tell, lines), until) = (mpsc::channel(), Instant::now() + deadline);
    let mut child = Child::follow(command, move |line| drop(tell.send(line)))?;
    let (mut receiver, mut doing, mut said) = (Receiver::default(), String::new(), String::new());
    while Instant::now() < until && !child::is_interrupted() {
        match lines.recv_timeout(Duration::from_millis(50)) {
            Ok(Some(line)) => match receiver.take(&line) {
                Line::From(_, Message::Doing(what)) => doing = format!(" while {what}"),
                Line::From(_, Message::Done(check)) => {
                    child.end_by(Instant::now() + LEAVING);
                    return Ok(*check);
                }
                Line::Other => said = format!(": {line}"),
                _ => {}
            },
            Ok(None) => {
                // A crash in a driver is the node's fault, and a kill may be the scheduler's doing.
                let signal = child.end_by(Instant::now() + LEAVING).and_then(|status| status.signal());
                let ended =
                    signal.map_or("ended".to_owned(), |signal| format!("died of {}", signal_name(signal)));
                let seen = format!("the check {ended}{doing}{said}");
                use nix::libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
                return Ok(match signal {
                    Some(SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGSEGV) => Check::fail("crash", seen),
                    _ => Check::new(Status::Missed, seen),
                });
            }
            Err(_) => {}
        }
    }
    child.end_by(Instant::now());
    Ok(Check::new(Status::TimedOut, format!("timed out after {}{doing}", span(deadline.as_secs_f64()))))
}

pub fn try_one(name: Name, settings: &Settings) -> Result<()> {
    let send = |message: Message| wire::send(&mut std::io::stdout(), "-", &message);
    let check = rankle_checks::run(name, settings, &|what| drop(send(Message::Doing(what.to_owned()))));
    Ok(send(Message::Done(Box::new(check)))?)
}
