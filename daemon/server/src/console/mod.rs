//! The web console: pages made on the server from the same authorised reads as gRPC's, and forms
//! that go to the same committer. One small script keeps the live parts fresh.
//!
//! What it shows was written by agents, and may be hostile. Templates escape everything, markdown
//! passes no HTML through (`render/markdown.rs`), and the policy in `visit/guard.rs` would stop what did.

mod actions;
mod render;
mod views;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};

pub use self::visit::Console;
use self::visit::{frame, guard, sign_in};

/// A form holds a path, a message and little else.
const FORM_BYTES: usize = 32 << 10;

impl Console {
    pub fn routes(self: Arc<Self>) -> Router {
        macro_rules! file {
            ($name:literal, $kind:literal) => {
                get(async || {
                    ([(CONTENT_TYPE, $kind)], include_str!(concat!("../../static/", $name)))
                })
            };
        }
        Router::new()
            .route("/", get(views::overview::show))
            .route("/pages", get(views::folder::tree))
            .route("/search", get(views::folder::search))
            .route("/table", get(views::folder::table))
            .route("/brief", get(views::folder::brief))
            .route("/page", get(views::page::read))
            .route("/history", get(views::page::history))
            .route("/diff", get(views::page::diff))
            .route("/blame", get(views::page::blame))
            .route("/readers", get(views::page::readers))
            .route("/leases", get(views::lease::list))
            .route("/timeline", get(views::lease::timeline))
            .route("/log", get(views::log::show))
            .route("/session", get(views::session::show))
            .route("/transcript", get(views::session::transcript))
            .route("/undo", get(views::session::undo).post(actions::undo))
            .route("/proposals", get(views::proposal::list))
            .route("/proposal", get(views::proposal::review))
            .route("/revert", post(actions::revert))
            .route("/break", post(actions::break_lease))
            .route("/assign", post(actions::assign))
            .route("/decide", post(actions::decide))
            .route("/sign-in", get(sign_in::by_link).post(sign_in::by_token))
            .route("/sign-out", post(sign_in::leave))
            .route("/console.css", file!("console.css", "text/css; charset=utf-8"))
            .route("/console.js", file!("console.js", "text/javascript; charset=utf-8"))
            .route("/icon.svg", file!("icon.svg", "image/svg+xml"))
            .fallback(frame::nowhere)
            .layer(DefaultBodyLimit::max(FORM_BYTES))
            .layer(from_fn_with_state(self.clone(), guard::guard))
            .with_state(self)
    }
}
