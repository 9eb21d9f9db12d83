//! The code for memhold's gRPC protocol. Internal: not an API.
//!
//! The files in `memhold/v1/` are the API. What is generated from them here changes with tonic and
//! prost, so use `memhold-client`, or generate your own.

mod codec;
pub mod invitation;
pub mod record;
mod socket;
pub mod tls;

pub use codec::decode;
pub use socket::Socket;

/// The package `memhold.v1`.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/memhold.v1.rs"));
}

fn options(path: &str) -> Option<(i32, bool)> {
    include!(concat!(env!("OUT_DIR"), "/routes.rs"))
}

/// Where the call at this HTTP path is answered, if it is a call of this protocol.
pub fn route(path: &str) -> Option<v1::Route> {
    options(path)?.0.try_into().ok()
}

/// Whether the call at this HTTP path goes in the control lane.
pub fn is_control(path: &str) -> bool {
    options(path).is_some_and(|(_, is_control)| is_control)
}

/// The services' full names.
pub const SERVICES: &[&str] = include!(concat!(env!("OUT_DIR"), "/services.rs"));

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The `domain` of the `google.rpc.ErrorInfo` that comes with every refusal.
pub const ERROR_DOMAIN: &str = "memhold";

/// The header that carries the session label, percent-encoded.
pub const SESSION_HEADER: &str = "memhold-session";

/// The header in which admin names an agent to act as, percent-encoded.
pub const ACT_AS_HEADER: &str = "memhold-as";

/// What a model is told in advance: the instructions, and the tools with their arguments. Clients have
/// it built in, so that they can list the tools while the daemon is away.
pub const TOOLS: &str = include_str!("../tools.json");
