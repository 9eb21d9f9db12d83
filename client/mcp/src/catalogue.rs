//! All that a model is told in advance: the instructions, and the tools with their arguments. It is
//! read from `proto/tools.json`, from which the other clients have it too.

use std::sync::LazyLock;

use memhold_proto::v1;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
struct Catalogue {
    instructions: String,
    strict_instructions: String,
    tools: Vec<Tool>,
}

/// The file is built in, and a test lists every tool in it.
static CATALOGUE: LazyLock<Catalogue> =
    LazyLock::new(|| serde_json::from_str(memhold_proto::TOOLS).unwrap_or_default());

#[derive(Clone, Copy)]
pub enum Wording {
    Plain,
    /// This wording is for weaker models, which do not look in memory unless they are told to.
    Strict,
}

impl Wording {
    pub fn instructions(self) -> String {
        match self {
            Self::Plain => CATALOGUE.instructions.clone(),
            Self::Strict => format!("{} {}", CATALOGUE.instructions, CATALOGUE.strict_instructions),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Add,
    Destructive,
}

/// Every argument is a string, which all clients and models can send.
#[derive(Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub effect: Effect,
    /// Each of these two maps names to descriptions.
    pub required: Map<String, Value>,
    pub optional: Map<String, Value>,
}

impl Tool {
    pub fn all() -> &'static [Self] {
        &CATALOGUE.tools
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|tool| tool.name == name)
    }

    pub fn arguments(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.required.iter().chain(&self.optional)
    }

    /// Says whether a call may change something. A review does so only with a decision.
    pub fn changes(&self, request: &v1::CallToolRequest) -> bool {
        let decides = || request.arguments.get("decision").is_some_and(|it| !it.trim().is_empty());
        self.effect != Effect::Read && (!self.optional.contains_key("decision") || decides())
    }
}

pub fn list_tools() -> v1::ListToolsResponse {
    let tool = |tool: &Tool| {
        let argument = |(name, description): (&String, &Value)| v1::ToolArgument {
            name: name.clone(),
            description: description.as_str().unwrap_or_default().to_owned(),
            required: tool.required.contains_key(name),
        };
        v1::Tool {
            name: tool.name.clone(),
            description: tool.description.clone(),
            arguments: tool.arguments().map(argument).collect(),
            read_only: tool.effect == Effect::Read,
        }
    };
    let tools = Tool::all().iter().map(tool).collect();
    v1::ListToolsResponse { tools, instructions: Wording::Plain.instructions() }
}
