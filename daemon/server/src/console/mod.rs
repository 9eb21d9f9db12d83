//! The web console: pages made on the server from the same authorised reads as gRPC's, and forms
//! that go to the same committer. One small script keeps the live parts fresh. `port.rs` serves
//! these routes.
//!
//! What the console shows was written by agents, and may be hostile. Templates escape everything,
//! markdown passes no HTML through (`render/markdown.rs`), and the policy in `visit/guard.rs` would
//! stop any that got through.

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
use self::visit::frame::{self, Section, screen};
use self::visit::{guard, sign_in};

/// A form holds a path, a message and little else.
const FORM_BYTES: usize = 32 << 10;

pub fn routes(console: Arc<Console>) -> Router {
    macro_rules! file {
        ($name:literal, $kind:literal) => {
            get(async || ([(CONTENT_TYPE, $kind)], include_str!(concat!("../../static/", $name))))
        };
    }
    Router::new()
        .route("/", screen(Section::Overview, views::overview::show))
        .route("/pages", screen(Section::Pages, views::folder::tree))
        .route("/search", get(views::folder::search))
        .route("/table", screen(Section::Pages, views::folder::table))
        .route("/brief", screen(Section::Pages, views::folder::brief))
        .route("/page", get(views::page::read))
        .route("/history", screen(Section::Pages, views::page::history))
        .route("/diff", screen(Section::Pages, views::page::diff))
        .route("/blame", screen(Section::Pages, views::page::blame))
        .route("/readers", screen(Section::Pages, views::page::readers))
        .route("/leases", screen(Section::Leases, views::lease::list))
        .route("/timeline", screen(Section::Pages, views::lease::timeline))
        .route("/log", screen(Section::Log, views::log::show))
        .route("/session", screen(Section::Log, views::session::show))
        .route("/transcript", screen(Section::Log, views::session::transcript))
        .route("/undo", screen(Section::Log, views::session::undo).post(actions::undo))
        .route("/proposals", screen(Section::Proposals, views::proposal::list))
        .route("/proposal", screen(Section::Proposals, views::proposal::review))
        .route("/revert", post(actions::revert))
        .route("/break", post(actions::break_lease))
        .route("/assign", post(actions::assign))
        .route("/decide", post(actions::decide))
        .route("/sign-in", get(sign_in::by_link).post(sign_in::by_token))
        .route("/sign-out", post(sign_in::leave))
        .route("/console.css", file!("console.css", "text/css; charset=utf-8"))
        .route("/console.js", file!("console.js", "text/javascript; charset=utf-8"))
        .route("/icon.svg", file!("icon.svg", "image/svg+xml"))
        .fallback(frame::not_found)
        .layer(DefaultBodyLimit::max(FORM_BYTES))
        .layer(from_fn_with_state(console.clone(), guard::guard))
        .with_state(console)
}
