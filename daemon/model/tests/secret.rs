use memhold_model::secret::{find, find_touching, mask};

/// Made up, and put together here so that no scanner takes this file for a leak.
fn key(prefix: &str, len: usize) -> String {
    prefix.chars().chain("A7B3C9D1E5F0".chars().cycle().take(len)).collect()
}

#[test]
fn keys_are_named_by_kind_and_line_and_masked() {
    let pem = format!("-----BEGIN OPENSSH PRIVATE KEY-----\r\n{}\r\n", key("", 70));
    for (key, kind) in [
        (key("memhold_", 64), "memhold"),
        (key("sk-ant-api03-", 90), "Anthropic"),
        (key("sk-proj-", 80), "OpenAI"),
        (key("sk-", 48), "API key"),
        (key("AKIA", 16), "AWS"),
        (key("AIza", 35), "Google"),
        (key("ghp_", 36), "GitHub"),
        (key("xoxb-1234-", 30), "Slack"),
        (key(&key("SG.", 22), 0) + &key(".", 43), "SendGrid"),
        (pem.replace("\r\n", "\\n"), "private key"),
        (pem, "private key"),
    ] {
        for before in
            ["", "KEY=", "密钥", "\"a\\n", "Bearer%20", "\x1b[1;32m", "\x1b[K", "\\u201c", "\\x20"]
        {
            let text = format!("one\r\ntwo\n{before}{key} end");
            let found = find(&text).unwrap_or_else(|| panic!("{text}"));
            assert!(found.kind.contains(kind) && found.line == 3, "{found:?}: {text}");
            assert!(!mask(&text).contains("A7B3") && mask(&text).starts_with("one\r\ntwo\n"));
        }
    }
}

#[test]
fn hashes_ids_and_prose_pass() {
    for text in [
        "fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8, see 550e8400-e29b-41d4-a716-446655440000",
        "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "task-9fceb02d0ae598e95dc970b74767f19372d61af8 and sk-learn-is-a-library-for-python-users",
        "set the key to sk-ant-... or ghp_<yours>; memhold_client::Client; hf_hub_download",
        "Such a file starts with -----BEGIN RSA PRIVATE KEY----- and must never be shared.",
        "ASIAPACIFICHOLDINGSLIMITED signed it",
        &format!("-----BEGIN CERTIFICATE-----\n{}\n", key("", 64)),
    ] {
        assert_eq!((find(text), mask(text).as_str()), (None, text));
    }
}

#[test]
fn only_a_key_that_a_change_touches_counts_against_it() {
    let text = format!("{}\nnew line", key("ghp_", 36));
    assert!(find_touching(&text, 40..text.len()).is_none());
    assert!(find_touching(&text, 20..20).is_some());
}
