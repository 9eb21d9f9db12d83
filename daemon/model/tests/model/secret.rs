use memhold_model::secret::{find, find_new, find_touching, mask};
use memhold_model::{AgentName, Path, Session};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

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

fn mixed(len: usize) -> String {
    "q7Rk2ZmW9xTb4LcV8nHs3Jd".chars().cycle().take(len).collect()
}

fn armour(word: &str) -> String {
    format!("-----{word} RSA PRIVATE KEY-----")
}

fn body() -> [String; 3] {
    [format!("MII{}", mixed(61)), format!("{}/+{}", mixed(30), mixed(32)), mixed(10) + "=="]
}

#[test]
fn each_kind_is_refused_and_only_the_key_is_masked() {
    let (long, short) = (mixed(64), mixed(24));
    for (before, secret, after, kind) in [
        ("postgres://app:", mixed(16), "@db.example.com/app", "password"),
        ("postgres://app:", "Xk9/mQ2v+Lp7a".into(), "@db.example.com/app", "password"),
        ("", format!(r"ghp\_{}", mixed(36)), "", "GitHub"),
        ("redis://:", "hunter2".into(), "@10.0.0.7:6379", "password"),
        ("https://ann@example.com:", "p@ss%2F9#z!".into(), "@git.example.com", "password"),
        ("mongodb+srv://app:", "correcthorse".into(), "@cluster.example.net", "password"),
        ("mysql://root:", mixed(16), "@localhost/app", "password"),
        ("jdbc:postgresql://db/app?user=a&password=", mixed(12), "&ssl=true", "password"),
        ("Bearer ", format!("eyJ{short}.eyJ{}.{}", mixed(900), mixed(43)), "", "Web Token"),
        ("https://", format!("hooks.slack.com/services/T0000/B0000/{short}"), "", "Slack"),
        ("https://", format!("discord.com/api/webhooks/{}/{long}", "12".repeat(9)), "", "Discord"),
        (
            "https://api.telegram.org/bot",
            format!("1234567890:AA{}", mixed(33)),
            "/getMe",
            "Telegram",
        ),
        ("aws_secret_access_key = ", mixed(40), "", "AWS"),
        ("AccountName=a;AccountKey=", mixed(86) + "==", ";x=y", "Azure"),
        ("", format!("nvapi-{long}"), "", "NVIDIA"),
        ("", format!("pplx-{}", mixed(48)), "", "Perplexity"),
        ("", key("dop_v1_", 64), "", "DigitalOcean"),
        ("", format!("dckr_pat_{}", mixed(27)), "", "Docker"),
        ("", format!("hvs.{}", mixed(95)), "", "Vault"),
        ("", format!("whsec_{}", mixed(32)), "", "signing secret"),
        // A word of documentation beside a key does not make it a placeholder.
        ("", format!("sk-ant-your-key-here-{long}"), "", "Anthropic"),
        ("", format!("ghp_xxxxxxxx{}", mixed(28)), "", "GitHub"),
    ] {
        let text = format!("Use ({before}{secret}{after}). Then é.");
        let found = find(&text).unwrap_or_else(|| panic!("{text}"));
        assert!(found.kind.contains(kind), "{found:?}: {text}");
        let masked = format!("Use ({before}({}){after}). Then é.", found.kind);
        assert_eq!((mask(&text), find(&masked)), (masked, None));
    }
}

#[test]
fn placeholders_and_defaults_pass() {
    let filler = "x".repeat(40);
    let keys = [
        ["AKIA", "IOSFODNN7EXAMPLE"].concat(),
        format!("ghp_{filler} sk-{filler} sk-ant-api03-{filler}-{filler} hf_{filler}"),
        format!("AKIA{} memhold_{} nvapi-{filler}", "X".repeat(16), "0".repeat(64)),
        format!("https://hooks.slack.com/services/T00000000/B00000000/{}", "X".repeat(24)),
        format!("1234567890:AA{}", "x".repeat(33)),
        ["sk-proj-", "REPLACE_WITH_YOUR_OWN_OPENAI_KEY"].concat(),
        ["xoxb-", "put-the-token-of-the-bot-in-this-place"].concat(),
        ["ghp_", "YourPersonalAccessTokenGoesHere123"].concat(),
        format!("eyJ{0}.eyJ{0}.your-signature-goes-in-here", mixed(20)),
    ];
    let passwords = "postgres ${PASSWORD} $DB_PASSWORD $password {password} {{password}} <password> \
        %s %(password)s %PASSWORD% [YOUR-PASSWORD] $(pass) ******** xxxxxxxx PASSWORD DB_PASS \
        mysecretpassword your_password_here changeme password123 ${PASSWORD:-postgres} app";
    let urls = passwords.split(' ').flat_map(|password| {
        [
            format!("postgres://app:{password}@db/app"),
            format!("https://a.example?password={password}."),
        ]
    });
    let others = [
        "postgres://postgres:postgres@localhost amqp://larkspur:larkspur@queue",
        "postgres://app:devonly@localhost/app postgres://${USER:-someone}:${PASSWORD}@db",
        "ssh://git@example.com:2222/a http://example.com:8080?to=ann@example.com",
        "https://example.com:443/@ann http://[::1]:8080 docker://image:latest",
        "oci://image:latest/base@sha256 file://C:/Users/a1B2c3D4@home",
        "https://gitlab-ci-token:glpat-xxxxxxxxxxxxxxxxxxxx@example.com",
        "12:30:AAPL rose; glc_is_the_prefix_of_a_long_function_name; hooks.slack.com/services/",
    ];
    for text in keys.into_iter().chain(urls).chain(others.map(String::from)) {
        assert_eq!(mask(&text), text);
    }
}

