//! Numbers and lengths of time, in the spellings of people and of their spreadsheets' countries.

use rankle_model::Seconds;
use rankle_sheet::cells;

const UNITS: [(Seconds, &str); 3] = [
    (1.0, "s,sec,secs,second,seconds"),
    (60.0, "m,min,mins,minute,minutes"),
    (3600.0, "h,hr,hrs,hour,hours"),
];

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|c| c.is_ascii_digit())
}

/// `2048` for `2,048`, `2.048` or `2 048`, if it has one of these marks between its thousands.
pub fn ungrouped(text: &str, marks: &[char]) -> Option<String> {
    let groups = Vec::from_iter(text.split(marks));
    let is_grouped = groups.len() > 1 && groups[0].len() <= 3 && !groups[0].starts_with('0');
    let are_thousands = groups[1..].iter().all(|group| group.len() == 3);
    (is_grouped && are_thousands && groups.iter().all(|group| is_digits(group))).then(|| groups.concat())
}

/// A whole number, however it is spelled.
pub fn count(text: &str) -> Option<String> {
    let whole =
        text.rsplit_once(['.', ',']).filter(|(_, rest)| ["0", "00"].contains(rest)).map_or(text, |cut| cut.0);
    let count = ungrouped(whole, &[',', '.', ' ', '\'', '’']).unwrap_or_else(|| cells::label(whole));
    is_digits(&count).then_some(count)
}

/// How one column writes its numbers.
pub struct Style {
    decimal_comma: bool,
}

impl Style {
    /// `None` if it is no column of numbers. `1,500` goes by the other cells, or else by the separator:
    /// where that is a semicolon, a comma is the decimal mark.
    pub fn of(cells: &[&str], separator: u8) -> Option<Style> {
        let fits = |decimal_comma: &bool| {
            cells.iter().all(|cell| Style { decimal_comma: *decimal_comma }.plain(cell).is_some())
        };
        [separator == b';', separator != b';']
            .into_iter()
            .find(fits)
            .map(|decimal_comma| Style { decimal_comma })
    }

    /// With a decimal point, and nothing between the thousands. Zeros stay: `1.10` may be a version.
    pub fn plain(&self, text: &str) -> Option<String> {
        let (decimal, group) = if self.decimal_comma { (',', '.') } else { ('.', ',') };
        let (sign, size) = text.strip_prefix(['-', '−']).map_or(("", text), |size| ("-", size));
        let (whole, fraction) =
            size.split_once(decimal).map_or((size, None), |(whole, rest)| (whole, Some(rest)));
        let whole = ungrouped(whole, &[group, ' ', '\'', '’']).unwrap_or(whole.to_owned());
        let fraction_text = fraction.map_or(String::new(), |fraction| format!(".{fraction}"));
        (is_digits(&whole) && fraction.is_none_or(is_digits)).then(|| format!("{sign}{whole}{fraction_text}"))
    }
}

/// `None` where neither the cell nor its heading gives the unit.
pub fn length(cell: &str, heading: &str, style: Option<&Style>, separator: u8) -> Option<Seconds> {
    let heading = heading.to_lowercase();
    if let Some(number) = style.and_then(|style| style.plain(cell)?.parse::<f64>().ok()) {
        let unit = heading.rsplit(|c: char| !c.is_alphabetic()).find_map(|word| cells::listed(word, &UNITS));
        return Some(number * unit?).filter(|&seconds| seconds >= 0.0 && seconds.is_finite());
    }
    let (days, clock) = cell.split_once('-').unwrap_or(("0", cell));
    let parts: Option<Vec<u32>> =
        [days].into_iter().chain(clock.split(':')).map(|part| part.parse().ok()).collect();
    match Vec::from_iter(parts.into_iter().flatten().map(f64::from))[..] {
        [days, hours, minutes, seconds] => Some(((days * 24.0 + hours) * 60.0 + minutes) * 60.0 + seconds),
        [0.0, hours, minutes] if heading.contains("h:m") => Some((hours * 60.0 + minutes) * 60.0),
        [0.0, minutes, seconds] if heading.contains("m:s") => Some(minutes * 60.0 + seconds),
        _ => {
            let text = cell.trim_start_matches(['~', '≈']).to_lowercase();
            let (number, rest) = text.split_at(text.find(char::is_alphabetic)?);
            let number = Style::of(&[number.trim()], separator)?.plain(number.trim())?;
            Some(humantime::parse_duration(&(number + &rest.replace(',', "."))).ok()?.as_secs_f64())
        }
    }
}
