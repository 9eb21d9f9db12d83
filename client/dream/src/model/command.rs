//! Uses any shell command as a model. The command reads the prompt on stdin and prints the reply,
//! and it is not given the dreamer's token.

use std::process::Stdio;

use memhold_model::markdown::one_line;
use memhold_model::secret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::budget::Cost;
use super::fault::Fault;
use super::{Attempt, Limits, Prompt, without_keys};

const OUTPUT_BYTES: u64 = 8 << 20;

pub(super) async fn ask(command: &str, prompt: Prompt<'_>, limits: Limits) -> Attempt {
    let prompt = format!("{}\n{}", prompt.instructions, prompt.data);
    let mut shell = tokio::process::Command::new("sh");
    // A model that reads transcripts is not to be trusted with the dreamer's token.
    shell.args(["-c", command]).env_remove("MEMHOLD_TOKEN").kill_on_drop(true);
    shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let run = async {
        let mut child = shell.spawn()?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let (Some(mut stdin), Some(stdout), Some(stderr)) = (stdin, stdout, stderr) else {
            return Err(std::io::ErrorKind::BrokenPipe.into());
        };
        let mut out = Vec::new();
        let mut err = Vec::new();
        // The command may answer without reading all of the prompt, so a failed write is ignored.
        let write = async move { drop(stdin.write_all(prompt.as_bytes()).await) };
        let out_read = async { stdout.take(OUTPUT_BYTES).read_to_end(&mut out).await };
        let err_read = async { stderr.take(OUTPUT_BYTES).read_to_end(&mut err).await };
        let ((), read, _) = tokio::join!(write, out_read, err_read);
        read?;
        std::io::Result::Ok((child.wait().await?, out, err))
    };
    let (outcome, cost) = match tokio::time::timeout(limits.timeout, run).await {
        Err(_) => (Err(Fault::timed_out(limits.timeout)), Cost::Abandoned),
        Ok(Err(error)) => {
            (Err(Fault::Failed(format!("cannot run the model's command: {error}"))), Cost::Nothing)
        }
        Ok(Ok((status, out, err))) => {
            let said = one_line(&without_keys(&secret::mask(&String::from_utf8_lossy(&err))), 500);
            let outcome = match status.success() {
                true => Ok(String::from_utf8_lossy(&out).into_owned()),
                false => Err(Fault::Unexplained(format!(
                    "the model's command failed ({status}): {said}"
                ))),
            };
            (outcome, Cost::Uncounted { reply_bytes: out.len() })
        }
    };
    Attempt { outcome, cost }
}
