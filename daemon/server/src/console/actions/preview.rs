//! The screen on which a visitor sees what an act would do, and confirms it.

use askama::Template;
use memhold_core::Result;
use memhold_model::{Reason, Refusal, Sha256};

use crate::console::render::html::{self, Link};
use crate::console::render::lines::Lines;
use crate::console::visit::fields::Fields;
use crate::console::visit::frame::Hidden;
use crate::console::visit::sign_in::Visitor;

const ITEMS_AT_FIRST: usize = 100;

pub fn not_as_shown() -> Refusal {
    Refusal::new(
        Reason::Conflict,
        "that would no longer do just what was shown, so nothing was changed",
    )
}

#[derive(Default)]
pub struct Effect {
    pub sentences: Vec<String>,
    /// The things that the act changes. The form is refused if these are no longer the same.
    pub items: Vec<String>,
    pub lines: Option<Lines>,
    /// Links to what the visitor may want to look at first.
    pub links: Vec<(&'static str, Link)>,
}

impl Effect {
    pub fn of(sentence: impl Into<String>) -> Self {
        Self { sentences: vec![sentence.into()], ..Self::default() }
    }

    fn digest(&self) -> String {
        Sha256::of(self.items.join("\n")).to_string()
    }

    /// Refuses a form that was previewed with other items.
    pub fn check_shown(&self, fields: &Fields) -> Result<()> {
        if !fields.has("shown") || fields.text("shown") == self.digest() {
            return Ok(());
        }
        Err(not_as_shown())
    }

    /// Shows the effect with no form, since the act cannot be done now.
    pub fn alone(self, fields: &Fields) -> Preview {
        let whole = fields.whole().filter(|_| self.items.len() > ITEMS_AT_FIRST);
        Preview { effect: self, whole, form: None }
    }

    pub fn with(self, form: Form, fields: &Fields) -> Preview {
        Preview { form: Some(form.field("shown", self.digest())), ..self.alone(fields) }
    }
}

pub struct Form {
    route: &'static str,
    button: String,
    is_dangerous: bool,
    back: String,
    hidden: Hidden,
    fields: Vec<(&'static str, String)>,
    /// Each input's label, name and value.
    inputs: Vec<(&'static str, &'static str, String)>,
    visitor: Visitor,
}

impl Form {
    /// The browser goes to `back` once the act is done, or if the visitor leaves it undone.
    pub fn new(
        visitor: &Visitor,
        route: &'static str,
        button: impl ToString,
        back: String,
    ) -> Self {
        Self {
            route,
            button: button.to_string(),
            is_dangerous: false,
            hidden: visitor.hidden().back_to(back.clone()),
            back,
            fields: Vec::new(),
            inputs: Vec::new(),
            visitor: visitor.clone(),
        }
    }

    pub fn dangerous(self) -> Self {
        Self { is_dangerous: true, ..self }
    }

    pub fn field(mut self, name: &'static str, value: impl ToString) -> Self {
        self.fields.push((name, value.to_string()));
        self
    }

    /// Adds an input, which holds what was typed if the form has just been refused.
    pub fn input(mut self, label: &'static str, name: &'static str, usual: &str) -> Self {
        self.inputs.push((label, name, self.visitor.typed(name).unwrap_or_else(|| usual.into())));
        self
    }
}

#[derive(Template)]
#[template(path = "preview.html")]
pub struct Preview {
    effect: Effect,
    /// The URL that lists every item, if they are too many to show at first.
    whole: Option<String>,
    form: Option<Form>,
}

impl Preview {
    fn items(&self) -> &[String] {
        let all = &self.effect.items;
        if self.whole.is_some() { &all[..ITEMS_AT_FIRST] } else { all }
    }
}
