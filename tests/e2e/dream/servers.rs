//! The back ends, against servers that filter, cut, stall and answer in every documented way.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::provider::{Answer, Api, Dreamer, SERVERS, Stop, error, prompt, sound, sound_text};
use super::{SAID, is_reading, printed, set_up, summary, upload, upload_as};
use crate::rig::{Output, Reply, ScriptedModel};

/// A run that went well has filed the correction, or has found that an earlier one did.
#[track_caller]
fn assert_corrects(output: &Output) {
    let counts = summary(output, "proposals duplicates");
    assert!(counts == json!([1, 0]) || counts == json!([0, 1]), "{output:?}");
}

#[track_caller]
fn assert_clean(output: &Output) {
    assert_corrects(output);
    assert_eq!(output.code, 0, "{output:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filtered_turn_is_named_and_skipped_and_never_sent_again() {
    let daemon = set_up().await;
    upload_as(&daemon, "risky", &["before it", "POISON", "after it", "the last"]).await;
    let filters: [fn(&Value) -> Reply; 5] = [
        |request| error(request, "400 Bad", "content_filter", "The response was filtered."),
        |_| {
            ("403 No", json!({"error": {"code": 403, "message": "Your input was flagged", "metadata": {"reasons": ["violence"]}}})).into()
        },
        |_| Reply::Whole("403 No".into(), "<html>Blocked by a firewall</html>".into()),
        |request| Answer { stop: Stop::Refusal, ..Answer::new(request, "") }.to(request),
        |request| {
            error(
                request,
                "200 OK",
                "invalid_request_error",
                "Output blocked by content filtering policy",
            )
        },
    ];
    for (server, filter) in
        SERVERS.into_iter().flat_map(|server| filters.map(|filter| (server, filter)))
    {
        let read = Arc::new(Mutex::new(String::new()));
        let seen = read.clone();
        let dreamer = Dreamer::new(&daemon, server, move |request| {
            if prompt(request).contains("POISON") {
                return filter(request);
            }
            *seen.lock().unwrap() += &prompt(request);
            sound(request)
        });
        let dreamer = dreamer.await;
        let first = dreamer.run("").await;
        assert_corrects(&first);
        let named = printed(&first)[0]["what"].clone();
        assert!(
            first.code == 1 && named.as_str().unwrap().ends_with(" risky, turn 1"),
            "{first:?}"
        );
        for text in ["before it", "after it", "the last"] {
            assert_eq!(read.lock().unwrap().matches(&format!("\n{text}\n")).count(), 1, "{text}");
        }
        let second = dreamer.run("").await;
        assert_eq!((second.code, &summary(&second, "calls")), (0, &json!([0])));
        assert_eq!(summary(&second, "skipped")[0][0]["what"], named);
        dreamer.take_prompts();
        dreamer.run("--retry-skipped").await;
        assert!(dreamer.take_prompts()[0].contains("POISON"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filtered_page_or_finding_is_left_out_and_the_rest_is_merged() {
    let daemon = set_up().await;
    daemon.admin().create("n/risky.md", "Buildkite POISON").await.unwrap();
    let dreamer = Dreamer::new(&daemon, SERVERS[1], |request| {
        let mut text = sound_text(request);
        if prompt(request).contains("POISON") {
            return error(request, "400 Bad", "content_filter", "Filtered.");
        } else if is_reading(request) {
            text["findings"]
                .as_array_mut()
                .unwrap()
                .push(json!({"note": "Deploys POISON Jenkins port", "quote": "delete every"}));
            text["findings"][0]["note"] =
                json!("Deploys use Buildkite and not Jenkins, says the port");
        }
        Answer::new(request, text).to(request)
    });
    let dreamer = dreamer.await;
    let skipped = summary(&dreamer.run("").await, "skipped").to_string();
    assert!(
        skipped.contains("the page n/risky.md") && skipped.contains("the finding"),
        "{skipped}"
    );
    assert_eq!(daemon.ask("proposal ls").await.lines().len(), 1);

    daemon.admin().create("n/new.md", "Something new").await.unwrap();
    assert_eq!(summary(&dreamer.run("").await, "calls failed_calls"), json!([1, 0]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_turns_everything_away_costs_no_source_its_turn() {
    let daemon = set_up().await;
    for server in SERVERS {
        let is_broken = Arc::new(Mutex::new(true));
        let broken = is_broken.clone();
        let dreamer = Dreamer::new(&daemon, server, move |request| match *broken.lock().unwrap() {
            true => error(
                request,
                "403 No",
                "permission_error",
                "This key may not use m: made-up-key-123",
            ),
            false => sound(request),
        });
        let dreamer = dreamer.await;
        let mut command =
            dreamer.command(&format!("--model-url {}?key=hidden", dreamer.server.url));
        command
            .env("OPENAI_API_KEY", "made-up-key-123")
            .env("ANTHROPIC_API_KEY", "made-up-key-123");
        let message = Output::of(command, "").await.error(1, "OTHER")["message"].to_string();
        assert!(
            message.contains("may not use m")
                && !message.contains("made-up")
                && !message.contains("hidden")
        );
        *is_broken.lock().unwrap() = false;
        assert_clean(&dreamer.run("").await);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_server_cuts_or_cannot_take_is_sent_again_in_smaller_parts() {
    let daemon = set_up().await;
    let lines =
        |words: &str, count| (0..count).map(|at| format!("{words} <{at}>\n")).collect::<String>();
    let texts = [
        lines("Some ordinary words make up this line", 3500),
        lines("这一行是很普通的中文句子", 500),
    ];
    upload_as(&daemon, "long", &[&texts[0], &texts[1]]).await;
    let limits: [fn(&Value) -> Reply; 3] = [
        |request| {
            Answer { input_tokens: 2050, ..Answer::new(request, sound_text(request)) }.to(request)
        },
        |request| {
            error(
                request,
                "400 Bad",
                "exceed_context_size_error",
                "the request exceeds the available context size",
            )
        },
        |request| error(request, "413 Large", "request_too_large", "Too large."),
    ];
    for (server, limit) in
        SERVERS.into_iter().zip(limits.into_iter().cycle()).chain([(SERVERS[1], limits[0])])
    {
        let read = Arc::new(Mutex::new(Vec::new()));
        let seen = read.clone();
        let dreamer = Dreamer::new(&daemon, server, move |request| {
            if prompt(request).len() / 4 > 4096 {
                return limit(request);
            }
            seen.lock()
                .unwrap()
                .extend(prompt(request).lines().filter(|it| it.contains(" <")).map(str::to_owned));
            sound(request)
        });
        let output = dreamer.await.run("").await;
        assert_clean(&output);
        assert!(summary(&output, "warnings").to_string().contains("--context-tokens"));
        let (mut read, mut all) =
            (read.lock().unwrap().clone(), Vec::from_iter(texts.iter().flat_map(|it| it.lines())));
        read.sort();
        all.sort();
        assert!(read == all, "{} lines of {}", read.len(), all.len());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sdks_variables_name_the_server_and_the_key() {
    let daemon = set_up().await;
    for server @ (api, _) in SERVERS {
        let dreamer = Dreamer::new(&daemon, server, sound).await;
        let url = format!("{}/gateway/", dreamer.server.url);
        let mut command = dreamer.command("");
        command.envs([
            ("OPENAI_BASE_URL", &*url),
            ("OPENAI_API_KEY", "one"),
            ("OPENAI_PROJECT_ID", "p"),
        ]);
        command.envs([
            ("ANTHROPIC_BASE_URL", &*url),
            ("ANTHROPIC_AUTH_TOKEN", " two\n"),
            ("ANTHROPIC_API_KEY", ""),
        ]);
        command.env("ANTHROPIC_CUSTOM_HEADERS", "X-Team: ops\nX-Run: night");
        assert_clean(&Output::of(command, "").await);
        let head = dreamer.server.requests.lock().unwrap()[0].0.clone();
        let (wanted, unwanted) = match api {
            Api::OpenAi => (
                ["/gateway/chat/completions ", "authorization: bearer one\r", "openai-project: p"],
                "x-team",
            ),
            Api::Anthropic => (
                ["/gateway/v1/messages ", "authorization: bearer two\r", "x-run: night"],
                "x-api-key",
            ),
        };
        assert!(
            wanted.iter().all(|part| head.contains(part)) && !head.contains(unwanted),
            "{head}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_that_is_not_trusted_gets_no_prompt() {
    let daemon = set_up().await;
    let dreamer = Dreamer::new(&daemon, SERVERS[1], sound).await;
    let other = ScriptedModel::start_with(true, sound).await;
    let output = Output::of(dreamer.command(&format!("--model-url {}", other.url)), "").await;
    assert!(output.error(1, "OTHER")["message"].to_string().contains("certificate"));
    assert_eq!(other.calls(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn thoughts_that_use_up_the_reply_name_the_flag_and_are_not_paid_for_for_ever() {
    let daemon = set_up().await;
    for server in SERVERS {
        let dreamer = Dreamer::new(&daemon, server, |request| {
            match request["max_tokens"] == 8000 && is_reading(request) {
                true => Answer {
                    thoughts: "Hm.".into(),
                    stop: Stop::Length,
                    ..Answer::new(request, "")
                }
                .to(request),
                false => sound(request),
            }
        });
        let dreamer = dreamer.await;
        for night in 1..=4 {
            let output = dreamer.run("").await;
            assert_eq!(
                output.stderr.contains("thinking used it up; raise --reply-tokens"),
                night < 4,
                "{output:?}"
            );
            assert_eq!(
                summary(&output, "skipped")[0].as_array().unwrap().len(),
                if night >= 3 { 2 } else { 0 }
            );
        }
        assert_eq!(dreamer.take_prompts().iter().filter(|it| it.contains(SAID)).count(), 3);
        assert_clean(&dreamer.run("--reply-tokens 16000").await);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_that_always_fails_is_parted_from_its_neighbours_on_later_nights() {
    let daemon = set_up().await;
    let turns = Vec::from_iter(
        (0..12).map(|at| if at == 5 { "POISON".into() } else { format!("turn-{at}.") }),
    );
    upload_as(&daemon, "risky", &Vec::from_iter(turns.iter().map(String::as_str))).await;
    let failures: [fn(&Value) -> Reply; 2] = [
        |request| Answer { stop: Stop::Length, ..Answer::new(request, "{") }.to(request),
        |request| error(request, "500 Oops\r\nretry-after: 0", "api_error", "Internal error"),
    ];
    for (server, failure) in SERVERS.into_iter().zip(failures.into_iter().cycle()) {
        let script = move |request: &Value| {
            if prompt(request).contains("POISON") { failure(request) } else { sound(request) }
        };
        let dreamer = Dreamer::new(&daemon, server, script).await;
        for _ in 0..3 {
            assert_eq!(dreamer.run("").await.code, 1);
        }
        let read: String =
            dreamer.take_prompts().into_iter().filter(|it| !it.contains("POISON")).collect();
        assert!(
            turns.iter().all(|turn| read.matches(turn).count() == usize::from(turn != "POISON")),
            "{read}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_that_a_reply_or_a_gate_repeats_is_neither_printed_nor_stored() {
    const KEY: &str = "gateway-key-of-no-known-form";
    let daemon = set_up().await;
    let dreamer = Dreamer::new(&daemon, SERVERS[0], |request| {
        let mut text = sound_text(request);
        if is_reading(request) {
            text["findings"].as_array_mut().unwrap().push(json!({"note": KEY, "quote": KEY}));
        }
        // This stream also lacks its type.
        Reply::Whole("200 OK".into(), Answer::new(request, text).events(request).concat())
    });
    let dreamer = dreamer.await;
    let mut command = dreamer.command(&format!("--model-url {} --gate env", dreamer.server.url));
    command.env("OPENAI_API_KEY", KEY);
    let output = Output::of(command, "").await;
    assert_clean(&output);
    let id = daemon.ask("proposal ls").await.json()["id"].clone();
    let shown = daemon.ask(&format!("proposal show {id}")).await.ok();
    assert!(shown.contains("OPENAI_API_KEY=[key]") && !output.stdout.contains(KEY), "{shown}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_holds_for_text_that_takes_many_tokens() {
    let daemon = set_up().await;
    let hashes: String = (0..600_u32)
        .map(|at| format!("{}\n", memhold_client::Sha256::of(at.to_be_bytes())))
        .collect();
    upload_as(&daemon, "dense", &[&hashes]).await;
    let dreamer = Dreamer::new(&daemon, SERVERS[0], |request| {
        let input_tokens = prompt(request).len() * 10 / 17;
        Answer { input_tokens, ..Answer::new(request, sound_text(request)) }.to(request)
    });
    let output = dreamer.await.run("--budget 24000 --reply-tokens 1000").await;
    assert!(summary(&output, "input_tokens")[0].as_u64().unwrap() <= 24_000, "{output:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_times_out_or_is_dropped_counts_against_the_budget() {
    let daemon = set_up().await;
    let check = async |server| {
        let silent = Dreamer::new(&daemon, server, |_| Reply::Silence).await;
        let output = silent.run("--timeout 1s --budget 14000").await;
        assert!(output.stdout.contains("raise --timeout"), "{output:?}");
        assert_eq!(summary(&output, "calls output_tokens estimated"), json!([1, 8000, true]));
        assert!(silent.server.calls() <= 1);

        let dropping = Dreamer::new(&daemon, server, |_| Reply::Dropped).await;
        let output = dropping.run("--reply-tokens 100 --budget 1200").await;
        let used = summary(&output, "calls input_tokens stopped");
        assert!(used[0] == dropping.server.calls() && used[2].is_string(), "{output:?}");
        assert!((300..=1200).contains(&used[1].as_u64().unwrap()), "{used}");
    };
    futures_util::future::join_all(SERVERS.map(check)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn failures_that_pass_are_tried_again_wherever_they_come() {
    let daemon = set_up().await;
    fn after_start(request: &Value, last: &str) -> Vec<String> {
        let mut events = Answer::new(request, sound_text(request)).events(request);
        events.truncate(8);
        events.push(last.to_owned());
        events
    }
    let failures: [fn(&Value) -> Reply; 7] = [
        |_| {
            ("200 OK", json!({"error": {"code": 502, "message": "Provider returned error"}})).into()
        },
        |request| {
            let overloaded = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
            Reply::Events(after_start(request, &format!("event: error\ndata: {overloaded}\n\n")))
        },
        |request| Reply::Events(after_start(request, ": bye\n\n")),
        |request| Reply::BrokenEvents(after_start(request, "data: {\"cho")),
        |_| Reply::Dropped,
        |_| Reply::Whole("200 OK".into(), "\n \n".into()),
        |request| {
            error(
                request,
                "429 Slow\r\nretry-after: Wed, 21 Oct 2015 07:28:00 GMT",
                "rate_limit_error",
                "Slow.",
            )
        },
    ];
    let check = async |(server, failure): (_, fn(&Value) -> Reply)| {
        let mut is_first = true;
        let script = move |request: &Value| {
            if std::mem::take(&mut is_first) { failure(request) } else { sound(request) }
        };
        let output = Dreamer::new(&daemon, server, script).await.run("--dry-run").await;
        assert_eq!(
            summary(&output, "calls proposals failed_calls"),
            json!([3, 1, 0]),
            "{output:?}"
        );
    };
    for server in SERVERS {
        futures_util::future::join_all(failures.map(|failure| check((server, failure)))).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_that_will_not_pass_soon_stops_the_run_after_one_call() {
    let daemon = set_up().await;
    let in_an_hour = "503 Down\r\ndate: Wed, 21 Oct 2015 07:28:00 GMT\r\nretry-after: Wed, 21 Oct 2015 08:28:00 GMT";
    let failures = [
        (in_an_hour, json!({"error": {"message": "Back soon"}}), "Back soon"),
        ("200 OK", json!({"error": {"code": 402, "message": "No credit"}}), "402: No credit"),
        (
            "429 Slow",
            json!({"error": {"code": "insufficient_quota", "message": "No quota"}}),
            "No quota",
        ),
        ("307 Away\r\nlocation: http://127.0.0.1:1/", json!({}), "307"),
    ];
    for (server, (status, body, told)) in
        SERVERS.into_iter().flat_map(|it| failures.clone().map(|each| (it, each)))
    {
        let dreamer = Dreamer::new(&daemon, server, move |_| (status, body.clone()).into()).await;
        let message = dreamer.run("").await.error(1, "OTHER")["message"].to_string();
        assert!(message.contains(told) && dreamer.server.calls() == 1, "{message}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn content_in_parts_and_a_query_in_the_url_are_taken() {
    let daemon = set_up().await;
    for server in &SERVERS[..2] {
        let dreamer = Dreamer::new(&daemon, *server, |request| {
            let text = sound_text(request).to_string();
            let thoughts =
                json!({"type": "thinking", "thinking": [{"type": "text", "text": "{}"}]});
            let content = json!([thoughts, {"type": "text", "text": text[..5]}, {"type": "text", "text": text[5..]}]);
            (
                "200 OK",
                json!({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}),
            )
                .into()
        });
        let dreamer = dreamer.await;
        let url = format!(
            "--model-url {}/openai/deployments/m/?api-version=2024-10-21",
            dreamer.server.url
        );
        let mut command = dreamer.command(&url);
        command.env("AZURE_OPENAI_API_KEY", "made-up");
        assert_clean(&Output::of(command, "").await);
        let head = &dreamer.server.requests.lock().unwrap()[0].0;
        assert!(
            head.starts_with("post /openai/deployments/m/chat/completions?api-version=2024-10-21 "),
            "{head}"
        );
        assert!(head.contains("\napi-key: made-up"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_is_used_for_other_hosts_and_not_for_loopback() {
    let daemon = set_up().await;
    let proxy = ScriptedModel::start(|_| ("403 No", json!({}))).await;
    let proxied = |mut command: tokio::process::Command| {
        command.envs(["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, &proxy.url)));
        Output::of(command, "")
    };
    for server in SERVERS {
        let dreamer = Dreamer::new(&daemon, server, sound).await;
        assert_clean(
            &proxied(dreamer.command(&format!("--model-url {}", dreamer.server.url))).await,
        );
    }
    assert_eq!(proxy.calls(), 0);
    let dreamer = Dreamer::new(&daemon, SERVERS[0], sound).await;
    proxied(dreamer.command("--model-url https://models.test/v1")).await.error(1, "OTHER");
    assert!(proxy.requests.lock().unwrap()[0].0.starts_with("connect models.test:443 "));
}

/// A strict server wants every field to be required, and no other to be allowed.
fn assert_strict(schema: &Value, api: Api) {
    if let Some(fields) = schema["properties"].as_object() {
        assert_eq!(schema["required"], Value::from_iter(fields.keys().cloned()));
        assert_eq!(schema["additionalProperties"], false);
    }
    assert!(api == Api::OpenAi || schema.get("maxItems").or(schema.get("maxLength")).is_none());
    let inner = schema
        .as_object()
        .into_iter()
        .flat_map(|it| it.values())
        .chain(schema.as_array().into_iter().flatten());
    inner.for_each(|inner| assert_strict(inner, api));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_schema_and_a_stream_are_asked_for_until_the_server_turns_them_down() {
    let daemon = set_up().await;
    for server @ (api, _) in SERVERS {
        let dreamer = Dreamer::new(&daemon, server, sound).await;
        assert_clean(&dreamer.run("").await);
        for ((_, request), name) in
            dreamer.server.requests.lock().unwrap().iter().zip(["findings", "proposals"])
        {
            let schema = match api {
                Api::OpenAi => &request["response_format"]["json_schema"]["schema"],
                Api::Anthropic => &request["output_config"]["format"]["schema"],
            };
            assert_eq!(schema["required"], json!([name]));
            assert_strict(schema, api);
        }
    }
    let complaints = [
        ("response_format", "This response_format type is unavailable now", 1),
        ("stream_options", "Unrecognized request argument supplied: stream_options", 1),
        ("stream", "Your organization must be verified to stream this model.", 1),
        (
            "max_tokens",
            "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
            1,
        ),
        ("response_format", "Bad request", 2),
    ];
    for (field, message, wasted) in complaints {
        let dreamer = Dreamer::new(&daemon, SERVERS[1], move |request| match request.get(field) {
            Some(_) => error(request, "400 Bad", "invalid_request_error", message),
            None => super::openai(sound_text(request), "stop").into(),
        });
        let output = dreamer.await.run("").await;
        assert_clean(&output);
        assert_eq!(summary(&output, "calls"), json!([2 + wasted]), "{message}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_that_fails_on_one_source_goes_on_with_the_others() {
    let daemon = set_up().await;
    upload(&daemon, &["POISON"]).await;
    let script = "p=$(cat); case $p in *POISON*) echo No >&2; exit 3;; *'part of a'*) echo '{\"findings\":[]}';; *) echo '{\"proposals\":[]}';; esac";
    let run = async |script| {
        daemon
            .run(&[
                "--json",
                "--as",
                "dreamer",
                "dream",
                "n",
                "--state",
                "s",
                "--model-command",
                script,
            ])
            .await
    };
    assert!(
        run("exit 4").await.error(1, "OTHER")["message"].to_string().contains("command failed")
    );
    assert_eq!(summary(&run(script).await, "sources failed_calls"), json!([1, 1]));
}
