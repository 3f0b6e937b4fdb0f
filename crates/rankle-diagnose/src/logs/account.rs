//! Words the finding for one failure in a log.

use super::blame::{Blame, Roster, host_that_stands_out};
use super::cause::Story;
use super::sign::{NEAR, Sign, Signs, Standing};
use super::{last_words, sentence, silence, sizes, traces};
use crate::draft::shell_word;
use rankle_model::log::{Place, Quote, Scope, Sighting};
use rankle_model::{Certainty, Evidence, Finding, Frame, Kind, counted};

/// What a screen has room for: lines of the log, and names of hosts.
const LINES: usize = 9;
const HOSTS: usize = 6;
/// A program's error may go on for this many lines.
const SEQUEL: u64 = 3;
const WHO_ENDED_IT: &str = "a scheduler sends SIGTERM at the time limit and on a cancellation: see `sacct -j JOB -o \
                            State,Elapsed,Timelimit`, `qstat -xf JOB` or `bjobs -l JOB`";
const RERUN: &str = "rerun under `rankle run`, which records the first rank to fail and every rank's stack";

/// `12 times`, for a message that repeats.
pub fn times(signs: &[&Sign]) -> Option<String> {
    let count: u64 = signs.iter().map(|sign| sign.event.count).sum();
    (count > 1).then(|| format!("{count} times"))
}

/// `Grid::advance` from `void Grid::advance(double) const`, as C++ names a function in an assertion.
fn bare_name(declaration: &str) -> &str {
    let (name, mut depth) = (declaration.split('(').next().unwrap_or(declaration), 0);
    let ends_the_type = |c: char| {
        depth += i32::from(c == '>') - i32::from(c == '<');
        depth == 0 && " *&".contains(c)
    };
    let start = name.rfind(ends_the_type).map_or(0, |at| at + 1);
    Some(&name[start..]).filter(|name| !name.is_empty()).unwrap_or(declaration)
}

struct Account<'s, 'a> {
    story: &'s Story<'s, 'a>,
    signs: &'s Signs<'a>,
    blame: Blame<'s, 'a>,
    finding: Finding,
    /// What the verdict says that the blamed did.
    deed: String,
    /// Conclusions, which come after the lines that they are drawn from.
    remarks: Vec<String>,
    backtrace: Option<Place>,
}

/// Also returns where the backtrace of that failure begins.
pub fn finding(story: &Story, signs: &Signs, roster: &Roster) -> (Finding, Option<Place>) {
    let lead = story.lead;
    // A copy may have lost its words among other ranks' lines.
    let is_wordless =
        |sign: &Sign| lead.event.fields.contains_key("message") && !sign.event.fields.contains_key("message");
    let is_copy = |sign: &&Sign| {
        sign.event.identity == lead.event.identity
            || sign.event.signature == lead.event.signature && is_wordless(sign)
    };
    let kin = Vec::from_iter(story.cast.iter().copied().filter(is_copy));
    let follows = |seen: &&Sighting| {
        let (first, last) = (lead.event.first, lead.event.last);
        (first..=Place { line: last.line + NEAR, ..last }).contains(&seen.place)
            && seen.speaker.may_be(&lead.event.speakers[0])
    };
    let traced = signs
        .log
        .traces
        .iter()
        .flat_map(|trace| &trace.sightings)
        .filter(follows)
        .min_by_key(|seen| seen.place);
    let blame = Blame::new(story, &kin, traced, roster);
    let finding = Finding {
        kind: lead.kind,
        certainty: story.certainty,
        summary: String::new(),
        ranks: blame.ranks.clone(),
        hosts: blame.hosts.clone(),
        frame: None,
        process: None,
        evidence: Vec::new(),
        next_steps: lead.advice.clone(),
        spare: None,
    };
    let (deed, remarks) = (lead.says.clone(), Vec::new());
    let mut account = Account { story, signs, blame, finding, deed, remarks, backtrace: None };
    lead.event.quotes.iter().for_each(|quote| account.quote(quote));
    account.own_words();
    account.size();
    let phase = account.frame();
    account.cutoff();
    account.others();
    // A message that no signature knows may say more than the one that follows from it.
    if !matches!(lead.standing, Standing::Ruling | Standing::Stop) {
        last_words::just_before(lead).take(2).for_each(|remark| account.quote(&remark.quote));
    }
    if let Some((host, remark)) = host_that_stands_out(&kin, &account.blame, roster) {
        account.remarks.push(remark);
        let host = shell_word(&host);
        account
            .finding
            .next_steps
            .push(format!("to rule the node out, rerun without it (Slurm: --exclude={host})"));
    }
    let repeats = Vec::from_iter(signs.all.iter().filter(|sign| sign.event.identity == lead.event.identity));
    account.remarks.extend(times(&repeats).map(|times| format!("the message comes {times}")));
    let backtrace = account.backtrace;
    (account.finish(phase, roster), backtrace)
}

