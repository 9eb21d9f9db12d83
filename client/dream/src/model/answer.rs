//! Finding the answer in a reply, which may have thoughts, words or a fence around it.

/// A reply without the thoughts that some models write before it. It is empty if they never end.
pub(crate) fn without_thoughts(reply: &str) -> &str {
    let tags = ["think", "thinking", "thought", "reasoning"];
    let mut answer = reply.trim_start();
    // Some servers put the opening tag in the prompt, so the reply holds only the closing one.
    let mut may_be_open = true;
    // An answer in JSON may quote a tag.
    while !answer.starts_with(['{', '`']) {
        let lower = answer.to_ascii_lowercase();
        let opened = tags.iter().find(|tag| lower.starts_with(&format!("<{tag}>")));
        let end = |tag: &&str| Some(lower.find(&format!("</{tag}>"))? + tag.len() + 3);
        let end = match opened {
            Some(tag) => Some(end(tag).unwrap_or(answer.len())),
            None => tags.iter().filter(|_| may_be_open).find_map(end),
        };
        let Some(end) = end else { break };
        (answer, may_be_open) = (answer[end..].trim_start(), false);
    }
    answer
}

/// The JSON object in a reply, which may have words or a fence around it. Only the first counts, and one
/// that starts a line goes before others, so that no piece of a broken answer passes for the whole.
pub(crate) fn json_in<T: serde::de::DeserializeOwned>(reply: &str) -> Result<T, String> {
    let reply = without_thoughts(reply);
    let start = if reply.starts_with('{') {
        Some(0)
    } else {
        reply.find("\n{").or_else(|| reply.find('{'))
    };
    let mut values =
        serde_json::Deserializer::from_str(&reply[start.ok_or("the reply holds no JSON")?..])
            .into_iter();
    match values.next() {
        Some(Ok(value)) => Ok(value),
        Some(Err(error)) if !error.is_eof() => {
            Err(format!("the reply is not the JSON that was asked for: {error}"))
        }
        _ => Err("the reply breaks off".into()),
    }
}
