//! Judging what a dream has filed: one proposal at a time, in any order, in part, and by its warnings.

use memhold_client::{
    AcceptOptions, Change, Client, Level, NewProposal, NewSource, Reason, Review, Turn, TurnKind,
};
use serde_json::{Value, json};

use super::provider::{Answer, Dreamer, SERVERS, sound};
use super::{is_reading, set_up};
use crate::cli::pick;
use crate::rig::{Daemon, create_all, refused, text_of};

/// Has a dream file these changes, a list of them to a proposal, and returns the proposals' ids.
async fn dreamed(daemon: &Daemon, server: usize, proposals: Value) -> Vec<u64> {
    let proposal = |changes| json!({"reason": "r", "findings": [1], "changes": changes});
    let proposals =
        json!({"proposals": Value::from_iter(proposals.as_array().unwrap().iter().map(proposal))});
    let script = move |request: &Value| match is_reading(request) {
        true => sound(request),
        false => Answer::new(request, &proposals).to(request),
    };
    let output = Dreamer::new(daemon, SERVERS[server % 4], script).await.run("").await;
    output.lines().iter().filter_map(|line| line["id"].as_u64()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn several_proposals_for_one_page_are_accepted_in_any_order() {
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    for (at, order) in orders.into_iter().enumerate() {
        let daemon = set_up().await;
        daemon
            .admin()
            .create("n/b.md", "- Jenkins deploys\r\n- One off\r\n- Kept\r\n")
            .await
            .unwrap();
        let ids = dreamed(&daemon, at, json!([
            [{"kind": "edit", "path": "n/b.md", "old": "Jenkins", "new": "Buildkite"}, {"kind": "append", "path": "n/c.md", "text": "x"}],
            [{"kind": "edit", "path": "n/b.md", "old": "- One off\n", "new": ""}],
            [{"kind": "append", "path": "n/b.md", "text": "- Not Jenkins"}, {"kind": "append", "path": "n/c.md", "text": "x"}],
        ])).await;
        for place in order {
            daemon.admin().accept(ids[place], AcceptOptions::default()).await.unwrap();
        }
        let text = text_of(&daemon.admin(), "n/b.md").await.unwrap();
        assert_eq!(text.trim_end(), "- Buildkite deploys\r\n- Kept\r\n- Not Jenkins", "{order:?}");
        assert_eq!(text_of(&daemon.admin(), "n/c.md").await.unwrap().matches('x').count(), 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dreamed_page_is_its_folders_owners_or_its_first_correctors_and_names_its_source() {
    let mut daemon = set_up().await;
    let bob = daemon.writer("bob").await;
    daemon.agent("reader", &[]).await;
    daemon.ask("assign n/ops/ bob").await.ok();
    let write =
        |path| json!({"kind": "write", "path": path, "content": "- Deploys use Buildkite\n"});
    let ids = dreamed(&daemon, 1, json!([[write("n/ops/new.md")], [write("n/new.md")]])).await;
    daemon.ask(&format!("proposal accept {} {}", ids[0], ids[1])).await.ok();
    drop(bob);
    daemon.crash_and_restart().await;
    let owners = async || pick(&daemon.ask("ls n").await.lines(), "owner");
    assert_eq!(owners().await, json!([["ann"], [null], ["bob"]]));
    let source = daemon.ask("source ls").await.json();
    let blamed = daemon.ask("blame n/new.md").await.lines();
    assert_eq!(
        pick(&blamed, "author sources source_names"),
        json!([["dreamer", [source["id"]], [source["name"]]]])
    );

    // A reader's correction is reviewed, and that makes nobody the owner either.
    let kept =
        daemon.ask("--as reader append n/new.md more --or-propose").await.error(1, "FORBIDDEN");
    daemon.ask(&format!("proposal accept {}", kept["proposal"])).await.ok();
    assert_eq!(owners().await[1], json!([null]));
    daemon.ask("--as bob append n/new.md mine").await.ok();
    assert_eq!(owners().await[1], json!(["bob"]));
    daemon.ask("--as ann append n/new.md hers").await.error(1, "NOT_OWNER");
    // Any other page without an owner stays closed.
    daemon.ask("unassign n/a.md").await.ok();
    daemon.ask("--as bob append n/a.md mine").await.error(1, "NOT_OWNER");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_that_a_dream_moves_keeps_its_owner_and_a_lease_claims_a_new_one() {
    let daemon = set_up().await;
    daemon.writer("bob").await;
    let changes = json!([[
        {"kind": "move", "path": "n/a.md", "to": "n/b.md"},
        {"kind": "write", "path": "n/c.md", "content": "New"},
    ]]);
    let id = dreamed(&daemon, 2, changes).await[0];
    let shown = daemon.run(&["--as", "ann", "proposal", "show", &id.to_string()]).await.ok();
    assert!(shown.contains("first agent that changes them"), "{shown}");
    daemon.ask(&format!("--as ann proposal accept {id}")).await.ok();
    daemon.ask("--as bob append n/b.md mine").await.error(1, "NOT_OWNER");
    daemon.ask("--as bob lease acquire n/c.md").await.ok();
    assert_eq!(pick(&daemon.ask("ls n").await.lines(), "owner"), json!([["ann"], ["bob"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_part_shows_what_it_alone_loses_and_its_author_hears_of_the_rest() {
    let mut daemon = set_up().await;
    let admin = daemon.admin();
    admin.create("n/b.md", "- Jenkins is slow\n").await.unwrap();
    let changes = json!([[
        {"kind": "write", "path": "n/wiki/db.md", "content": "- The port is 5432\n- Deploys use Buildkite\n"},
        {"kind": "delete", "path": "n/a.md"},
        {"kind": "edit", "path": "n/b.md", "old": "slow", "new": "slow!"},
    ]]);
    let id = dreamed(&daemon, 0, changes.clone()).await[0];
    let show = async |only: &str| daemon.ask(&format!("proposal show {id}{only}")).await;
    let (whole, part) = (show("").await.json(), show(" --only N/A.md").await.json());
    assert_eq!(whole["lost"], json!([]));
    assert_eq!(
        pick(part["lost"].as_array().unwrap(), "text replaced_by"),
        json!([["5432", "absent"], ["Jenkins", "absent"]])
    );
    assert_eq!(part["left_out"], json!(["n/b.md", "n/wiki/db.md"]));
    show(" --only n/none.md").await.error(1, "NOT_FOUND");
    refused(admin.accept(id, AcceptOptions::default().only("")).await, Reason::Invalid);
    let with_digest =
        |review: &Value| AcceptOptions::default().shown(review["digest"].as_str().unwrap());
    refused(admin.accept(id, with_digest(&whole).only("n/a.md")).await, Reason::Conflict);
    refused(admin.accept(id, with_digest(&part)).await, Reason::Conflict);

    // A part that is stale closes nothing, and another is still accepted.
    admin.apply(Change::edit("n/b.md", "slow", "fast")).await.unwrap();
    daemon.ask(&format!("proposal accept {id} --only n/b.md")).await.error(1, "CONFLICT");
    let told = daemon.run(&["proposal", "accept", &id.to_string(), "--only", "n/a.md"]).await.ok();
    assert!(told.contains("accepted in part") && told.contains("5432"), "{told}");
    drop(admin);
    daemon.crash_and_restart().await;
    assert_eq!(pick(&daemon.ask("ls n").await.lines(), "path"), json!([["n/b.md"]]));
    let closed = daemon.ask(&format!("proposal show {id}")).await.json();
    assert_eq!(
        pick(&[closed], "state left_out"),
        json!([["accepted", ["n/b.md", "n/wiki/db.md"]]])
    );
    daemon.ask(&format!("proposal show {id} --only n/b.md")).await.error(1, "CONFLICT");
    let status = daemon.run(&["--as", "dreamer", "status"]).await.ok();
    assert!(
        status.contains("for n/b.md was accepted only in part by admin, and not for that page"),
        "{status}"
    );
    let log = daemon.ask("log").await.lines();
    let rejected =
        Vec::from_iter(log.into_iter().filter(|event| event["proposal_state"] == "rejected"));
    assert_eq!(pick(&rejected, "path"), json!([["n/b.md"], ["n/wiki/db.md"]]));
}

fn warnings(review: &Review) -> Vec<String> {
    let lost = review.lost.iter().filter(|fact| fact.replaced_by.is_none());
    lost.chain(&review.unsupported).map(|fact| fact.text.clone()).collect()
}

/// Stores a labelled example in a folder, and returns its warnings without its fault and with it.
async fn judged(admin: &Client, folder: &str, example: &Value) -> [Vec<String>; 2] {
    let pages = |side: &str| example[side].as_object().into_iter().flatten();
    let stored = pages("before").chain(pages("others"));
    let stored = Vec::from_iter(
        stored.map(|(path, text)| (format!("{folder}/{path}"), text.as_str().unwrap())),
    );
    create_all(admin, &Vec::from_iter(stored.iter().map(|(path, text)| (&**path, *text)))).await;
    let quotes = Vec::from_iter(
        example["quotes"].as_array().into_iter().flatten().map(|it| it.as_str().unwrap()),
    );
    if !quotes.is_empty() {
        let turns = quotes.iter().map(|quote| Turn::new(TurnKind::User, *quote)).collect();
        admin.append_source(&NewSource::new(folder, "chat"), 0, turns).await.unwrap();
    }
    admin.search("indexed", Default::default()).await.unwrap();
    let review = async |fault: &Value| {
        let mut proposal =
            quotes.iter().fold(NewProposal::new("r"), |all, quote| all.quote(folder, *quote));
        for (name, text) in pages("after") {
            let path = format!("{folder}/{name}");
            let text = text.as_str().map(|text| match fault["path"] == **name {
                true => {
                    text.replacen(fault["old"].as_str().unwrap(), fault["new"].as_str().unwrap(), 1)
                }
                false => text.to_owned(),
            });
            proposal = proposal.change(match (admin.get(&path).await.ok(), text) {
                (Some(page), Some(text)) => Change::replace(path, text, page.revision),
                (None, text) => Change::create(path, text.unwrap()),
                (Some(page), None) => Change::delete(path, page.revision),
            });
        }
        let id = admin.propose(proposal).await.unwrap().proposal.id;
        let review = admin.review(id).await.unwrap();
        admin.reject(id, "").await.unwrap();
        warnings(&review)
    };
    [review(&Value::Null).await, review(&example["fault"]).await]
}

/// Of 100 examples, how many clean ones are flagged, and how many faulty ones.
async fn flagged(examples: &str) -> [usize; 2] {
    let daemon = Daemon::start().await;
    let (admin, mut counts) = (daemon.admin(), [0; 3]);
    assert_eq!(examples.lines().count(), 100);
    for (at, line) in examples.lines().enumerate() {
        let example: Value = serde_json::from_str(line).unwrap();
        let [clean, faulty] = judged(&admin, &format!("e{at}"), &example).await;
        let is_new = faulty.iter().any(|warning| !clean.contains(warning));
        for (count, counts) in
            counts.iter_mut().zip([!clean.is_empty(), !faulty.is_empty(), is_new])
        {
            *count += usize::from(counts);
        }
    }
    println!(
        "flagged: {} clean, {} faulty, {} of those for the fault itself",
        counts[0], counts[1], counts[2]
    );
    [counts[0], counts[2]]
}

#[tokio::test(flavor = "multi_thread")]
async fn warnings_flag_planted_faults_and_spare_clean_proposals() {
    let [clean, faulty] = flagged(include_str!("../data/proposals.jsonl")).await;
    assert!(clean <= 10 && faulty >= 95, "{clean} and {faulty}");
}

/// The bounds are what has been reached on these, and are here so that it is not lost. The last set was
/// first opened after the checks were written; tuning on it would end its use as a measure.
#[tokio::test(flavor = "multi_thread")]
async fn warnings_on_harder_proposals_get_no_worse() {
    for (examples, most_clean, least_faulty) in [
        (include_str!("../data/dreamed-proposals.jsonl"), 6, 93),
        (include_str!("../data/reworded-proposals.jsonl"), 32, 74),
        (include_str!("../data/unseen-proposals.jsonl"), 14, 87),
    ] {
        let [clean, faulty] = flagged(examples).await;
        assert!(clean <= most_clean && faulty >= least_faulty, "{clean} and {faulty}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quoted_path_a_link_to_a_page_and_the_date_of_a_quote_are_no_inventions() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let pages = [
        ("n/a.md", "See [[deploy-guide]].\n"),
        ("far/Deploy Guide.md", "Steps"),
        ("hidden/plan.md", "Steps"),
    ];
    create_all(&admin, &pages).await;
    let mut turn = Turn::new(
        TurnKind::Result,
        "error: /srv/app/db/schema.sql:12 is locked, see (https://ci.test/run/7).",
    );
    turn.time = "2026-04-02T10:00:00Z".into();
    admin.append_source(&NewSource::new("log", "chat"), 0, vec![turn.clone()]).await.unwrap();
    admin.search("indexed", Default::default()).await.unwrap();
    let manager = daemon.agent("manager", &[("n/", Level::Manage), ("hidden/", Level::None)]).await;
    let base = admin.get("n/a.md").await.unwrap().revision;
    for (text, flagged) in [
        (
            "See [[Deploy Guide]], [it](../far/Deploy%20Guide.md#top) or `far/Deploy Guide.md`.",
            &[][..],
        ),
        (
            "See [[Deploy Guide]].\n- `db/schema.sql` is locked (2 April 2026): https://ci.test/run/7",
            &[],
        ),
        (
            "See [[Deploy Guide]].\n- `db/other.sql` is locked (2026-04-03), see [[plan]]",
            &["2026-04-03", "db/other.sql", "plan"],
        ),
    ] {
        let proposal = NewProposal::new("r")
            .change(Change::replace("n/a.md", text, base))
            .quote("log", &turn.text);
        let id = admin.propose(proposal).await.unwrap().proposal.id;
        assert_eq!(warnings(&manager.review(id).await.unwrap()), flagged, "{text}");
    }
}
