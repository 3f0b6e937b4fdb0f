//! Reads a column of dates. Whether the day or the month comes first is settled for all of them at once.

use anyhow::{Result, bail};
use chrono::{Datelike, FixedOffset, NaiveDate, NaiveTime};
use rankle_model::Seconds;
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

const PLAIN: &str = "%Y-%m-%d|%Y/%m/%d|%Y.%m.%d|%Y%m%d|%d.%m.%Y|%d.%m.%y|%d %B %Y|%d. %B %Y|%d-%b-%Y|%d-%b-%y|\
                     %B %d, %Y|%B %d %Y|%A, %B %d, %Y|%A, %d %B %Y";
const DAY_FIRST: &str = "%d/%m/%Y|%d/%m/%y|%d-%m-%Y|%d-%m-%y";
const MONTH_FIRST: &str = "%m/%d/%Y|%m/%d/%y|%m-%d-%Y|%m-%d-%y";

/// A spreadsheet's own number for 1 January 1970, and those of the years 2000 to 2064.
const SERIAL_EPOCH: f64 = 25_569.0;
const SERIALS: std::ops::Range<f64> = 36_526.0..60_000.0;

/// A time without an offset is taken as UTC.
fn parse(text: &str, formats: &str) -> Option<Seconds> {
    formats.split('|').find_map(|format| {
        let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
        let rest = rest.trim_start_matches([' ', 'T', ',']);
        let time = |format| NaiveTime::parse_and_remainder(rest, format).ok();
        let (time, zone) = match rest {
            "" => (NaiveTime::MIN, ""),
            _ => ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"].into_iter().find_map(time)?,
        };
        let offset = zone.trim().parse::<FixedOffset>().map_or(0, |offset| offset.local_minus_utc());
        let at = date.and_time(time).and_utc().timestamp() - i64::from(offset);
        (1990..2100).contains(&date.year()).then_some(at as Seconds)
    })
}

fn serial(text: &str) -> Option<Seconds> {
    let days = text.replace(',', ".").parse().ok().filter(|days| SERIALS.contains(days))?;
    Some(((days - SERIAL_EPOCH) * 86_400.0).round())
}

/// The time of each text that is a date. Each comes with its line.
pub fn read<'a>(
    texts: impl Iterator<Item = (usize, &'a str)>,
    order: Option<Order>,
) -> Result<HashMap<&'a str, Seconds>> {
    let (mut seen, mut dates, mut open) = (std::collections::HashSet::new(), HashMap::new(), Vec::new());
    for (line, text) in texts.filter(|(_, text)| seen.insert(*text)) {
        match (serial(text).or_else(|| parse(text, PLAIN)), [DAY_FIRST, MONTH_FIRST].map(|f| parse(text, f)))
        {
            (Some(at), _) => drop(dates.insert(text, at)),
            (None, [None, None]) => {}
            (None, readings) => open.push((line, text, readings)),
        }
    }
    let fits = |order: &Order| open.iter().all(|(_, _, readings)| readings[*order as usize].is_some());
    let orders = Vec::from_iter([Order::DayFirst, Order::MonthFirst].into_iter().filter(fits));
    let doubt = open.iter().find(|(_, _, [a, b])| a != b);
    let order = match (order, &orders[..], doubt) {
        (Some(order), ..) if fits(&order) => order,
        (None, [order], _) | (None, [order, _], None) => *order,
        (None, [_, _], Some((line, text, _))) => {
            bail!("line {line}: {text} can be read two ways; add --dates day-first or --dates month-first")
        }
        _ => bail!("its dates do not all have the day, or the month, first; write them like 2026-03-01"),
    };
    dates.extend(open.iter().filter_map(|(_, text, readings)| Some((*text, readings[order as usize]?))));
    Ok(dates)
}

/// `2026-03-01T14:22:05Z`.
pub fn date(at: Seconds) -> String {
    let time = chrono::DateTime::from_timestamp(at as i64, 0).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
