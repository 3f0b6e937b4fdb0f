//! Headless Chromium, driven over the DevTools protocol on a pipe.

use super::{DEADLINE, Lab, have, is_root, on_path};
use rankle_model::{Frame, Group, Path, Report};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND' \
                     --remote-debugging-pipe --user-data-dir=profile";

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    sent: u64,
    events: Vec<Value>,
}

impl Browser {
    pub fn start(lab: &Lab) -> Option<Browser> {
        have(on_path("chromium"), "chromium").then_some(())?;
        // As root it refuses to start with its sandbox.
        let sandbox = if is_root() { "--no-sandbox" } else { "" };
        let mut command =
            lab.shell(&format!("chromium {FLAGS} {sandbox} 3<&0 4>&1 </dev/null >chromium.log 2>&1"));
        let mut child =
            command.env("HOME", lab.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (answers, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            let mut messages = answers.split(0).map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
            messages.try_for_each(|message: Value| sender.send(message))
        });
        let mut browser = Browser { child, messages, session: None, sent: 0, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser.resize(1280, 900);
        Some(browser)
    }

    #[track_caller]
    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(DEADLINE).expect("Chromium answers");
        self.events.extend(message.get("method").map(|_| message.clone()));
        message
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut request = json!({ "id": self.sent, "method": method, "params": params });
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        self.child.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut answer = self.receive();
            if answer["id"] == self.sent {
                assert!(answer["error"].is_null(), "{request}: {answer}");
                return answer["result"].take();
            }
        }
    }

    pub fn open(&mut self, file: &std::path::Path) {
        self.events.clear();
        self.call("Page.navigate", json!({ "url": format!("file://{}", file.display()) }));
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            self.receive();
        }
    }

    #[track_caller]
    pub fn eval(&mut self, code: &str) -> Value {
        let params = json!({ "expression": code, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.call("Runtime.evaluate", params);
        assert!(answer["exceptionDetails"].is_null(), "{code}: {answer}");
        answer["result"]["value"].take()
    }

    /// Waits until a frame has been drawn, and gives the seconds since the page was asked for.
    pub fn painted(&mut self) -> f64 {
        let code =
            "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))";
        self.eval(code).as_f64().unwrap() / 1e3
    }

    /// What shows of all that a selector finds, with single spaces.
    pub fn text(&mut self, selector: &str) -> String {
        let found = format!("[...document.querySelectorAll({})]", json!(selector));
        let text = self.eval(&format!("{found}.map(it => it.innerText ?? it.textContent).join(' ')"));
        Vec::from_iter(text.as_str().unwrap().split_whitespace()).join(" ")
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.eval(&format!("document.querySelectorAll({}).length", json!(selector))).as_u64().unwrap()
    }

    /// Presses a key, by its character or its name.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, if key.chars().count() == 1 { key } else { "" }),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Presses Tab until the focus is on what a selector finds, where it must show.
    #[track_caller]
    pub fn tab_to(&mut self, selector: &str) {
        let reached = (0..60).any(|_| {
            self.press("Tab");
            self.count(&format!("{selector}:focus")) == 1
        });
        assert!(reached, "Tab does not reach {selector}");
        assert_eq!(self.eval("getComputedStyle(document.activeElement).outlineStyle"), "solid");
    }

    /// Types over what a field has.
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.eval(&format!(
            "{{ const it = document.querySelector({}); it.focus(); it.select() }}",
            json!(selector)
        ));
        text.chars().for_each(|key| self.press(&key.to_string()));
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    pub fn prefer(&mut self, scheme: &str) {
        let features = [json!({ "name": "prefers-color-scheme", "value": scheme })];
        self.call("Emulation.setEmulatedMedia", json!({ "features": features }));
    }

    /// The errors, messages and dialogs since the page was opened, and its requests for anything but itself.
    pub fn troubles(&mut self) -> Vec<String> {
        self.painted();
        let is_trouble = |event: &&Value| match event["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
            "Page.javascriptDialogOpening" => true,
            "Network.requestWillBeSent" => {
                let request = &event["params"];
                // The browser's own controls have such pictures.
                let is_inline =
                    request["request"]["url"].as_str().is_some_and(|url| url.starts_with("data:"));
                !is_inline && request["requestId"] != request["loaderId"]
            }
            _ => false,
        };
        self.events.iter().filter(is_trouble).map(Value::to_string).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends itself and its helpers when the pipe closes, unless it is stuck.
        drop(self.child.stdin.take());
        super::poll(DEADLINE / 5, || self.child.try_wait().ok()?);
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The worst that a page may have to show: each rank has a host and a stack of its own.
pub fn all_unlike(ranks: u32) -> Report {
    let frame = |name: String, line| Frame {
        function: Some(name),
        file: Some("/src/solver.c".into()),
        line: Some(line),
        ..Frame::default()
    };
    let mut report = Report::default();
    for rank in 0..ranks {
        let callers = (0..5).map(|depth| frame(format!("level_{depth}"), 10 + depth));
        let frames = Vec::from_iter(callers.chain([frame(format!("kernel_{rank}"), 100 + rank)]));
        report.groups.push(Group { ranks: rank.into(), unranked: 0, frames: frames.clone() });
        report.paths.push(Path { ranks: rank.into(), unranked: 0, frames, note: "running".into() });
        report.hosts.push((format!("nid{rank:06}"), rank.into()));
    }
    report
}
