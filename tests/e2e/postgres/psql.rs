//! URLs, variables and certificates, each tried with memhold and with the real `psql`. The two agree,
//! except where a row says that memhold is stricter.

use crate::rig::{Home, Output, Postgres, program};

/// Every certificate has the same key, so the server can be given another without a restart.
const CERTIFICATES: &str = r#"
for key in server client root middle other; do openssl ecparam -genkey -name prime256v1 -noout -out $key.key; done
self() { openssl req -x509 -days 2 -key $2.key -out $1.crt -subj "/CN=$3" "${@:4}"; }
# Given no extensions, OpenSSL before 3.2 makes a certificate of version 1.
sign() {
  openssl req -new -key $2.key -subj "/CN=$3" -out request
  echo $5 >extensions
  openssl x509 -req -in request -days 2 -CA $4.crt -CAkey $4.key -set_serial $RANDOM ${5:+-extfile extensions} -out $1.crt
}
self root root root
self other other root
self self server localhost
sign middle middle middle root basicConstraints=critical,CA:TRUE
sign client client certified root
sign stranger client certified other
sign good server any root subjectAltName=DNS:localhost
sign v1 server localhost root
sign forged server localhost other
sign common server localhost root basicConstraints=CA:FALSE
sign overruled server localhost root subjectAltName=DNS:db.example
sign wild server '*.db.example' root
sign chained server localhost middle && cat middle.crt >>chained.crt
sign usurped server localhost client && cat client.crt >>usurped.crt
touch index && echo 01 | tee number >serial
printf '[ca]\ndefault_ca=it\n[it]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256\n' >ca.conf
printf 'unique_subject=no\nserial=serial\nnew_certs_dir=.\npolicy=any\n[any]\ncommonName=supplied\n' >>ca.conf
ca="openssl ca -batch -config ca.conf -cert root.crt -keyfile root.key"
echo basicConstraints=CA:TRUE >extensions
$ca -in request -extfile extensions -startdate 200101000000Z -enddate 200102000000Z -out expired.crt
$ca -revoke common.crt
$ca -gencrl -crldays 2 -out root.crl
chmod 600 *.key
"#;

/// The roles show how a connection was made, since each is let in only one way.
const RULES: &str = "
local all all trust
host all test 127.0.0.1/32 trust
hostssl all secure 127.0.0.1/32 trust
hostnossl all plain 127.0.0.1/32 trust
hostssl all certified 127.0.0.1/32 cert
host all \"me@db\" 127.0.0.1/32 scram-sha-256
host all weak 127.0.0.1/32 trust
host all nobody 127.0.0.1/32 trust
";

struct Trial {
    server: Postgres,
    home: Home,
}

impl Trial {
    async fn start() -> Self {
        let (mut server, home) = (Postgres::start().await, Home::new());
        home.sh(CERTIFICATES).await;
        let roles = ["secure", "plain", "certified", "\"me@db\""];
        let roles =
            roles.map(|role| format!("CREATE ROLE {role} SUPERUSER LOGIN PASSWORD 'a:b/c?';"));
        server.sql(&format!("{} CREATE ROLE weak LOGIN", roles.concat())).await;
        for (name, value) in [("ssl", "on"), ("ssl_ca_file", "root.crt")] {
            server.sql(&format!("ALTER SYSTEM SET {name} = '{value}'")).await;
        }
        for (name, own) in
            [("server.crt", "good.crt"), ("server.key", "server.key"), ("root.crt", "root.crt")]
        {
            server.put(name, home.read(own).unwrap().as_bytes());
        }
        server.put("pg_hba.conf", RULES.as_bytes());
        server.crash();
        server.start_again().await;
        home.serve("data", &["--postgres", &server.url()]).await.kill().await.unwrap();
        Self { server, home }
    }

    async fn present(&self, name: &str) {
        let file = format!("{name}.crt");
        self.server.put(&file, self.home.read(&file).unwrap().as_bytes());
        self.server.set("ssl_cert_file", &file).await;
    }

