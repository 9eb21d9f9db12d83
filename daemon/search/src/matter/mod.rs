//! Reads a page's front matter: what it says about the page, and the page as a row of a table.

mod about;
mod cells;
mod front_matter;
mod properties;

pub use self::about::About;
pub use self::cells::cells;
