//! What the parser is given must be shallow and small, and an ordinary page must not notice.

use memhold_model::limits;
use memhold_model::markdown::{Markdown, Section, append, headings};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulldown_cmark::{Event, Options, Parser, Tag};

const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_FOOTNOTES);

/// Each line costs the parser as much as there are blocks open.
fn depth(page: &str) -> usize {
    let (mut open, mut most) = (0, 0);
    for (event, _) in Markdown::new(page).events(OPTIONS) {
        match event {
            Event::Start(_) => open += 1,
            Event::End(_) => open -= 1,
            _ => {}
        }
        most = most.max(open);
    }
    most
}

#[test]
fn no_shape_nests_past_the_limit() {
    let marks = [">", "> ", "- ", "* ", "+\t", "1. ", "1) ", "> - ", "[^a]: ", "[^\\]]: - "];
    let on_one_line = marks.map(|mark| mark.repeat(2000) + "a\nb\n");
    let stairs = [("  ", "- a\n"), ("\t", "- a\r"), ("    ", "[^a]: a\n\n"), (">", ">\r\n")];
    let by_lines = stairs.map(|(step, line)| (0..300).map(|at| step.repeat(at) + line).collect());
    for page in on_one_line.into_iter().chain(by_lines) {
        let depth = depth(&page);
        assert!(depth <= limits::NESTING_COLUMNS + 2, "{depth}: {}", &page[..20]);
    }
}

#[test]
fn a_page_that_nests_too_deeply_keeps_its_text_and_its_sections() {
    let deep = ">".repeat(limits::NESTING_COLUMNS + 3) + " said\n";
    let markdown = Markdown::new(&deep);
    let texts = markdown.events(OPTIONS).filter_map(|(event, _)| match event {
        Event::Text(text) => Some(text.into_string()),
        _ => None,
    });
    assert_eq!(texts.collect::<String>(), ">>> said");
    let appended = append(&format!("{deep}# A\n# B\n"), "new", Some(&Section::parse("A").unwrap()));
    assert_eq!(appended, format!("{deep}# A\nnew\n# B\n"));
}

#[test]
fn short_rows_cannot_make_millions_of_cells() {
    let table = ["|a".repeat(300), "|-".repeat(300), "a\n".repeat(300)].join("\n") + "\n";
    let page = table.repeat(20);
    let markdown = Markdown::new(&page);
    let cells =
        markdown.events(OPTIONS).filter(|(event, _)| *event == Event::Start(Tag::TableCell));
    assert_eq!(cells.count(), 300 * 301);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn an_ordinary_page_is_parsed_as_it_is(pieces in prop::collection::vec(prop::sample::select(&[
        "\n", "\n", "\n", "\n\n", "\r\n", "# ", "> ", "- ", "1. ", "  ", "a", "é", "*", "_", "`", "```", "~~~",
        "[", "]", ":", "[a]: b", "<a ", "<div>", "<!--", "-->", ">", "|", "-|-", "---", "===", "\\", "\"",
    ][..]), 0..40)) {
        let page = format!("page\n\n{}", pieces.concat());
        let plain = || Parser::new_ext(&page, Options::ENABLE_TABLES).into_offset_iter();
        prop_assert!(Markdown::new(&page).events(Options::ENABLE_TABLES).eq(plain()));
        let (mut open, mut outermost) = (0, Vec::new());
        for (event, span) in plain() {
            if open == 0 && matches!(event, Event::Start(Tag::Heading { .. })) {
                outermost.push(span);
            }
            open += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
        }
        prop_assert_eq!(Vec::from_iter(headings(&page).map(|heading| heading.span)), outermost);
    }
}
