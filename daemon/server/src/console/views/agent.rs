//! The views of agents: their rights in effect, their last contact, their load and their refusals.

use askama::Template;
use memhold_core::Result;
use memhold_engine::read::{
    Activity, AgentSeen, View, answers_for, get_agent, list_agents, update_activity,
};
use memhold_model::{Level, Path};

use super::Title;
use crate::console::render::html::{self, Link, When};
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const AGENTS: u32 = 100;
const LISTED_RIGHTS: usize = 4;

/// Makes the top of the lists of agents, sessions and refusals.
pub(super) fn title(view: &View, fields: &Fields) -> Result<Title> {
    let is_manager = view.is_manager()?;
    let tabs = [("Agents", "/agents"), ("Sessions", "/sessions"), ("Refusals", "/refusals")];
    let tabs = tabs.into_iter().filter(|(_, to)| is_manager || *to != "/refusals");
    Ok(Title {
        tabs: tabs.map(|(name, to)| (name, to.to_owned(), to == fields.route)).collect(),
        buttons: Vec::from_iter(is_manager.then(|| ("Invite a person", "/preview/invite".into()))),
        ..Title::new("Agents")
    })
}

struct Agent {
    name: Link,
    /// What is unusual about the agent, each with its CSS class.
    tags: Vec<(String, &'static str)>,
    rights: Vec<(Path, Level)>,
    last_seen: Option<When>,
    load: String,
    refusals: Option<Link>,
}

impl Agent {
    fn of(view: &View, seen: &AgentSeen, activity: &Activity) -> Result<Self> {
        let is_active = seen.retired_to.is_none();
        let tags = [
            seen.is_member.then(|| ("member".into(), "info")),
            seen.retired_to.as_ref().map(|heir| (format!("retired to {heir}"), "warn")),
            (is_active && seen.tokens == 0).then(|| ("no token".into(), "warn")),
        ];
        let load = seen.load.map(|load| {
            let busy = (load.busy > 0)
                .then(|| format!(", told BUSY {}", html::counted(load.busy, "time")));
            let (work, memory) = (html::span(load.work), html::bytes(load.memory_bytes as u64));
            let (calls, queued) = (html::counted(load.calls, "open call"), load.queued);
            format!("{work} of work, {calls}, {queued} queued, {memory}{}", html::text(busy))
        });
        let refusals = activity.agents.get(&seen.name).map_or(0, |tally| tally.refusals);
        let url = html::url("/refusals", &[("agent", &seen.name)]);
        Ok(Self {
            name: html::link(&seen.name, html::url("/agent", &[("name", &seen.name)])),
            tags: tags.into_iter().flatten().collect(),
            rights: if is_active { seen.rights.clone() } else { Vec::new() },
            last_seen: seen.last_seen.map(html::when),
            load: html::text(load),
            refusals: view.is_manager()?.then(|| html::link(html::number(refusals), url)),
        })
    }
}

#[derive(Template)]
#[template(path = "agents.html")]
struct Agents {
    agents: Vec<Agent>,
    is_manager: bool,
    with_retired: bool,
    pager: Pager,
}

pub fn list(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let activity = &mut *visitor.visit.activity.lock();
    update_activity(view, activity)?;
    let with_retired = fields.has("all");
    let part = list_agents(view, with_retired, &fields.paging(AGENTS), wire::size)?;
    let agents =
        part.items.iter().map(|it| Agent::of(view, it, activity)).collect::<Result<_>>()?;
    let (is_manager, pager) = (view.is_manager()?, fields.pager(&part.next_cursor));
    Screen::new("Agents", title(view, fields)?)?.and(Agents {
        agents,
        is_manager,
        with_retired,
        pager,
    })
}

#[derive(Template)]
#[template(path = "agent.html")]
struct Details {
    agent: Agent,
    seen: AgentSeen,
}

pub fn show(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let activity = &mut *visitor.visit.activity.lock();
    update_activity(view, activity)?;
    let seen = get_agent(view, &fields.required_agent("name")?)?;
    let (name, is_active) = (&seen.name, seen.retired_to.is_none());
    let may_end = is_active && answers_for(view, name)?;
    let has_brief = is_active && (visitor.agent().is_admin() || name == visitor.agent());
    let buttons = [
        ("Writes", "/session", "agent", true),
        ("Sessions", "/sessions", "agent", true),
        ("Brief", "/brief", "agent", has_brief),
        ("Revoke its tokens", "/preview/revoke", "name", may_end && seen.tokens > 0),
        ("Retire", "/preview/retire", "name", may_end),
    ];
    let buttons = buttons.into_iter().filter(|(.., is_shown)| *is_shown);
    let buttons = buttons.map(|(text, to, key, _)| (text, html::url(to, &[(key, name)]))).collect();
    let title = Title { buttons, ..Title::new(name).under("Agents", "/agents".to_owned()) };
    Screen::new(name, title)?.and(Details { agent: Agent::of(view, &seen, activity)?, seen })
}
