//! Reading as some agent, which must be shown all that the model lets it read, and nothing else.

use memhold_core::tables::Order;
use memhold_engine::Outlet;
use memhold_engine::read::Paging;
use memhold_engine::source::list_sources;
use memhold_model::{Reason, Refusal, Revision};

use super::send::block_on;
use super::{Checked, World, same};
use crate::command::real_path;
use crate::op::{MARKER, PAGES};

const ACCESS: &str = "access";
/// How many of the latest versions the agent watches for.
const WATCHED: usize = 8;

fn failed(why: Refusal) -> String {
    format!("{ACCESS}: a read failed: {why}")
}

impl World {
    pub(super) fn check_access(&mut self) -> Checked {
        let tokens = self.model.tokens.iter().filter(|(_, token)| token.agent != "admin");
        let tokens = Vec::from_iter(tokens.map(|(key, token)| (key.clone(), token.agent.clone())));
        let Some((token, agent)) = self.random.choice(tokens) else { return Ok(()) };
        let view = self.running().view(&token);
        same(ACCESS, "whether a token works", view.is_ok(), self.model.works(&token))?;
        let Ok(view) = view else { return Ok(()) };
        let (all, model) = (Paging::default(), &self.model);

        let one = Paging { limit: 1, ..Paging::default() };
        let is_forbidden = |why: Refusal| why.reason == Reason::Forbidden;
        for path in PAGES {
            let (real, is_hidden) = (real_path(path), !model.reads(&agent, path));
            let history = view.history(&real, Order::Descending, None, &one, |_| 0);
            let refused =
                (view.page(&real, None).is_err_and(is_forbidden), history.is_err_and(is_forbidden));
            same(
                ACCESS,
                &format!("whether {path} is hidden from {agent}"),
                refused,
                (is_hidden, is_hidden),
            )?;
        }
        let listed = view.pages(&real_path("/"), &all).map_err(failed)?.0.items;
        let listed = Vec::from_iter(listed.iter().map(|owned| owned.page.path.as_str()));
        let readable =
            Vec::from_iter(model.pages.keys().copied().filter(|path| model.reads(&agent, path)));
        let hides_some =
            readable.iter().filter(|path| **path != MARKER).count() + 1 < model.pages.len();
        same(ACCESS, &format!("the pages that {agent} lists"), listed, readable)?;

        let sources = list_sources(&view, &all, |_| 0).map_err(failed)?.items;
        let readable = model.sources.iter().filter_map(|source| source.id);
        let readable = Vec::from_iter(readable.filter(|id| model.source(&agent, *id).is_ok()));
        same(
            ACCESS,
            "the sources listed",
            sources.iter().map(|it| it.source.id.0).collect(),
            readable,
        )?;

        self.check_watch_of(&token, &agent)?;
        if hides_some {
            self.note("a page was hidden");
        }
        Ok(())
    }

    /// Of a move, an agent sees each side that it may read.
    fn check_watch_of(&self, token: &str, agent: &str) -> Checked {
        let (running, history) = (self.running(), &self.model.history);
        let since = history.iter().rev().nth(WATCHED).and_then(|it| it.revision).unwrap_or(0);
        let caller = running.caller(token).unwrap();
        let watch = |since| {
            running.engine.watch(
                caller.clone(),
                real_path("/"),
                Some(Revision(since)),
                Outlet::unique(),
            )
        };
        // The store has been restored since.
        if watch(since).is_err_and(|why| why.reason == Reason::Resync) {
            return Ok(());
        }
        let later = history.iter().filter(|version| version.revision > Some(since));
        let sides = later.flat_map(|it| [Some(it.path), it.from].into_iter().flatten());
        let expected =
            Vec::from_iter(sides.filter(|path| self.model.reads(agent, path)).map(String::from));
        let (mut shown, mut cursor) = (Vec::new(), since);
        while cursor < history.last().and_then(|last| last.revision).unwrap_or(0) {
            // Only a new watch is sure to answer when it has nothing to show.
            let next = block_on(&running.workers, watch(cursor).map_err(failed)?.next());
            let (events, through) = next.map_err(failed)?;
            let pages = events.iter().filter(|shown| shown.entry.event.page().is_some());
            shown.extend(pages.flat_map(|shown| shown.paths().map(ToString::to_string)));
            cursor = through.0;
        }
        same(ACCESS, &format!("the paths in {agent}'s watch"), shown, expected)
    }
}
