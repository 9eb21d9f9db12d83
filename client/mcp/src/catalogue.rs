//! All that a model is told in advance: the server's instructions, and the tools with their
//! arguments. `server` lists it, and `arguments` checks calls against it.

use rmcp::model::{JsonObject, ToolAnnotations};
use serde_json::json;

#[derive(Clone, Copy)]
pub enum Wording {
    Plain,
    /// This wording is for weaker models, which do not look in memory unless they are told to.
    Strict,
}

impl Wording {
    pub fn instructions(self) -> String {
        let purpose = "This is your long-term memory: markdown pages that outlast this session and \
            that other agents share. It is for what a later session or another agent would otherwise \
            have to find out again, such as decisions, preferences, corrections and hard-won facts.";
        let rules = " Search it and read what applies before you start a task. Test a claim before \
            you note it, and say in the note how you tested it. Correct a note that proves wrong.";
        format!("{purpose}{}", if matches!(self, Self::Strict) { rules } else { "" })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Search,
    Read,
    Append,
    Edit,
    Write,
    Delete,
    Changes,
    Review,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Required,
    /// The argument must be given, but may be empty.
    Given,
    Optional,
}

/// Every argument is a string, which all clients and models can send.
pub struct Argument {
    pub name: &'static str,
    pub need: Need,
    about: &'static str,
}

pub struct Tool {
    pub action: Action,
    pub name: &'static str,
    about: &'static str,
    pub arguments: &'static [Argument],
}

const fn argument(name: &'static str, need: Need, about: &'static str) -> Argument {
    Argument { name, need, about }
}

const PATH: Argument = argument("path", Need::Required, "The page, such as notes/deploy.md");
const FOLDER: Argument = argument("folder", Need::Optional, "Only in this folder");
const CURSOR: Argument = argument("cursor", Need::Optional, "From the last reply, to go on");

pub const TOOLS: [Tool; 8] = [
    Tool {
        action: Action::Search,
        name: "memory_search",
        about: "Find pages in memory by their words, best first. With no query, list the pages.",
        arguments: &[
            argument("query", Need::Optional, "Words, and exact phrases in double quotes"),
            FOLDER,
            CURSOR,
        ],
    },
    Tool {
        action: Action::Read,
        name: "memory_read",
        about: "Read a page. Reading all of it gives the base that memory_write and memory_delete need.",
        arguments: &[PATH, CURSOR],
    },
    Tool {
        action: Action::Append,
        name: "memory_append",
        about: "Add text to a page, creating the page if need be. The best way to note something: it needs no read and never conflicts.",
        arguments: &[
            PATH,
            argument("text", Need::Required, "What to add; it starts on a new line"),
            argument("section", Need::Optional, "A heading to add it under, created if missing"),
        ],
    },
    Tool {
        action: Action::Edit,
        name: "memory_edit",
        about: "Replace one piece of a page, leaving the rest as it is.",
        arguments: &[
            PATH,
            argument("old_text", Need::Required, "Exact text that occurs once in the page"),
            argument("new_text", Need::Given, "What takes its place; empty to remove it"),
        ],
    },
    Tool {
        action: Action::Write,
        name: "memory_write",
        about: "Create a page, or replace the whole of one that you have read.",
        arguments: &[
            PATH,
            argument("text", Need::Given, "The page's whole text"),
            argument("base", Need::Optional, "From memory_read; leave it out for a new page"),
        ],
    },
    Tool {
        action: Action::Delete,
        name: "memory_delete",
        about: "Delete a page that you have read. Its history is kept.",
        arguments: &[PATH, argument("base", Need::Required, "From memory_read")],
    },
    Tool {
        action: Action::Changes,
        name: "memory_changes",
        about: "List the pages that changed lately, and who changed them.",
        arguments: &[
            FOLDER,
            argument("cursor", Need::Optional, "From the last reply, for what came after it"),
        ],
    },
    Tool {
        action: Action::Review,
        name: "memory_review",
        about: "Review changes that others proposed to your pages. With no arguments, list them; with an id, show one; with a decision too, close it.",
        arguments: &[
            argument("id", Need::Optional, "The proposal's number"),
            argument("decision", Need::Optional, "accept or reject"),
            argument("base", Need::Optional, "From showing the proposal; needed to accept it"),
            argument("message", Need::Optional, "Why, for its author"),
        ],
    },
];

impl Tool {
    pub fn describe(&self) -> rmcp::model::Tool {
        let property = |argument: &Argument| {
            (argument.name.to_owned(), json!({ "type": "string", "description": argument.about }))
        };
        let required = self.arguments.iter().filter(|argument| argument.need != Need::Optional);
        let schema = JsonObject::from_iter([
            ("type".to_owned(), json!("object")),
            ("properties".to_owned(), self.arguments.iter().map(property).collect()),
            ("required".to_owned(), required.map(|argument| argument.name).collect()),
        ]);
        let hints = ToolAnnotations::new().open_world(false);
        let hints = match self.action {
            Action::Search | Action::Read | Action::Changes => hints.read_only(true),
            Action::Append => hints.destructive(false),
            _ => hints,
        };
        rmcp::model::Tool::new(self.name, self.about, schema).annotate(hints)
    }
}
