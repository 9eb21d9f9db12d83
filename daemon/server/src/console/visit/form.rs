//! A form that was sent from the visitor's own page, which its secret shows.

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
        // By their hashes, so that the time taken says nothing.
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
        let (caller, age, wait) =
            (self.visitor.visit.caller.clone(), Duration::ZERO, Duration::ZERO);
        self.visitor
            .engine
            .submit(memhold_core::rules::Request { caller, command, id: None, age, wait }, 0)?
            .await
    }

    /// Goes back to where the form was, which then says what became of it.
    pub fn finish(&self, news: Result<String>) -> Response {
        *self.visitor.visit.news.lock() = Some(news);
        Redirect::to(html::local(self.fields.text("back"))).into_response()
    }
}
