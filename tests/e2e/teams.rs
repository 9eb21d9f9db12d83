//! Several people on one memory: joining, private folders, shared pages and leaving.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use memhold_client::Level::{Manage, None as Hidden, Read, Write};
use memhold_client::Reason::*;
use memhold_client::{
    Act, AssignOptions, Beneath, Change, Client, Commit, EventKind, FolderSettings, Invitation,
    LeaseOptions, Level, NewAgent, NewMember, NewSource, OfferOptions, Retire, Turn, TurnKind,
};
use serde_json::{Value, json};

use crate::rig::{Daemon, Home, Output, first_line, refused, seconds, text_of};

/// Runs a command as a person on a machine of their own, who has nothing but a home folder.
async fn at_home(home: &Home, line: &[&str]) -> Output {
    let mut command = home.command(&[&["--json"], line].concat());
    command.env_remove("MEMHOLD_DATA").env("HOME", home.file(""));
    Output::of(command, "").await
}

fn code(invited: Value) -> String {
    invited["code"].as_str().unwrap().to_owned()
}

async fn join(invitation: &Invitation) -> Result<Client, memhold_client::Refusal> {
    let profile = invitation.new_profile()?;
    invitation.join(&profile, seconds(60)).await?;
    Client::builder().profile(&profile).build()
}

async fn member(inviter: &Client, name: &str, level: Level) -> Client {
    join(&inviter.invite(NewMember::new(name).grant("/", level)).await.unwrap()).await.unwrap()
}

async fn added(daemon: &Daemon, adder: &Client, name: &str, grants: &[(&str, Level)]) -> Client {
    let agent = grants.iter().fold(NewAgent::new(name), |it, (at, level)| it.grant(*at, *level));
    daemon.client(&adder.add_agent(agent).await.unwrap())
}

async fn paths(client: &Client) -> Vec<String> {
    let pages = client.list("/").await.unwrap().collect().await.unwrap();
    pages.into_iter().map(|page| page.path).collect()
}

fn private(is_private: bool) -> FolderSettings {
    FolderSettings::default().private(is_private)
}

