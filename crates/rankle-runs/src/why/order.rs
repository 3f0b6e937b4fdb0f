//! The order of a column's values, in which thresholds are looked for.

use crate::Column;
use rankle_model::fingerprint::Section;

/// A whole number, a fraction, or a size such as `64M`.
fn number(text: &str) -> Option<f64> {
    let size = text.trim_end_matches(['B', 'b']).trim_end_matches('i');
    let power = "KMGT".find(|unit: char| size.to_ascii_uppercase().ends_with(unit));
    let (digits, scale) =
        power.map_or((text, 1.0), |power| (&size[..size.len() - 1], 1024_f64.powi(power as i32 + 1)));
    Some(digits.trim().parse::<f64>().ok()? * scale).filter(|number| number.is_finite())
}

/// A number that rises with a version such as `1.10` or `v4.1.5`.
fn version(text: &str) -> Option<f64> {
    let parts: Option<Vec<u16>> =
        text.trim_start_matches('v').split('.').map(|part| part.parse().ok()).collect();
    let weighed = |(place, part): (i32, u16)| f64::from(part) / 4096_f64.powi(place);
    Some((0..).zip(parts.filter(|parts| parts.len() <= 4)?).map(weighed).sum())
}

/// What gives each value its place. `1.9` comes before `1.11` among versions and after it among numbers,
/// so where nothing tells which they are, they have no order.
pub fn of(Column { key, values, .. }: &Column) -> fn(&str) -> Option<f64> {
    let dotted = Vec::from_iter(values.iter().filter(|text| text.contains('.')));
    let is_fraction = |text: &&String| text.starts_with("0.") || text.contains(".0") && !text.ends_with(".0");
    let is_software = key.name.chars().all(char::is_alphanumeric) && rankle_diff::is_software(&key.name);
    let are_versions = matches!(key.section, Section::System | Section::Module)
        || key.name.to_lowercase().contains("version")
        || dotted.iter().any(|text| number(text).is_none() && version(text).is_some());
    let mut both = Vec::from_iter(dotted.iter().filter_map(|text| number(text).zip(version(text))));
    both.sort_by(|a, b| a.0.total_cmp(&b.0));
    match () {
        () if are_versions && !dotted.is_empty() => version,
        () if dotted.iter().any(is_fraction)
            || both.windows(2).all(|two| two[0].0 < two[1].0 && two[0].1 < two[1].1) =>
        {
            number
        }
        () if is_software => version,
        () => |_| None,
    }
}
