//! Inviting a person, revoking an agent's tokens, and retiring an agent.

use std::collections::BTreeMap;

use axum::http::Uri;
use memhold_core::Result;
use memhold_core::events::Event;
use memhold_core::rules::{AgentCommand, Command, NewToken};
use memhold_engine::read::{View, answers_for, get_agent, preview_retirement};
use memhold_model::{AgentName, Level, Path, Reason, Refusal, Token, limits};
use memhold_proto::invitation;

use super::preview::{Effect, Form, Preview};
use crate::console::render::html;
use crate::console::views::Title;
use crate::console::visit::Done;
use crate::console::visit::fields::Fields;
use crate::console::visit::form::Posted;
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

fn url(name: &AgentName) -> String {
    html::url("/agent", &[("name", name)])
}

pub fn preview_invite(_: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let mut effect = Effect::of(
        "This adds a member with a private scratchpad, and gives you a code that works once. \
         The person joins with it from their own machine.",
    );
    effect.sentences.push(
        "They may read and propose wherever you may, and do more in the folders that you name. \
         A member that exists gets a new code in place of its last."
            .into(),
    );
    let addresses = visitor.contact.addresses(&visitor.engine).join(" ");
    let lasts = html::span(limits::INVITATION_TTL_DEFAULT);
    let form = Form::new(visitor, "/invite", "Invite", "/agents".into())
        .input("Their name", "name", "")
        .input("A folder that they may write, if any", "write", "")
        .input("A folder that they may manage, if any", "manage", "")
        .input("How long the code works", "ttl", &lasts)
        .input("The addresses at which they reach the daemon", "addresses", &addresses);
    let title = Title::new("Invite a person").under("Agents", "/agents".to_owned());
    Screen::new("Invite", title)?.and(effect.with(form, fields))
}

fn addresses(fields: &Fields) -> Result<Vec<String>> {
    let given = fields.text("addresses").split([' ', ',']).filter(|it| !it.is_empty());
    let given = Vec::from_iter(given.map(str::to_owned));
    let is_url = |url: &String| {
        url.parse::<Uri>().is_ok_and(|it| matches!(it.scheme_str(), Some("http" | "https")))
    };
    if given.is_empty() || !given.iter().all(is_url) {
        let why = Refusal::invalid("an address is missing, or is not a URL");
        return Err(why.with_hint("give one such as https://memory.example:7411"));
    }
    Ok(given)
}

pub async fn invite(form: Posted) -> Result<Done> {
    let fields = &*form.fields;
    let (name, addresses, mut grants) =
        (fields.required_agent("name")?, addresses(fields)?, BTreeMap::new());
    for level in [Level::Write, Level::Manage] {
        grants
            .extend(fields.get(level.as_str(), Path::parse_folder)?.map(|folder| (folder, level)));
    }
    let ttl = fields.get("ttl", |text| {
        let wrong = || Refusal::invalid(format!("{text:?} is no span of time"));
        humantime::parse_duration(text).map_err(|_| wrong().with_hint("give one such as 7d or 2h"))
    })?;
    let secret =
        Token::generate().map_err(|error| Refusal::new(Reason::Other, error.to_string()))?;
    let command = AgentCommand::Invite {
        name: name.clone(),
        invitation: NewToken::new(secret.sha256(), ttl)?,
        grants,
    };
    form.submit(Command::Agent(command)).await?;
    let authority = form.visitor.contact.authority.clone();
    let code = invitation::encode(
        &secret,
        &invitation::Fields { agent: name.to_string(), addresses, authority },
    );
    let text =
        format!("{name} is invited. Send them this command in private. It is not shown again.");
    Ok(Done { code: Some(format!("memhold join {code}")), next: Some(url(&name)), ..text.into() })
}

pub fn preview_revoke(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let agent = get_agent(view, &fields.required_agent("name")?)?;
    let (name, tokens) = (&agent.name, html::counted(agent.tokens, "token"));
    let screen = Screen::new("Revoke", Title::new("Revoke its tokens").under(name, url(name)))?;
    if !answers_for(view, name)? {
        let why = "Only admin, or the agent that added it, can do that.";
        return screen.and(Effect::of(why).alone(fields));
    }
    let effect = Effect::of(format!(
        "{name} has {tokens}. Every token and invitation that it has when you confirm stops \
         working. It keeps its pages and grants, and its leases run out by themselves."
    ));
    let form = Form::new(visitor, "/revoke", "Revoke them", url(name)).dangerous();
    screen.and(effect.with(form.field("name", name), fields))
}

pub async fn revoke(form: Posted) -> Result<Done> {
    let name = form.fields.required_agent("name")?;
    let command = AgentCommand::RevokeTokens { name: name.clone(), token: None };
    let record = form.submit(Command::Agent(command)).await?;
    let count =
        |it: &Event| if let Event::TokensEnded { tokens, .. } = it { tokens.len() } else { 0 };
    let count = html::counted(record.events.iter().map(count).sum::<usize>(), "token");
    Ok(format!("Revoked {count} of {name}.").into())
}

fn retirement(view: &View, fields: &Fields) -> Result<Effect> {
    let (name, heir) = (fields.required_agent("name")?, fields.required_agent("heir")?);
    let seen = preview_retirement(view, &name, &heir, false)?;
    let (tokens, leases) =
        (html::counted(seen.tokens, "token"), html::counted(seen.leases, "lease"));
    let mut effect = Effect::of(format!(
        "{name} is retired for good, and its name is never used again. That ends {tokens} and \
         {leases}."
    ));
    let paths = html::at_least(seen.paths.len(), seen.has_more_paths, "path");
    effect.sentences.push(format!("{heir} gets {paths}."));
    if seen.private > 0 {
        effect
            .sentences
            .push(format!("Admin gets {}.", html::counted(seen.private, "private folder")));
    }
    effect.items.extend(
        seen.adopted
            .iter()
            .map(|(agent, parent)| format!("{agent} goes on working, under {parent}")),
    );
    effect.items.extend(seen.paths.iter().map(|path| format!("{path} goes to {heir}")));
    Ok(effect)
}

pub fn preview_retire(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let name = fields.required_agent("name")?;
    let preview = || -> Result<Preview> {
        if !fields.has("heir") {
            return Ok(Effect::of("Name the agent that gets its pages to see what would happen.")
                .alone(fields));
        }
        let form = Form::new(visitor, "/retire", format!("Retire {name}"), url(&name)).dangerous();
        let form = form.field("name", &name).field("heir", fields.text("heir"));
        Ok(retirement(view, fields)?.with(form, fields))
    };
    Screen::new("Retire", Title::new("Retire").under(&name, url(&name)))?
        .and(fields.filter("Preview").keep("name").text("Its pages go to", "heir", "an agent"))?
        .and_asked(preview())
}

pub async fn retire(form: Posted) -> Result<Done> {
    let (name, heir) = (form.fields.required_agent("name")?, form.fields.required_agent("heir")?);
    form.read(|view, _, fields| retirement(view, fields)?.check_shown(fields)).await?;
    let news = format!("{name} is retired, and its pages go to {heir}.");
    form.submit(Command::Agent(AgentCommand::Retire { name, heir, locks_out: false })).await?;
    Ok(news.into())
}
