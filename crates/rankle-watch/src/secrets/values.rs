//! Hides the secrets in variables, arguments and notes. These are kept to be compared, so unlike in a line of
//! output only the secret itself goes: a path keeps its hashes, and a commit its id.

use super::{SECRET_NAME, Secrets};
use rankle_diagnose::shell_word;
use rankle_model::fingerprint::HIDDEN;
use regex::bytes::{Regex, RegexBuilder};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

/// Words that are too rare or too short to hide the rest of a line of output for.
const MORE_NAMES: &str = concat!(
    r"(?i:(?:admin|db|ftp|mail|pg|proxy|root|smtp|sql|ssh|user)(?:pass|pwd?)|webhook|precondition_transports",
    r"|(?:^|[^a-z])(?:jwt|creds|passcode|(?:pat|sig|signature)$))",
);

/// Each has one group, which is a secret by its look or its place.
const LOOKS: [&str; 12] = [
    r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY.*)",
    r"(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b",
    r"(?:^|[^\w/-])((?:gh[opsur]_|github_pat_|glpat-|hf_|[sr]k_live_|sk-|xox[a-z]-|AIza|pypi-Ag|npm_|nvapi-|dckr_pat_|hvs\.|ya29\.)[\w-]*[A-Za-z0-9]{16}[\w-]*)",
    r"://([^\s/?#]*:\S*|[^\s/?#]+)@",
    r#"(?:^|[\s='"])([\w.%-]+:[^\s/@]+)@(?:[\w-]+\.[\w-]|[\w-]+:\d+\b|tcp\()"#,
    r"(?:hooks\.slack\.com/services|/api/webhooks|webhook\.office\.com)/(\S+)",
    r#"(?:^|[\s'"])(?:-u|--user)(?:[ =]|['"], *)?['"]?[^\s:'"]+['"]?:['"]?([^\s'"]+)"#,
    r#"(?i)(?:bearer|authorization: *(?:basic|token|key|apikey|negotiate)) +([^\s'"]+)"#,
    r"(?:\b(?:wandb|comet|neptune) login(?: --\S+)* +|\b(?:docker|podman|skopeo|helm registry) login\b[^|;&]* -p +|\b(?:mysql|mariadb)\w* [^|;&]*?\B-p)([^\s-]\S*)",
    r"(?i)(?:\bpass(?:word|wd|phrase)(?: is| was)?|\bsshpass -p) +([^\s=:]\S*)",
    r"(?i)\b(?:token|key|secret)(?: is| was)? +(\S{5,}\d\S*|\S*\d\S{5,})",
];

fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("the pattern is valid")
}

/// Whether a name is that of a secret, and the value is more than a switch or the place where one is kept.
pub fn is_secret(name: &str, value: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!("(?:{SECRET_NAME}|{MORE_NAMES})(?:$|[^A-Za-z])")));
    const SWITCHES: [&str; 8] = ["true", "false", "yes", "no", "on", "off", "none", "auto"];
    let is_switch = || {
        value.len() <= 2 && value.bytes().all(|byte| byte.is_ascii_digit())
            || SWITCHES.iter().any(|word| word.eq_ignore_ascii_case(value))
    };
    let is_place = || {
        let ends = ["file", "path", "dir", "root", "home", "sock"]
            .iter()
            .any(|end| name.to_ascii_lowercase().ends_with(end));
        name == "PWD" || ends && value.starts_with(['/', '.', '~'])
    };
    NAME.is_match(name.as_bytes()) && !is_switch() && !is_place()
}

/// Where a text gives a value to a secret's name, as in `--token x`, `'--token', 'x'`, `API_KEY=x`,
/// `"password": "x"` or a table's `| api_key | x |`.
fn settings(text: &str) -> impl Iterator<Item = Range<usize>> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let sets = r#"(?:\\?["']\]?)? *(?:: *(?:str|bytes) *=|=>|[=:]) *"#;
        pattern(&format!(r#"[\w.-]+(?:{sets}| \.{{3,}} +| *\| *|[ \t]+|["'], *|>)"#))
    });
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"^(?:\\"[^"]*"?|[bru]?"[^"]*"?|[bru]?'[^']*'?|\(["'][^)]*\)?|[^\s"'&;=](?:[^\s"'&;<]|<[^/\s])*)"#,
        )
    });
    let mut settled = 0;
    NAME.find_iter(text.as_bytes()).filter_map(move |found| {
        let (lead, rest) = (&text[found.range()], &text[found.end()..]);
        let (name, between) =
            lead.split_at(lead.find(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c))?);
        (found.start() >= settled && is_secret(name, "any")).then_some(())?;
        let value = &rest[VALUE.find(rest.as_bytes())?.range()];
        let bare = unquoted(value);
        // A colon may be part of a list or of a URL.
        let sets = match () {
            _ if between.contains('=') => true,
            _ if between.contains(':') => {
                !rest.starts_with('/') && !text[..found.start()].ends_with('/') && !is_prose(name, value)
            }
            _ if name.starts_with('-') => !bare.starts_with("--"),
            _ => is_mixed(bare),
        };
        (sets && is_secret(name, bare)).then(|| {
            settled = found.end() + value.len();
            found.end()..settled
        })
    })
}

