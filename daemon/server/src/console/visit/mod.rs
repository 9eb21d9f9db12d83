//! What every request to the console goes through: the guard, signing in, and the frame around its
//! view.

pub mod fields;
pub mod form;
pub mod frame;
pub mod guard;
pub mod sign_in;
mod visits;

use std::sync::Arc;

use memhold_engine::Engine;

use self::visits::Visits;
pub use self::visits::{Done, News};
use crate::connection::{Contact, Tls};

pub struct Console {
    engine: Engine,
    visits: Visits,
    /// The names by which the console may be reached, beside `localhost` and its certificate's.
    hosts: Vec<String>,
    tls: Option<Arc<Tls>>,
    contact: Arc<Contact>,
}

impl Console {
    pub fn new(
        engine: Engine,
        hosts: Vec<String>,
        tls: Option<Arc<Tls>>,
        contact: Arc<Contact>,
    ) -> Arc<Self> {
        Arc::new(Self { engine, visits: Visits::default(), hosts, tls, contact })
    }
}
