//! Words a refusal for a model: whether its text was saved, why not, and what to do next.

use memhold_client::{Outcome, Reason, Refusal};
use memhold_model::markdown::one_line;
use memhold_model::secret;

use crate::reply::{Style, sentence};

/// Whether a refusal is about memory as a whole and not about the call. A client retries or reports
/// such a refusal itself.
pub fn is_outage(why: &Refusal) -> bool {
    use Reason::*;
    matches!(why.reason, Unavailable | OutcomeUnknown | Busy | Unauthenticated)
}

/// The daemon's hints are for people with a command line. These are for a model with these tools.
pub fn explain(why: &Refusal, changes: bool, style: Style) -> String {
    let next = match why.reason {
        Reason::Unavailable | Reason::StoreFull | Reason::Damaged | Reason::Unauthenticated => {
            "memory is unavailable for now; go on without it, and tell the user"
        }
        Reason::OutcomeUnknown => {
            "it may yet arrive, so go on, and read the page later before you send it again"
        }
        Reason::Busy | Reason::LeaseHeld => "try again in a minute",
        Reason::Secret => "take the key out, and say where it is kept instead",
        Reason::ManyMatches => "add the text around it until it occurs only once",
        _ => &why.hint,
    };
    let verdict = match (why.outcome(), style) {
        (_, Style::Mcp) if !changes => "Failed",
        (_, Style::Function) if !changes => "Not read",
        (Outcome::NotApplied, _) => "Not saved",
        _ => "Unknown whether it was saved",
    };
    let message = secret::mask(&one_line(&why.message, 2500));
    format!("{verdict}{}: {message}. {}", style.reason(why.reason), sentence(next))
}
