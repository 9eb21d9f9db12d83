//! Sources and their turns as the protocol's messages.

use memhold_engine::source::{ListedSource, NumberedTurn};
use memhold_model::turn::Turn;
use memhold_proto::v1;

use super::ToWire;

impl ToWire for ListedSource {
    type Message = v1::Source;

    fn to_wire(&self) -> v1::Source {
        let source = self.source.clone();
        v1::Source {
            id: source.id.0,
            name: source.name,
            uploader: source.uploader.to_string(),
            format: source.format,
            session: source.session,
            turns: source.turns,
            size: source.bytes,
            digest: source.digest,
            readers: source.readers.iter().map(ToString::to_string).collect(),
            public: source.is_public,
            purged: self.is_purged,
        }
    }
}

impl ToWire for NumberedTurn {
    type Message = v1::SourceTurn;

    fn to_wire(&self) -> v1::SourceTurn {
        let Turn { kind, text, tool, call, time, continues, .. } = self.turn.clone();
        let turn = Some(v1::Turn { kind: kind.to_wire(), text, tool, call, time, continues });
        v1::SourceTurn { source: self.source.0, number: self.number, turn, digest: self.digest }
    }
}
