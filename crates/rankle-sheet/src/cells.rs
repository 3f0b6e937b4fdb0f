//! What people and their spreadsheets write in headings and cells.

/// Without the spaces, quotes and full-width letters that typing and exports leave.
pub fn tidy(cell: &str) -> String {
    let narrow = |c: char| if ('！'..='～').contains(&c) { (c as u32 - 0xfee0) as u8 as char } else { c };
    let cell = String::from_iter(cell.chars().map(narrow));
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    let bare = cell.strip_prefix("=\"").or(cell.strip_prefix('"')).and_then(|cell| cell.strip_suffix('"'));
    Vec::from_iter(bare.unwrap_or(cell).trim_start_matches('\'').split_whitespace()).join(" ")
}

/// What the user has said that a word means.
pub fn meaning<T: Clone>(word: &str, own: &[(String, T)]) -> Option<T> {
    let word = word.to_lowercase();
    own.iter().find(|(own, _)| tidy(own).to_lowercase() == word).map(|own| own.1.clone())
}

/// Which of the lists has a word. Their words have commas between them.
pub fn listed<T: Copy>(word: &str, lists: &[(T, &str)]) -> Option<T> {
    let plain =
        word.to_lowercase().trim_end_matches(['.', '!', '\u{fe0f}']).replace('_', " ").replace('’', "'");
    lists.iter().find(|(_, words)| words.split(',').any(|known| known == plain)).map(|list| list.0)
}

/// Which of the lists has a heading. `Node name`, `JOB_ID`, `Sweep #` and `Status (GPU)` are known by
/// their first part. Their names have spaces between them.
pub fn headed<T: Copy>(heading: &str, lists: &[(T, &str)]) -> Option<T> {
    let heading = heading.split(['(', '[']).next().unwrap_or_default().to_lowercase();
    let heading = heading.replace(|c: char| !c.is_alphanumeric(), "");
    let is = |name: &str| {
        heading
            .strip_prefix(name)
            .is_some_and(|rest| ["", "s", "name", "id", "no", "nr", "number"].contains(&rest))
    };
    lists.iter().find(|(_, names)| names.split(' ').any(is)).map(|list| list.0)
}

/// Whether a row that starts so is a comment or a sum.
pub fn is_remark(first: &str) -> bool {
    let word = first.split([' ', ':']).next().unwrap_or_default().to_lowercase();
    let is_comment = first == "#" || first.starts_with("# ") || first.starts_with("##");
    is_comment || ["total", "totals", "sum", "count", "grand"].contains(&word.as_str())
}

/// Whether it stands for a value that a formula or an export has lost.
pub fn is_lost(cell: &str) -> bool {
    cell.starts_with('#') && cell.ends_with(['!', '?'])
        || ["#n/a", "n/a", "nan"].contains(&&*cell.to_lowercase())
}

/// A spreadsheet may have saved 2 as `2.0`, `2,00` or `02`.
pub fn label(text: &str) -> String {
    match text.replace(',', ".").parse::<f64>() {
        Ok(number) if number.fract() == 0.0 && number.abs() < 1e15 => number.to_string(),
        _ => text.to_owned(),
    }
}

/// The id, without the marks between thousands. One that was rounded to `1.44E+07` is lost.
pub fn job(text: &str) -> Option<String> {
    let text = text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(text);
    let groups = Vec::from_iter(text.split([',', '.', ' ', '\'', '’']));
    let is_grouped = groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3);
    let id = if is_grouped { groups.concat() } else { text.to_owned() };
    let is_id = id.contains(|c: char| c.is_ascii_digit()) && !id.contains(['+', ' ']) && id.len() <= 64;
    is_id.then_some(id)
}