#[tokio::test]
async fn a_code_is_all_that_a_person_needs_even_with_tls_and_works_once() {
    let (server, ann, eve) = (Home::new(), Home::new(), Home::new());
    let serve = async |listen: &str| {
        let mut child =
            server.command(&["serve", "--tls-auto", "--listen", listen]).spawn().unwrap();
        first_line(&mut child).await.unwrap();
        child
    };
    let mut daemon = serve("127.0.0.1:0").await;
    let invited = server.ask("invite ann --write team/").await.json();
    let address =
        invited["addresses"][0].as_str().unwrap().strip_prefix("https://").unwrap().to_owned();
    let code = code(invited);

    at_home(&ann, &["join", &code[..code.len() - 1]]).await.error(1, "INVALID");
    let wrapped = format!("`{}\r\n  {}`.", &code[..100], &code[100..]);
    let joined = at_home(&ann, &["join", &wrapped]).await.json();
    assert_eq!(joined["rights"][2], json!({"folder": "team/", "level": "write"}));
    let profile = ann.file(".config/memhold/profile.json");
    assert_eq!(profile.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let again = at_home(&eve, &["join", &code]).await.error(1, "UNAUTHENTICATED");
    assert!(again["message"].as_str().unwrap().contains("has been used"), "{again}");
    assert_eq!(eve.read(".config/memhold/profile.json"), None);
    at_home(&ann, &["join", &code]).await.error(1, "EXISTS");

    // The daemon has a new certificate after a restart, from the same authority.
    daemon.kill().await.unwrap();
    let _daemon = serve(&address).await;
    at_home(&ann, &["append", "team/a.md", "x"]).await.ok();
    assert_eq!(server.ask("get team/a.md").await.json()["owner"], "ann");
    at_home(&ann, &["append", "team/b.md", &code]).await.error(1, "SECRET");

    // She invites herself to her second machine, and both go on working.
    let second = self::code(at_home(&ann, &["invite", "ann"]).await.json());
    at_home(&eve, &["join", &second]).await.ok();
    for home in [&ann, &eve] {
        assert_eq!(at_home(home, &["status"]).await.json()["agent"], "ann");
    }
    let data = server.data().display().to_string();
    assert_eq!(at_home(&ann, &["status", "--data", &data]).await.json()["agent"], "admin");
    ann.put(".config/memhold/profile.json", "{");
    at_home(&ann, &["status"]).await.error(1, "INVALID");
}

#[tokio::test]
async fn of_many_who_race_for_an_invitation_one_joins_and_an_old_one_is_refused() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let replaced = admin.invite(NewMember::new("ann")).await.unwrap();
    let invitation = admin.invite(NewMember::new("ann")).await.unwrap();
    let tries =
        futures_util::future::join_all((0..8).map(|_| join(&invitation)).chain([join(&replaced)]));
    let tries = tries.await;
    assert_eq!(tries.iter().filter(|it| it.is_ok()).count(), 1, "{tries:?}");
    assert!(tries[8].is_err());
    assert_eq!(admin.agent("ann").await.unwrap().tokens, 1);

    let late = admin.invite(NewMember::new("bob").ttl(Duration::from_micros(1))).await.unwrap();
    assert!(refused(join(&late).await, Unauthenticated).message.contains("expired"));

    // A join whose answer was lost is repeated with the same token.
    let invitation = admin.invite(NewMember::new("bob")).await.unwrap();
    let profile = invitation.new_profile().unwrap();
    for _ in 0..2 {
        invitation.join(&profile, seconds(60)).await.unwrap();
    }
    assert_eq!(daemon.events(EventKind::Invite).await.len(), 4);
}

#[tokio::test]
async fn a_manager_has_no_way_into_a_members_private_folder() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let lead = member(&admin, "lead", Manage).await;
    let ann = member(&lead, "ann", Manage).await;
    let own_agent = added(&daemon, &ann, "helper", &[("/", Write)]).await;
    let invited = member(&ann, "bob", Manage).await;
    let leads_agent = added(&daemon, &lead, "tool", &[("/", Manage)]).await;
    for (client, path) in [(&ann, "agents/ann/a.md"), (&lead, "agents/lead/a.md"), (&lead, "z.md")]
    {
        client.create(path, "note").await.unwrap();
    }
    let turns = vec![Turn::new(TurnKind::User, "hello")];
    ann.append_source(&NewSource::new("talk", "chat"), 0, turns).await.unwrap();

    let take = AssignOptions::default().beneath(Beneath::Take);
    lead.assign("agents/", "lead", take.clone()).await.unwrap();
    refused(lead.assign("agents/ann/", "lead", take).await, Forbidden);
    refused(lead.set_folder("agents/ann/", private(false)).await, Forbidden);
    refused(lead.reset_folder("agents/ann/", FolderSettings::default()).await, Forbidden);
    refused(lead.add_token("ann", None).await, Forbidden);
    refused(lead.invite(NewMember::new("ann")).await, Forbidden);
    refused(lead.offer(["agents/ann/a.md"], OfferOptions::default()).await, Forbidden);
    lead.set_folder("agents/", private(false)).await.unwrap();
    assert_eq!(lead.sources().await.unwrap().collect().await.unwrap(), []);
    refused(ann.set_folder("agents/ann/open/", private(false)).await, Conflict);
    refused(ann.offer(["agents/ann/job.md"], OfferOptions::default()).await, Conflict);
    refused(admin.unassign("agents/ann/", None).await, Conflict);

    assert_eq!(paths(&admin).await, ["agents/ann/a.md", "agents/lead/a.md", "z.md"]);
    for client in [&ann, &own_agent] {
        assert_eq!(paths(client).await, ["agents/ann/a.md", "z.md"]);
    }
    for client in [&lead, &leads_agent] {
        assert_eq!(paths(client).await, ["agents/lead/a.md", "z.md"]);
    }
    assert_eq!(paths(&invited).await, ["z.md"]);

    // Her successor gets neither her notes nor, through her helper, a way to them. Nor is the helper his own.
    let plan = lead.preview_retirement(Retire::new("ann", "lead")).await.unwrap();
    assert_eq!((plan.paths.len(), plan.private_folders, plan.adopted.len()), (0, 1, 2));
    lead.retire_agent("ann", "lead").await.unwrap();
    assert_eq!(admin.get("agents/ann/a.md").await.unwrap().owner.as_deref(), Some("admin"));
    assert_eq!(paths(&lead).await, ["agents/lead/a.md", "z.md"]);
    assert_eq!(paths(&own_agent).await, ["z.md"]);
}

