//! Values on the command line.

use std::time::{Duration, SystemTime};

use memhold_client::{Moment, Revision, Sha256};

/// Whether a flag was given before any `--`.
pub fn has_flag(flag: &str) -> bool {
    std::env::args_os().take_while(|argument| argument != "--").any(|argument| argument == flag)
}

/// Whether a command line that cannot be understood is at least meant for this command.
pub fn names_command<C: clap::CommandFactory>(name: &str) -> bool {
    let matches = C::command().ignore_errors(true).try_get_matches().ok();
    matches
        .as_ref()
        .and_then(clap::ArgMatches::subcommand_name)
        .map_or_else(|| has_flag(name), |it| it == name)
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
    text.trim()
        .parse::<bytesize::ByteSize>()
        .map(|size| size.as_u64())
        .map_err(|_| "write a size as 500MB or 10GiB".into())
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
