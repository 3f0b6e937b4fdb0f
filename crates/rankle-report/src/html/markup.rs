//! Markup that a job's text cannot become: whatever `html!` is given is escaped, unless it is `Html`.

use crate::printable;
use std::fmt::Display;

#[derive(Default)]
pub struct Html(pub String);

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Html {
        Html(parts.into_iter().map(|part| part.0).collect())
    }
}

pub trait Part {
    fn markup(self) -> String;
}

impl Part for Html {
    fn markup(self) -> String {
        self.0
    }
}

impl<T: Display> Part for T {
    fn markup(self) -> String {
        let text = visible(&self.to_string());
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
    }
}

/// As `format!`. Attributes go in double quotes. `concat!` makes `{name}` an error, since that would
/// not be escaped.
macro_rules! html {
    ($template:literal $(, $part:expr)* $(,)?) => {
        Html(format!(concat!($template) $(, $crate::html::markup::Part::markup($part))*))
    };
}
pub(super) use html;

pub fn visible(text: &str) -> String {
    printable(&text.replace('\t', "    "))
}

/// Data for the scripts. Without `<`, no text in it can end the element.
pub fn data(value: &impl serde::Serialize) -> Html {
    let json = serde_json::to_string(value).expect("the data has no map");
    html!(r#"<script type="application/json">{}</script>"#, Html(json.replace('<', "\\u003c")))
}

/// Nothing if there is no content.
pub fn section(class: &str, title: &str, content: Html) -> Html {
    match content.0.is_empty() {
        true => content,
        false => html!(r#"<section class="{}"><h2>{}</h2>{}</section>"#, class, title, content),
    }
}

pub fn list<T: Part>(class: &str, items: impl IntoIterator<Item = T>) -> Html {
    let items = Html::from_iter(items.into_iter().map(|item| html!("<li>{}</li>", item)));
    if items.0.is_empty() { items } else { html!(r#"<ul class="{}">{}</ul>"#, class, items) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_escaped_once() {
        let inner = html!(r#"<b title="{0}">{0}</b>"#, "\"<&\u{202e}");
        let escaped = "&quot;&lt;&amp;\\u{202e}";
        assert_eq!(html!("<p>{}</p>", inner).0, format!(r#"<p><b title="{escaped}">{escaped}</b></p>"#));
        assert_eq!(data(&"</script><!--").0.matches('<').count(), 2);
    }
}
