//! A proposal's headline, which is its own text on one line. A summary carries it, so that a
//! reviewer can tell a queue of proposals apart.
//!
//! It is made from the proposal's first change alone, and reads no page.

use memhold_core::Result;
use memhold_core::events::{EventId, Item, Operation};
use memhold_core::rules::{Kind, unpack_amendments};
use memhold_model::markdown::{cut, one_line};
use memhold_model::secret;

use crate::base::unless_erased;
use crate::read::View;

const TEXT_BYTES: usize = 200;
const SIDE_BYTES: usize = 80;

/// The start of a text, with keys masked, because an edit's old text may hold the very key that it
/// takes out.
fn start_of(text: &str, bytes: usize) -> String {
    const KEY_BYTES: usize = 4096;
    one_line(&secret::mask(cut(text.trim_start(), bytes + KEY_BYTES)), bytes)
}

fn describe_amendment(kind: &Kind) -> String {
    match kind {
        Kind::Append { text, section: Some(section), .. } => {
            let heading = start_of(section.title(), SIDE_BYTES);
            format!("Append under {heading}: {}", start_of(text, TEXT_BYTES))
        }
        Kind::Append { text, .. } => format!("Append: {}", start_of(text, TEXT_BYTES)),
        Kind::Edit { old, new } if new.is_empty() => {
            format!("Remove: {}", start_of(old, TEXT_BYTES))
        }
        Kind::Edit { old, new } => {
            format!("Change \"{}\" to \"{}\"", start_of(old, SIDE_BYTES), start_of(new, SIDE_BYTES))
        }
        _ => String::new(),
    }
}

fn count_changes(item: &Item) -> usize {
    match &item.operation {
        Operation::Amend(amendments) => amendments.len(),
        Operation::Keep => 0,
        _ => 1,
    }
}

pub(super) fn make_headline(view: &View, items: &[(EventId, Item)]) -> Result<String> {
    let Some((text, first)) = items.first() else { return Ok(String::new()) };
    let headline = unless_erased(describe_item(view, *text, first))?.unwrap_or_default();
    Ok(match items.iter().map(|(_, item)| count_changes(item)).sum::<usize>() {
        0 | 1 => headline,
        2 => format!("{headline} (and 1 more change)"),
        count => format!("{headline} (and {} more changes)", count - 1),
    })
}

fn describe_item(view: &View, text: EventId, item: &Item) -> Result<String> {
    let brought = || view.stored(text).map(|text| start_of(&text, TEXT_BYTES));
    Ok(match &item.operation {
        Operation::Amend(amendments) => {
            let kinds = unpack_amendments(amendments, &view.stored(text)?)?;
            kinds.first().map(describe_amendment).unwrap_or_default()
        }
        Operation::Write { .. } if item.base.is_none() => format!("Create: {}", brought()?),
        Operation::Write { removed: 0, .. } => format!("Add: {}", brought()?),
        Operation::Write { removed, .. } => match brought()? {
            brought if brought.is_empty() => format!("Remove {removed} bytes"),
            brought => format!("Rewrite: {brought}"),
        },
        Operation::Move(to) => format!("Move to {}", one_line(to.as_str(), TEXT_BYTES)),
        Operation::Delete => "Delete the page".into(),
        Operation::Promote => format!("Promote: {}", brought()?),
        Operation::Demote => "Demote".into(),
        Operation::Keep => "Keep the page".into(),
    })
}
