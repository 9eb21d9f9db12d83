//! Writes the Rust client's plain records from the protocol's descriptor. `build.rs` calls it, and
//! `src/record/mod.rs` includes the result.
//!
//! Each record gets a struct, the comments of its `.proto` file, and a `From` for its message. The
//! field's type in the protocol decides its type in Rust (see [`value`]), and `layouts.rs` decides
//! the rest.

mod layouts;

use protox::prost_reflect::{DescriptorPool, FieldDescriptor, FileDescriptor, Kind};

use self::layouts::LAYOUTS;

/// The source of every record. An error names what the protocol has that no record can hold.
pub fn records(protocol: &DescriptorPool) -> Result<String, String> {
    LAYOUTS.iter().map(|(names, traits, fields)| record(protocol, names, traits, fields)).collect()
}

/// Splits `ours=theirs`. A single name is both.
fn names(entry: &str) -> (&str, &str) {
    entry.split_once('=').unwrap_or((entry, entry))
}

/// One field of a record, as its layout describes it.
struct Field<'a> {
    name: &'a str,
    wire_name: &'a str,
    is_optional: bool,
    is_flattened: bool,
    is_never_in_json: bool,
    is_left_out_if_empty: bool,
}

impl<'a> Field<'a> {
    fn parse(entry: &'a str, is_left_out_if_empty: bool) -> Self {
        let (name, wire_name) = names(entry.trim_matches(['.', '-', '?']));
        Self {
            name,
            wire_name,
            is_optional: is_left_out_if_empty || entry.ends_with('?'),
            is_flattened: entry.starts_with(".."),
            is_never_in_json: entry.starts_with('-'),
            is_left_out_if_empty,
        }
    }

    /// The field's type, and the expression that makes its value from the expression `source`.
    fn conversion(&self, wire: &FieldDescriptor, source: &str) -> Result<(String, String), String> {
        let (name, read) = value(self.name, wire)?;
        let (function, map, map_list, or_default) = match read {
            Read::Always(function) => (function, "map", "map", ""),
            Read::IfValid(function) => (function, "and_then", "filter_map", ".unwrap_or_default()"),
        };
        Ok(if wire.is_list() {
            let items = format!("{source}.into_iter().{map_list}({function}).collect()");
            (format!("Vec<{name}>"), items)
        } else if self.is_optional && wire.supports_presence() {
            (format!("Option<{name}>"), format!("{source}.{map}({function})"))
        } else if self.is_optional && name != "bool" {
            (format!("Option<{name}>"), format!("non_empty({source}).{map}({function})"))
        } else if wire.supports_presence() {
            (name, format!("{function}({source}.unwrap_or_default()){or_default}"))
        } else {
            (name, format!("{function}({source}){or_default}"))
        })
    }

