//! Goes through every text in a record's entry or a dump, so that a new field is never missed.

use crate::{Names, Survey};
use serde_json::Value;

/// Fields whose values are rankle's own words, which it must be able to read again.
const OWN: &str = "basis cause fate holder misuse occasion outcome phase reason resource scheduler section state stock \
                   trouble build unread";
/// Fields in which every text is a host.
const HOSTS: [&str; 5] = ["host", "hosts", "silent", "delays", "clock"];

/// Calls `each` with every text and its label: the field's name, or for a fact's value the fact's.
fn walk(label: &str, value: &mut Value, each: &mut dyn FnMut(&str, &mut String)) {
    let fact = |key: Option<&Value>| {
        let (section, name) = (key?.get("section")?.as_str()?, key?.get("name")?.as_str()?);
        // A version may look like an address.
        Some(if ["system", "module"].contains(&section) { "version" } else { name }.to_owned())
    };
    match value {
        Value::String(_) if OWN.split(' ').any(|own| own == label) => {}
        Value::String(text) => each(if HOSTS.contains(&label) { "host" } else { label }, text),
        Value::Array(items) => match (fact(items.first()), &mut items[..]) {
            (Some(name), [key, Value::String(text)]) => {
                each(&name, text);
                walk("", key, each);
            }
            _ => items.iter_mut().for_each(|item| walk(label, item, each)),
        },
        Value::Object(fields) => {
            let name = fact(fields.get("key"));
            for (field, value) in fields {
                match (&name, value) {
                    (Some(name), Value::String(text)) if field == "value" => each(name, text),
                    (_, value) => walk(field, value, each),
                }
            }
        }
        _ => {}
    }
}

impl Survey {
    pub fn json(&mut self, mut value: Value) {
        walk("", &mut value, &mut |label, text| {
            let field = format!("{label}={text}");
            if self.seen.get(&field).is_none() {
                self.field(label, text);
                self.seen.keep(&field, ());
            }
        });
    }
}

impl Names {
    pub fn json(&mut self, value: &mut Value) {
        walk("", value, &mut |label, text| {
            // Clang calls a lambda by its file.
            if label != "function" || text.contains('/') {
                let field = format!("{label}={text}");
                *text = self.fields.get(&field).unwrap_or_else(|| {
                    let redacted = self.text_after(&field[..=label.len()], text);
                    self.fields.keep(&field, redacted)
                });
            }
        });
    }

    /// A relative path, which unlike a word with a slash in it is sure to be one.
    pub fn file_name(&mut self, path: &str) -> String {
        let name = path.rsplit('/').next().unwrap_or(path);
        self.known.files.insert(name.to_owned());
        self.text(&format!("./{path}"))[2..].to_owned()
    }
}
