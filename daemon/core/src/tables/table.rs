//! What the checkpointer and the store need of a table, whatever its keys and rows are.
//!
//! The store writes frozen rows through [`Table`], and gives them back through [`StoredRows`].

use std::sync::Arc;

use memhold_model::{Reason, Refusal};
use minicbor::{Decode, Encode};

use super::Result;
use super::key::KeyBytes;
use super::span::{Bounds, Order};

/// The result of a scan: rows in order, each with its key.
pub type Rows<'a, R> = Box<dyn Iterator<Item = Result<(KeyBytes, R)>> + 'a>;

/// An unchanging view of the rows that the checkpointer has stored.
pub trait StoredRows: Send + Sync {
    fn get(&self, table: &'static str, key: &[u8]) -> Result<Option<Vec<u8>>>;
    fn scan(&self, table: &'static str, bounds: Bounds<'_>, order: Order) -> Rows<'_, Vec<u8>>;
}

/// The stored rows of a state that has never had a checkpoint.
pub(super) struct NoRows;

impl StoredRows for NoRows {
    fn get(&self, _: &'static str, _: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn scan(&self, _: &'static str, _: Bounds<'_>, _: Order) -> Rows<'_, Vec<u8>> {
        Box::new(std::iter::empty())
    }
}

/// Any type that a table can store.
pub trait Row: Encode<()> + for<'b> Decode<'b, ()> + Send + Sync + 'static {}

impl<R: Encode<()> + for<'b> Decode<'b, ()> + Send + Sync + 'static> Row for R {}

/// Appends a value's encoding to a buffer.
pub fn encode(value: &impl Encode<()>, out: &mut Vec<u8>) {
    // Writing to a `Vec` cannot fail, and none of our types refuses to be encoded.
    let encoded = minicbor::encode(value, out);
    debug_assert!(encoded.is_ok());
}

pub(super) fn decode<R: Row>(table: &str, bytes: &[u8]) -> Result<Arc<R>> {
    minicbor::decode(bytes).map(Arc::new).map_err(|error| {
        Refusal::new(Reason::Damaged, format!("a row of the {table} table is unreadable: {error}"))
    })
}

/// A function that appends one row's encoding to a buffer.
pub type Encoder = Box<dyn Fn(&mut Vec<u8>)>;

/// The rows of a frozen layer, in key order. `None` marks a removal.
pub type Frozen<'a> = Box<dyn Iterator<Item = (KeyBytes, Option<Encoder>)> + 'a>;

/// What the checkpointer needs of a table, whatever its rows are.
pub trait Table {
    fn name(&self) -> &'static str;
    fn frozen(&self) -> Frozen<'_>;
    /// Starts a new active layer. The frozen layer must be empty.
    fn freeze(&mut self);
    /// Reads through a new view, and drops the frozen layer if that view `has_frozen`.
    fn rebase(&mut self, stored: &Arc<dyn StoredRows>, has_frozen: bool);
    /// Loads whatever the table keeps in memory.
    fn load(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Declares one part of the state: its tables, each with the name under which it is stored, and
/// then any fields that are not stored.
macro_rules! tables {
    (
        $(#[$doc:meta])*
        pub struct $part:ident {
            $($(#[$table_doc:meta])* $visibility:vis $table:ident: $kind:ty = $name:literal,)*
        }
        $(unstored { $($(#[$field_doc:meta])* $seen:vis $field:ident: $type:ty,)* })?
    ) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $part {
            $($(#[$table_doc])* $visibility $table: $kind,)*
            $($($(#[$field_doc])* $seen $field: $type,)*)?
        }

        impl Default for $part {
            fn default() -> Self {
                Self { $($table: <$kind>::new($name),)* $($($field: Default::default(),)*)? }
            }
        }

        impl $part {
            pub(super) fn tables(&self) -> Vec<&dyn $crate::tables::Table> {
                vec![$(&self.$table,)*]
            }

            pub(super) fn tables_mut(&mut self) -> Vec<&mut dyn $crate::tables::Table> {
                vec![$(&mut self.$table,)*]
            }
        }
    };
}
pub(crate) use tables;
