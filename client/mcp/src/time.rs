//! Times as a model reads and writes them. They are in UTC, since the daemon's zone need not be the
//! user's.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use memhold_client::{Moment, Refusal, Result, Revision};

/// Returns a time such as `2026-03-01 09:30 UTC`.
pub(crate) fn minute(time: SystemTime) -> String {
    let written = humantime::format_rfc3339_seconds(time).to_string();
    format!("{} {} UTC", day(time), written.get(11..16).unwrap_or_default())
}

pub(crate) fn day(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string().chars().take(10).collect()
}

/// Returns an age such as `3 days ago`.
pub fn ago(time: SystemTime) -> String {
    let seconds = time.elapsed().unwrap_or_default().as_secs();
    let units = [(365 * 86_400, "years"), (86_400, "days"), (3600, "hours"), (60, "minutes")];
    match units.into_iter().find(|(unit, _)| seconds >= 2 * unit) {
        Some((unit, name)) => format!("{} {name} ago", seconds / unit),
        None => "just now".into(),
    }
}

/// Reads a revision, an age, a date or a time. Models also write `yesterday` and `2 days ago`.
pub(crate) fn moment(text: &str) -> Result<Moment> {
    let text = text.trim();
    if let Ok(revision) = text.parse() {
        return Ok(Moment::Revision(Revision(revision)));
    }
    let before = |age| SystemTime::now().checked_sub(age).map(|it| it.max(SystemTime::UNIX_EPOCH));
    let absolute = |text: &str| -> Option<SystemTime> {
        let civil = || {
            Some(text.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp())
        };
        text.parse::<Timestamp>().ok().or_else(civil)?.try_into().ok()
    };
    let time = match text.to_lowercase().as_str() {
        "today" => absolute(&day(SystemTime::now())),
        "yesterday" => before(Duration::from_secs(86_400)).and_then(|then| absolute(&day(then))),
        words => {
            let age = humantime::parse_duration(words.trim_end_matches(" ago")).ok();
            age.and_then(before).or_else(|| absolute(text.trim_end_matches(" UTC")))
        }
    };
    time.map(Moment::Time).ok_or_else(|| {
        Refusal::invalid("since is no time")
            .with_hint("give an age such as 8h or 2d, a date such as 2026-03-01, or a time in UTC")
    })
}
