//! The ways to PostgreSQL and between daemons: a pooler, TLS, passwords and few rights.

use memhold_client::{EventKind, Reason};

use super::{count, once};
use crate::chaos::Load;
use crate::rig::{Cluster, Home, Output, Postgres, refused, text_of, until};

const PASSWORD: &str = "p@ss/w?rd-qzx";
const ENCODED: &str = "p%40ss%2Fw%3Frd-qzx";

/// Makes `NAME.crt` and `NAME.key`, for `localhost`.
async fn certify(home: &Home, name: &str) {
    let line = format!(
        "req -x509 -newkey rsa:2048 -nodes -days 1 -keyout {name}.key -out {name}.crt -subj /CN={name} \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE"
    );
    Output::of(home.program("openssl", &line.split_whitespace().collect::<Vec<_>>()), "")
        .await
        .ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failover_works_through_pgbouncer_in_transaction_mode() {
    let server = Postgres::start().await;
    let pooler = server.pooler().await;
    let mut cluster = Cluster::start(&pooler, 3, &[]).await;
    let load = Load::start(|number| cluster.admin(number as usize)).await;
    load.progress(200).await;
    let leader = cluster.leader(0).await;
    cluster[leader].kill().await;
    load.progress_of_each().await;
    load.check().await;
    assert!(count(&cluster.admin(0), EventKind::Start).await >= 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_strict_default_isolation_causes_no_outage_and_is_left_as_it_is() {
    let server = Postgres::start().await;
    server.set("default_transaction_isolation", "serializable").await;
    let pooler = server.pooler().await;
    let mut cluster = Cluster::start(&server, 2, &Cluster::NO_FAILOVER).await;
    cluster.add(&pooler, &Cluster::NO_FAILOVER).await;
    let load = Load::start(|number| once(cluster.at(number as usize))).await;
    load.progress(1000).await;
    load.check().await;
    for node in &cluster.nodes {
        assert!(!node.troubles().contains("ERROR"), "{}", node.troubles());
    }
    for _ in 0..4 {
        assert_eq!(pooler.sql("SHOW transaction_isolation").await, ["serializable"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_host_has_its_own_deadline_and_the_last_good_one_is_tried_first() {
    let (server, home) = (Postgres::start().await, Home::new());
    let silent = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [first, second] = silent.each_ref().map(|listener| listener.local_addr().unwrap());
    let link = crate::rig::TcpLink::to(server.port).await;
    let url = format!("postgres://test@{first},{second},127.0.0.1:{}/postgres", link.port);
    let _daemon = home.serve("data", &["--postgres", &url, "--failover-after", "4s"]).await;
    home.admin().append("a.md", "one").await.unwrap();
    link.redirect_to(server.port);
    home.admin().append("a.md", "two").await.unwrap();
    for listener in &silent {
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.incoming().take_while(Result::is_ok).count(), 1);
    }

    let url = format!("postgres://test@{first},127.0.0.1:1/postgres?connect_timeout=1");
    let why = Home::new().ask(&format!("verify --postgres {url}")).await.error(3, "UNAVAILABLE");
    let why = why["message"].as_str().unwrap();
    assert!(
        why.contains(&format!("{first}: no answer in 1.0s"))
            && why.contains(":1: error connecting"),
        "{why}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_is_verified_and_the_password_is_never_shown() {
    let (mut server, home) = (Postgres::start().await, Home::new());
    tokio::join!(certify(&home, "server"), certify(&home, "other"));
    // A role that may not create anything outside its schema.
    let role = format!("CREATE ROLE fleet LOGIN PASSWORD '{PASSWORD}'");
    server.sql(&format!("SET password_encryption = 'scram-sha-256'; {role}; CREATE SCHEMA memhold AUTHORIZATION fleet")).await;
    server.sql("ALTER SYSTEM SET ssl = on").await;
    for name in ["server.crt", "server.key"] {
        server.put(name, home.read(name).unwrap().as_bytes());
    }
    server.put("pg_hba.conf", b"hostssl all fleet 127.0.0.1/32 scram-sha-256\n");
    server.crash();
    server.start_again().await;

    let url = |user: &str, host: &str, rest: &str| {
        format!("postgres://{user}@{host}:{}/postgres?{rest}", server.port)
    };
    let (user, trust) = (format!("fleet:{ENCODED}"), "sslrootcert=server.crt");
    let failures = [
        (url(&user, "localhost", "sslmode=require&sslrootcert=other.crt"), "UnknownIssuer"),
        (url(&user, "127.0.0.1", trust), "not valid for name"),
        (url(&user, "localhost", "sslmode=disable"), "pg_hba.conf"),
        (url(&user, "localhost", "sslrootcert=none.crt"), "none.crt: No such file"),
        (url(&user, "localhost", "colour=red"), "unknown option `colour`"),
        (url("fleet:wrong-qzx", "localhost", trust), "password authentication failed"),
        (url(&format!("fleet:{PASSWORD}"), "localhost", trust), "password"),
        (url("fleet:p@qzx", "localhost", trust), "second @"),
        (format!("host=localhost password={PASSWORD}"), "postgres://"),
    ];
    for (url, cause) in failures {
        let flags =
            ["serve", "--listen", "127.0.0.1:0", "--log-level", "trace", "--postgres", &url];
        let Output { code, stdout, stderr } = home.run(&flags).await;
        assert!(code != 0 && stderr.contains(cause), "{url}: {stderr}");
        assert!(!(stdout + &stderr).contains("qzx"), "{url}: {stderr}");
    }

    let good = url(&user, "localhost", &format!("sslmode=verify-full&{trust}"));
    let _daemon = home.serve("data", &["--postgres", &good]).await;
    home.admin().create("a.md", "qzy").await.unwrap();
    for misplaced in ["serve", "verify", "restore"] {
        let Output { code, stderr, .. } = home.run(&[misplaced, &good]).await;
        assert!(code == 2 && !stderr.contains("qzx"), "{stderr}");
    }
    let mut help = home.command(&["serve", "--help"]);
    help.env("MEMHOLD_POSTGRES", &good);
    assert!(!Output::of(help, "").await.ok().contains("qzx"));
    assert!(!home.run(&["status"]).await.ok().contains("qzx"));
    assert!(!home.read("trace").unwrap().contains("qz"));
    let mut verify = home.command(&["verify", "--postgres", &url("fleet", "localhost", trust)]);
    verify.env("PGPASSWORD", PASSWORD);
    assert!(Output::of(verify, "").await.ok().contains("whole"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_checks_the_certificate_of_its_leader() {
    let (server, home) = (Postgres::start().await, Home::new());
    tokio::join!(certify(&home, "leader"), certify(&home, "other"));
    let front = crate::rig::TcpLink::to(0).await;
    let (url, address) = (server.url(), format!("https://localhost:{}", front.port));
    let own = ["--tls-cert", "leader.crt", "--tls-key", "leader.key", "--advertise", &address];
    let mut command =
        home.command(&["--json", "serve", "--listen", "127.0.0.1:0", "--postgres", &url]);
    let mut leader = command.args(own).spawn().unwrap();
    let greeting = crate::rig::first_line(&mut leader).await.unwrap();
    let greeting: serde_json::Value = serde_json::from_str(&greeting).unwrap();
    front.redirect_to(
        greeting["address"].as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap(),
    );

    let follower = async |authority: &str| {
        let (follower, authority) = (Home::new(), home.file(authority).display().to_string());
        let child =
            follower.serve("data", &["--postgres", &url, "--peer-ca-file", &authority]).await;
        (follower.client(&home.admin_token()), child, follower)
    };
    let (trusting, wary) = (follower("leader.crt").await, follower("other.crt").await);
    trusting.0.create("a.md", "forwarded").await.unwrap();
    assert_eq!(text_of(&wary.0, "a.md").await.unwrap(), "forwarded");
    let why = refused(once(wary.0.clone()).append("a.md", "more").await, Reason::Unavailable);
    assert!(why.message.contains("UnknownIssuer") && why.hint.contains("--peer-ca-file"), "{why}");
    // One follower of two is not most of them, so the lead stays.
    until(async || wary.2.http("/readyz").await.contains("certificate with --peer-ca-file")).await;
    trusting.0.append("a.md", "more").await.unwrap();
    assert_eq!(trusting.0.status().await.unwrap().daemons[0].address, address);
}
