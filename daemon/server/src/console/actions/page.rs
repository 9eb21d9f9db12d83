//! Going back in a page's history. A revert brings back one version's whole text. Taking back removes what
//! one version changed, and keeps what came after it.

use memhold_core::Result;
use memhold_core::events::Page;
use memhold_core::rules::{Hashed, Kind};
use memhold_engine::read::View;
use memhold_model::weave::{Unwoven, Version, Weave};
use memhold_model::{Path, Reason, Refusal};

use super::preview::{Effect, Form, Preview};
use super::write::{changed_meanwhile, write, writer};
use crate::console::render::html;
use crate::console::views::page::{Present, made_by};
use crate::console::views::{Heading, Writer};
use crate::console::visit::Done;
use crate::console::visit::fields::Fields;
use crate::console::visit::form::Posted;
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

/// A version, the one before it, and where their page is today.
struct Chosen {
    version: Page,
    before: Option<Page>,
    present: Present,
}

impl Chosen {
    fn of(view: &View, path: &Path, fields: &Fields) -> Result<Self> {
        let change = view.change_at(path, Some(fields.required("at")?))?;
        let deletion =
            || Refusal::invalid("that revision left no text").with_hint("pick the one before it");
        let version = made_by(&change).ok_or_else(deletion)?.clone();
        let gone = || {
            Refusal::new(Reason::NotFound, "that page is gone, or another has its path now")
                .with_hint("read the version, and copy its text")
        };
        let present = Present::of(view, &version)?.ok_or_else(gone)?;
        Ok(Self { version, before: view.version_before(&change)?, present })
    }

    /// Returns today's text without this version's change.
    fn taken_back(&self, view: &View, today: &str) -> Result<Unwoven> {
        let before = self.before.as_ref().map(|page| view.shown_text(page)).transpose()?;
        let mut weave = Weave::new(&before.unwrap_or_default());
        weave.add(&view.shown_text(&self.version)?, Version::Undone);
        weave.add(today, Version::Kept);
        Ok(weave.finish())
    }

    /// Makes the screen. `plan` gives the new text and the words for it, from today's text.
    fn screen(
        &self,
        (view, visitor, fields): (&View, &Visitor, &Fields),
        (route, button): (&'static str, &str),
        plan: impl FnOnce(&str) -> Result<(String, Effect)>,
    ) -> Result<Screen> {
        let Self { version, present: Present { path, base, page }, .. } = self;
        let preview = || -> Result<Preview> {
            let today = self.present.text(view)?;
            let (text, mut effect) = plan(&today)?;
            effect.lines = Some(fields.lines().between(&today, &text));
            let link = html::link(version.revision, html::version("/diff", version));
            effect.links.push(("See what was changed by revision", link));
            let button = match writer(view, visitor, path)? {
                _ if page.is_some() && text == *today => Err("That would change nothing.".into()),
                Ok(Writer::Proposer) => Ok("Propose it to the owner"),
                writer => writer.map(|_| button),
            };
            let form = match button {
                Ok(button) => Form::new(visitor, route, button, html::at("/history", path)),
                Err(why) => {
                    effect.sentences.push(why);
                    return Ok(effect.alone(fields));
                }
            };
            let form = form.field("path", path).field("base", base).field("of", &version.path);
            let form = form.field(if route == "/revert" { "to" } else { "at" }, version.revision);
            Ok(effect.with(form.input("Why, for the history", "message", ""), fields))
        };
        let preview = match preview() {
            Err(why) if why.reason == Reason::Erased => {
                Effect::of(html::sentence(&why.message)).alone(fields)
            }
            preview => preview?,
        };
        Screen::new(button, Heading::of(view, visitor, path, "/history")?)?.and(preview)
    }
}

pub fn preview_revert(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let chosen = Chosen::of(view, &fields.page()?, fields)?;
    let to = chosen.version.revision;
    chosen.screen((view, visitor, fields), ("/revert", "Revert the page"), |_| {
        let effect = Effect::of(match chosen.present.page {
            None => format!("The page comes back, with the text of revision {to}."),
            Some(_) => format!(
                "The page gets the whole text of revision {to} back, as a new version. \
                 What was written after it goes, and stays in the history."
            ),
        });
        Ok((String::clone(&*view.shown_text(&chosen.version)?), effect))
    })
}

pub async fn revert(form: Posted) -> Result<Done> {
    let (path, to) = (form.fields.page()?, form.fields.required("to")?);
    let news = format!("{path} has the text of revision {to} again.");
    write(&form, Kind::Revert { to }, format!("Revert to revision {to}"), news).await
}

pub fn preview_take_back(view: &View, visitor: &Visitor, fields: &Fields) -> Result<Screen> {
    let chosen = Chosen::of(view, &fields.page()?, fields)?;
    let at = chosen.version.revision;
    chosen.screen((view, visitor, fields), ("/take-back", "Take it back"), |today| {
        let Unwoven { text, conflicts } = chosen.taken_back(view, today)?;
        let mut effect =
            Effect::of(format!("This takes back what revision {at} changed. Later changes stay."));
        if !conflicts.is_empty() {
            effect.sentences.push(
                "Some of its lines were changed since. Those are listed last, and stay.".into(),
            );
        }
        Ok((text, Effect { items: conflicts, ..effect }))
    })
}

pub async fn take_back(form: Posted) -> Result<Done> {
    let (kind, staying) = form
        .read(|view, _, fields| {
            let chosen = Chosen::of(view, &Path::parse_page(fields.text("of"))?, fields)?;
            if (&chosen.present.path, chosen.present.base)
                != (&fields.page()?, fields.required("base")?)
            {
                return Err(changed_meanwhile(&chosen.present.path));
            }
            let today = chosen.present.text(view)?;
            let Unwoven { text, conflicts } = chosen.taken_back(view, &today)?;
            Ok((Kind::Replace(Hashed::changed_from(&today, text)), conflicts.len()))
        })
        .await?;
    let at = form.fields.required("at")?;
    let except = (staying > 0)
        .then(|| format!(", except for {} changed since", html::counted(staying, "line")));
    let news = format!("Revision {at} is taken back{}.", html::text(except));
    write(&form, kind, format!("Take back revision {at}"), news).await
}
