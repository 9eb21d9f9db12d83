//! Reading numbers and dates into one form, so that `1,250` is `1250` and `3 March 2026` is `2026-03-03`.

use super::vocabulary::{magnitude, month, number, scales, unit};

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A date or a number at the start of some tokens.
pub struct Value {
    pub key: String,
    /// The coarser values that it also states, such as a date's year.
    pub implied: Vec<String>,
    pub unit: Option<&'static str>,
    /// How many tokens it takes.
    pub length: usize,
}

fn day(token: &str) -> Option<u32> {
    let digits =
        ["st", "nd", "rd", "th"].iter().find_map(|end| token.strip_suffix(end)).unwrap_or(token);
    digits.parse().ok().filter(|day| is_digits(digits) && (1..=31).contains(day))
}

fn year(token: &str) -> Option<u32> {
    token.parse().ok().filter(|year| (1900..2200).contains(year))
}

fn dated(year: Option<u32>, month: u32, day: Option<u32>, length: usize) -> Option<Value> {
    let parts = [year, Some(month), day];
    let written = |parts: [Option<u32>; 3]| {
        parts.map(|it| it.map_or(String::new(), |it| it.to_string())).join("-")
    };
    let coarser = [[None, Some(month), day], [year, Some(month), None], [None, Some(month), None]];
    let implied = coarser
        .into_iter()
        .map(written)
        .chain(year.into_iter().chain(day).map(|it| it.to_string()));
    (1..=12).contains(&month).then(|| Value {
        key: written(parts),
        implied: implied.collect(),
        unit: None,
        length,
    })
}

fn date_in_digits(token: &str) -> Option<Value> {
    let (date, time) = token.split_once('T').unwrap_or((token, ""));
    let parts = Vec::from_iter(date.split(['-', '/', '.']).take(4));
    let mut value = match parts[..] {
        [y, m, d] if year(y).is_some() => dated(year(y), day(m)?, Some(day(d)?), 1),
        [y, m] if date.contains('-') && m.len() == 2 => dated(Some(year(y)?), day(m)?, None, 1),
        // Either of the first two may be the month.
        [a, b, y] => {
            let [a, b, y] = [day(a)?, day(b)?, year(y)?].map(Some);
            let (first, second) = (dated(y, b?, a, 1), dated(y, a?, b, 1));
            let mut readings = first.into_iter().chain(second);
            let mut value = readings.next()?;
            value.implied.extend(readings.map(|other| other.key));
            Some(value)
        }
        _ => None,
    }?;
    value.implied.extend(time.get(..5).and_then(|time| amount(&[time])).map(|time| time.key));
    Some(value)
}

/// A month's name is a date only beside a day or a year, since `May` is also a verb.
pub fn date(tokens: &[&str]) -> Option<Value> {
    let at = |index: usize| tokens.get(index).copied().unwrap_or_default();
    let with_year = |month, day, next: usize| {
        let next_year = if [",", "de"].contains(&at(next)) { next + 1 } else { next };
        let year = year(at(next_year));
        dated(year, month, day, if year.is_some() { next_year + 1 } else { next })
    };
    match *tokens {
        [y, "年", m, "月", d, "日" | "号", ..] => dated(year(y), day(m)?, day(d), 6),
        [y, "年", m, "月", ..] => dated(year(y), day(m)?, None, 4),
        [m, "月", d, "日" | "号", ..] => dated(None, day(m)?, day(d), 4),
        [d, "of" | "de", m, ..] if day(d).and(month(m)).is_some() => {
            with_year(month(m)?, day(d), 3)
        }
        [d, m, ..] if day(d).and(month(m)).is_some() => with_year(month(m)?, day(d), 2),
        [m, d, ..] if month(m).and(day(d)).is_some() => with_year(month(m)?, day(d), 2),
        [m, y, ..] if month(m).and(year(y)).is_some() => with_year(month(m)?, None, 1),
        _ => date_in_digits(at(0)),
    }
}

/// Commas go if they part thousands. A fraction stays as it is, since version 3.10 is not 3.1, but for the
/// zeros of a round price.
fn plain(digits: &str) -> String {
    let whole = digits.split('.').next().unwrap_or_default();
    let parts_thousands = whole.split(',').skip(1).all(|group| group.len() == 3);
    let digits = digits.replace(',', if parts_thousands { "" } else { "." });
    let digits = digits.strip_suffix(".00").or(digits.strip_suffix(":00")).unwrap_or(&digits);
    let rest = digits.trim_start_matches('0');
    if rest.starts_with(|c: char| c.is_ascii_digit()) {
        rest.to_owned()
    } else {
        format!("0{rest}")
    }
}

/// A number, with its magnitude and unit if they follow.
pub fn amount(tokens: &[&str]) -> Option<Value> {
    let (first, next) = (*tokens.first()?, tokens.get(1).copied().unwrap_or_default());
    let unsigned = first.strip_prefix('-').unwrap_or(first);
    let end = unsigned
        .find(|c: char| !c.is_ascii_digit() && !".,:".contains(c))
        .unwrap_or(unsigned.len());
    let (mut key, suffix) = match number(&first.to_lowercase()) {
        Some(number) => (number.to_string(), ""),
        None if unsigned.starts_with(|c: char| c.is_ascii_digit()) => {
            (plain(&unsigned[..end]), &unsigned[end..])
        }
        None => return None,
    };
    if unsigned.len() < first.len() {
        key.insert(0, '-');
    }
    let (mut length, mut implied) = (1, Vec::new());
    // Some people part thousands with a space.
    if first.len() <= 3 && is_digits(first) && next.len() == 3 && is_digits(next) {
        return Some(Value {
            key: format!("{key}{next}"),
            implied: vec![key, plain(next)],
            unit: None,
            length: 2,
        });
    }
    let word = if suffix.is_empty() { next } else { suffix };
    let lower = word.to_lowercase();
    let mut named_unit = unit(&lower);
    if let Some((zeros, value)) = magnitude(word).zip(key.parse::<f64>().ok()) {
        implied.push(std::mem::replace(&mut key, format!("{:.0}", value * 10f64.powi(zeros))));
        length += usize::from(suffix.is_empty());
        named_unit = tokens.get(length).and_then(|word| unit(&word.to_lowercase()));
    } else if lower == "pm" || lower == "am" {
        let (hour, minutes) = key.split_at(key.find(':').unwrap_or(key.len()));
        let hour = hour.parse::<u32>().ok()? % 12 + if lower == "pm" { 12 } else { 0 };
        let on_the_clock = format!("{hour}{minutes}");
        implied.push(std::mem::replace(&mut key, on_the_clock));
        length += usize::from(suffix.is_empty());
    } else if named_unit.is_none() && !["", "st", "nd", "rd", "th", "x", "m"].contains(&suffix) {
        return None;
    }
    implied.extend(named_unit.map(str::to_owned));
    Some(Value { key, implied, unit: named_unit, length })
}

/// The same amount in the other units of its kind, such as 60 minutes for an hour.
pub fn conversions(key: &str, unit: &str) -> Vec<(String, &'static str)> {
    let Ok(amount) = key.parse::<f64>() else { return Vec::new() };
    let in_scale = |scale: &'static [(&'static str, f64)]| {
        let size = scale.iter().find(|(name, _)| *name == unit).map_or(1.0, |(_, size)| *size);
        scale.iter().map(move |(name, other)| ((amount * size / other).to_string(), *name))
    };
    scales(unit)
        .flat_map(in_scale)
        .filter(|(amount, name)| *name != unit && amount.len() <= 9)
        .collect()
}
