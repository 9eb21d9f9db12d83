use memhold_model::near_match::describe;

#[test]
fn text_that_differs_only_in_how_it_was_typed_is_quoted_as_the_page_has_it() {
    for (page, old, line, shown) in [
        ("a\n- It’s “so”.\n", "It's \"so\"", 2, "It’s “so”"),
        ("It's so", "It’s so", 1, "It's so"),
        ("May – June…", "May - June...", 1, "May – June…"),
        ("x\nten\u{a0}days", "ten days", 2, "ten\\u{a0}days"),
        ("one  \r\n\ttwo\r\n", "one\n  two", 1, "one  \\r\\n\\ttwo"),
        ("Die STRASSE", "straße", 1, "STRASSE"),
        ("zero\u{200b}width", "zerowidth", 1, "zero\\u{200b}width"),
    ] {
        let expected =
            format!("line {line} differs only in quotes, dashes, white space or case: `{shown}`");
        assert_eq!(describe(page, old), Some(expected));
    }
}

#[test]
fn otherwise_the_closest_line_is_quoted_if_any_is_close() {
    let page = "# Database\n- The port is 5432\n- 备份每天晚上运行\n- Backups run nightly\n";
    for (old, expected) in [
        ("The port is 6543", Some("line 2 is the closest: `- The port is 5432`")),
        (
            "# Database\n- Backups run weekly",
            Some("line 4 is the closest: `- Backups run nightly`"),
        ),
        ("备份每天晚上执行", Some("line 3 is the closest: `- 备份每天晚上运行`")),
        ("Nothing of the kind", None),
        ("é", None),
        (" \n", None),
    ] {
        assert_eq!(describe(page, old).as_deref(), expected, "{old}");
    }
}

#[test]
fn of_a_long_line_only_the_stretch_that_matters_is_quoted() {
    let page = format!("{0}the renewal is due in March{0}", "é ".repeat(5000));
    let shown = describe(&page, "the renewal is due in April").unwrap_or_default();
    assert!(shown.contains("due in March") && shown.len() < 500, "{shown}");
}
