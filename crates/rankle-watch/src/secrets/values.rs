//! Hides the secrets in variables, arguments and notes. These are kept to be compared, so unlike in a line of
//! output only the secret itself goes: a path keeps its hashes, and a commit its id.

use super::Secrets;
use super::named::{is_secret, pattern, settings, unquoted};
use rankle_diagnose::shell_word;
use rankle_model::fingerprint::HIDDEN;
use regex::bytes::Regex;
use std::ops::Range;
use std::sync::LazyLock;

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
    r"(?:\b(?:wandb|comet|neptune) login(?: --\S+)* +|\b(?:docker|podman|skopeo|helm registry) login\b[^|;&]* -p +|\b(?:mysql|mariadb)\w*(?: [^|;&]*?)? -p)([^\s-]\S*)",
    r"(?i)(?:\bpass(?:word|wd|phrase)(?: is| was)?|\bsshpass -p) +([^\s=:]\S*)",
    r"(?i)\b(?:token|key|secret)(?: is| was)? +(\S{5,}\d\S*|\S*\d\S{5,})",
];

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
    /// Each is looked for in every line, and more than this are a counter with an unlucky name.
    pub const MOST_PRINTED: usize = 200;

    /// Adds the secrets that a command's arguments give, which are then hidden wherever they recur.
    pub fn with_those_in(mut self, words: &[impl AsRef<str>]) -> Secrets {
        let line = Vec::from_iter(words.iter().map(AsRef::as_ref)).join(" ");
        self.extend(settings(&line).map(|(_, range)| unquoted(&line[range]).to_owned()));
        self
    }

    pub fn with_values<'a>(mut self, values: impl Iterator<Item = &'a str>) -> Secrets {
        self.extend(values.map(str::to_owned));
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
        let mut secrets = Vec::from_iter(
            looks.chain(known).chain(settings(text).map(|(_, range)| range)).chain(random_words(text)),
        );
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
            ("X", "password => s3cr3t db_password==s3cr3t"),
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
        for text in
            ["token: letters", "sent x-api-key: letters", "my auth_token: letters", "the password: letters"]
        {
            assert!(!secrets.text(text).contains("letters"), "{text}");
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
            ("X", "Unexpected token: EOF; memory key: Cannot allocate; bad credentials: Permission denied"),
            ("X", "next_token: Assertion `key == 12' failed in get_token lexer2.c:12, auth /opt/auth2/lib"),
            ("X", "mysql -h db --port=3306"),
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
