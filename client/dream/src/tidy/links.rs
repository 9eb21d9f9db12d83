//! Drafts the repair of dead links, for `tidy`. A link is repointed only if its page has moved, or
//! exactly one page has its name.

use std::collections::{BTreeMap, HashMap, HashSet};

use memhold_client::{Client, EventKind, Link, Order, Result};
use memhold_model::fold;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::title;
use crate::draft::{Draft, PageChange};
use crate::memory::Memory;

const UNSAFE_IN_LINKS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'(')
    .add(b')')
    .add(b'<')
    .add(b'>')
    .add(b'#')
    .add(b'?')
    .add(b'%')
    .add(b':')
    .add(b'"')
    .add(b'&');

pub fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.strip_suffix(".md").unwrap_or(name)
}

fn relative(from: &str, to: &str) -> String {
    let (from, to): (Vec<_>, Vec<_>) = (from.split('/').collect(), to.split('/').collect());
    let shared = from[..from.len() - 1]
        .iter()
        .zip(&to[..to.len() - 1])
        .take_while(|(one, other)| one == other)
        .count();
    "../".repeat(from.len() - 1 - shared) + &to[shared..].join("/")
}

/// Only what would end the link is encoded, so that other scripts stay readable.
fn encoded(path: &str) -> String {
    path.chars()
        .map(|c| {
            if c.is_ascii() {
                utf8_percent_encode(c.encode_utf8(&mut [0; 4]), UNSAFE_IN_LINKS).to_string()
            } else {
                c.into()
            }
        })
        .collect()
}

pub fn markdown_link(from: &str, to: &str) -> String {
    let label: String = stem(to)
        .chars()
        .flat_map(|c| "[]<`".contains(c).then_some('\\').into_iter().chain([c]))
        .collect();
    format!("[{label}]({})", encoded(&relative(from, to)))
}

/// A name without its case, spaces, punctuation and emoji. `C++` and `C#` are not `C`.
fn normalized(name: &str) -> String {
    fold(name).chars().filter(|c| c.is_alphanumeric() || "+#".contains(*c)).collect()
}

/// The line with the link pointing at `to`, or `None` if it cannot be found there.
fn repoint(line: &str, link: &Link, to: &str, is_unique: bool) -> Option<String> {
    let (open, ends): (_, &[char]) =
        if link.wiki { ("[[", &[']', '|', '#', '\\']) } else { ("](", &[')', '#', '?', '"']) };
    let new = match (link.wiki, is_unique) {
        (false, _) => encoded(&relative(&link.from, to)),
        (true, true) => stem(to).to_owned(),
        (true, false) => format!("./{}", relative(&link.from, to).trim_end_matches(".md"))
            .replace("./../", "../"),
    };
    let start = line.match_indices(open).map(|(at, _)| at + open.len()).find_map(|start| {
        let written = line[start..].split(ends).next()?.trim_end();
        let is_in_code = line[..start].matches('`').count() % 2 == 1;
        let read = if link.wiki {
            written.into()
        } else {
            percent_decode_str(written).decode_utf8_lossy()
        };
        (read.trim() == link.target && !is_in_code).then_some((start, written.len()))
    });
    let (start, len) = start.filter(|_| !(link.wiki && new.contains(['[', ']', '|', '#'])))?;
    Some([&line[..start], &new, &line[start + len..]].concat())
}

/// Finds where the page that a link led to has moved, if it has.
async fn moved_to(client: &Client, memory: &Memory, link: &Link) -> Option<String> {
    let mut segments: Vec<_> = link.from.split('/').collect();
    segments.pop();
    for segment in link.target.split('/').filter(|segment| !["", "."].contains(segment)) {
        if segment == ".." {
            segments.pop()?;
        } else {
            segments.push(segment);
        }
    }
    let mut path = segments.join("/") + if link.target.ends_with(".md") { "" } else { ".md" };
    for _ in 0..8 {
        let last =
            client.history(&path, Order::NewestFirst, None).await.ok()?.next().await.ok()??;
        path = last.path.filter(|_| last.kind == EventKind::Move)?;
        if let Some(page) = memory.get(&path) {
            return Some(page.info.path.clone());
        }
    }
    None
}

/// Makes one draft for each page that is a target. Targets that share a line share a draft, since
/// two changes to one line cannot both be accepted.
pub async fn repointed(
    client: &Client,
    memory: &Memory,
    links: &[Link],
    taken: &HashSet<&str>,
) -> Result<Vec<Draft>> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    let mut by_title = HashMap::<_, Vec<_>>::new();
    let mut stems = HashMap::<_, usize>::new();
    for page in memory.pages.values() {
        let path = &*page.info.path;
        let about = &page.info.about;
        *stems.entry(fold(stem(path))).or_default() += 1;
        by_name.entry(normalized(stem(path))).or_default().push(path);
        let titles: HashSet<_> = title(page)
            .iter()
            .chain(&about.name)
            .chain(&about.aliases)
            .map(|name| normalized(name))
            .collect();
        for name in titles {
            by_title.entry(name).or_default().push(path);
        }
    }
    let mut mends: BTreeMap<String, Vec<(&Link, String)>> = BTreeMap::new();
    let mut groups: HashMap<(&str, u32), String> = HashMap::new();
    for link in links.iter().filter(|link| {
        link.to.is_none() && !taken.contains(&*link.from) && !memory.is_archived(&link.from)
    }) {
        let name = normalized(stem(&link.target));
        let named = by_name
            .get(&name)
            .or_else(|| by_title.get(&name))
            .filter(|pages| pages.len() == 1 && name.chars().count() >= 2);
        let to =
            moved_to(client, memory, link).await.or_else(|| named.map(|pages| pages[0].to_owned()));
        if let Some(to) = to.filter(|to| *to != link.from && !taken.contains(&**to)) {
            let group = groups.entry((&link.from, link.line)).or_insert_with(|| to.clone());
            mends.entry(group.clone()).or_default().push((link, to));
        }
    }

    let draft = |mends: Vec<(&Link, String)>| {
        let mut draft = Draft::default();
        let mut said = BTreeMap::new();
        for (link, to) in mends {
            let Some(page) = memory.get(&link.from) else { continue };
            let text = if let Some(PageChange::Write { content }) = draft.changes.get(&link.from) {
                content
            } else {
                &page.text
            };
            let mut lines: Vec<_> = text.split_inclusive('\n').collect();
            let is_unique = stems.get(&fold(stem(&to))) == Some(&1);
            let at = (link.line as usize).saturating_sub(1);
            let Some(mended) = lines.get(at).and_then(|line| repoint(line, link, &to, is_unique))
            else {
                continue;
            };
            lines[at] = &mended;
            let content = lines.concat();
            draft = draft.write(&link.from, content);
            said.insert(&link.target, to);
        }
        let said: Vec<_> =
            said.iter().map(|(target, to)| format!("\"{target}\" to {to}")).collect();
        (!said.is_empty())
            .then(|| Draft { reason: format!("Repoint dead links: {}", said.join("; ")), ..draft })
    };
    Ok(mends.into_values().filter_map(draft).collect())
}
