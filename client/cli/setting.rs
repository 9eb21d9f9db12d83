//! Settings that may be left empty, as a template's `MEMHOLD_QUOTA=` or `quota = ""` is. An empty or
//! blank value means that the setting is not given, and space around a value does not count.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command};

/// The type of such a flag. With a plain `Option`, clap would take an empty value as given. The flag
/// needs `value_parser = optional(…)` and a hidden `default_value = ""`.
pub type Setting<T> = Option<T>;

/// `None` if the value is blank.
pub fn trimmed(value: &OsStr) -> Option<&OsStr> {
    Some(value.to_str().map_or(value, |text| OsStr::new(text.trim()))).filter(|it| !it.is_empty())
}

#[derive(Clone)]
pub struct Optional<P>(P);

pub fn optional<P: TypedValueParser>(parser: P) -> Optional<P> {
    Optional(parser)
}

impl<P: TypedValueParser> TypedValueParser for Optional<P> {
    type Value = Setting<P::Value>;

    fn parse_ref(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        trimmed(value).map(|value| self.0.parse_ref(command, flag, value)).transpose()
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        self.0.possible_values()
    }
}
