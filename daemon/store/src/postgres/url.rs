//! Takes a PostgreSQL URL apart into libpq's settings, for `settings.rs`.
//!
//! It reads what libpq does. It also takes a `/` or a `?` in a password that nobody escaped. No error
//! repeats a part of the URL that may be the password.

use percent_encoding::percent_decode_str;

const SECOND_AT: &str = "the PostgreSQL URL has a second @; in a password, write it as %40";

/// Splits `HOST:PORT`, where the host may be an IPv6 address in brackets.
fn host_and_port(both: &str) -> Option<(&str, &str)> {
    let Some(inner) = both.strip_prefix('[') else {
        return Some(both.split_once(':').unwrap_or((both, "")));
    };
    let (host, rest) = inner.split_once(']')?;
    Some((host, if rest.is_empty() { rest } else { rest.strip_prefix(':')? }))
}

/// Returns each setting with its value, of which a later one goes over an earlier. `known` gives a
/// setting's own name, if there is such a setting.
pub(super) fn parse(
    url: &str,
    known: fn(&str) -> Option<&'static str>,
) -> Result<Vec<(&'static str, Vec<u8>)>, String> {
    let url = url.trim();
    let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
    let rest = rest.ok_or("the PostgreSQL URL does not start with postgres://")?;
    let starts_query =
        |text: &str| text.split_once('=').is_some_and(|(key, _)| known(key).is_some());
    // An `@` in the query, as in `?user=me@server`, does not end a user's name.
    let user = rest.split_once('@').filter(|(user, _)| !user.split('?').skip(1).any(starts_query));
    let (user, rest) = user.unwrap_or(("", rest));
    let (user, password) = user.split_once(':').unwrap_or((user, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    if rest.contains('@') {
        return Err(SECOND_AT.into());
    }
    let (hosts, name) = rest.split_once('/').unwrap_or((rest, ""));
    let hosts: Option<(Vec<_>, Vec<_>)> = hosts.split(',').map(host_and_port).collect();
    let (hosts, ports) =
        hosts.ok_or("the PostgreSQL URL has an IPv6 address that is not closed")?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", name),
    ];
    pairs.retain(|(_, value)| !value.is_empty());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unzip();
        let key = percent_decode_str(key.unwrap_or(pair)).decode_utf8_lossy();
        pairs.push(match (known(&key), value) {
            // This is how JDBC asks for TLS.
            (Some("ssl"), Some("true")) => ("sslmode", "require"),
            (Some(key), Some(value)) if key != "ssl" => (key, value),
            _ if query.contains('@') => return Err(SECOND_AT.into()),
            // After a password with an `&` in it, the key is the rest of that password.
            _ if query.contains("password=") => {
                return Err(
                    "the PostgreSQL URL has an unknown option; in a password, write & as %26"
                        .into(),
                );
            }
            (Some(key), _) => {
                return Err(format!("the PostgreSQL URL has no valid value for `{key}`"));
            }
            (None, _) => return Err(format!("the PostgreSQL URL has an unknown option `{key}`")),
        });
    }
    Ok(pairs.into_iter().map(|(key, value)| (key, percent_decode_str(value).collect())).collect())
}
