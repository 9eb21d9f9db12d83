//! The actor, to whom a record or an accepted proposal is credited.

use memhold_model::{AgentName, Session};
use minicbor::{Decode, Encode};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Actor {
    #[n(0)]
    pub agent: AgentName,
    #[n(1)]
    pub session: Option<Session>,
    /// This names admin if admin acted as `agent`.
    #[n(2)]
    pub via: Option<AgentName>,
}
