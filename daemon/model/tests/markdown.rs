use memhold_model::markdown::{Section, append};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn under(page: &str, heading: &str) -> String {
    append(page, "new", Some(&Section::parse(heading).unwrap_or_else(|why| panic!("{why}"))))
}

#[test]
fn an_append_starts_on_a_new_line() {
    assert_eq!(append("", "new", None), "new");
    assert_eq!(append("old", "new", None), "old\nnew");
    assert_eq!(append("old\n", "new\n", None), "old\nnew\n");
    assert_eq!(append("a\r\nb", "new", None), "a\r\nb\r\nnew");
    assert_eq!(append("old", "", None), "old");
}

#[test]
fn an_append_follows_the_last_line_of_its_section() {
    assert_eq!(under("## A\na\n\n## B\nb\n", "a"), "## A\na\nnew\n\n## B\nb\n");
    assert_eq!(under("## A\n### Sub\ns", "A"), "## A\nnew\n### Sub\ns");
    assert_eq!(under("# A\n## A\n", "## A"), "# A\n## A\nnew");
    assert_eq!(under("A\n===\nB\n---\n", "A"), "A\n===\nnew\n\nB\n---\n");
    assert_eq!(under("## C# ##\nc", "C#"), "## C# ##\nc\nnew");
    assert_eq!(under("a\n\n---\n## A\n---\n", "A"), "a\n\n---\n## A\n---\nnew");
}

#[test]
fn a_missing_heading_is_added_once() {
    assert_eq!(under("", "Risks"), "## Risks\nnew");
    assert_eq!(under("old", "### Risks"), "old\n\n### Risks\nnew");
    assert_eq!(under(&under("old", "*Risks*"), "*risks*"), "old\n\n## *Risks*\nnew\nnew");
}

#[test]
fn only_real_headings_count() {
    for page in ["```\n## A\n```\n", "---\n# A\n---\n", "> ## A\n", "    ## A\n"] {
        assert_eq!(under(page, "A"), format!("{page}\n## A\nnew"));
    }
}

#[test]
fn a_bom_and_crlf_change_nothing_else() {
    let page = "\u{feff}## A\r\na\r\n\r\n## B\r\n";
    assert_eq!(under(page, "A"), "\u{feff}## A\r\na\r\nnew\r\n\r\n## B\r\n");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn an_append_only_inserts(page in "(## A|# B|A|é|---|===|```|> |- | |\n|\n|\r\n|\r){0,24}") {
        let after = under(&page, "A");
        let kept = page.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
        prop_assert!(after.as_bytes().ends_with(&page.as_bytes()[kept..]));
        prop_assert!(after.lines().any(|line| line == "new"));
    }
}
