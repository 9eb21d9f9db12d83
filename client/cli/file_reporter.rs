//! Tells the user what became of each file in `import`, `export`, `sync` and `setup`. One bad file
//! stops no other, but makes the command fail at its end.

use std::collections::BTreeMap;

use indicatif::ProgressBar;
use memhold_client::{Reason, Refusal};
use memhold_model::secret;
use memhold_sync::{Outcome, Report, Reporter};
use serde_json::{Value, json};

use crate::{Error, Result, output};

pub struct FileReporter {
    json: bool,
    /// Whether people hear of every change, and not only of what needs their attention.
    tells_all: bool,
    progress: ProgressBar,
    counts: BTreeMap<Outcome, usize>,
    /// Why the first file that failed did.
    failure: Option<Reason>,
    expects_conflicts: bool,
}

fn word(outcome: Outcome) -> String {
    json!(outcome).as_str().unwrap_or_default().to_owned()
}

impl Reporter for FileReporter {
    fn expect(&mut self, count: usize) {
        self.progress = output::progress(self.json, count);
    }

    fn report(&mut self, report: Report) {
        *self.counts.entry(report.outcome).or_default() += 1;
        self.progress.inc(1);
        if matches!(report.outcome, Outcome::Failed | Outcome::Waiting)
            || (report.outcome == Outcome::Conflict && !self.expects_conflicts)
        {
            self.failure.get_or_insert(report.reason.unwrap_or(Reason::Conflict));
        }
        let line = if self.json {
            output::to_json(&report)
        } else if self.tells_all || report.message.is_some() {
            let mut line = format!("{:9} {}", word(report.outcome), report.file);
            line.extend(report.message.map(|message| format!(": {message}")));
            line.extend(report.kept_file.map(|kept| format!("; the edit is kept as {kept}")));
            line.extend(report.proposal.map(|id| format!("; filed as proposal {id}")));
            output::inline(&line).into_owned()
        } else {
            return;
        };
        // The work goes on even if this fails. A file's name can hold a key.
        let _ = self.progress.suspend(|| output::line(&secret::mask(&line)));
    }
}

impl FileReporter {
    pub fn new(json: bool, tells_all: bool) -> Self {
        Self {
            json,
            tells_all,
            progress: ProgressBar::hidden(),
            counts: BTreeMap::new(),
            failure: None,
            expects_conflicts: false,
        }
    }

    /// A conflict is still reported, but is no failure.
    pub fn expect_conflicts(&mut self) {
        self.expects_conflicts = true;
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.counts.get(&outcome).copied().unwrap_or_default()
    }

    /// The error for a refusal that ends the copying.
    pub fn failed(&self, why: Refusal) -> Error {
        use Outcome::*;
        let changes =
            [Created, Replaced, Moved, Deleted, Merged].map(|outcome| self.count(outcome));
        Error::after(changes.iter().sum(), why)
    }

    /// Prints the summary, which in JSON has `fields` and a count of each outcome. It fails if any file did.
    pub fn finish(self, headline: &str, mut fields: Value, hint: &str) -> Result<()> {
        self.progress.finish_and_clear();
        let problems = [Outcome::Conflict, Outcome::Failed, Outcome::Waiting];
        for outcome in Outcome::ALL {
            fields[word(outcome)] = json!(self.count(outcome));
        }
        let counts = self.counts.iter().map(|(outcome, count)| match outcome {
            Outcome::Conflict => output::counted(*count, "conflict"),
            _ => format!("{count} {}", word(*outcome)),
        });
        let counts = counts.collect::<Vec<_>>().join(", ");
        let sentence =
            format!("{headline}: {}", if counts.is_empty() { "nothing to do" } else { &counts });
        output::result(self.json, &json!({ "summary": fields }), &sentence)?;
        let Some(reason) = self.failure else { return Ok(()) };
        let count = problems.map(|outcome| self.count(outcome)).iter().sum();
        let hint = if self.count(Outcome::Conflict) > 0 { hint } else { "the lines above say why" };
        let message = format!("{} could not be copied", output::counted(count, "file"));
        Err(self.failed(Refusal::new(reason, message).with_hint(hint)))
    }
}
