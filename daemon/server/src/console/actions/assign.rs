//! Giving a page or a folder to another agent.

use memhold_core::Result;
use memhold_core::rules::{Assign, Beneath, Command, Expected, OwnerCommand};
use memhold_engine::read::{Handover, View, get_assignment, get_folder, preview_handover};
use memhold_model::{AgentName, Path};

use super::preview::{Effect, Form, Preview, not_as_shown};
use crate::console::render::html;
use crate::console::views::{Heading, occupancy, unfinished_work};
use crate::console::visit::Done;
use crate::console::visit::fields::Fields;
use crate::console::visit::form::Posted;
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

fn share(owned: usize, seen: &Handover) -> String {
    let (pages, first) =
        (html::counted(seen.pages, "page"), if seen.has_more_pages { "first " } else { "" });
    match seen.pages {
        0 => "no page so far".into(),
        1 if owned == 1 => "the one page in it".into(),
        _ => format!("{} of the {first}{pages} in it", html::number(owned)),
    }
}

fn effect(view: &View, path: &Path, agent: &AgentName, seen: &Handover) -> Result<Effect> {
    let mut effect = Effect::of(match path.is_folder() {
        true => format!(
            "{agent} would own {path}, its new pages, and {}.",
            share(seen.owned_then, seen)
        ),
        false => format!("{agent} would own {path}, and be the only one who can write it."),
    });
    if get_folder(view, path)?.effective.private == Some(true) {
        effect.sentences.push(format!(
            "It is private, and this changes who can read it: {agent} can, with its own agents."
        ));
    }
    if !path.is_folder() && view.page(path, None).is_err() {
        effect.sentences.push("There is no page at this path now.".into());
    }
    if !seen.taken.is_empty() {
        let count = html::counted(seen.taken.len(), "assignment");
        effect.sentences.push(format!("That ends {count} beneath it, listed below."));
    }
    let claims = seen.leases.iter().filter(|(_, is_claim)| *is_claim).count();
    if !seen.leases.is_empty() {
        let ends = format!("It ends {}.", html::counted(seen.leases.len(), "lease"));
        let fails =
            format!(" That fails {} at work in the pool.", html::counted(claims, "attempt"));
        effect.sentences.push(if claims > 0 { ends + &fails } else { ends });
    }
    effect
        .items
        .extend(seen.taken.iter().map(|row| format!("{} is taken from {}", row.path, row.owner)));
    // A folder's leases come and go, so its form holds for as long as there are any, or none.
    if !seen.leases.is_empty() && path.is_folder() {
        effect.items.push("The leases on what changes hands end".into());
    }
    Ok(effect)
}

fn previewed(view: &View, visitor: &Visitor, fields: &Fields, path: &Path) -> Result<Preview> {
    if !path.is_folder() && unfinished_work(view, path)?.is_some() {
        let mut effect =
            Effect::of("This is work in the pool. It has to be withdrawn before it is assigned.");
        effect.links.push(("See", html::link("the work", html::at("/work", path))));
        return Ok(effect.alone(fields));
    }
    let Some(agent) = fields.agent("agent")? else {
        return Ok(Effect::of("Name the new owner to see what it would get.").alone(fields));
    };
    let takes = path.is_folder() && fields.text("beneath") != "keep";
    let seen = preview_handover(view, path, &agent, takes)?;
    let mut effect = effect(view, path, &agent, &seen)?;
    let with =
        |text, beneath: &str| ("Or", html::link(text, fields.with(&[("beneath", &beneath)])));
    if !seen.taken.is_empty() {
        effect.links.push(with("let others keep what is assigned to them", "keep"));
    } else if path.is_folder() && !takes {
        effect.links.push(with("also take what is assigned to others", ""));
    }
    let owner = html::text(get_assignment(view, path)?.map(|row| row.owner));
    let back = html::known_place(view, path)?.unwrap_or_else(|| html::at("/timeline", path));
    let form = Form::new(visitor, "/assign", format!("Give it to {agent}"), back);
    let form = form.field("path", path).field("owner", owner).field("agent", &agent);
    let form = form.field("occupancy", occupancy(view, path)?);
    Ok(effect.with(form.field("beneath", if takes { "take" } else { "keep" }), fields))
}

pub fn preview(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let (path, mut fields) = (fields.path()?, fields.clone());
    fields.values.extend(visitor.typed("agent").map(|agent| ("agent".into(), agent)));
    Screen::new("Assign", Heading::of(view, visitor, &path, "")?)?
        .and(fields.filter("Preview").keep("path").keep("beneath").text("New owner", "agent", ""))?
        .and_asked(previewed(view, visitor, &fields, &path))
}

fn check_previewed(view: &View, _: &Visitor, fields: &Fields) -> Result<()> {
    let (path, takes) = (fields.path()?, fields.text("beneath") == "take");
    if fields.has("occupancy") && fields.text("occupancy") != occupancy(view, &path)? {
        return Err(not_as_shown());
    }
    if !fields.has("shown") {
        return Ok(());
    }
    let agent = fields.required_agent("agent")?;
    let seen = preview_handover(view, &path, &agent, takes)?;
    effect(view, &path, &agent, &seen)?.check_shown(fields)
}

pub async fn apply(form: Posted) -> Result<Done> {
    let (path, agent) = (form.fields.path()?, form.fields.required_agent("agent")?);
    let takes = form.fields.text("beneath") == "take";
    form.read(check_previewed).await?;
    let news = format!("{path} now belongs to {agent}");
    let (is_folder, expected) = (path.is_folder(), Expected::Owner(form.fields.agent("owner")?));
    let beneath = if takes { Beneath::Take } else { Beneath::Keep };
    let assign = Assign { path, agent, expected, beneath };
    form.submit(Command::Owner(OwnerCommand::Assign(vec![assign]))).await?;
    if !is_folder {
        return Ok(format!("{news}.").into());
    }
    let count = |view: &View, _: &Visitor, fields: &Fields| {
        preview_handover(view, &fields.path()?, &fields.required_agent("agent")?, false)
    };
    // The folder is handed over, even if its pages cannot be counted now.
    let Ok(seen) = form.read(count).await else { return Ok(format!("{news}.").into()) };
    let text = format!("{news}, with {}.", share(seen.owned_now, &seen));
    Ok(Done { is_partial: seen.owned_now < seen.pages, ..text.into() })
}
