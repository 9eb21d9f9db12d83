//! A form that was posted by a visitor who is signed in. Every action takes one.
//!
//! A form is accepted only with the visit's secret, which shows that it came from the visitor's own
//! page. One that is sent twice is carried out once, and both requests are told what it did.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Form;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, post};
use http_body::Body;
use memhold_core::Result;
use memhold_core::rules::Command;
use memhold_core::schedule::Answer;
use memhold_engine::{Lane, Part, Share};
use memhold_model::{Reason, Refusal, Sha256, limits};
use tokio::sync::OnceCell;

use super::Console;
use super::fields::Fields;
use super::frame::{self, Section};
use super::sign_in::Visitor;
use super::visits::{Done, News};
use crate::console::render::html;

/// A form holds a path, a message and little else.
pub const FORM_BYTES: usize = 32 << 10;
/// The editor's form holds a page too, in which a line feed has become the six bytes `%0D%0A`.
pub const EDITOR_BYTES: usize = 6 * limits::PAGE_BYTES + FORM_BYTES;
const REMEMBERED_FORMS: usize = 16;

#[derive(Clone)]
pub struct Posted {
    pub visitor: Visitor,
    pub fields: Arc<Fields>,
    /// The form's bytes count against its agent for as long as they are held.
    _room: Arc<Share>,
}

impl FromRequest<Arc<Console>> for Posted {
    type Rejection = Response;

    async fn from_request(request: Request, console: &Arc<Console>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, console).await?;
        let bytes =
            body.size_hint().upper().map_or(EDITOR_BYTES, |it| EDITOR_BYTES.min(it as usize));
        let account = visitor.engine.account(Some(&visitor.visit.caller), Lane::Ordinary);
        // A small form never lacks room, since it may be the one that breaks a lease.
        let room = match bytes <= FORM_BYTES {
            true => account.charge(Part::Arriving, bytes),
            false => account.take(Part::Arriving, bytes).map_err(|why| visitor.send(Err(why)))?,
        };
        let route = parts.uri.path().to_owned();
        let form = Form::from_request(Request::from_parts(parts, body), console).await;
        let fields = Fields { route, values: form.map_err(IntoResponse::into_response)?.0 };
        // The secrets are compared by their hashes, so that the time taken says nothing about them.
        if Sha256::of(fields.text("secret")) != Sha256::of(&visitor.visit.secret) {
            let refuse: frame::MakeScreen = |_, _, _| {
                let why = "that form is from an earlier sign-in, so nothing was changed";
                Err(Refusal::new(Reason::Forbidden, why)
                    .with_hint("go back, and load the page again"))
            };
            return Err(visitor.show(Section::Overview, refuse, Fields::default()).await);
        }
        Ok(Self { visitor, fields: Arc::new(fields), _room: Arc::new(room) })
    }
}

/// Makes the route that carries out a form, and then sends the browser on.
pub fn action<F>(act: fn(Posted) -> F) -> MethodRouter<Arc<Console>>
where
    F: Future<Output = Result<Done>> + Send + 'static,
{
    post(move |form: Posted| async move { form.finish(form.run(act).await) })
}

impl Posted {
    pub fn message(&self) -> String {
        self.fields.text("message").trim().to_owned()
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: fn(&memhold_engine::read::View, &Visitor, &Fields) -> Result<T>,
    ) -> Result<T> {
        let fields = self.fields.clone();
        self.visitor.read(move |view, visitor| read(view, visitor, &fields)).await
    }

    pub async fn submit(&self, command: Command) -> Answer {
        let caller = self.visitor.visit.caller.clone();
        let (age, wait) = (Duration::ZERO, Duration::ZERO);
        let request = memhold_core::rules::Request { caller, command, id: None, age, wait };
        self.visitor.engine.submit(request, self.fields.text("text").len())?.await
    }

    /// Returns the place for this form's outcome, which a form with the same fields shares.
    fn outcome(&self) -> Arc<OnceCell<Done>> {
        let Fields { route, values } = &*self.fields;
        let key = Sha256::of(serde_json::to_vec(&(route, values)).unwrap_or_default());
        let outcomes = &mut *self.visitor.visit.outcomes.lock();
        if let Some((_, known)) = outcomes.iter().find(|it| it.0 == key && self.fields.has("sent"))
        {
            return known.clone();
        }
        let outcome = Arc::new(OnceCell::new());
        outcomes.truncate(REMEMBERED_FORMS);
        outcomes.push_front((key, outcome.clone()));
        outcome
    }

    /// Carries out the form in a task of its own, so that it goes on to its end even if the browser hangs
    /// up, as a second click makes it do.
    pub async fn run<F>(&self, act: fn(Self) -> F) -> Result<Done>
    where
        F: Future<Output = Result<Done>> + Send + 'static,
    {
        let (form, outcome, visit) = (self.clone(), self.outcome(), self.visitor.visit.clone());
        let task = tokio::spawn(async move {
            let done = outcome.get_or_try_init(|| act(form)).await?.clone();
            visit.sent.fetch_add(1, Relaxed);
            Ok(done)
        });
        task.await.map_err(|error| Refusal::new(Reason::Other, error.to_string()))?
    }

    /// Sends the browser on to a view, which says what became of the form. A refused form is shown again,
    /// as it was filled in.
    pub fn finish(&self, outcome: Result<Done>) -> Response {
        let (to, typed) = match &outcome {
            Ok(done) => {
                (done.next.as_deref().unwrap_or(self.fields.text("back")), Default::default())
            }
            Err(_) if self.fields.has("again") => {
                (self.fields.text("again"), self.fields.values.clone())
            }
            Err(_) => (self.fields.text("back"), Default::default()),
        };
        let response = Redirect::to(html::local(to)).into_response();
        *self.visitor.visit.news.lock() = Some(News { outcome, typed });
        response
    }
}
