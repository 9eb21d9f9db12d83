//! Finds the records in a JSON file, and hands them to `records`. Only one is in memory at a time.

use std::io::{BufRead, Read};
use std::sync::LazyLock;

use memhold_client::{Refusal, Result};
use regex::bytes::{Captures, Regex};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::Shape;
use super::records::{LISTS, Records, SUBAGENTS};

/// A longer line, which is mostly images, is skipped.
const LINE_BYTES: u64 = 64 << 20;

/// A harness that cuts a string short can leave half of a surrogate pair, which is not JSON.
fn parse(line: &[u8]) -> serde_json::Result<Value> {
    static ESCAPES: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").ok());
    serde_json::from_slice(line).or_else(|error| {
        let mend =
            |found: &Captures<'_>| found.get(1).map_or(found[0].to_vec(), |_| br"\ufffd".to_vec());
        ESCAPES
            .as_ref()
            .map_or(Err(error), |escapes| serde_json::from_slice(&escapes.replace_all(line, mend)))
    })
}

pub fn read(shape: Shape, mut file: impl BufRead, records: &mut Records<'_>) -> Result<()> {
    if shape == Shape::Values {
        return read_values(file, records);
    }
    let mut line = Vec::new();
    while (&mut file)
        .take(LINE_BYTES)
        .read_until(b'\n', &mut line)
        .map_err(Refusal::io("read it"))?
        > 0
    {
        match parse(&line) {
            Ok(record) => records.add(&record)?,
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_)
                if !line.ends_with(b"\n")
                    && file.skip_until(b'\n').map_err(Refusal::io("read it"))? == 0 =>
            {
                records.turns.counts.is_cut = true;
            }
            Err(_) => records.turns.counts.skipped_records += 1,
        }
        line.clear();
    }
    Ok(())
}

fn read_values(mut file: impl BufRead, records: &mut Records<'_>) -> Result<()> {
    let mut values = serde_json::Deserializer::from_reader(&mut file);
    let mut stopped = None;
    while values.end().is_err() {
        match (Streamed { records, stopped: &mut stopped }.deserialize(&mut values), &stopped) {
            (_, Some(why)) => return Err(why.clone()),
            (Ok(()), _) => {}
            (Err(error), _) if error.is_eof() => {
                records.turns.counts.is_cut = true;
                break;
            }
            (Err(error), _) => {
                return Err(Refusal::invalid(format!("it is not JSON: {error}"))
                    .with_hint("correct the file"));
            }
        }
    }
    Ok(())
}

/// An array of records, or an object that may hold one. Arrays are never in memory whole.
struct Streamed<'a, 'b> {
    records: &'a mut Records<'b>,
    /// The refusal that stopped the reading is kept here, since serde's errors cannot carry it.
    stopped: &'a mut Option<Refusal>,
}

impl Streamed<'_, '_> {
    fn add<E: de::Error>(&mut self, record: &Value) -> Result<(), E> {
        *self.stopped = self.records.add(record).err();
        self.stopped.as_ref().map_or(Ok(()), |why| Err(E::custom(why)))
    }
}

impl<'de> DeserializeSeed<'de> for Streamed<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Streamed<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a record or a list of them")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(record) = items.next_element()? {
            self.add(&record)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        let mut record = Map::new();
        let mut has_list = false;
        while let Some(name) = fields.next_key::<String>()? {
            // Subagents come after their parent's own steps, wherever the file has them.
            if LISTS.contains(&name.as_str()) && (has_list || name != SUBAGENTS) {
                let subagents = record.remove(SUBAGENTS);
                self.records
                    .note_wrapper(&Value::Object(std::mem::take(&mut record)))
                    .map_err(de::Error::custom)?;
                record.extend(subagents.map(|subagents| (SUBAGENTS.to_owned(), subagents)));
                self.records.is_in_subagent = name == SUBAGENTS;
                fields
                    .next_value_seed(Streamed { records: self.records, stopped: self.stopped })?;
                self.records.is_in_subagent = false;
                has_list = true;
            } else {
                record.insert(name, fields.next_value()?);
            }
        }
        let record = Value::Object(record);
        if !has_list {
            return self.add(&record);
        }
        self.records.note_wrapper(&record).map_err(de::Error::custom)?;
        *self.stopped = self.records.add_list(SUBAGENTS, &record[SUBAGENTS]).err();
        self.stopped.as_ref().map_or(Ok(()), |why| Err(de::Error::custom(why)))
    }
}