    /// A row is some variables and a URL, and then `ok` or some words of the refusal or its hint. A `!`
    /// before those says that `psql` does connect.
    async fn check(&self, rows: &str) {
        for row in rows.lines().map(str::trim).filter(|row| !row.is_empty()) {
            let (given, expected) = row.split_once(" => ").unwrap();
            let given = given.replace("PORT#", &self.server.port.to_string());
            let given = given.replace("HERE", &format!("localhost:{}/postgres", self.server.port));
            let mut words: Vec<_> = given.split(' ').collect();
            let url = format!("postgres://{}", words.pop().unwrap());
            let mut own = self.home.command(&["--json", "verify", "--postgres", &url]);
            let mut psql = self
                .home
                .program(program("psql").to_str().unwrap(), &["-Xwc", "TABLE memhold.logs", &url]);
            for command in [&mut own, &mut psql] {
                command.envs(words.iter().map(|word| word.split_once('=').unwrap()));
            }
            let (own, psql) = tokio::join!(Output::of(own, ""), Output::of(psql, ""));
            let connects = expected == "ok" || expected.starts_with('!');
            assert_eq!(psql.code == 0, connects, "psql, in {row}: {}", psql.stderr);
            assert_eq!(own.code == 0, expected == "ok", "{row}: {}", own.stderr);
            let says_why =
                expected == "ok" || own.stderr.contains(expected.trim_start_matches('!'));
            assert!(says_why && !own.stderr.contains("qzx"), "{row}: {}", own.stderr);
        }
    }
}

#[tokio::test]
async fn urls_variables_and_files_are_read_as_psql_reads_them() {
    let trial = Trial::start().await;
    let port = trial.server.port;
    trial.home.put(
        "home/.pgpass",
        format!("# mine\r\nelsewhere:*:*:*:no\r\nlocalhost:{port}:*:me@db:a\\:b/c?\r\n"),
    );
    trial.home.sh("chmod 600 home/.pgpass").await;
    let service = format!(
        "[other]\nport=1\nsurely\n\n[fleet] # ours\n# It checks the server.\nhost=localhost\nport={port}\nuser=secure\nsslmode=verify-full\n"
    );
    trial.home.put("home/.pg_service.conf", service);
    trial
        .check(
            "
        test@localhost/postgres?port=PORT# => ok
        test@localhost:1/postgres?port=PORT# => ok
        test@/postgres?host=127.0.0.1,localhost&port=1,PORT# => ok
        test@127.0.0.1:1,localhost:PORT#/postgres?target_session_attrs=primary => ok
        test@[::1]:1,127.0.0.1:PORT#/postgres?connect_timeout=5 => ok
        /?user=test&dbname=postgres&hostaddr=127.0.0.1&port=PORT#&sslmode=disable => ok
        test@HERE?gssencmode=disable&client_encoding=UTF8&keepalives_count=3&keepalives_idle=9 => ok
        test@HERE?application_name=x&options=-c%20work_mem%3D8MB&sslcompression=0& => ok
        PGPORT=PORT# test@localhost/postgres => ok
        PGPORT=1 test@HERE => ok
        PGHOST=localhost PGPORT=PORT# PGUSER=test PGDATABASE=postgres  => ok
        HERE?user=me@db => ok
        PGPASSFILE=none HERE?user=me@db&password=a:b/c? => ok
        PGPASSFILE=none me%40db:a%3Ab%2Fc%3F@HERE?channel_binding=require&sslmode=prefer => ok
        PGPASSFILE=none HERE?user=me@db => give the password
        PGPASSWORD=qzx HERE?user=me@db => check the user, and the password
        me%40db:a&qzx@HERE => password authentication failed
        HERE?user=test&password=a&qzx => write & as %26
        test:qzx/postgres => port, in the URL, is not a number
        PGPORT=x test@localhost/postgres => port, in PGPORT, is not a number
        test@/postgres?host=a,b,c&port=1,2 => one for each host
        test@HERE?colour=red => unknown option `colour`
        test@HERE?target_session_attrs=best => must be one of
        test@HERE?gssencmode=require => GSSAPI
        test@localhost:1/postgres => check that PostgreSQL is running
        test@localhost:PORT#/none => create the database
        nobody@HERE => that its role may log in
        unlisted@HERE => a line of pg_hba.conf
        weak@HERE => own the schema memhold
        PGOPTIONS=--default_transaction_read_only=on test@HERE => !add the primary

        secure@HERE => ok
        plain@HERE => ok
        secure@HERE?sslmode=prefer => ok
        plain@HERE?sslmode=prefer => ok
        secure@HERE?sslmode=allow => ok
        secure@HERE?sslmode=disable => pg_hba.conf
        secure@HERE?sslmode=require => !with sslrootcert
        secure@HERE?sslmode=require&sslrootcert=root.crt => ok
        secure@HERE?sslmode=require&sslrootcert=other.crt => with sslrootcert
        secure@HERE?sslmode=verify-ca => with sslrootcert
        test@HERE?sslmode=prefer&sslrootcert=other.crt => !with sslrootcert
        secure@HERE?sslmode=verify-full&sslrootcert=none.crt => correct that setting or file
        secure@HERE?sslmode=surely => must be one of
        PGSSLMODE=verify-full test@HERE?sslmode= => must be one of
        PGSSLROOTCERT=other.crt test@HERE?sslrootcert= => !with sslrootcert
        HERE?user=me@db&channel_binding=require => ok
        PGSSLMODE=require secure@HERE => ok
        PGSSLMODE=require plain@HERE => pg_hba.conf
        PGSSLMODE=verify-full test@HERE => with sslrootcert
        PGSSLMODE=verify-full PGSSLROOTCERT=other.crt test@HERE => with sslrootcert
        PGSSLMODE=verify-full PGSSLROOTCERT=root.crt plain@HERE => pg_hba.conf
        PGSSLMODE=verify-full PGSSLROOTCERT=root.crt secure@HERE => ok
        PGSSLMODE=verify-full plain@HERE?sslmode=disable => ok
        PGSSLMODE=disable plain@db.example:PORT#/postgres?hostaddr=127.0.0.1 => !with sslrootcert
        PGSSLMODE=disable plain@HERE?sslrootcert=root.crt => !pg_hba.conf
        PGSERVICE=fleet /postgres => with sslrootcert
        /postgres?service=fleet&sslrootcert=root.crt => ok
        /postgres?service=other => line 3 of
        /postgres?service=none => no service file defines

        certified@HERE?sslcert=client.crt&sslkey=client.key => ok
        PGSSLCERT=client.crt PGSSLKEY=client.key certified@HERE?sslrootcert=root.crt => ok
        certified@HERE?sslmode=prefer => with sslcert and sslkey
        certified@HERE?sslrootcert=root.crt&sslcert=stranger.crt&sslkey=client.key => ssl_ca_file
        certified@HERE?sslcert=good.crt&sslkey=server.key => the common name in sslcert
        certified@HERE?sslcert=client.crt&sslkey=other.key => not the key of the certificate
    ",
        )
        .await;
    trial.server.set("ssl", "off").await;
    trial
        .check(
            "
        plain@HERE?sslmode=prefer => ok
        PGSSLMODE=verify-full PGSSLROOTCERT=root.crt plain@HERE => turn ssl on
    ",
        )
        .await;
}

