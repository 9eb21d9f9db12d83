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
use self::visit::form::{EDITOR_BYTES, FORM_BYTES, action};
use self::visit::frame::Section::{Agents, Leases, Log, Overview, Pages, Proposals};
use self::visit::frame::{self, screen};
use self::visit::{guard, sign_in};

pub fn routes(console: Arc<Console>) -> Router {
    macro_rules! file {
        ($name:literal, $kind:literal) => {
            get(async || ([(CONTENT_TYPE, $kind)], include_str!(concat!("../../static/", $name))))
        };
    }
    let editor = screen(Pages, actions::edit::show).post(actions::edit::save);
    Router::new()
        .route("/", screen(Overview, views::overview::show))
        .route("/pages", screen(Pages, views::folder::tree))
        .route("/deleted", screen(Pages, views::folder::deleted))
        .route("/brief", screen(Pages, views::folder::brief))
        .route("/search", get(views::search::show))
        .route("/table", screen(Pages, views::table::show))
        .route("/table.csv", get(views::table::download))
        .route("/page", get(views::page::read))
        .route("/history", screen(Pages, views::page::history))
        .route("/diff", screen(Pages, views::page::diff))
        .route("/blame", screen(Pages, views::blame::blame))
        .route("/readers", screen(Pages, views::blame::readers))
        .route("/timeline", screen(Pages, views::timeline::show))
        .route("/leases", screen(Leases, views::lease::list))
        .route("/pools", screen(Leases, views::pool::list))
        .route("/work", screen(Leases, views::pool::work).merge(action(actions::work::apply)))
        .route("/log", screen(Log, views::log::show))
        .route("/proposals", screen(Proposals, views::proposal::list))
        .route("/proposal", screen(Proposals, views::review::show))
        .route("/agents", screen(Agents, views::agent::list))
        .route("/agent", screen(Agents, views::agent::show))
        .route("/refusals", screen(Agents, views::refusals::show))
        .route("/sessions", screen(Agents, views::session::list))
        .route("/session", screen(Agents, views::session::show))
        .route("/transcript", screen(Agents, views::transcript::show))
        .route("/undo", screen(Agents, actions::undo::preview).merge(action(actions::undo::apply)))
        .route("/preview/revert", screen(Pages, actions::page::preview_revert))
        .route("/revert", action(actions::page::revert))
        .route("/preview/take-back", screen(Pages, actions::page::preview_take_back))
        .route("/take-back", action(actions::page::take_back))
        .route("/edit", editor.layer(DefaultBodyLimit::max(EDITOR_BYTES)))
        .route("/preview/assign", screen(Pages, actions::assign::preview))
        .route("/assign", action(actions::assign::apply))
        .route("/preview/break", screen(Leases, actions::lease::preview))
        .route("/break", action(actions::lease::apply))
        .route("/preview/work", screen(Leases, actions::work::preview))
        .route("/decide", action(actions::decide::one))
        .route("/preview/decide", screen(Proposals, actions::decide::preview_several))
        .route("/decide-several", action(actions::decide::several))
        .route("/preview/invite", screen(Agents, actions::agent::preview_invite))
        .route("/invite", action(actions::agent::invite))
        .route("/preview/revoke", screen(Agents, actions::agent::preview_revoke))
        .route("/revoke", action(actions::agent::revoke))
        .route("/preview/retire", screen(Agents, actions::agent::preview_retire))
        .route("/retire", action(actions::agent::retire))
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
