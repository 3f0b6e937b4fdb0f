//! Puts a trial's value and folder in place of `{}` and `{trial}`.

use rankle_diagnose::shell_word;

pub const VALUE: &str = "RANKLE_VALUE";
pub const FOLDER: &str = "RANKLE_TRIAL";

pub fn has_value(text: &str) -> bool {
    text.replace("{{}}", "").contains("{}") || text.contains(VALUE)
}

pub struct Filling {
    /// Without one, `{}` stays.
    pub value: Option<String>,
    pub folder: String,
}

impl Filling {
    pub fn word(&self, text: &str) -> String {
        self.fill(text, false)
    }

    pub fn script(&self, text: &str) -> String {
        self.fill(text, true)
    }

    /// What follows a shell's `-c` is a script.
    pub fn command(&self, words: &[String]) -> Vec<String> {
        let is_shell = |word: &String| {
            ["sh", "bash", "dash", "ksh", "zsh"].contains(&word.rsplit('/').next().unwrap_or_default())
        };
        let is_c = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        let script = words.iter().position(is_shell).and_then(|shell| {
            let c = shell + words[shell..].iter().position(is_c)?;
            (c..words.len()).find(|&at| !words[at].starts_with('-'))
        });
        words.iter().enumerate().map(|(at, word)| self.fill(word, Some(at) == script)).collect()
    }

    /// In a script, text that a shell would act on comes from the variable, which is never read as code.
    fn fill(&self, text: &str, is_script: bool) -> String {
        let (mut filled, mut rest, mut quote, mut is_escaped) = (String::new(), text, None, false);
        while let Some(next) = rest.chars().next() {
            let places = [("{}", self.value.as_ref(), VALUE), ("{trial}", Some(&self.folder), FOLDER)];
            let place = places.into_iter().find(|place| rest.starts_with(place.0) && !filled.ends_with('$'));
            if let Some(after) = rest.strip_prefix("{{}}").filter(|_| self.value.is_some()) {
                filled.push_str("{}");
                rest = after;
            } else if let Some((mark, Some(value), variable)) = place {
                filled.push_str(&match quote {
                    _ if !is_script || shell_word(value) == *value => value.clone(),
                    None => format!("\"${variable}\""),
                    Some('"') => format!("${{{variable}}}"),
                    Some(_) => format!("'\"${variable}\"'"),
                });
                rest = &rest[mark.len()..];
            } else {
                if !is_escaped && matches!(next, '\'' | '"') && quote.is_none_or(|open| open == next) {
                    quote = quote.xor(Some(next));
                }
                is_escaped = !is_escaped && next == '\\' && quote != Some('\'');
                filled.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
        filled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_text_in_any_quotes() {
        let value = "a  'b\" $(exit 1); * {trial}";
        let filling = Filling { value: Some(value.to_owned()), folder: "/t".to_owned() };
        let script = r#"trial=x; printf '%s\n' {} "<{}>" '<{}>' \"{} {trial}/${trial} {{}}"#;
        let words = filling.command(&["/bin/sh", "-ec", script].map(str::to_owned));
        let output =
            std::process::Command::new(&words[0]).args(&words[1..]).env(VALUE, value).output().unwrap();
        let expected = format!("{value}\n<{value}>\n<{value}>\n\"{value}\n/t/x\n{{}}\n");
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
        assert_eq!(filling.word("--name={}"), format!("--name={value}"));
    }
}