#[tokio::test]
async fn an_agent_may_hide_its_scratchpad_and_no_other_folder() {
    let mut daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    daemon.admin().assign("work/", "ann", AssignOptions::default()).await.unwrap();
    ann.create("agents/ann/Diary/a.md", "x").await.unwrap();
    refused(ann.set_folder("work/", private(true)).await, Forbidden);
    refused(ann.set_folder("agents/ann/", private(true).allow_secrets(true)).await, Forbidden);
    ann.set_folder("agents/ann/diary/", private(true)).await.unwrap();
    daemon.crash_and_restart().await;
    refused(bob.get("agents/ann/Diary/a.md").await, Forbidden);
    let said = daemon.ask("agent grant bob --read agents/ann/diary/").await.json();
    assert!(said["warnings"][0].as_str().unwrap().starts_with("bob has none on"), "{said}");
    ann.set_folder("agents/ann/diary/", private(false)).await.unwrap();
    assert_eq!(paths(&bob).await, ["agents/ann/Diary/a.md"]);
}

#[tokio::test]
async fn a_folders_rule_takes_appends_in_their_authors_names_and_nothing_else() {
    let daemon = Daemon::start().await;
    let (admin, ann) = (daemon.admin(), daemon.writer("ann").await);
    let bob = daemon.writer("bob").await.with_session("monday").unwrap();
    let reader = daemon.agent("reader", &[]).await;
    let path = "team/git.md";
    ann.create(path, "- We rebase\n").await.unwrap();
    refused(bob.append(path, "- No").await, NotOwner);
    admin.set_folder("team/", FolderSettings::default().accept_appends(true)).await.unwrap();

    let revision = bob.append(path, "- Node 22\n").await.unwrap().revision;
    refused(reader.append(path, "- No").await, NotOwner);
    refused(bob.apply(Change::delete(path, revision)).await, NotOwner);
    let both = [Change::append(path, "- No"), Change::edit(path, "rebase", "merge")];
    refused(bob.commit(Commit::new(both)).await, NotOwner);
    let lease = ann.lease(path, LeaseOptions::default()).await.unwrap();
    refused(bob.append(path, "- No").await, LeaseHeld);
    lease.release().await.unwrap();
    assert_eq!(text_of(&ann, path).await.unwrap(), "- We rebase\n- Node 22\n");
    assert_eq!(ann.get(path).await.unwrap().owner.as_deref(), Some("ann"));

    let [event] = daemon.events(EventKind::Append).await.try_into().unwrap();
    assert_eq!((event.act, event.proposal), (Some(Act::Accept), None));
    let line = &daemon.ask("blame team/git.md").await.lines()[1];
    assert_eq!((&line["author"], &line["author_session"]), (&json!("bob"), &json!("monday")));
    daemon.ask("undo --of-agent bob --apply").await.ok();
    assert_eq!(text_of(&ann, path).await.unwrap(), "- We rebase\n");

    admin.set_folder("team/", FolderSettings::default().require_leases(true)).await.unwrap();
    refused(bob.append(path, "- No").await, LeaseRequired);
}

