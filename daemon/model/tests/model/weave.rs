use memhold_model::weave::{Version, Weave};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn line_endings_that_an_undone_version_converted_end_up_all_alike() {
    let mut weave = Weave::new("a\nb\n");
    weave.add("a\r\nb\r\nwrong\r\n", Version::Undone);
    weave.add("a\r\nb\r\nwrong\r\nright\r\n", Version::Kept);
    assert_eq!(weave.finish().text, "a\r\nb\r\nright\r\n");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
    })]

    /// The edits crowd into a few lines, so that the weave forgets what they replaced.
    #[test]
    fn undone_lines_go_however_often_their_neighbours_are_rewritten(
        steps in prop::collection::vec((0..12_u8, any::<prop::sample::Index>()), 0..300),
    ) {
        let mut lines = vec!["first\n".to_owned(), "second\n".to_owned()];
        let mut weave = Weave::new(&lines.concat());
        for (number, (kind, place)) in steps.into_iter().enumerate() {
            let at = place.index(lines.len());
            if kind == 0 {
                lines.insert(at, format!("wrong {number}\n"));
            } else if !lines[at].starts_with("wrong") {
                lines[at] = format!("right {number}\n");
            }
            weave.add(&lines.concat(), if kind == 0 { Version::Undone } else { Version::Kept });
        }
        lines.retain(|line| !line.starts_with("wrong"));
        let unwoven = weave.finish();
        prop_assert_eq!((unwoven.text, unwoven.conflicts.len()), (lines.concat(), 0));
    }
}
