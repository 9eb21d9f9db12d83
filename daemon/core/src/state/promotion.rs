//! The promoted lines, each under the path that its page has now.
//!
//! A line follows its page through a move. The engine reads the lines to build a brief.

use memhold_model::Path;
use minicbor::{Decode, Encode};

use crate::events::{Promotion, PromotionEvent};
use crate::tables::{Resident, tables};

/// A promotion, and where its page is now.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Promoted {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub promotion: Promotion,
}

tables! {
    pub struct Promotions {
        pub by_path: Resident<Path, Promoted> = "promotions",
    }
}

impl Promotions {
    pub fn get(&self, path: &Path) -> Option<&Promotion> {
        self.by_path.get(path).map(|row| &row.promotion)
    }

    pub(super) fn apply(&mut self, PromotionEvent { path, after, .. }: &PromotionEvent) {
        match after.clone() {
            Some(promotion) => self.by_path.put(path, Promoted { path: path.clone(), promotion }),
            None => self.by_path.remove(path),
        }
    }

    pub(super) fn follow_move(&mut self, from: &Path, to: &Path) {
        if let Some(promotion) = self.get(from).cloned() {
            self.by_path.remove(from);
            self.by_path.put(to, Promoted { path: to.clone(), promotion });
        }
    }
}