    /// The arguments of the field's `serde` attribute, given its type.
    fn serde(&self, type_name: &str) -> String {
        let mut arguments = Vec::new();
        if self.is_flattened {
            arguments.push("flatten".to_owned());
        }
        if self.is_never_in_json {
            arguments.push("skip".to_owned());
        }
        if self.is_left_out_if_empty {
            let is_empty =
                if type_name.starts_with("Vec") { "Vec::is_empty" } else { "is_default" };
            arguments.push(format!("skip_serializing_if = {is_empty:?}"));
        }
        if type_name.contains("SystemTime") || type_name.contains("Duration") {
            arguments.push(r#"serialize_with = "json::serialize""#.to_owned());
        }
        if type_name.contains("Duration") {
            arguments.push(format!(r#"rename = "{}_ms""#, self.name));
        } else if self.wire_name == "type" {
            // Only Rust has a reason to avoid that word.
            arguments.push(r#"rename = "type""#.to_owned());
        }
        arguments.join(", ")
    }
}

/// The function that reads one value. Those in lower case are in `src/record/read.rs`.
enum Read {
    Always(String),
    /// The function returns `None` for a value that this version does not understand.
    IfValid(String),
}

/// The Rust type of one value of the field that a record calls `name`, and how to read it.
fn value(name: &str, wire: &FieldDescriptor) -> Result<(String, Read), String> {
    let always = |name: &str, read: &str| (name.to_owned(), Read::Always(read.to_owned()));
    let if_valid = |name: &str, read: &str| (name.to_owned(), Read::IfValid(read.to_owned()));
    let unsupported = || format!("no record can hold the field {}", wire.full_name());
    let is_revision =
        wire.name().ends_with("revision") || ["reverted_to", "reached"].contains(&name);
    Ok(match wire.kind() {
        Kind::String if name == "sha256" => if_valid("Sha256", "sha256"),
        Kind::String if name == "refused" => if_valid("Reason", "reason"),
        Kind::Uint64 if name == "fence" => always("Fence", "Fence"),
        Kind::Uint64 if is_revision => always("Revision", "Revision"),
        Kind::String => always("String", "identity"),
        Kind::Bool => always("bool", "identity"),
        Kind::Float => always("f32", "identity"),
        Kind::Uint32 | Kind::Fixed32 => always("u32", "identity"),
        Kind::Uint64 | Kind::Fixed64 => always("u64", "identity"),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => always("i32", "identity"),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => always("i64", "identity"),
        Kind::Enum(words) => match words.name() {
            "EventKind" => always("EventKind", "event_kind"),
            "WorkState" => always("WorkState", "work_state"),
            other => if_valid(other, &format!("{other}::from_wire")),
        },
        Kind::Message(message) => match message.name() {
            "Timestamp" => always("SystemTime", "time"),
            "Duration" => if_valid("Duration", "duration"),
            "Grant" => if_valid("Grant", "grant"),
            "Turn" => always("Turn", "turn"),
            "Refusal" if name == "reason" => always("Reason", "refusal_reason"),
            "Refusal" => always("Refusal", "refusal"),
            other => {
                let mut records = LAYOUTS.iter().map(|layout| names(layout.0));
                let (record, _) = records.find(|it| it.1 == other).ok_or_else(unsupported)?;
                always(record, &format!("{record}::from"))
            }
        },
        Kind::Double | Kind::Bytes => return Err(unsupported()),
    })
}

/// The comment above a message or a field, as a doc attribute.
fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let source = &file.file_descriptor_proto().source_code_info;
    let place = source.iter().flat_map(|it| &it.location).find(|place| place.path == path);
    format!("#[doc = {:?}]\n", place.map_or("", |place| place.leading_comments()).trim_end())
}

fn record(
    protocol: &DescriptorPool,
    record_names: &str,
    traits: &str,
    layout: &str,
) -> Result<String, String> {
    let (name, message_name) = names(record_names);
    let message = protocol.get_message_by_name(&format!("memhold.v1.{message_name}"));
    let message = message.ok_or(format!("there is no message {message_name}"))?;
    let file = message.parent_file();

    let (always, sparse) = layout.split_once(';').unwrap_or((layout, ""));
    let mut fields: Vec<_> = always.split_whitespace().map(|it| Field::parse(it, false)).collect();
    fields.extend(sparse.split_whitespace().map(|entry| Field::parse(entry, true)));
    for wire in &message.descriptor_proto().field {
        // A record is whole, so the cursor of its next part is no field of it.
        if wire.name() != "next_cursor" && fields.iter().all(|it| it.wire_name != wire.name()) {
            fields.push(Field::parse(wire.name(), true));
        }
    }

    let (mut declarations, mut values) = (String::new(), String::new());
    for (at, field) in fields.iter().enumerate() {
        let wire = message.get_field_by_name(field.wire_name);
        let wire = wire.ok_or(format!("{message_name} has no field {}", field.wire_name))?;
        let is_read_again = fields[at + 1..].iter().any(|it| it.wire_name == field.wire_name);
        let clone = if is_read_again { ".clone()" } else { "" };
        let (type_name, value) =
            field.conversion(&wire, &format!("message.r#{}{clone}", field.wire_name))?;
        declarations += &comment(&file, wire.path());
        if traits.contains("Serialize") {
            declarations += &format!("#[serde({})]\n", field.serde(&type_name));
        }
        declarations += &format!("pub r#{}: {type_name},\n", field.name);
        values += &format!("r#{}: {value},\n", field.name);
    }
    Ok(format!(
        "{comment}#[derive(Clone, Debug, PartialEq, {traits})]
         #[non_exhaustive]
         pub struct {name} {{\n{declarations}}}

         #[doc(hidden)]
         #[allow(clippy::all)]
         impl From<v1::{message_name}> for {name} {{
             fn from(message: v1::{message_name}) -> Self {{ Self {{\n{values}}} }}
         }}\n\n",
        comment = comment(&file, message.path()),
    ))
}
