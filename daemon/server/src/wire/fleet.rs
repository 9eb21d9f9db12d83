//! Agents and folder settings as the protocol's messages.

use memhold_core::events::Settings;
use memhold_engine::read::{AgentSeen, Retirement};
use memhold_model::{Level, Path};
use memhold_proto::v1;

use super::{ToWire, duration, text, time};

impl ToWire for AgentSeen {
    type Message = v1::Agent;

    fn to_wire(&self) -> v1::Agent {
        let grant = |(folder, level): &(Path, Level)| v1::Grant {
            folder: folder.to_string(),
            level: level.to_wire(),
        };
        v1::Agent {
            name: self.name.to_string(),
            added_by: text(self.added_by.as_ref()),
            add_time: time(self.added),
            grants: self.grants.iter().map(grant).collect(),
            rights: self.rights.iter().map(grant).collect(),
            member: self.is_member,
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
        let Self { require_leases, max_page_bytes, allow_secrets, private, accept_appends } = *self;
        v1::FolderSettings {
            require_leases,
            max_page_bytes,
            allow_secrets,
            private,
            accept_appends,
        }
    }
}

impl ToWire for Retirement {
    type Message = v1::PreviewRetirementResponse;

    fn to_wire(&self) -> v1::PreviewRetirementResponse {
        let adopted = self.adopted.iter().map(|(name, parent)| v1::Adoption {
            name: name.to_string(),
            parent: parent.to_string(),
        });
        v1::PreviewRetirementResponse {
            paths: self.paths.iter().map(Path::to_string).collect(),
            more_paths: self.has_more_paths,
            private_folders: self.private as u32,
            leases: self.leases as u32,
            tokens: self.tokens as u32,
            adopted: adopted.collect(),
        }
    }
}
