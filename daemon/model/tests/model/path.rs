use memhold_model::{AgentName, Path, Reason, Token, limits};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn path(text: &str) -> Path {
    Path::parse(text).unwrap_or_else(|refusal| panic!("{text}: {refusal}"))
}

#[test]
fn spellings_of_one_path_are_equal_and_kept() {
    for other in ["cafe\u{301}/straße.md", "CAFÉ/STRASSE.MD", "/Cafe\u{301}/Strasse.md"] {
        assert_eq!(path("café/straße.md"), path(other));
        assert_eq!(path(other).as_str(), other.trim_start_matches('/'));
    }
    assert_ne!(path("cafe/a.md"), path("café/a.md"));
}

#[test]
fn folders_cover_whole_segments() {
    let folder = Path::parse_folder("a_b").unwrap();
    assert!(folder.covers(&path("A_B/x")));
    for outside in ["a-b/x", "a_bc/x", "a_b"] {
        assert!(!folder.covers(&path(outside)), "{outside}");
    }
    assert!(!path("a_b").covers(&path("a_b/x")));
    assert_eq!(path("A/b/c.md").folder_keys().collect::<Vec<_>>(), ["a/b/", "a/", ""]);
}

#[test]
fn malformed_paths_are_invalid() {
    for text in ["", "//", "//a", "a//b", "./a", "a/..", "a\\b", "a\nb", "a\u{9b}b", "a/\0"] {
        assert_eq!(Path::parse(text).unwrap_err().reason, Reason::Invalid, "{text:?}");
    }
    assert_eq!(Path::parse_page("a/").unwrap_err().reason, Reason::Invalid);
    assert_eq!(AgentName::parse("a/b").unwrap_err().reason, Reason::Invalid);
}

#[test]
fn each_limit_is_exact() {
    let longest = format!("{}x", format!("{}/", "s".repeat(92)).repeat(11));
    let deepest = format!("{}x", "d/".repeat(31));
    let widest = "w".repeat(255);
    assert_eq!(longest.len(), limits::PATH_BYTES);
    for (text, more, limit) in [(longest, "x", 1024), (deepest, "/x", 32), (widest, "x", 255)] {
        path(&text);
        let refusal = Path::parse(&(text + more)).unwrap_err();
        assert_eq!((refusal.reason, refusal.limit), (Reason::TooLarge, Some(limit)));
    }
}

#[test]
fn a_token_file_may_have_a_bom_and_crlf() {
    let token = Token::generate().unwrap();
    assert_eq!(Token::parse(&format!("\u{feff}{}\r\n\r\n", token.expose())).unwrap(), token);
    assert!(!format!("{token:?}").contains(token.expose()));
    assert_eq!(Token::parse(" \n").unwrap_err().reason, Reason::Unauthenticated);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_parsed_path_survives_printing_folding_and_storage(
        text in "([/.aAßİΣς\u{301}\u{345}é]|\\PC){0,12}",
    ) {
        if let Ok(parsed) = Path::parse(&text) {
            prop_assert_eq!(&path(parsed.as_str()), &parsed);
            prop_assert_eq!(memhold_model::fold(parsed.key()), parsed.key());
            prop_assert!(parsed.folder_keys().all(|key| parsed.key().starts_with(key)));
            let stored: Path = minicbor::decode(&minicbor::to_vec(&parsed).unwrap()).unwrap();
            prop_assert_eq!((stored.as_str(), stored.key()), (parsed.as_str(), parsed.key()));
        }
    }
}

/// Another table needs a migration of the stored keys. Normalisation changes only for new characters.
#[test]
fn folding_is_that_of_unicode_16() {
    assert_eq!(caseless::UNICODE_VERSION, (16, 0, 0));
    assert_eq!(memhold_model::fold("Straße/ÉΣ/İ"), "strasse/éσ/i\u{307}");
}