#[test]
fn prose_that_names_a_private_keys_first_line_passes() {
    let hash = "0123456789abcdef".repeat(4);
    for after in [
        ". It is read by services/deploy/scripts/connect.sh.".into(),
        "\nservices/deploy/scripts/of/the/larkspur/project/connect".into(),
        format!(".\n- Fixed in {}", &hash[..40]),
        format!("\n{hash}"),
        format!(", and the public one is ssh-ed25519 AAAA{}", mixed(64)),
        format!("\\n\" + privateKeyBase64Encoded + \"\\n{}", "and so on"),
        format!("\n...\n{}", armour("END")),
        format!("\nMII{}...\n{}", mixed(29), armour("END")),
        format!("\n{}\n{}", "X".repeat(64), armour("END")),
        format!("\nYourPrivateKeyGoesRightHere\n{}", armour("END")),
        format!(" and {}\n-----BEGIN CERTIFICATE-----\n{}", armour("END"), body()[0]),
    ] {
        let text = armour("BEGIN") + &after;
        assert_eq!(mask(&text), text);
    }
}

#[test]
fn a_private_key_is_masked_to_its_end_however_it_is_written_or_cut() {
    let [first, second, last] = body();
    let (begin, end) = (armour("BEGIN"), armour("END"));
    let escaped = second.replace('/', "\\/").replace('+', "\\u002b");
    let header = format!("Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,{}\n", key("", 32));
    let layouts: [&[&str]; 6] = [
        &[&begin, &first, &second, &last, &end],
        &[&begin, &first, &escaped, &last, &end],
        &[&begin, &header, &second, &second, &end],
        &[&begin, &first, &second],
        &[&begin, &first, &second, &second[..9]],
        &[&begin, &first[..30]],
    ];
    let gaps =
        ["\n", "\r\n", "\\n", "\\\\r\\\\n", " ", "\n    ", "\n> ", "\\n\" +\n  \"", "\n   12→"];
    let behind_a_prefix = (layouts[0], "\nINFO deploy: ");
    let cases = layouts.iter().flat_map(|lines| gaps.map(|gap| (*lines, gap)));
    for (lines, gap) in cases.chain([behind_a_prefix]) {
        for after in
            ["", "\", \"port\": 5432}", "\nDeploys are in services/deploy/scripts/connect."]
        {
            let text = format!("key: {}{after}", lines.join(gap));
            assert_eq!(mask(&text), format!("key: (a private key){after}"), "{text}");
        }
    }
}

#[test]
fn only_a_key_that_the_old_text_lacks_is_new() {
    let url = |password: &str| format!("postgres://app:{password}@db/app");
    let pem = [armour("BEGIN"), body().join("\n"), armour("END")].join("\n");
    let old = format!("one\n{}\n{pem}\ntwo", url(&mixed(16)));
    let moved = format!("{}\nthree\n{}", pem.replace('\n', "\r\n  "), url(&mixed(16)));
    assert_eq!([find_new(&old, &old), find_new(&old, &moved), find_new(&old, "")], [None; 3]);
    let line = |old: &str, new: &str| find_new(old, new).map(|found| found.line);
    assert_eq!(line(&old, &format!("{old}\n{}", url(&mixed(17)))), Some(9));
    assert_eq!(line(&old, &old.replace("/+", "+/")), Some(3));
    assert_eq!(line("", &old), Some(2));
}

#[test]
fn a_name_that_could_be_stored_can_still_be_parsed() {
    let name = format!("nvapi-{}", mixed(64));
    assert!(find(&name).is_some());
    assert!(Path::parse(&name).is_ok() && AgentName::parse(&name).is_ok());
    assert!(Session::parse(&name).is_ok() && Path::parse(&key("ghp_", 36)).is_err());
}

/// A scan that went back over these for each marker would not end.
#[test]
fn a_page_of_near_misses_is_scanned() {
    let begin = armour("BEGIN");
    for part in
        ["sk-ant-", "-eyJ", "eyJ.eyJ", "://a:", "11111111:AA", "glc_", "?password=$", &begin]
    {
        let text = part.repeat((1 << 20) / part.len());
        assert_eq!(find(&text), None, "{part}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn a_random_key_is_not_taken_for_a_placeholder(draws in vec(0..64_usize, 34)) {
        let alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
        for (prefix, len, letters) in [("glpat-", 20, 64), ("hf_", 34, 52), ("AKIA", 16, 26)] {
            let tail = draws[..len].iter().map(|draw| char::from(alphabet[draw % letters]));
            let key: String = prefix.chars().chain(tail).collect();
            prop_assert!(find(&key).is_some(), "{key}");
        }
    }

    #[test]
    fn masking_and_finding_agree_on_any_text(
        text in "(://|a:|@|é|\\\\|\n|eyJ|\\.eyJ|\\.|12345678|:AA|ghp_|MII|[a-zA-Z0-9]{20}|-----BEGIN PRIVATE KEY-----){0,30}"
    ) {
        prop_assert_eq!(find(&text).is_some(), mask(&text) != text);
    }
}
