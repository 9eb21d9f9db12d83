use memhold_model::markdown::{Section, append, headings, with_line_feeds};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn under(page: &str, heading: &str) -> String {
    add(page, heading, "new")
}

fn add(page: &str, heading: &str, text: &str) -> String {
    append(page, text, Some(&Section::parse(heading).unwrap_or_else(|why| panic!("{why}"))))
}

/// Each page is given as it should be afterwards, with `«` and `»` around what the append inserts.
#[track_caller]
fn check(heading: &str, cases: &[(&str, &str)]) {
    for (text, marked) in cases {
        let page: String = marked.split(['«', '»']).step_by(2).collect();
        assert_eq!(add(&page, heading, text), marked.replace(['«', '»'], ""), "{page:?}");
    }
}

fn titles(page: &str) -> Vec<String> {
    headings(&with_line_feeds(page)).map(|heading| heading.title.to_owned()).collect()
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

#[test]
fn a_heading_is_found_whatever_its_decoration() {
    let decorated = "📝 Notes|Notes:|**Notes**|_Notes_|`Notes`|<span style=\"color:gray\">Notes</span>|\
        Notes {#notes}|NOTES|📝 **Notes:** ✅|[Notes](https://example.com)|[[Notes]]|==Notes==|\
        :memo: Notes|Notes ^a1b2c3|2. Notes|3.1 Notes|1️⃣ Notes|Notes：|— Notes —|👩‍💻\u{a0}Notes|\
        ![icon](i.png) Notes|<a id=\"n\"></a>Notes|Notes <!-- keep -->|~~Notes~~|Notes.";
    for title in decorated.split('|') {
        let page = format!("# Day\n\n## {title}\n- one\n«- new\n»\n## Later\n- two\n");
        check("Notes", &[("- new", &page)]);
        check(title, &[("- new", "## Notes\n- one\n«- new\n»\n## Later\n")]);
    }
    check("Don't & won't", &[("new", "## Don’t &amp;  won’t\n«new»")]);
}

#[test]
fn a_heading_that_says_something_else_is_another_section() {
    for (title, asked) in [
        ("C#", "C"),
        ("C++", "C#"),
        ("Notes (old)", "Notes"),
        ("Vec<u8>", "Vec<String>"),
        ("GET /users/{id}", "GET /users/"),
        ("v1.0", "v10"),
        ("2026 plans", "plans"),
        ("1. Step", "2. Step"),
        (".env", "env"),
        ("A → B", "A ← B"),
        ("👍", "👎"),
        ("✅ Tests", "❌ Tests"),
        ("कल", "काल"),
    ] {
        assert_eq!(titles(&under(&format!("## {title}\n"), asked)), [title, asked]);
    }
}

#[test]
fn the_closest_heading_wins_and_then_the_first() {
    check(
        "Notes",
        &[
            ("new", "## 📝 Notes\n## notes\n## Notes\n«new\n»## Notes\n"),
            ("new", "## 1. Notes\n## Notes:\n## NOTES\n«new»"),
            ("new", "## 1. Notes\n## Notes:\n«new\n»## **Notes**\n"),
        ],
    );
    check("❌ Done", &[("new", "## ✅ Done\n## ❌ Done:\n«new»")]);
    check("📝 Plan", &[("new", "## 📌 Plan\n## 📝 **Plan**\n«new»"), ("new", "## 📌 Plan\n«new»")]);
    check("Plan", &[("new", "## ~~Plan~~\n## 1. Plan\n«new»")]);
}

#[test]
fn comments_and_maths_hold_no_heading_and_take_no_text() {
    check(
        "A",
        &[
            ("- new", "## A\n- a\n«- new\n»\n%%\n\n- x\n\n%%\n## B\n"),
            ("new", "## A\n$$\n# x\n$$\n«new\n»## B\n"),
            ("new", "%% old\n## A\n%%\n## A\n«new»"),
            ("new", "%% note %%\n## A\n«new\n»## B\n%% note %%\n"),
            ("new", "%%time\n## A\n«new\n»## B\n%%time\n"),
            ("new", "$$\n## A\n«new»"),
        ],
    );
}

#[test]
fn text_that_opens_with_its_own_heading_does_not_double_it() {
    check(
        "Testing",
        &[
            ("## Testing\n- load", "## Testing\n- unit\n«- load\n»\n## Risks\n"),
            ("\n### **testing:**\r\n\r\n- load", "## Testing\n- unit\n«- load»"),
            ("Testing\n-------\nload", "## Testing\n«load»"),
            ("## Testing", "## Testing\n- unit\n"),
            ("### Testing\n- load", "top\n«\n### Testing\n- load»"),
            ("### Load\n- k6", "## Testing\n«### Load\n- k6»"),
        ],
    );
}

#[test]
fn items_and_rows_join_their_list_or_table() {
    check(
        "A",
        &[
            ("- b", "## A\n- a\n«- b\n»\nA remark.\n\n## B\n"),
            ("- b", "## A\n- a\n  - below\n«- b\n»\n---\n\n[x]: https://example.com\n"),
            ("- b", "## A\n- a\n«- b\n»<!-- end -->\n"),
            ("- b\n", "## A\n- a\n«- b\n»\n\n"),
            ("2. b", "## A\n1. a\n«2. b\n»\n- other\n"),
            ("- b", "## A\n- a\n\n**Still to do:**\n«- b»"),
            ("| 2 |", "## A\n| n |\n|---|\n| 1 |\n«| 2 |\n»\n*As of May.*\n"),
            ("\n| 2 |\n| 3 |\n", "## A\n| n |\n|---|\n«| 2 |\n| 3 |\n»\n"),
            ("| m |\n|---|", "## A\n| n |\n|---|\n«\n| m |\n|---|»"),
        ],
    );
    assert_eq!(append("| n |\n|---|\n\n", "| 1 |", None), "| n |\n|---|\n| 1 |\n\n");
}

#[test]
fn text_neither_melts_into_its_neighbours_nor_swallows_them() {
    check(
        "A",
        &[
            ("new", "## A\n| n |\n|---|\n«\nnew»"),
            ("new", "## A\n> Said by Kim\n«\nnew»"),
            ("new", "## A\nold\n«new\n»\n---\n\n## B\n"),
            ("---\nnew", "## A\nold\n«\n---\nnew»"),
            ("<div>new</div>", "## A\n«<div>new</div>\n\n»## B\n"),
            ("````sh\nls", "## A\n«````sh\nls\n````\n»\n## B\n"),
            ("<!-- new", "## A\n«<!-- new\n-->\n»\n## B\n"),
            ("new", "~~~\nopen\n«~~~\n\n## A\nnew»"),
            ("a\n\n## C\nc", "## A\n«a\n»### Sub\ns\n«\n## C\nc\n»\n## B\n"),
        ],
    );
}

#[test]
fn text_takes_the_pages_line_ends() {
    check(
        "A",
        &[
            ("b\nc\n", "## A\r\na\r\n«b\r\nc\r\n»"),
            ("b\r\nc\r\n", "## A\na\n«b\nc\n»"),
            ("- b\n- c", "---\rname: x\r---\r## A\r- a\r«- b\r- c\r»\r## B\r"),
            ("b\r\nc", "top\rmore«\r\r## A\rb\rc»"),
        ],
    );
    assert_eq!(append("a\r\n", "b\nc", None), "a\r\nb\r\nc");
    assert_eq!(append("", "b\r\nc\n", None), "b\r\nc\n");
    assert_eq!(append("a\r", "b", None), "a\r\nb");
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
        prop_assert!(with_line_feeds(&after).lines().any(|line| line == "new"));
    }

    /// However odd the page and the text, a second append finds the same heading, and no other is lost.
    #[test]
    fn appends_keep_every_heading(
        page in "((## A|## B|### C|a|- b|\\| c \\||\\|-\\||> d|<div>|<!--|```|---|)\n){0,10}",
        texts in prop::collection::vec("((a|- b|\\| c \\||> d|<div>|<!--|```|\\*\\*\\*|)\n){1,3}", 2),
    ) {
        let page = format!("top\n\n{page}");
        let mut expected = titles(&page);
        if !expected.contains(&"A".to_owned()) {
            expected.push("A".into());
        }
        let after = texts.iter().fold(page, |page, text| add(&page, "A", text));
        prop_assert_eq!(titles(&after), expected, "{:?}", after);
    }
}
