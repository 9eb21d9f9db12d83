//! Lists that are fetched part by part, so that their length does not matter. Every call that
//! returns a [`Listing`] makes it with the `list!` macro.

use std::pin::Pin;

use memhold_model::Revision;

use crate::{Client, Result};

/// The order of a history or a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    #[default]
    OldestFirst,
    NewestFirst,
}

/// Items, and the cursor of the next part or an empty one.
pub(crate) struct Part<T> {
    pub items: Vec<T>,
    pub next_cursor: String,
    pub revision: Revision,
}

type Fetching<T> = Pin<Box<dyn Future<Output = Result<Part<T>>> + Send>>;

/// A list of any length, of which one reply's worth is in memory at a time.
pub struct Listing<T> {
    fetch: Box<dyn Fn(String) -> Fetching<T> + Send + Sync>,
    items: std::vec::IntoIter<T>,
    next_cursor: String,
    revision: Revision,
}

impl<T> Listing<T> {
    /// Fetches the first part. `fetch` is given the request and a cursor to put in it.
    pub(crate) async fn start<Q, F>(
        client: &Client,
        request: Q,
        fetch: impl Fn(Client, Q, String) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        Q: Clone + Send + Sync + 'static,
        F: Future<Output = Result<Part<T>>> + Send + 'static,
    {
        let client = client.clone();
        let fetch =
            move |cursor| Box::pin(fetch(client.clone(), request.clone(), cursor)) as Fetching<T>;
        let Part { items, next_cursor, revision } = fetch(String::new()).await?;
        Ok(Self { fetch: Box::new(fetch), items: items.into_iter(), next_cursor, revision })
    }

    /// Returns the revision that a whole list of pages or events shows. A watch since it misses
    /// nothing. Other lists return 0.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub async fn next(&mut self) -> Result<Option<T>> {
        loop {
            let item = self.items.next();
            if item.is_some() || self.next_cursor.is_empty() {
                return Ok(item);
            }
            let part = (self.fetch)(self.next_cursor.clone()).await?;
            (self.items, self.next_cursor) = (part.items.into_iter(), part.next_cursor);
        }
    }

    /// All the items that are left.
    pub async fn collect(mut self) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while let Some(item) = self.next().await? {
            items.push(item);
        }
        Ok(items)
    }
}

/// Starts a [`Listing`]: `list!(client, SomeServiceClient::method(request).items)`, where `items` is
/// the reply's field that holds them. A last argument names its field that holds the revision.
macro_rules! list {
    ($client:expr, $stub:ident::$method:ident($request:expr).$items:ident $(, $revision:ident)?) => {
        Listing::start($client, $request, async |client, mut request, cursor| {
            if !cursor.is_empty() {
                request.cursor = cursor;
            }
            let reply = crate::retry::call!(client, read $stub::$method(request))?;
            Ok(crate::listing::Part {
                items: crate::wire::records(reply.$items),
                next_cursor: reply.next_cursor,
                revision: crate::Revision(0 $(+ reply.$revision)?),
            })
        })
        .await
    };
}

pub(crate) use list;
