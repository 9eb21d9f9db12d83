use memhold_model::facts::Missing;
use memhold_model::turn::{holds, squeeze};

#[test]
fn particulars_that_appear_nowhere_else_are_listed() {
    for (old, new, lost) in [
        ("It listens on port 5432.", "It listens on a port.", "number 5432"),
        ("port 8080", "port 18080", "number 8080"),
        ("port 8080", "see localhost:8080", ""),
        ("端口是5432号", "端口", "number 5432"),
        ("costs 1,250.50, e.g. today", "costs 1,250", "number 1,250.50"),
        ("due 2026-03-01", "due 2026-03-02", "date 2026-03-01"),
        ("due March 3", "due April 3", "date March 3"),
        (
            "set MAX_CONN, call getUser or `make`",
            "set it",
            "identifier MAX_CONN; identifier getUser; identifier make",
        ),
        (
            "see [[Other page|this]] and https://a.example/x.",
            "see",
            "link Other page; link https://a.example/x",
        ),
        ("1. one\n2. two", "- two\n- one", ""),
    ] {
        let mut missing = Missing::default();
        missing.add(old, new);
        let found: Vec<_> =
            missing.into_facts().iter().map(|(kind, text)| format!("{kind} {text}")).collect();
        assert_eq!(found.join("; "), lost, "{old}");
    }
}

#[test]
fn facts_past_the_room_for_them_count_as_missing() {
    let page = |number: usize| (0..100_000).map(|n| format!("{number}.{n} ")).collect::<String>();
    let mut missing = Missing::default();
    for number in 0..5 {
        missing.add(&page(number), &format!("{number}.7"));
    }
    assert_eq!(missing.count(), 5 * 99_999);
    missing.strike(&page(0));
    missing.strike(&page(4));
    assert_eq!(missing.count(), 4 * 99_999);
    assert_eq!(missing.into_facts().len(), 2 * 99_999);
}

#[test]
fn white_space_does_not_count_unless_it_parts_words() {
    assert_eq!(squeeze(" a ,\r\n\tb\u{a0} c 部\n署 "), "a,b c部署");
    assert_ne!(squeeze("1 5"), squeeze("15"));
}

#[test]
fn a_quote_cannot_cut_a_number() {
    let text = squeeze("The limit is 15,000 since 2026. 3 agree.");
    for (quote, is_held) in [
        ("is 15,000", true),
        ("he limit", true),
        ("since 2026", true),
        ("is 15", false),
        ("is 15,00", false),
        ("000 since", false),
        ("026", false),
    ] {
        assert_eq!(holds(&text, &squeeze(quote)), is_held, "{quote}");
    }
}
