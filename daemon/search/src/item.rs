//! The text of a page as search sees it. Every byte keeps its place, so a passage is found in the page
//! by the same offsets.
//!
//! Line ends are line feeds. Of an item of the LangGraph store, only the values count, and not the JSON
//! around them. `docs/format.md` describes such an item.

use std::borrow::Cow;

use memhold_model::Path;
use memhold_model::markdown::with_line_feeds;

const ITEM_START: &str = "{\n  \"format\": 1,\n  \"namespace\": [";
const VALUE_FIELD: &str = "\n  \"value\": ";
const INDEX_FIELD: &str = "\n  \"index\": ";

fn is_item(path: &Path, text: &str) -> bool {
    text.starts_with(ITEM_START) && path.key().ends_with(".json")
}

/// Blanks all of some JSON but its strings and numbers. Names go too, and so do escapes, since the `n`
/// of a `\n` is no part of the next word.
fn keep_values(json: &[u8], out: &mut [u8]) {
    let mut at = 0;
    while at < json.len() {
        if json[at].is_ascii_digit() || json[at] == b'.' {
            out[at] = json[at];
        } else if json[at] == b'"' {
            let start = at;
            at += 1;
            while json.get(at).is_some_and(|byte| *byte != b'"') {
                match json[at..] {
                    [b'\\', b'u', ..] => at += 5,
                    [b'\\', ..] => at += 1,
                    _ => out[at] = json[at],
                }
                at += 1;
            }
            if json.get(at + 1) == Some(&b':') {
                out[start..at].fill(b' ');
            }
        }
        at += 1;
    }
}

pub fn searched<'a>(path: &Path, text: &'a str) -> Cow<'a, str> {
    if !is_item(path, text) {
        return with_line_feeds(text);
    }
    let mut out: Vec<_> =
        text.bytes().map(|byte| if byte == b'\n' { byte } else { b' ' }).collect();
    // A string has no line end, so a line that is indented by two spaces starts a field of the item.
    if let Some(start) = text.find(INDEX_FIELD).or_else(|| text.find(VALUE_FIELD)) {
        let end = text[start + 1..].find("\n  \"").map_or(text.len(), |len| start + 1 + len);
        keep_values(&text.as_bytes()[start..end], &mut out[start..end]);
    }
    // A page that only starts as an item does may have an escape that ends inside a character.
    String::from_utf8(out).map_or(text.into(), Cow::Owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(fields: &str) -> String {
        let text = format!(
            "{ITEM_START}\"ns\"],\n  \"key\": \"k\",{fields},\n  \"created_at\": \"2026\"\n}}\n"
        );
        let searched = searched(&Path::parse("k.json").unwrap(), &text);
        assert_eq!(searched.len(), text.len());
        Vec::from_iter(searched.split_whitespace()).join(" ")
    }

    #[test]
    fn only_an_items_values_count_or_else_what_it_names_for_the_index() {
        let value = "\n  \"value\": {\n    \"a\": \"one\\ntwo \\\"é\\\": \\u0007x\",\n    \"n\": [1.5, null]\n  }";
        assert_eq!(words(value), "one two é : x 1.5");
        assert_eq!(words(&format!("{value},\n  \"index\": [\n    \"three\"\n  ]")), "three");
        assert_eq!(words(&format!("{value},\n  \"index\": []")), "");
    }
}
