//! How the generated records write times in JSON: a moment as RFC 3339 to the microsecond, and a
//! duration as whole milliseconds. Scripts parse both, so neither form may change.

use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

pub trait AsJson {
    fn as_json(&self) -> impl Serialize;
}

impl AsJson for SystemTime {
    fn as_json(&self) -> impl Serialize {
        // The formatter knows only the years 1970 to 9999.
        let latest = Self::UNIX_EPOCH + Duration::from_secs(253_402_300_799);
        humantime::format_rfc3339_micros((*self).clamp(Self::UNIX_EPOCH, latest)).to_string()
    }
}

impl AsJson for Duration {
    fn as_json(&self) -> impl Serialize {
        self.as_millis() as u64
    }
}

impl<T: AsJson> AsJson for Option<T> {
    fn as_json(&self) -> impl Serialize {
        self.as_ref().map(T::as_json)
    }
}

impl<T: AsJson> AsJson for Vec<T> {
    fn as_json(&self) -> impl Serialize {
        self.iter().map(T::as_json).collect::<Vec<_>>()
    }
}

pub fn serialize<S: Serializer>(value: &impl AsJson, serializer: S) -> Result<S::Ok, S::Error> {
    value.as_json().serialize(serializer)
}

/// Whether a field is `None` or `false`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
