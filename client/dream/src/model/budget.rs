//! The tokens that a run may use. Each call first reserves the most that it could take, so calls that
//! run together cannot pass the budget between them.

use serde::Serialize;
use tokio::sync::watch;

use super::fault::Fault;
use super::tokens::BYTES_PER_TOKEN;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct TokenUsage {
    /// Every call counts, whether or not it was answered.
    pub calls: usize,
    pub input_tokens: usize,
    pub output_tokens: usize,
    /// The back end did not count some of them.
    pub estimated: bool,
}

pub(super) enum Cost {
    /// The call was turned away before any model worked on it.
    Nothing,
    Counted {
        input: usize,
        output: usize,
    },
    /// The back end gave no count, and this much of a reply came.
    Uncounted {
        reply_bytes: usize,
    },
    /// The call was abandoned, and the server may have gone on to the longest reply.
    Abandoned,
}

#[derive(Default)]
struct Account {
    used: TokenUsage,
    reserved: usize,
    /// The part of the budget that may be used for now.
    allowance: Option<usize>,
}

impl Account {
    fn has_room(&self, tokens: usize) -> bool {
        let used = self.used.input_tokens + self.used.output_tokens;
        self.allowance.is_none_or(|allowance| used + tokens <= allowance)
    }
}

pub(crate) struct Budget {
    total: Option<usize>,
    account: watch::Sender<Account>,
}

pub(super) struct Reserved<'a> {
    budget: &'a Budget,
    input: usize,
    output: usize,
}

impl Budget {
    pub(super) fn new(total: Option<usize>) -> Self {
        Self {
            total,
            account: watch::Sender::new(Account { allowance: total, ..Account::default() }),
        }
    }

    pub fn allow_share(&self, parts: usize, of: usize) {
        let allowance = self.total.map(|total| total / of * parts + total % of);
        self.account.send_modify(|account| account.allowance = allowance);
    }

    pub(super) fn take_usage(&self) -> TokenUsage {
        self.account.send_replace(Account { allowance: self.total, ..Account::default() }).used
    }

    /// Waits for the calls in flight if they are what leaves no room, since most use far less than they
    /// reserve.
    pub(super) async fn reserve(&self, input: usize, output: usize) -> Result<Reserved<'_>, Fault> {
        let (most, mut changes) = (input + output, self.account.subscribe());
        while self.account.borrow().has_room(most) {
            let is_reserved = self.account.send_if_modified(|account| {
                let fits = account.has_room(account.reserved + most);
                account.reserved += if fits { most } else { 0 };
                fits
            });
            if is_reserved {
                return Ok(Reserved { budget: self, input, output });
            }
            // The sender is this budget's own, so waiting cannot fail.
            let _ = changes.changed().await;
        }
        Err(Fault::OverBudget(most))
    }
}

impl Reserved<'_> {
    pub fn settle(self, cost: Cost) {
        let (input, output, is_estimate) = match cost {
            Cost::Nothing => (0, 0, false),
            Cost::Counted { input, output } => (input, output, false),
            Cost::Uncounted { reply_bytes } => {
                (self.input, reply_bytes.div_ceil(BYTES_PER_TOKEN), true)
            }
            Cost::Abandoned => (self.input, self.output, true),
        };
        self.budget.account.send_modify(|Account { used, reserved, .. }| {
            *reserved -= self.input + self.output;
            used.calls += 1;
            used.input_tokens += input;
            used.output_tokens += output;
            used.estimated |= is_estimate;
        });
    }
}
