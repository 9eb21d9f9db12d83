//! The web console: pages made on the server from the same authorised reads as gRPC's, and forms
//! that go to the same committer. One small script keeps the live parts fresh.
//!
//! What it shows was written by agents, and may be hostile. Templates escape everything, markdown
//! passes no HTML through (`markdown.rs`), and the policy in `guard.rs` would stop what did.

mod actions;
mod events;
mod frame;
mod guard;
mod html;
mod markdown;
mod sign_in;
mod views;
mod visits;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use memhold_engine::Engine;

use self::visits::Visits;
use crate::tls::Tls;

/// A form holds a path, a message and little else.
const FORM_BYTES: usize = 32 << 10;

pub struct Console {
    engine: Engine,
    visits: Visits,
    /// The names by which it may be reached, beside `localhost` and those of its certificate.
    hosts: Vec<String>,
    tls: Option<Arc<Tls>>,
}

impl Console {
    pub fn new(engine: Engine, hosts: Vec<String>, tls: Option<Arc<Tls>>) -> Arc<Self> {
        Arc::new(Self { engine, visits: Visits::default(), hosts, tls })
    }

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
