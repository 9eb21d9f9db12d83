use memhold_model::facts::Missing;
use memhold_model::turn::{holds, squeeze};

fn lost(old: &str, new: &str, quote: &str) -> String {
    let mut missing = Missing::default();
    missing.allow_correction(quote);
    missing.add(old, new);
    missing.strike(new, old);
    let facts = missing.into_facts().0.into_iter().map(|fact| {
        let now = fact.replaced_by.map(|by| format!(" now {by}"));
        format!("{} {}{}", fact.kind, fact.text, now.unwrap_or_default())
    });
    facts.collect::<Vec<_>>().join("; ")
}

#[test]
fn what_appears_nowhere_else_is_listed() {
    for (old, new, expected) in [
        ("It listens on port 5432.", "It listens on a port.", "number 5432"),
        ("port 8080", "port 18080", "number 8080"),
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
        ("Deploys use Jenkins.", "Deploys are automatic.", "name Jenkins"),
        ("Logs are kept for 30 days.", "Logs are kept for 30 months.", "number 30"),
        ("- Logs stay 30 days.\n- Carts hold 30 items.", "- Carts hold 30 items.", "number 30"),
        (
            "- Reads time out at 5\n- Writes time out at 9",
            "- Reads time out at 9\n- Writes time out at 5",
            "number 5; number 9",
        ),
        (
            "- Tests never touch the network.\n- x",
            "- x",
            "statement Tests never touch the network.",
        ),
        ("Keep it at -20 degrees.", "Keep it at 20 degrees.", "number -20"),
        ("Needs python >= 3.10", "Needs python <= 3.10", "statement Needs python >= 3.10"),
        (
            "| dev | 5432 | no |\n| test | 5432 | no |",
            "| test | 5432 | no |",
            "statement dev | 5432 | no",
        ),
        ("数据库由张伟负责。", "数据库由李娜负责。", "statement 数据库由张伟负责。"),
        (
            "Billing reports to Sales.",
            "Sales reports to Billing.",
            "statement Billing reports to Sales.",
        ),
        ("We use Jenkins.", "~~We use Jenkins.~~", "name Jenkins"),
        ("Orders are not sorted.", "Orders are sorted.", "statement Orders are not sorted."),
        (
            "Ship orders on approval, unless the warehouse is closed.",
            "Ship orders on approval.",
            "statement unless the warehouse is closed.",
        ),
    ] {
        assert_eq!(lost(old, new, ""), expected, "{old}");
    }
}

#[test]
fn another_way_to_write_the_same_loses_nothing() {
    for (one, other) in [
        ("1. one\n2. two", "- two\n- one"),
        ("It costs 1,250.00 euros", "It costs €1250"),
        ("Deploys are slow\nLogs are large", "Logs are large\nDeploys are slow"),
        ("端口是５４３２", "端口是5432"),
        ("Due on 3 March 2026", "Due on 2026-03-03"),
        ("Due on March 3rd, 2026", "Due on 2026年3月3日"),
        ("Retry four times, after 120 seconds", "Retry 4 times, after 2 min"),
        ("It starts at 2pm with 10k rows", "It starts at 14:00 with 10,000 rows"),
        ("[x](a/Deploy%20Guide.md#top)", "[[deploy-guide]]"),
        (
            "\u{feff}The nightly export\r\nruns on PostgreSQL.\r\n",
            "- The nightly export runs on **Postgres**.",
        ),
    ] {
        assert_eq!([lost(one, other, ""), lost(other, one, "")], ["", ""], "{one}");
    }
    assert_eq!(lost("port 8080", "see localhost:8080", ""), "");
}

#[test]
fn a_quoted_value_corrects_one_and_hides_no_other_loss() {
    let quote = "the database port is 6543 now";
    assert_eq!(lost("The port is 5432", "The port is 6543", quote), "number 5432 now 6543");
    assert_eq!(lost("The port is 5432", "The port is 7000", quote), "number 5432");
    assert_eq!(
        lost("The database port is 5432, with 20 slots", "The database port is 6543", quote),
        "number 20; number 5432"
    );
}

#[test]
fn facts_past_the_room_for_them_count_as_missing() {
    let page = (0..100_000).map(|n| format!("1.{n}\n\n")).collect::<String>();
    let mut missing = Missing::default();
    missing.add(&page, "");
    missing.strike("1.7 and 1.99999", "");
    let (facts, unchecked) = missing.into_facts();
    assert!(unchecked > 0 && facts.len() + unchecked == 99_999, "{unchecked}");
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_text_is_read_and_a_copy_of_it_loses_nothing(
        text in r"(\PC|[-#|`\[\]():.,/ \n*0-9]|March|not|年|月|v1|\]\(|\[\[|pm| k |---\n){0,60}"
    ) {
        lost(&text, "", &text);
        proptest::prop_assert_eq!(lost(&text, &format!("{text}\n\n"), ""), "");
    }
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
