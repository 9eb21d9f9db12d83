//! The git repository that `export --git` adds to, and the stream by which it does so.
//!
//! Commits go to a reference of memhold's own, and the branch moves only when all of them are there. That
//! last step outlives a Ctrl-C or a kill, so an export that is cut off can be run again.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{SystemTime, UNIX_EPOCH};

use memhold_client::{Reason, Refusal, Result};
use memhold_model::markdown::one_line;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::process::{Child, ChildStdin, Command};

const INCOMING: &str = "refs/memhold/incoming";

pub struct Repository(PathBuf);

pub struct Tip {
    pub id: String,
    pub author: String,
    pub seconds: u64,
    pub message: String,
}

pub fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn failure(stderr: &[u8]) -> Refusal {
    let said = String::from_utf8_lossy(stderr);
    Refusal::new(Reason::Other, format!("git failed: {}", one_line(&said, 1000)))
        .with_hint("put that right, and export again")
}

impl Repository {
    /// Opens the directory's own repository, and makes one if the directory is empty.
    pub async fn open(directory: &Path) -> Result<Self> {
        let repository = Self(directory.to_owned());
        if !directory.join(".git").exists() {
            if directory.read_dir().map_err(Refusal::io("list the directory"))?.next().is_some() {
                let message = format!("{} holds files and no repository", directory.display());
                return Err(Refusal::invalid(message).with_hint("use an empty directory"));
            }
            repository.run(&["init", "--quiet", "--initial-branch=main"]).await?;
        }
        Ok(repository)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new("git");
        // These are set in another repository's hooks, and would send the commits there.
        for name in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            git.env_remove(name);
        }
        git.env("GIT_DIR", ".git").current_dir(&self.0).kill_on_drop(true);
        git.args(["-c", "core.autocrlf=false", "-c", "log.showSignature=false"]).args(arguments);
        git
    }

    async fn run(&self, arguments: &[&str]) -> Result<String> {
        Self::output_of(&mut self.command(arguments)).await
    }

    async fn output_of(git: &mut Command) -> Result<String> {
        let output = git.stdin(Stdio::null()).output().await;
        let output = output.map_err(Refusal::io("run git"))?;
        if !output.status.success() {
            return Err(failure(&output.stderr));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Returns the branch's last commit, if it has any.
    pub async fn tip(&self) -> Result<Option<Tip>> {
        let format = "--format=%H%x00%an%x00%at%x00%B";
        let tip = self.run(&["log", "-1", "--ignore-missing", format, "HEAD", "--"]).await?;
        let [id, author, seconds, message] = tip.split('\0').collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        let seconds = seconds.parse().unwrap_or_default();
        Ok(Some(Tip { id: id.into(), author: author.into(), seconds, message: message.into() }))
    }

    pub async fn files(&self, commit: &str) -> Result<HashSet<String>> {
        let listed = self.run(&["ls-tree", "-r", "-z", "--name-only", commit]).await?;
        Ok(listed.split_terminator('\0').map(str::to_owned).collect())
    }

    /// Starts to add commits after `parent`.
    pub fn stream(&self, parent: Option<String>) -> Result<Stream> {
        let mut git = self.command(&["fast-import", "--quiet", "--force", "--done"]);
        git.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut git = git.spawn().map_err(Refusal::io("run git"))?;
        let input = git.stdin.take().ok_or_else(|| failure(b"it has no input"))?;
        Ok(Stream { git, input: BufWriter::new(input), parent, blobs: 0, commits: 0 })
    }

    /// Moves the branch and its files to the stream's last commit. Git refuses to overwrite an edit.
    pub async fn finish(&self, mut stream: Stream) -> Result<()> {
        stream.send(b"done\n").await?;
        // If git has stopped, what it said is the better explanation.
        let _ = stream.input.shutdown().await;
        drop(stream.input);
        let output = stream.git.wait_with_output().await.map_err(Refusal::io("run git"))?;
        if !output.status.success() {
            return Err(failure(&output.stderr));
        }
        if stream.commits > 0 {
            let mut merge = self.command(&[
                "merge",
                "--quiet",
                "--ff-only",
                "--no-verify-signatures",
                INCOMING,
            ]);
            // Files that it had half written would look like the user's own.
            Self::output_of(merge.process_group(0).kill_on_drop(false)).await?;
            self.run(&["update-ref", "-d", INCOMING]).await?;
        }
        Ok(())
    }
}

pub struct Commit {
    pub author: String,
    pub committer: String,
    pub time: SystemTime,
    pub message: String,
    pub removed: Vec<String>,
    /// Each file, with what [`Stream::blob`] gave for its text.
    pub written: Vec<(String, u64)>,
}

pub struct Stream {
    git: Child,
    input: BufWriter<ChildStdin>,
    parent: Option<String>,
    blobs: u64,
    pub commits: usize,
}

/// No path has a backslash or a control character, so only its quotes need escaping.
fn quoted(file: &str) -> String {
    format!("\"{}\"", file.replace('"', "\\\""))
}

impl Stream {
    async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.input.write_all(bytes).await.map_err(Refusal::io("write to git"))
    }

    pub async fn blob(&mut self, text: &str) -> Result<u64> {
        self.blobs += 1;
        self.send(format!("blob\nmark :{}\ndata {}\n", self.blobs, text.len()).as_bytes()).await?;
        self.send(text.as_bytes()).await.map(|()| self.blobs)
    }

    pub async fn commit(&mut self, commit: &Commit) -> Result<()> {
        let seconds = seconds(commit.time);
        let person = |name: &str| {
            let name = name.replace(['<', '>'], "_");
            format!("{name} <{}@memhold.invalid> {seconds} +0000", name.replace([' ', '@'], "_"))
        };
        let (author, committer) = (person(&commit.author), person(&commit.committer));
        let message = commit.message.replace(|it: char| it.is_control() && it != '\n', " ");
        let mut text = String::new();
        if self.commits == 0 {
            let from = self.parent.iter().map(|parent| format!("from {parent}\n"));
            text = format!("reset {INCOMING}\n{}\n", from.collect::<String>());
        }
        text += &format!("commit {INCOMING}\nauthor {author}\ncommitter {committer}\n");
        text += &format!("data {}\n{message}\n", message.len());
        // Removals come first, since a page may take the place of another, or of a folder.
        text.extend(commit.removed.iter().map(|file| format!("D {}\n", quoted(file))));
        let written = commit.written.iter();
        text.extend(written.map(|(file, blob)| format!("M 100644 :{blob} {}\n", quoted(file))));
        self.commits += 1;
        self.send(text.as_bytes()).await
    }
}