#[tokio::test]
async fn certificates_are_checked_as_psql_checks_them() {
    let trial = Trial::start().await;
    let (other_name, unknown) = ("a name that the certificate has", "with sslrootcert");
    // Each is the server's certificate, the file that is trusted, the host, and what comes of it.
    let cases = [
        ("good", "root", "localhost", "ok"),
        ("good", "root", "127.0.0.1", other_name),
        ("good", "other", "localhost", unknown),
        ("self", "self", "localhost", "ok"),
        ("self", "self", "db.example", other_name),
        ("self", "root", "localhost", unknown),
        ("v1", "root", "localhost", "ok"),
        ("v1", "root", "db.example", other_name),
        ("forged", "root", "localhost", unknown),
        ("common", "root", "LOCALHOST", "ok"),
        ("overruled", "root", "localhost", other_name),
        ("wild", "root", "a.db.example", "ok"),
        ("wild", "root", "a.b.db.example", other_name),
        ("expired", "root", "localhost", "renew the certificate"),
        ("chained", "root", "localhost", "ok"),
        ("usurped", "root", "localhost", unknown),
    ];
    for (shown, trusted, host, expected) in cases {
        trial.present(shown).await;
        let url =
            format!("secure@{host}:PORT#/postgres?hostaddr=127.0.0.1&sslrootcert={trusted}.crt");
        let without_name = if expected == other_name { "ok" } else { expected };
        trial
            .check(&format!(
                "
            {url}&sslmode=verify-full => {expected}
            {url}&sslmode=verify-full&ssl_max_protocol_version=TLSv1.2 => {expected}
            {url}&sslmode=verify-ca => {without_name}
        "
            ))
            .await;
    }
    let revoking = "secure@HERE?sslmode=verify-full&sslrootcert=root.crt&sslcrl=root.crl";
    for (shown, expected) in [("common", "revoked"), ("good", "ok")] {
        trial.present(shown).await;
        trial.check(&format!("{revoking} => {expected}")).await;
    }
    // These are where psql looks when it is told of no file.
    let copies =
        "cp root.crt $to; cp client.crt $to/postgresql.crt; cp client.key $to/postgresql.key";
    trial.home.sh(&format!("to=home/.postgresql; mkdir -p $to; {copies}")).await;
    trial.check("certified@HERE?sslmode=verify-full => ok").await;
}
