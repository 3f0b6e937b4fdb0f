//! What only `rankle run` itself knows: the launch line, the user's words on it, and the shell around it.

use super::variables;
use crate::procfs;
use crate::secrets::Secrets;
use rankle_model::fingerprint::{Fact, Key, Section};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, BufReader, Seek, Write};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shell {
    pub environment: Vec<u8>,
    pub arguments: Vec<String>,
    pub limits: String,
}

impl Shell {
    pub fn of(pid: u32) -> Shell {
        let (environment, limits) = (procfs::read(pid, "environ"), procfs::text(pid, "limits"));
        Shell {
            environment: environment.unwrap_or_default(),
            arguments: procfs::arguments(pid),
            limits: limits.unwrap_or_default(),
        }
    }

    pub fn own() -> Shell {
        Shell::of(std::process::id())
    }
}

/// As it was given, secrets and all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<String>,
    pub directory: Option<String>,
    pub note: Option<String>,
    pub tags: Vec<(String, String)>,
    pub shell: Shell,
}

impl Launch {
    /// The line with which a running process was started, and its present directory.
    pub fn of(pid: u32) -> Launch {
        let mut command = procfs::arguments(pid);
        command.pop_if(|word| word.is_empty());
        let directory = std::fs::read_link(format!("/proc/{pid}/cwd")).ok();
        let directory = directory.map(|path| path.to_string_lossy().into_owned());
        Launch { command, directory, shell: Shell::of(pid), ..Launch::default() }
    }

    /// For the agent. It may be too long for a message, and must not reach a disk.
    pub fn to_memory(&self) -> io::Result<File> {
        use rustix::fs::{MemfdFlags, memfd_create};
        let mut file = File::from(memfd_create("rankle-launch", MemfdFlags::CLOEXEC)?);
        file.write_all(&serde_json::to_vec(self)?)?;
        file.rewind().map(|()| file)
    }

    pub fn from_memory(file: File) -> Option<Launch> {
        serde_json::from_reader(BufReader::new(file)).ok()
    }

    pub fn secrets(&self) -> Secrets {
        let variables = variables::pairs(&self.shell.environment).into_iter().chain(self.tags.clone());
        Secrets::new(variables).with_those_in(&self.command)
    }

    pub fn facts(&self) -> Vec<Fact> {
        let secrets = self.secrets();
        let line = [
            ("command", Some(secrets.command(&self.command))),
            ("directory", self.directory.as_ref().map(|path| secrets.path(path))),
            ("note", self.note.as_ref().map(|note| secrets.text(note))),
        ];
        let line =
            line.into_iter().filter_map(|(name, value)| Some((Key::new(Section::Launch, name), value?)));
        let tag = |(name, value): &(String, String)| {
            (Key::new(Section::Tag, secrets.text(name)), secrets.variable(name, value))
        };
        line.chain(self.tags.iter().map(tag)).collect()
    }

    /// Runs git, which may take long. The commit comes first, and then what has changed since.
    pub fn ask_git(&self, mut answer: impl FnMut(Fact)) {
        if let Some(directory) = &self.directory {
            let secrets = self.secrets();
            super::git::ask(directory.as_ref(), |name, text| {
                answer((Key::new(Section::Git, name), secrets.path(&text)))
            });
        }
    }
}
