use memhold_model::markdown::append;
use memhold_model::merge::three_way;
use memhold_model::weave::{Version, Weave};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Each letter is a line.
fn page(letters: &str) -> String {
    letters.chars().flat_map(|letter| [letter, '\n']).collect()
}

#[test]
fn two_sides_merge_unless_they_change_one_line_differently() {
    for (base, first, second, merged) in [
        ("abc", "Abc", "abC", Some("AbC")),
        ("abc", "Abc", "aBc", Some("ABc")),
        ("ab", "abx", "aby", Some("abxy")),
        ("ab", "abx", "abxy", Some("abxy")),
        ("ab", "abyx", "abx", Some("abyx")),
        ("ab", "aB", "abx", Some("aBx")),
        ("abc", "aXc", "aXcd", Some("aXcd")),
        ("abc", "ac", "xabc", Some("xac")),
        ("", "x", "y", Some("xy")),
        ("abc", "aXc", "aYc", None),
        ("abc", "ac", "aYc", None),
        ("abcd", "ad", "abxcd", None),
    ] {
        let found = three_way(&page(base), &page(first), &page(second));
        assert_eq!(found, merged.map(page), "{base} {first} {second}");
    }
}

#[test]
fn line_endings_are_no_conflict() {
    assert_eq!(three_way("a\r\nb", "a\r\nb\r\nx", "A\r\nb").unwrap(), "A\r\nb\r\nx");
    assert_eq!(three_way("a\nb", "a\nb\nx", "A\r\nb").unwrap(), "A\r\nb\r\nx");
    assert_eq!(three_way("a", "a\nx", "a\ny\n").unwrap(), "a\nx\ny\n");
}

fn kind(is_undone: bool) -> Version {
    if is_undone { Version::Undone } else { Version::Kept }
}

/// Versions separated by spaces, with `!` before those to undo and `<` before undos.
fn unweave(versions: &str) -> (String, String) {
    let mut versions = versions.split(' ');
    let mut weave = Weave::new(&page(versions.next().unwrap()));
    for version in versions {
        let kind = if version.starts_with('<') {
            Version::Reversal
        } else {
            kind(version.starts_with('!'))
        };
        weave.add(&page(version.trim_start_matches(['!', '<'])), kind);
    }
    let unwoven = weave.finish();
    (unwoven.text.replace('\n', ""), unwoven.conflicts.concat())
}

#[test]
fn undone_lines_go_and_the_others_stay() {
    for (versions, text, conflicts) in [
        ("a !ap apb !apbq apbqc", "abc", ""),
        ("abc !ac acd", "abcd", ""),
        ("abc !aPc XaPcY", "XabcY", ""),
        ("a !aa aaa", "aa", ""),
        // Another has made something of an undone line.
        ("a !apq aPq", "aP", "P"),
        ("abc !aPc aQc", "aQc", "Q"),
        ("a !ap a", "a", ""),
        // Already undone, and then that undo undone.
        ("abc !aPc abc", "abc", ""),
        ("abc !ac abc", "abc", ""),
        ("a !ap apb <ab", "ab", ""),
        ("a !ap app appp <app", "app", ""),
        ("abc !aPc <abc <aPc aPcd", "abcd", ""),
        // Another has written the same line again, or has put one back and then changed it.
        ("a !ap a ap", "ap", ""),
        ("abc !ac abc aBc", "aBc", ""),
        // It was only moved.
        ("abc !abcp pabc", "abc", ""),
    ] {
        assert_eq!(unweave(versions), (text.into(), conflicts.into()), "{versions}");
    }
}

#[test]
fn a_heading_that_another_needs_stays_through_converted_line_endings() {
    let mut weave = Weave::new("top");
    weave.add("top\n\n## Facts\nwrong", Version::Undone);
    weave.add("top\n\n## Facts\nwrong\nright", Version::KeptUnderHeading);
    weave.add("top\r\n\r\n## Facts\r\nwrong\r\nright", Version::Kept);
    let unwoven = weave.finish();
    assert_eq!((&*unwoven.text, unwoven.conflicts.len()), ("top\r\n\r\n## Facts\r\nright", 0));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn undoing_appends_leaves_exactly_the_others(appends in prop::collection::vec((any::<bool>(), "[ab]{1,2}"), 0..12), is_repeated: bool) {
        let (mut page, mut expected) = ("start".to_owned(), "start".to_owned());
        let mut weave = Weave::new(&page);
        for (is_undone, line) in appends {
            page = append(&page, &line, None);
            weave.add(&page, kind(is_undone));
            if !is_undone {
                expected = append(&expected, &line, None);
            }
        }
        if is_repeated {
            weave.add(&expected, Version::Reversal);
        }
        let unwoven = weave.finish();
        prop_assert_eq!((unwoven.text, unwoven.conflicts.len()), (expected, 0));
    }

    #[test]
    fn undoing_everything_or_nothing_is_exact(versions in prop::collection::vec("[abc\n]{0,12}", 1..6), is_undone: bool) {
        let mut weave = Weave::new(&versions[0]);
        versions[1..].iter().for_each(|version| weave.add(version, kind(is_undone)));
        prop_assert_eq!(&weave.finish().text, &versions[if is_undone { 0 } else { versions.len() - 1 }]);
    }

    #[test]
    fn a_merge_keeps_every_line_that_a_side_added(base in "[abc]{0,6}", first in "[abcx]{0,6}", second in "[abcy]{0,6}") {
        if let Some(merged) = three_way(&page(&base), &page(&first), &page(&second)) {
            prop_assert_eq!(merged.matches('x').count(), first.matches('x').count());
            prop_assert_eq!(merged.matches('y').count(), second.matches('y').count());
        }
    }
}
