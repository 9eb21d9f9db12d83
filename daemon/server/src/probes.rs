//! The routes that monitoring calls: `/healthz`, `/readyz` and `/metrics`.
//!
//! They need no token, so they tell only numbers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use memhold_core::Result;
use memhold_engine::Engine;
use memhold_model::Refusal;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::connection::Room;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Makes a registry with the metrics that need no store.
fn registry(is_starting: bool) -> Registry {
    let mut registry = Registry::with_prefix("memhold");
    let build = Family::<[(&str, &str); 1], Gauge>::default();
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
    registry.register("build_info", "Always 1", build);
    let starting = ConstGauge::new(i64::from(is_starting));
    registry.register("starting", "1 while the daemon recovers its store", starting);
    registry
}

fn reply(registry: &Registry) -> Response {
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = encode(&mut text, registry);
    ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response()
}

pub fn metrics_while_starting() -> Response {
    reply(&registry(true))
}

fn metrics(engine: &Engine, data: &Path, room: &Room) -> Result<Response> {
    let mut registry = registry(false);
    engine.register_metrics(&mut registry)?;
    registry.register("connections", "Open now", ConstGauge::new(room.open() as i64));
    let limit = ConstGauge::new(room.limit() as i64);
    registry.register("connection_limit", "The most that the limit on open files allows", limit);
    if let Ok(disk) = rustix::fs::statvfs(data) {
        let bytes = |blocks: u64| ConstGauge::new(blocks.saturating_mul(disk.f_frsize) as i64);
        let free = bytes(disk.f_bavail);
        registry.register("disk_free_bytes", "Free on the data folder's disk", free);
        registry.register("disk_size_bytes", "The size of that disk", bytes(disk.f_blocks));
    }
    Ok(reply(&registry))
}

fn or_unavailable(answer: Result<impl IntoResponse>) -> Response {
    let unavailable =
        |why: Refusal| (StatusCode::SERVICE_UNAVAILABLE, format!("{}\n", why.message));
    answer.map_err(unavailable).into_response()
}

/// `port.rs` gives these routes its [`Room`] as an extension.
pub fn routes(engine: Engine, data: PathBuf) -> Router {
    let probed = engine.clone();
    let ready = move || async move {
        or_unavailable(probed.membership().check_ready().await.map(|()| "ready\n"))
    };
    let scrape = move |Extension(room): Extension<Arc<Room>>| async move {
        or_unavailable(metrics(&engine, &data, &room))
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
}