impl<'a> Account<'_, 'a> {
    fn quote(&mut self, quote: &Quote) {
        let evidence = self.signs.cite(quote);
        let is_new = self.finding.evidence.iter().all(|known| known.text != evidence.text);
        if is_new && self.finding.evidence.len() < LINES {
            self.finding.evidence.push(evidence);
        }
    }

    /// An abort is not the cause; what the program said before it is.
    fn own_words(&mut self) {
        let lead = self.story.lead;
        let is_own_error = lead.standing == Standing::Complaint && !lead.is_specific();
        // `assert(false)` is an abort by another name.
        let is_bare = lead.kind == Kind::Assertion
            && lead.event.fields.get("message").is_some_and(|test| test == "0" || test == "false");
        if lead.standing != Standing::Stop && !is_own_error && !is_bare {
            return;
        }
        let words = last_words::before(lead, &lead.event.speakers, self.signs);
        match words.reason {
            Some(reason) if lead.standing == Standing::Stop || is_bare => {
                self.finding.evidence.insert(0, self.signs.cite(&reason.quote));
                self.deed = format!("{}: {}", self.deed, sentence::brief(&reason.body));
                if lead.kind == Kind::ApplicationAbort {
                    self.finding.next_steps =
                        vec!["search the program's source or manual for that message".to_owned()];
                }
            }
            Some(reason) if reason.quote.place.line + 3 >= lead.event.first.line => self.quote(&reason.quote),
            Some(_) => {}
            None if lead.standing == Standing::Stop => {
                // An exit code or SIGABRT follows failures of any kind, whose message may be in another file.
                if lead.is_hearsay() && lead.kind == Kind::ApplicationAbort {
                    self.finding.certainty = Certainty::Possible;
                }
                // Standard output is flushed late. A script's own "failed" may follow too, so these are only quoted.
                let later = last_words::after(lead, NEAR, self.signs).into_iter();
                let later = later.filter(|remark| !lead.is_hearsay() && last_words::complains(remark));
                later.take(2).for_each(|remark| self.quote(&remark.quote));
                if self.finding.next_steps.is_empty() {
                    self.finding.next_steps.push(
                        "the log gives no reason: look at the end of the program's own output files"
                            .to_owned(),
                    );
                }
                self.finding.next_steps.push(RERUN.to_owned());
            }
            None => {}
        }
        // "ERROR in routine" is often only a heading.
        if is_own_error && lead.event.quotes.len() == 1 {
            let sequel = last_words::after(lead, SEQUEL, self.signs).into_iter();
            sequel.take_while(|remark| !remark.routine).take(2).for_each(|remark| self.quote(&remark.quote));
        }
        // A scheduler's summary may stand above the output, below a copy of the script.
        let is_at_end = !lead.is_hearsay() || self.signs.remarks_after(lead) <= last_words::REACH as u64;
        words
            .others
            .iter()
            .filter(|_| !is_own_error && is_at_end)
            .for_each(|remark| self.quote(&remark.quote));
    }

    fn size(&mut self) {
        let lead = self.story.lead;
        let is_about_it = |sign: &&&Sign| {
            let is_request = matches!(sign.standing, Standing::Cause | Standing::Complaint);
            sign.is(lead) || is_request && (sign.precedes(lead) || sign.kind == lead.kind)
        };
        let mut sized = self
            .story
            .cast
            .iter()
            .filter(is_about_it)
            .filter_map(|sign| Some((sign, sizes::absurdity(sign.event, sign.kind)?)));
        let Some((sign, absurdity)) = sized.next() else { return };
        sign.event.quotes.iter().for_each(|quote| self.quote(quote));
        if absurdity.is_doubtful {
            return self.remarks.push(format!("it asked for {}", absurdity.request));
        }
        let decisive = self.finding.evidence.iter().position(|known| known.text == sign.event.quotes[0].text);
        self.finding.evidence[..=decisive.unwrap_or(0)].rotate_right(1);
        (self.finding.kind, self.deed) = (Kind::AbsurdAllocation, format!("asked for {}", absurdity.request));
        self.finding.next_steps = vec![
            "more memory will not help: find where this size is computed, and check for a count that is negative, \
             overflows 32 bits or is never set"
                .to_owned(),
        ];
    }

    /// Sets the frame, and returns the phase.
    fn frame(&mut self) -> Option<&'static str> {
        let (lead, log) = (self.story.lead, self.signs.log);
        if lead.standing == Standing::Ruling || self.blame.is_second_hand && lead.kind == Kind::Hang {
            return None;
        }
        // The backtrace may come with the signal or exception that the same process then dies of.
        let is_same_death = |sign: &&Sign| {
            let is_own = sign
                .event
                .speakers
                .first()
                .zip(lead.event.speakers.first())
                .is_some_and(|(a, b)| a.may_be(b));
            let is_near = self.signs.distance(lead, sign) <= NEAR && sign.shares_a_file_with(lead);
            is_own
                && is_near
                && matches!(sign.standing, Standing::Cause | Standing::Stop)
                && !sign.precedes(lead)
        };
        let deaths =
            std::iter::once(lead).chain(self.story.cast.iter().copied().filter(is_same_death).take(3));
        let seen = deaths.into_iter().find_map(|sign| traces::seen_with(sign.event, log));
        let trace = seen.map(|(trace, _)| trace);
        self.backtrace = seen.map(|(_, sighting)| sighting.place);
        let own = trace.and_then(|trace| Some((trace, traces::own_frame(trace)?)));
        let field = |name: &str| lead.event.fields.get(name).cloned();
        let named = field("file").map(|file| Frame {
            function: field("function").map(|function| bare_name(&function).to_owned()),
            file: Some(file),
            line: field("line").and_then(|line| line.parse().ok()),
            ..Frame::default()
        });
        let traced = own.map(|(trace, at)| trace.frames[at].clone());
        // A library's check names the library's source, and a backtrace without lines names no source at all.
        self.finding.frame = match (traced, named) {
            (Some(traced), Some(named))
                if traced.line.is_none()
                    && (traced.function.is_none() || traced.function == named.function) =>
            {
                Some(named)
            }
            // A program aborts through an error routine of its own.
            (Some(_), Some(named)) if lead.kind == Kind::ApplicationAbort => Some(named),
            (traced, named) => traced.or(named),
        };
        let shown = own.filter(|&(trace, at)| self.finding.frame.as_ref() == Some(&trace.frames[at]));
        if let Some(quote) = shown.and_then(|(trace, at)| trace.quotes.get(at)) {
            self.quote(quote);
        }
        let by_output = last_words::was_in_a_loop(lead).then_some("in the main loop");
        trace.and_then(traces::phase).or(by_output).filter(|_| lead.kind != Kind::LaunchFailure)
    }

    /// Whether a job that the scheduler ended had been working until then.
    fn cutoff(&mut self) {
        let lead = self.story.lead;
        let is_limit = |sign: &&&Sign| sign.standing == Standing::Ruling && sign.kind == Kind::TimeLimit;
        let Some(limit) = self.story.cast.iter().find(is_limit) else { return };
        if lead.standing != Standing::Ruling {
            return self
                .remarks
                .push("the job did not end by itself after this, but at its time limit".to_owned());
        } else if lead.kind != Kind::TimeLimit {
            return;
        }
        let silence = silence::before(limit, self.signs);
        silence.last.iter().for_each(|last| self.quote(&last.quote));
        self.deed.extend(silence.clause.map(|clause| format!("; {clause}")));
        self.remarks.extend(silence.remark.map(str::to_owned));
        if silence.is_long {
            self.finding.next_steps =
                vec!["it probably hung, so more time will not help: rerun under `rankle run --on-hang kill` to see where".to_owned()];
        }
        let is_last = |sign: &&Sign| {
            sign.is_specific() && sign.precedes(limit) && self.signs.distance(sign, limit) <= 1
        };
        let troubles = self.signs.with(Standing::Complaint).chain(self.signs.with(Standing::Warning));
        if let Some(trouble) = troubles.rev().find(is_last) {
            self.quote(&trouble.event.quotes[0]);
            self.remarks.push(format!(
                "its last output is a message from {}, which may be why it got no further",
                trouble.event.producer
            ));
        }
    }

    /// One line of each other message of that moment: first those that name the ranks or add to the reason.
    fn others(&mut self) {
        let lead = self.story.lead;
        let mut shown = vec![lead.event.signature];
        for witness in self.blame.witnesses.clone().iter().take(2) {
            self.quote(&witness.event.quotes[0]);
            shown.push(witness.event.signature);
        }
        let mut cast = self.story.cast.clone();
        cast.sort_by_key(|sign| match sign.standing {
            _ if sign.kind == lead.kind
                && sign.standing != Standing::Stop
                && sign.standing != Standing::Teardown =>
            {
                0
            }
            Standing::Cause | Standing::Ruling | Standing::Complaint => 1,
            Standing::Stop | Standing::Victim => 2,
            _ => 3,
        });
        let mut vague = 0;
        for sign in cast.into_iter().filter(|sign| sign.event.identity != lead.event.identity) {
            let is_vague = !matches!(sign.standing, Standing::Cause | Standing::Ruling | Standing::Complaint);
            let is_new =
                !shown.contains(&sign.event.signature) || sign.event.scope == Scope::Any && shown.len() < 4;
            if is_new && !(is_vague && vague >= 2) {
                // Where nothing else is known, a report's second line, with the signal or code, matters too.
                let lines = if lead.standing == Standing::Teardown { 2 } else { 1 };
                sign.event.quotes.iter().take(lines).for_each(|quote| self.quote(quote));
                shown.push(sign.event.signature);
                vague += usize::from(is_vague);
            }
        }
    }

    fn finish(self, phase: Option<&str>, roster: &Roster) -> Finding {
        let Account { story, signs, blame, mut finding, deed, mut remarks, .. } = self;
        let lead = story.lead;
        let mut function = finding.frame.as_ref().and_then(|frame| frame.function.as_deref());
        let functions = traces::functions(lead.event, signs.log);
        if functions.len() > 1 && function.take().is_some() {
            let more = if functions.len() > HOSTS { ", …" } else { "" };
            let names = Vec::from_iter(functions.into_iter().take(HOSTS)).join(", ");
            remarks.push(format!("they died in different functions: {names}{more}"));
        }
        finding.summary = sentence::summary(lead, &blame, &deed, function, phase);
        finding.process = sentence::process(&blame, roster);
        if blame.is_second_hand && (blame.ranks.is_empty() || blame.is_a_guess) {
            finding.certainty = Certainty::Possible;
        } else if blame.is_a_guess {
            let rank = blame.ranks.named();
            remarks.push(format!(
                "the message names no rank; the first that is told to have ended after it: {rank}"
            ));
        }
        if lead.event.fields.contains_key("hint") && finding.kind == lead.kind {
            finding.certainty = Certainty::Possible;
        }
        if blame.hosts.len() > 1 {
            let more = if blame.hosts.len() > HOSTS { ", …" } else { "" };
            let hosts = blame.hosts[..blame.hosts.len().min(HOSTS)].join(", ");
            remarks.push(format!("on {}: {hosts}{more}", counted(blame.hosts.len(), "host")));
        }
        finding.evidence.extend(remarks.into_iter().map(|remark| Evidence::new("log", remark)));
        let has_line = finding.frame.as_ref().is_some_and(|frame| frame.line.is_some());
        let is_fault = lead.signal.is_some() && lead.standing == Standing::Cause && !has_line;
        if is_fault {
            finding.next_steps.retain(|step| !step.contains("this line") && !step.contains("rankle run"));
        }
        if lead.standing == Standing::Teardown && finding.next_steps.is_empty() {
            finding.next_steps.extend([WHO_ENDED_IT, RERUN].map(str::to_owned));
        } else if is_fault || finding.next_steps.is_empty() {
            finding.next_steps.push(RERUN.to_owned());
        }
        finding
    }
}