fn unquoted(value: &str) -> &str {
    let quoted = value.strip_prefix(['b', 'r', 'u']).filter(|rest| rest.starts_with(['"', '\'']));
    quoted.unwrap_or(value).trim_matches(['"', '\'', '\\'])
}

/// `Unexpected token: EOF`, `memory key: Cannot allocate`. Only a password is ever a plain word.
fn is_prose(name: &str, value: &str) -> bool {
    static CHOSEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)pass|pwd?$|secret|[a-z]_?keys?$"));
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:[A-Z]{1,8}|[A-Za-z][a-z]{0,15}(?:[._/][a-z]{1,16})*)[.,]?$"));
    WORD.is_match(value.as_bytes()) && !CHOSEN.is_match(name.as_bytes())
}

/// Whether it is neither a word, nor a number, nor a place in the code.
fn is_mixed(value: &str) -> bool {
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    value.len() >= 8
        && has(u8::is_ascii_digit)
        && has(u8::is_ascii_alphabetic)
        && !value.starts_with("0x")
        && !value.contains(['.', ':', '(', '=', '/'])
}

/// Words outside paths that mix letters and digits as no name does. Hashes are in one case, and are kept.
fn random_words(text: &str) -> impl Iterator<Item = Range<usize>> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^\s=:,;'"&?]{20,}"#));
    let looks_random = |part: &str| {
        let classes = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
        let longest_in_lower_case = part.split(|c: char| !c.is_ascii_lowercase()).map(str::len).max();
        part.len() >= 20
            && classes.iter().all(|class| part.as_bytes().iter().any(class))
            && (part.len() >= 32 || longest_in_lower_case < Some(6))
    };
    WORD.find_iter(text.as_bytes()).map(|found| found.range()).filter(move |range| {
        let word = &text[range.clone()];
        let is_path = word.contains('/') && word.starts_with(['/', '.', '~', '$', '-']);
        !is_path && word.split(|c: char| !c.is_ascii_alphanumeric() && c != '+').any(looks_random)
    })
}

impl Secrets {
    /// More values than this are no secrets, but a counter with an unlucky name.
    pub const MOST_PRINTED: usize = 200;

    /// Adds the secrets that a command's arguments give, which are then hidden wherever they recur.
    pub fn with_those_in(mut self, words: &[impl AsRef<str>]) -> Secrets {
        let line = Vec::from_iter(words.iter().map(AsRef::as_ref)).join(" ");
        self.extend(settings(&line).map(|range| unquoted(&line[range]).to_owned()));
        self
    }

