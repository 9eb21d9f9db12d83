//! Reads the two forms of front matter that are not YAML, for `front_matter.rs`: TOML between `+++`
//! lines, and Logseq's `name:: value` lines at the top of a page.

use memhold_model::markdown::cut;
use memhold_model::{limits, work};
use toml::de::{DeTable, DeValue};

use crate::matter::front_matter::{Field, NAME_BYTES};

fn add_toml(source: &str, name: &str, value: &toml::Spanned<DeValue<'_>>, fields: &mut Vec<Field>) {
    work::count(1);
    let text = match value.get_ref() {
        DeValue::Table(table) => return add_table(source, &format!("{name}."), table, fields),
        DeValue::Array(items) => {
            return items.iter().for_each(|item| add_toml(source, name, item, fields));
        }
        DeValue::String(text) => text.trim(),
        // A number or a date stays as it was written.
        _ => source.get(value.span()).unwrap_or_default(),
    };
    Field::add(fields, name, text);
}

/// The parser limits how deep values nest, so this recursion is bounded.
fn add_table(source: &str, prefix: &str, table: &DeTable<'_>, fields: &mut Vec<Field>) {
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(name, _)| name.span().start);
    for (name, value) in entries {
        add_toml(source, cut(&format!("{prefix}{}", name.get_ref()), NAME_BYTES), value, fields);
    }
}

pub fn toml(source: &str) -> Result<Vec<Field>, String> {
    let table = DeTable::parse(source).map_err(|why| {
        let before = cut(source, why.span().map_or(0, |span| span.start));
        format!("line {}: {}", 2 + before.matches('\n').count(), why.message())
    })?;
    let mut fields = Vec::new();
    add_table(source, "", table.get_ref(), &mut fields);
    Ok(fields)
}

pub fn logseq(page: &str) -> Vec<Field> {
    let top = cut(page, limits::FRONT_MATTER_BYTES).trim_start_matches(['\u{feff}', '\r', '\n']);
    let is_name = |name: &str| {
        (1..=NAME_BYTES).contains(&name.len())
            && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
    };
    let mut fields = Vec::new();
    // The properties may be the page's first list item.
    for line in top.strip_prefix("- ").unwrap_or(top).lines() {
        let line = line.trim();
        let pair = line.split_once(":: ").or_else(|| Some((line.strip_suffix("::")?, "")));
        let Some((name, value)) = pair.filter(|(name, _)| is_name(name)) else { break };
        work::count(1);
        if ["alias", "tags"].iter().any(|list| list.eq_ignore_ascii_case(name)) {
            for item in value.split([',', '[', ']']) {
                Field::add(&mut fields, name, item.trim().trim_start_matches('#'));
            }
        } else {
            Field::add(&mut fields, name, value.trim());
        }
    }
    fields
}
