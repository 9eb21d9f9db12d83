//! Several daemons on one log in PostgreSQL. Each test has a server of its own.

mod connecting;
mod failover;
mod hosts;
mod model;
mod moving;
mod outages;
mod psql;
mod replication;
mod sharing;
mod unfit;

use std::time::Duration;

use memhold_client::{Client, EventFilter, EventKind, Order};

/// A client that takes the first answer.
fn once(client: Client) -> Client {
    client.with_retry_for(Duration::ZERO)
}

async fn count(client: &Client, kind: EventKind) -> usize {
    let events = client.events(EventFilter::default().kinds([kind]), Order::OldestFirst).await;
    events.unwrap().collect().await.unwrap().len()
}
