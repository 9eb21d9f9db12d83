//! Parses the values of flags, for clap to call. Each error says how to write the value.

use std::time::{Duration, SystemTime};

use clap::builder::RangedU64ValueParser;
use memhold_client::{Moment, Revision, Sha256};

/// Whether a flag was given before any `--`.
pub fn has_flag(flag: &str) -> bool {
    std::env::args_os().take_while(|argument| argument != "--").any(|argument| argument == flag)
}

/// Whether a command line that cannot be understood is at least meant for this command.
pub fn names_command<C: clap::CommandFactory>(name: &str) -> bool {
    let matches = C::command().ignore_errors(true).try_get_matches().ok();
    let named = matches.as_ref().and_then(clap::ArgMatches::subcommand_name);
    named.map_or_else(|| has_flag(name), |it| it == name)
}

/// Free text, which may start with a dash as a list item does. What looks like a flag is taken for
/// a mistyped one, unless it comes after `--`.
pub fn text(text: &str) -> Result<String, String> {
    let name = text.strip_prefix("--").and_then(|rest| rest.split('=').next()).unwrap_or_default();
    let is_flag = name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || c == '-');
    if is_flag && has_flag(text) {
        return Err("no such flag; if it is the text, put `--` before it".into());
    }
    Ok(text.to_owned())
}

/// A shell runs an empty command with success, so as a gate it would pass everything.
pub fn command(text: &str) -> Result<String, &'static str> {
    let is_nothing = |line: &str| match line.trim().strip_prefix('$') {
        Some(name) => {
            let name = name.trim_matches(['{', '}']);
            name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && std::env::var_os(name).is_none_or(|value| value.is_empty())
        }
        None => line.trim().is_empty() || line.trim().starts_with('#'),
    };
    if text.lines().all(is_nothing) {
        Err("it is empty; check for an unset variable")
    } else {
        Ok(text.into())
    }
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let span = seconds.or_else(|| humantime::parse_duration(text).ok());
    span.ok_or_else(|| "write a duration as 500ms, 30s, 5m, 8h or 2d".into())
}

pub fn size(text: &str) -> Result<u64, String> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.as_u64()).map_err(|_| "write a size as 500MB or 10GiB".into())
}

/// Reads a count, from 1 to `most`.
pub fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most as u64)
}

pub fn sha256(text: &str) -> Result<Sha256, String> {
    text.trim().parse().map_err(|why: memhold_client::Refusal| why.message.clone())
}

/// A revision, an age such as `8h`, or a time, which is local unless it has an offset.
pub fn moment(text: &str) -> Result<Moment, String> {
    let text = text.trim();
    if let Ok(revision) = text.parse() {
        return Ok(Moment::Revision(Revision(revision)));
    }
    let age =
        humantime::parse_duration(text).ok().and_then(|age| SystemTime::now().checked_sub(age));
    let exact = || text.parse::<jiff::Timestamp>().ok();
    let local = || {
        let civil: jiff::civil::DateTime = text.parse().ok()?;
        Some(civil.to_zoned_datetime(jiff::tz::TimeZone::system()).ok()?.timestamp())
    };
    let time = age.or_else(|| exact().or_else(local)?.try_into().ok());
    time.map(Moment::Time).ok_or_else(|| {
        "give a revision, an age such as 8h, or a time such as 2026-03-01T09:30".into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_a_unit_or_is_seconds() {
        for (text, ms) in [("500ms", 500), (" 5m ", 300_000), ("1h 30m", 5_400_000), ("1.5", 1500)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(ms)), "{text}");
        }
        for text in ["", "soon", "-1", "inf", "NaN", "1e99"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_is_decimal_or_binary() {
        assert_eq!(size("500MB"), Ok(500_000_000));
        assert_eq!(size(" 10 GiB "), Ok(10 << 30));
        assert!(size("lots").is_err());
    }

    #[test]
    fn a_moment_is_a_revision_a_time_or_an_age() {
        assert_eq!(moment("2026"), Ok(Moment::Revision(Revision(2026))));
        let second_day = SystemTime::UNIX_EPOCH + Duration::from_secs(86_400);
        assert_eq!(moment("1970-01-02T01:00:00+01:00"), Ok(Moment::Time(second_day)));
        let Ok(Moment::Time(then)) = moment("8h") else { panic!("an age is a time") };
        assert_eq!(then.elapsed().unwrap().as_secs_f64().round() as u64 / 3600, 8);
        assert!(moment("01/02/2026").is_err());
    }

    #[test]
    fn a_command_that_runs_nothing_is_refused() {
        for text in ["", " \n", "# later", "$MEMHOLD_NEVER_SET", "${MEMHOLD_NEVER_SET}"] {
            assert!(command(text).is_err(), "{text:?}");
        }
        assert!(command("# check\ntrue").is_ok());
    }
}