#[tokio::test]
async fn those_whom_a_lead_added_keep_their_rights_and_gain_none() {
    for (heir_has, parent) in [(Manage, "heir"), (Read, "admin")] {
        let daemon = Daemon::start().await;
        let admin = daemon.admin();
        let lead =
            daemon.agent("lead", &[("/", Hidden), ("team/", Manage), ("team/pay/", Read)]).await;
        daemon.agent("heir", &[("/", heir_has)]).await;
        let cy = added(&daemon, &lead, "cy", &[("team/", Write)]).await;
        let rights = async || {
            let rights = cy.status().await.unwrap().agent.rights;
            Vec::from_iter(rights.into_iter().map(|right| (right.folder, right.level)))
        };
        let before = [("/", Hidden), ("team/", Write), ("team/pay/", Read)]
            .map(|(at, it)| (at.to_owned(), it));
        assert_eq!(rights().await, before);
        lead.create("team/plan.md", "x").await.unwrap();

        let revision = admin.status().await.unwrap().revision;
        let preview = daemon.ask("agent retire lead --to heir --dry-run").await.json();
        assert_eq!(preview["effects"]["paths"], json!(["agents/lead/", "team/plan.md"]));
        assert_eq!(preview["effects"]["adopted"], json!([{"name": "cy", "parent": parent}]));
        assert_eq!(admin.status().await.unwrap().revision, revision);
        assert_eq!(
            daemon.ask("agent retire lead --to heir").await.json()["effects"],
            preview["effects"]
        );
        assert_eq!(rights().await, before);
        cy.create("team/cy.md", "x").await.unwrap();
    }
}

#[tokio::test]
async fn admin_mends_an_agent_that_was_locked_out_and_a_grant_says_that_it_cannot() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let lead = daemon.agent("lead", &[("/", Manage)]).await;
    let cy = added(&daemon, &lead, "cy", &[("notes/", Manage)]).await;
    let dee = added(&daemon, &cy, "dee", &[("notes/", Write)]).await;
    daemon.ask("agent retire lead --to admin --lock-out").await.ok();
    refused(cy.create("notes/a.md", "x").await, Forbidden);
    let said = daemon.ask("agent grant cy --read /").await.json();
    assert!(said["warnings"][0].as_str().unwrap().contains("memhold agent adopt"), "{said}");
    assert!(daemon.run(&["agent", "ls"]).await.ok().contains("manage notes/; in effect: none /"));

    refused(cy.adopt_agent("cy", "admin").await, Forbidden);
    refused(admin.adopt_agent("cy", "dee").await, Invalid);
    daemon.ask("agent adopt cy --by admin").await.ok();
    dee.create("notes/a.md", "x").await.unwrap();
}

#[tokio::test]
async fn a_successor_gets_no_agent_that_holds_anything_private() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let (ann, dee) = (member(&admin, "ann", Manage).await, member(&admin, "dee", Manage).await);
    let mut own = Vec::new();
    for name in ["assigned", "hiding", "middle", "plain"] {
        own.push(added(&daemon, &ann, name, &[("/", Manage)]).await);
    }
    added(&daemon, &own[2], "far", &[("/", Write)]).await;
    own[1].set_folder("agents/hiding/", private(true)).await.unwrap();
    ann.set_folder("hr/", private(true)).await.unwrap();
    for (path, agent) in [("agents/ann/a.md", "assigned"), ("hr/pay/", "far")] {
        ann.assign(path, agent, AssignOptions::default()).await.unwrap();
    }
    admin.retire_agent("ann", "dee").await.unwrap();
    for name in ["assigned", "hiding", "middle", "far"] {
        refused(dee.add_token(name, None).await, Forbidden);
    }
    dee.add_token("plain", None).await.unwrap();
    own[0].create("agents/ann/a.md", "It still works.").await.unwrap();
}
