use memhold_model::merge::three_way;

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
