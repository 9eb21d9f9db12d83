//! Lives that are written out, for what the seeds seldom come to. The checks are the same.

use super::batch::marker;
use super::{Checked, Plan, World};
use crate::op::{Call, Op};

impl World {
    pub fn script(seed: u64, script: impl FnOnce(&mut Self) -> Checked) {
        let plan = Plan {
            seed,
            rounds: 0,
            retention: None,
            random_faults: false,
            fault: None,
            is_cluster: false,
        };
        let lived = Self::run_with(plan, |world| script(world).and_then(|()| world.end()));
        lived.map(drop).unwrap_or_else(|violation| panic!("{violation}"));
    }

    /// Each agent has the token of its name.
    pub fn call(&mut self, agent: &str, op: Op) -> Call {
        let (agent, token) = (agent.to_owned(), agent.to_owned());
        self.invent(|inventor| Call { id: inventor.id, agent, token, op, age: 0, flaw: None })
    }

    /// One batch of these calls and its marker.
    pub fn play(&mut self, calls: &[Call]) -> Checked<bool> {
        let marker = self.invent(|inventor| marker(inventor.id));
        self.decide(marker.id, [calls, &[marker]].concat())
    }

    pub fn last_proposal(&self) -> u64 {
        self.model.proposals.last().unwrap().id.unwrap()
    }

    /// A batch of one call that must succeed. Returns its revision.
    pub fn must(&mut self, agent: &str, op: Op) -> Checked<u64> {
        let call = self.call(agent, op);
        self.play(std::slice::from_ref(&call))?;
        self.memory.revisions.get(&call.id).copied().ok_or(format!("the script: {call:?} failed"))
    }
}
