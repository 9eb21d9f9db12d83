//! The daemon's config file, its variables and its log.

use serde_json::Value;

use crate::rig::{AutoStartHome, Daemon, Home, Output};

#[tokio::test]
async fn a_flag_goes_over_a_variable_and_that_over_the_file_however_it_was_saved() {
    let home = AutoStartHome::new();
    let file = "\u{feff}# Ours\r\n\r\nData = \"../data\"\r\nlisten = '127.0.0.1:0'\r\nQUOTA = \"1MiB\"\r\nlog-format = \"JSON\"\r\n";
    home.put("etc/memhold.toml", file);
    for (variable, flags, quota) in
        [(None, "", 1 << 20), (Some("2000"), "", 2000), (Some("2000"), " --quota 3000", 3000)]
    {
        let line = format!("serve --detach --config etc/memhold.toml{flags}");
        let mut command = home.command(&line.split(' ').collect::<Vec<_>>());
        command.env_remove("MEMHOLD_DATA").envs(variable.map(|quota| ("MEMHOLD_QUOTA", quota)));
        Output::of(command, "").await.ok();
        assert_eq!(home.ask("status").await.json()["quota_bytes"], quota);
        home.ask("stop").await.ok();
    }
    let log = home.read("data/local/daemon.log").unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let serving =
        lines.iter().filter(|line| line["message"] == "serving" && line["level"] == "INFO");
    assert_eq!(
        serving.filter(|line| line["timestamp"].is_string() && line["url"].is_string()).count(),
        3
    );
}

#[tokio::test]
async fn an_empty_setting_is_one_that_is_not_given() {
    let home = AutoStartHome::new();
    let keys = "listen tls_cert tls_key allow_plaintext allow_host quota retention postgres log advertise \
        peer_ca_file failover_after log_level log_format";
    let keys = || keys.split(' ');
    let variables = keys().map(|key| if key == "log" { "postgres_log" } else { key });
    let variables: Vec<_> = variables
        .chain(["config", "retry_for", "addr", "ca_file", "session"])
        .map(|key| format!("MEMHOLD_{}", key.to_uppercase()))
        .collect();
    for blank in ["", " \t"] {
        let file: String =
            keys().skip(1).chain(["data"]).map(|key| format!("{key} = '{blank}'\n")).collect();
        home.put("memhold.toml", file + "listen = ' 127.0.0.1:0 '");
        let flags: Vec<_> =
            keys().map(|key| format!("--{}={blank}", key.replace('_', "-"))).collect();
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let start = ["serve", "--detach", "--config", "memhold.toml"];
        for arguments in [
            &start[..],
            &[&start[..], &flags].concat(),
            &["serve", "--detach", "--listen", "127.0.0.1:0"],
        ] {
            for arguments in [arguments, &["status"], &["stop"]] {
                let mut command = home.command(arguments);
                command.envs(variables.iter().map(|name| (name, blank)));
                Output::of(command, "").await.ok();
            }
        }
    }
    let log = home.read("data/local/daemon.log").unwrap();
    assert_eq!(log.lines().filter(|line| line.contains("INFO serving")).count(), 6, "{log}");

    home.put("memhold.toml", "quota = 2000\nlog_level = ' Warning'\nlisten = '127.0.0.1:0'");
    let mut command = home.command(&["serve", "--detach", "--config", "memhold.toml"]);
    command.env("MEMHOLD_QUOTA", "");
    Output::of(command, "").await.ok();
    assert_eq!(home.ask("status").await.json()["quota_bytes"], 2000);
    home.ask("stop").await.ok();
    assert!(!home.read("data/local/daemon.log").unwrap()[log.len()..].contains("INFO"));
}

#[tokio::test]
async fn a_bad_setting_is_named_and_nothing_starts() {
    let home = Home::new();
    for (file, cause) in [
        ("qouta = 5", "no setting \\\"qouta\\\""),
        ("[tls]\ncert = 'a'", "no setting \\\"tls\\\""),
        ("quota = 1\nQuota = 2", "quota twice"),
        ("\nlisten = 127.0.0.1:0", "line 2"),
        ("listen = ['a']", "listen has the wrong kind"),
        ("log_level = 'loud'", "the levels are off, error"),
        ("retention = 90", "with its unit"),
        ("retention = '0s'", "at least 1s"),
        ("listen = '127.0.0.1'", "HOST:PORT, such as"),
        ("tls_cert = 'a.pem'", "its key"),
        ("listen = '0.0.0.0:0'", "beyond loopback"),
        ("listen = '[::]:0'\nallow_plaintext = false", "beyond loopback"),
    ] {
        home.put("memhold.toml", file);
        let message = home.ask("serve --config memhold.toml").await.error(2, "INVALID")["message"]
            .to_string();
        assert!(message.contains(cause), "{file}: {message}");
    }
    home.ask("serve --config missing.toml").await.error(2, "INVALID");
    assert!(!home.data().exists());
}

#[tokio::test]
async fn a_start_that_fails_says_so_in_the_logs_own_format() {
    let daemon = Daemon::start().await;
    let second = daemon.run(&["serve", "--log-format", "json", "--listen", "127.0.0.1:0"]).await;
    let line = second.error(1, "BUSY");
    assert_eq!(line["level"], "ERROR");
}
