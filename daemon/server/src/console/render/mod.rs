//! Values as pieces of HTML, for the views' templates. Stored text reaches the browser only through
//! a template, which escapes it, or through `markdown.rs`.

pub mod events;
pub mod html;
pub mod lines;
pub mod markdown;