    /// The values that a line of a log gives to a secret's name. `sort key: density` is prose, and a
    /// number, a pointer, a `<marker>` or the word that opens a sentence would be found again in lines that have no secret.
    pub fn printed_in(line: &str) -> impl Iterator<Item = &str> {
        static PROSE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"(?i)(?:(?:^|[^\w-])(?:key|pass|auth|token)|sort.key)["']?[ =:]*$"#));
        static COMMON: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[<:\[({]|0x|[\d.,]*$|[A-Z][a-z]+$)"));
        let named = settings(line).filter(|range| !PROSE.is_match(line[..range.start].as_bytes()));
        named.map(|range| unquoted(&line[range])).filter(|value| !COMMON.is_match(value.as_bytes()))
    }

    /// Adds secrets that were printed. Only so many are learned, since each is looked for in every line.
    pub fn with_values<'a>(mut self, values: impl Iterator<Item = &'a str>) -> Secrets {
        self.extend(BTreeSet::from_iter(values).into_iter().take(Self::MOST_PRINTED).map(str::to_owned));
        self
    }

    /// A name or a path, in which only a known secret is one.
    pub fn path(&self, path: &str) -> String {
        self.0.iter().fold(path.to_owned(), |path, value| path.replace(value, HIDDEN))
    }

    /// Any text that the user has written, such as a note or an argument.
    pub fn text(&self, text: &str) -> String {
        static ALL: LazyLock<[Regex; LOOKS.len()]> = LazyLock::new(|| LOOKS.map(pattern));
        let looks = ALL.iter().flat_map(|look| look.captures_iter(text.as_bytes()));
        let looks = looks.filter_map(|found| Some(found.get(1)?.range()));
        let known = self.0.iter().flat_map(|value| text.match_indices(value));
        let known = known.map(|(at, value)| at..at + value.len());
        let mut secrets = Vec::from_iter(looks.chain(known).chain(settings(text)).chain(random_words(text)));
        secrets.sort_by_key(|range| range.start);
        let (mut kept, mut from) = (String::new(), 0);
        for range in secrets {
            if let Some(before) = text.get(from..range.start) {
                kept.extend([before, HIDDEN]);
            }
            from = from.max(range.end);
        }
        kept + text.get(from..).unwrap_or_default()
    }

    /// The value of a variable or a tag.
    pub fn variable(&self, name: &str, value: &str) -> String {
        // An exported function may hold anything, Lmod's tables hold other variables in Base64, and
        // Open MPI's copy of the arguments no longer shows where one ends.
        let is_opaque = value.starts_with("() {")
            || ["_ModuleTable", "__LMOD_STACK_", "OMPI_ARGV"].iter().any(|start| name.starts_with(start));
        if is_opaque || is_secret(name, value) { HIDDEN.to_owned() } else { self.text(value) }
    }

    /// A command's arguments, each with its secrets hidden.
    pub fn arguments(&self, words: &[impl AsRef<str>]) -> Vec<String> {
        let secrets = self.clone().with_those_in(words);
        let words = Vec::from_iter(words.iter().map(AsRef::as_ref));
        let hide = |at: usize| {
            let back = |by: usize| at.checked_sub(by).map_or("", |at| words[at]);
            let (before, word) = (back(1), words[at]);
            // Hydra's `-genv NAME VALUE` and Open MPI's `--mca NAME VALUE` have the name apart.
            let is_name = before.starts_with('-') || ["env", "mca"].iter().any(|end| back(2).ends_with(end));
            let is_named = is_name && !before.contains(['=', ' ', '/']) && !word.starts_with("--");
            let is_login = ["-u", "--user"].contains(&before) && word.contains(':')
                || before == "-p" && back(2).ends_with("sshpass");
            let takes_it_attached = |program: &&str| {
                ["mysql", "mariadb", "sshpass"]
                    .iter()
                    .any(|name| program.rsplit('/').next().is_some_and(|own| own.starts_with(name)))
            };
            let is_login = is_login
                || word.starts_with("-p") && word.len() > 2 && words[..at].iter().any(takes_it_attached);
            let setting = word.split_once('=').filter(|(name, _)| !name.contains([' ', '/']));
            match setting.filter(|(name, value)| is_secret(name, value)) {
                _ if is_login || is_named && is_secret(before, word) => HIDDEN.to_owned(),
                Some((name, _)) => format!("{}={HIDDEN}", secrets.text(name)),
                None => secrets.text(word),
            }
        };
        (0..words.len()).map(hide).collect()
    }

    /// The same as one line for a shell.
    pub fn command(&self, words: &[impl AsRef<str>]) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+/=:,@%".contains(c);
        let quote = |word: String| match &*word {
            "" => "''".to_owned(),
            _ if word.chars().all(is_plain) => word,
            _ => shell_word(&word),
        };
        Vec::from_iter(self.arguments(words).into_iter().map(quote)).join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_be_attached_to_its_option() {
        assert_eq!(
            Secrets::default().command(&["/bin/mysqldump", "-ps3c", "db"]),
            "/bin/mysqldump '[hidden]' db"
        );
        assert_eq!(Secrets::default().command(&["srun", "-pdebug", "./a"]), "srun -pdebug ./a");
    }

    #[test]
    fn a_secret_is_known_by_its_name_or_its_look() {
        let secrets = Secrets::new([("DB_PASS".to_owned(), "s3cr3t-known".to_owned())].into_iter());
        for (name, value) in [
            ("SLURM_JWT", "s3cr3t"),
            ("GITHUB_PAT", "s3cr3t"),
            ("MYSQL_PWD", "s3cr3t"),
            ("AWS_SECRET_ACCESS_KEY", "/s3cr3t/x"),
            ("BASH_FUNC_up%%", "() {  login s3cr3t\n}"),
            ("X", "again s3cr3t-known"),
            ("X", "https://ann:s3/cr3t@host/x"),
            ("X", "https://s3cr3t@host/x"),
            ("http_proxy", "ann:s3cr3t@proxy:3128"),
            ("X", "--db=ann:s3cr3t@db.site.org/runs"),
            ("DBPASS", "s3cr3t"),
            ("X", "https://host/x?a=1&sig=s3cr3t&b=2"),
            ("X", "https://hooks.slack.com/services/T0/B0/s3cr3t"),
            ("X", "Server=db;Password=é€s3cr3té;"),
            ("X", r#"{"client_secret": "a s3cr3t"}"#),
            ("X", "AccountName=a;AccountKey=s3cr3t==;"),
            ("X", "-v --api-key s3cr3t"),
            ("X", r#"curl -u "$USER":'s3cr3t' host"#),
            ("X", "Command '['train.py', '--hf_token', 's3cr3t']' failed"),
            ("X", r#"["curl","-u","ann:s3cr3t"]"#),
            ("X", "Authorization: Bearer s3cr3t"),
            ("X", "the password is s3cr3t"),
            ("X", "{'api_key': b's3cr3t'} auth=('ann', 's3cr3t') apiKey: str = 's3cr3t'"),
            ("X", r#"os.environ['DB_PASSWORD'] = 's3cr3t'; {"cfg": "{\"password\": \"s3cr3t\"}"}"#),
            ("X", "password => s3cr3t"),
            ("X", "  wandb_api_key ........ s3cr3t00"),
            ("X", "| api_token | s3cr3t00 | api_key\ts3cr3t01 <password>s3cr3t02</password>"),
            ("X", "setenv DB_PASSWORD s3cr3t00; [('password', 's3cr3t01')]"),
            ("X", "wandb login s3cr3t; docker login -u ann -p s3cr3t site; mysql -uann -ps3cr3t db"),
            ("X", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.s3cr3t"),
            ("X", "-----BEGIN RSA PRIVATE KEY-----\ns3cr3t\n-----END RSA PRIVATE KEY-----"),
            ("X", "ghp_s3cr3t00000000000000000000"),
            ("X", "Zk4s3cr3tQw9LmX2bV7pRt"),
        ] {
            let hidden = secrets.variable(name, value);
            assert!(!hidden.contains("cr3t") && hidden.contains(HIDDEN), "{name}={hidden}");
        }
    }

    #[test]
    fn ordinary_values_are_kept() {
        for (name, value) in [
            ("PATH", "/spack/hdf5-1.14.3-qz3kd7v2m4xw5ybn6hj2tr7ac4fe3gpl/bin:/opt/auth:/usr/bin"),
            ("COMMIT", "0df273f1c0ffee00ddba11ad0df273f1c0ffee00"),
            ("UCX_IB_PKEY", "0x8001"),
            ("TOKENIZERS_PARALLELISM", "false"),
            ("FI_CXI_ENABLE_PROV_KEY", "1"),
            ("HF_TOKEN_PATH", "/home/ann/.token"),
            ("PAT_RT_PERFCTR", "default_samp"),
            ("PWD", "/home/ann"),
            ("IMAGE", "solver:1.2@sha256:0df273f1c0ffee"),
            ("LM_LICENSE_FILE", "27000@a.site.org:27000@b.site.org"),
            ("CACHE_BYPASS", "reads"),
            ("X", "['key', 'value', '--no-token', '--fast', '-u', 'train.py', 'cuda:0']"),
            ("BUILD", "/work/RelWithDebInfoCuda12Sm80/bin"),
            ("INDEX", "https://host:8080/simple?page=2"),
            ("X", "Unexpected token: EOF; memory key: Cannot allocate; credentials: Permission denied"),
            ("X", "next_token: Assertion `key == 12' failed in get_token lexer2.c:12, auth /opt/auth2/lib"),
            ("note", "the token bucket is new; max_tokens=4096"),
        ] {
            assert_eq!(Secrets::default().variable(name, value), value);
        }
    }

    #[test]
    fn a_command_keeps_all_but_its_secrets() {
        let line = "mpirun -x API_KEY=s3cr3t-1 -x UCX_TLS=rc -genv HF_TOKEN z app --token=a --password b \
                    s3cr3t-1 -u ann:c -n 4";
        let words = Vec::from_iter(line.split(' ').chain(["", "export DB_PASS='d e'; ./run"]));
        assert_eq!(
            Secrets::default().command(&words),
            "mpirun -x 'API_KEY=[hidden]' -x UCX_TLS=rc -genv HF_TOKEN '[hidden]' app '--token=[hidden]' \
             --password '[hidden]' '[hidden]' -u '[hidden]' -n 4 '' 'export DB_PASS=[hidden]; ./run'"
        );
    }
}
