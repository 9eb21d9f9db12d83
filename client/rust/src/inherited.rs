//! The lease that `memhold lease run` or `pool work` holds for the whole of this process. Commits
//! and acceptances present its fence for that page, unless the caller gives another.

use std::env;

use memhold_model::{Fence, Path, Refusal};
use memhold_proto::v1::{self, change::Kind};

use crate::{Client, Result};

pub(crate) fn from_env() -> Result<Option<(Path, Fence)>> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let Some((path, fence)) = variable("MEMHOLD_PATH").zip(variable("MEMHOLD_FENCE")) else {
        return Ok(None);
    };
    let lease = Path::parse(&path).ok().zip(fence.parse().ok()).ok_or_else(|| {
        Refusal::invalid("MEMHOLD_PATH and MEMHOLD_FENCE are not a path and a number")
            .with_hint("correct the variables, or unset them")
    });
    lease.map(Some)
}

impl Client {
    /// The fence that changes to this page present without being given one.
    #[doc(hidden)]
    pub fn inherited_fence(&self, path: &str) -> Option<Fence> {
        let is_leased = |leased: &Path| Path::parse(path).is_ok_and(|path| path == *leased);
        self.inherited.iter().find(|(leased, _)| is_leased(leased)).map(|(_, fence)| *fence)
    }

    pub(crate) fn inherited_fences(&self) -> Vec<v1::HeldFence> {
        let held = |(path, fence): &(Path, Fence)| v1::HeldFence {
            path: path.to_string(),
            fence: fence.0,
        };
        self.inherited.iter().map(held).collect()
    }

    pub(crate) fn present_inherited(&self, changes: &mut [v1::Change]) {
        let at = |path: &str| self.inherited_fence(path).map(|fence| fence.0);
        for change in changes {
            change.fence = change.fence.or_else(|| at(&change.path));
            if let Some(Kind::Move(to)) = &mut change.kind {
                to.to_fence = to.to_fence.or_else(|| at(&to.to));
            }
        }
    }
}
