//! Values as pieces of HTML, for the templates. Stored text reaches a page only through a template or `markdown.rs`.

pub mod events;
pub mod html;
pub mod markdown;
