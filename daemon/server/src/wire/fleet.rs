//! Agents and folder settings as the protocol's messages.

use memhold_core::events::Settings;
use memhold_engine::read::AgentSeen;
use memhold_proto::v1;

use super::{ToWire, duration, text, time};

impl ToWire for AgentSeen {
    type Message = v1::Agent;

    fn to_wire(&self) -> v1::Agent {
        let grants = self.grants.iter().map(|(folder, level)| v1::Grant {
            folder: folder.to_string(),
            level: level.to_wire(),
        });
        v1::Agent {
            name: self.name.to_string(),
            added_by: text(self.added_by.as_ref()),
            add_time: time(self.added),
            grants: grants.collect(),
            tokens: self.tokens as u32,
            expire_time: self.expires.and_then(time),
            last_seen_time: self.last_seen.and_then(time),
            retired_to: text(self.retired_to.as_ref()),
            load: self.load.map(|load| v1::Load {
                work: duration(load.work),
                steps: load.steps,
                calls: load.calls as u32,
                queued: load.queued as u32,
                memory_bytes: load.memory_bytes as u64,
                busy: load.busy,
            }),
        }
    }
}

impl ToWire for Settings {
    type Message = v1::FolderSettings;

    fn to_wire(&self) -> v1::FolderSettings {
        let Self { require_leases, max_page_bytes, allow_secrets } = *self;
        v1::FolderSettings { require_leases, max_page_bytes, allow_secrets }
    }
}
