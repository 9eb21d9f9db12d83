//! The shape of what a model reads: its budget, and the tags around text that came from memory.

use memhold_client::Sha256;
use memhold_model::markdown::cut;

/// The stored text in one reply. With the words around it, a reply stays under 24,000 bytes, which
/// is below the 10,000 tokens at which Claude Code warns.
pub(crate) const BODY_BYTES: usize = 16_000;

/// Puts stored text between tags, by which the evidence check also knows it for recalled memory.
/// Text that could close the tag gets a tag with another name, and so stays exact.
pub fn tagged(kind: &str, attributes: &[(&str, &str)], text: &str) -> String {
    let mut name = format!("memhold-{kind}");
    if text.to_lowercase().contains("</memhold") {
        name = format!("{name}-{}", &Sha256::of(text).to_string()[..12]);
    }
    let escape = |value: &str| value.replace('"', "&quot;").replace('<', "&lt;");
    let attributes: String =
        attributes.iter().map(|(key, value)| format!(" {key}=\"{}\"", escape(value))).collect();
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    format!("<{name}{attributes}>\n{text}{end}</{name}>")
}

/// Returns as much of the text as fits, in whole lines unless that would leave out over half of it.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    let fits = cut(text, bytes);
    let line_end = fits.rfind('\n').filter(|at| fits.len() < text.len() && *at >= bytes / 2);
    line_end.map_or(fits, |at| &fits[..=at])
}

/// Joins as many of the lines as fit, and says how many that is.
pub(crate) fn fit(lines: impl IntoIterator<Item = String>, bytes: usize) -> (String, usize) {
    let mut text = String::new();
    let mut count = 0;
    for line in lines {
        if text.len() + line.len() >= bytes {
            break;
        }
        text = text + &line + "\n";
        count += 1;
    }
    (text, count)
}

/// A refusal's message or hint, as a sentence.
pub(crate) fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    let starts_with_name =
        text.split(' ').next().is_some_and(|word| word.contains(['_', '/', '.']));
    match letters.next().filter(|_| !starts_with_name) {
        Some(first) => format!("{}{}.", first.to_uppercase(), letters.as_str()),
        None => format!("{text}."),
    }
}
