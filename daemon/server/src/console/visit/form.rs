//! A form that was posted by a visitor who is signed in. Every handler in `actions.rs` takes one.
//!
//! A form is accepted only with the visit's secret, which shows that it came from the visitor's own
//! page.

use std::sync::Arc;
use std::time::Duration;

use axum::Form;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use memhold_core::Result;
use memhold_core::rules::Command;
use memhold_core::schedule::Answer;
use memhold_model::Sha256;

use super::Console;
use super::frame::Fields;
use super::sign_in::Visitor;
use crate::console::render::html;

pub struct Posted {
    pub visitor: Visitor,
    pub fields: Fields,
}

impl FromRequest<Arc<Console>> for Posted {
    type Rejection = Response;

    async fn from_request(request: Request, console: &Arc<Console>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, console).await?;
        let form = Form::from_request(Request::from_parts(parts, body), console).await;
        let fields = Fields(form.map_err(IntoResponse::into_response)?.0);
        // The secrets are compared by their hashes, so that the time taken says nothing about them.
        if Sha256::of(fields.text("secret")) != Sha256::of(&visitor.visit.secret) {
            let why = "The form is not from this sign-in. Load the page again.\n";
            return Err((StatusCode::FORBIDDEN, why).into_response());
        }
        Ok(Self { visitor, fields })
    }
}

impl Posted {
    pub fn message(&self) -> String {
        self.fields.text("message").trim().to_owned()
    }

    pub async fn submit(&self, command: Command) -> Answer {
        let caller = self.visitor.visit.caller.clone();
        let (age, wait) = (Duration::ZERO, Duration::ZERO);
        let request = memhold_core::rules::Request { caller, command, id: None, age, wait };
        self.visitor.engine.submit(request, 0)?.await
    }

    /// Goes back to where the form was, which then says what became of it.
    pub fn finish(&self, news: Result<String>) -> Response {
        *self.visitor.visit.news.lock() = Some(news);
        Redirect::to(html::local(self.fields.text("back"))).into_response()
    }
}
