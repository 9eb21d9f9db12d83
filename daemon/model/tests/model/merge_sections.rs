use memhold_model::markdown::titles_above;
use memhold_model::merge::three_way;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn each_sides_lines_stay_under_the_heading_that_it_gave_them() {
    // Each `|` ends a line.
    for (base, first, second, merged) in [
        ("## A|a|", "## A|a||## B|b|", "## A|a|x|", "## A|a|x||## B|b|"),
        ("## A|a|", "## A|a|x|", "## A|a||## B|b|", "## A|a|x||## B|b|"),
        ("## A|a|", "## A|A!||## B|b|", "## A|a|x|", "## A|A!|x||## B|b|"),
        ("## A|a|", "## A|a||## B|x|", "## A|a|x|", "## A|a|x||## B|x|"),
        ("a|", "a||## B|b||## C|c|", "a|y||## b|x|", "a|y||## B|b|x||## C|c|"),
        ("a|", "a||## B|b|", "a||## C|c|", "a||## B|b||## C|c|"),
        ("a||## Z|", "a||## B|b||## Z|", "a||more||## Z|", "a||more||## B|b||## Z|"),
        ("a||## Z|", "a||## B|b||## Z|", "a||## C|c||## Z|", "a||## B|b||## C|c||## Z|"),
        ("## A|a|", "## A|a|## B|b|", "## A|a|### S|s|", "## A|a|### S|s|## B|b|"),
        ("a|", "a|## B|## D|", "a|## B|### S|## E|", "a|## B|### S|## D|## E|"),
        // One side changed headings, and the other's lines are not under those.
        ("## A|a|## B|b|", "## B|b|", "## A|a|## B|b|x|", "## B|b|x|"),
        ("a|b|", "# T|a|b|", "a|b|x|", "# T|a|b|x|"),
        ("## A|a|b|", "## A|a|## B|b|", "## A|a|B!|", "## A|a|## B|B!|"),
        ("## A|a|b|", "## A|a|## B|b|", "## A|a|## B|b|x|", "## A|a|## B|b|x|"),
        // The heading was renamed, or is only a comment in code.
        ("## A|", "## B|", "## A|x|", "## B|x|"),
        ("a|", "a|```|# no|```|", "a|x|", "a|```|# no|```|x|"),
    ] {
        for ending in ["\n", "\r\n"] {
            let [base, first, second, merged] =
                [base, first, second, merged].map(|text| text.replace('|', ending));
            assert_eq!(three_way(&base, &first, &second), Some(merged), "{first:?} {second:?}");
        }
    }
}

#[test]
fn a_line_that_would_change_its_place_is_a_conflict() {
    for (base, one, other) in [
        ("## A|a||## B|b|", "## A|a|", "## A|a||## B|b|x|"),
        ("## A|a|## B|b|## C|c|", "## B|b|## C|c|## A|a|", "## A|a|x|## B|b|## C|c|"),
        ("## A|a|b|", "## A|a|## B|b|", "## A|a|b|x|"),
        ("## A|a|## B|b|", "## A|a|", "## A|a|## B|b|### S|"),
        ("A|-|a|", "A|-|a|y||B|-|b|", "A|-|a|x||C|-|c|"),
        ("## A|1|## B|2|", "## A|3|## B|1|", "## A|4|## B|2|"),
        ("a|", "---|k: 1|---|a|", "---|j: 2|---|a|"),
    ] {
        let [base, one, other] = [base, one, other].map(|text| text.replace('|', "\n"));
        let merged = [three_way(&base, &one, &other), three_way(&base, &other, &one)];
        assert_eq!(merged, [None, None], "{one:?} {other:?}");
    }
}

/// Each section is a heading and some lines. No line is in two places.
fn page(sections: &[(usize, Vec<String>)], gap: &str) -> String {
    let section = |(name, lines): &(_, Vec<_>)| format!("## {name}\n{}", lines.concat());
    sections.iter().map(section).collect::<Vec<_>>().join(gap)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(17),
        failure_persistence: None,
        cases: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_merge_puts_a_new_line_under_another_heading(
        order in Just(Vec::from_iter(0..6_usize)).prop_shuffle(),
        (kept, added_to, at) in (0..=6_usize, 0..4_usize, 0..=2_usize),
        (is_sorted, is_first, gap) in (any::<bool>(), any::<bool>(), "\n?"),
    ) {
        let section = |name: usize| (name, vec![format!("- {name}a\n"), format!("- {name}b\n")]);
        let base: Vec<_> = (0..4).map(section).collect();
        let mut reordered: Vec<_> = order[..kept].iter().copied().map(section).collect();
        if is_sorted {
            reordered.sort();
        }
        let mut added = base.clone();
        added[added_to].1.insert(at, "- new\n".into());
        let [base, mut first, mut second] = [base, reordered, added].map(|it| page(&it, &gap));
        if is_first {
            (first, second) = (second, first);
        }
        if let Some(merged) = three_way(&base, &first, &second) {
            let above = titles_above(&merged, merged.find("- new").unwrap());
            prop_assert_eq!(above, [added_to.to_string()], "{}", merged);
        }
    }
}
