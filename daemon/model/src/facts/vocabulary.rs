//! The closed classes of words that reading a sentence needs. They are mostly English. In another language
//! more words count as telling, so a rewording there is flagged more readily.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

const FILLERS: &str = "a about above actually after again all along already also always am an and another any anyone anything \
    are around as at away back basically be because been before being below between both but by called can come comes could \
    currently d did do does doing done down during e each either else etc even eventually ever every everyone everything finally first \
    for from further g get gets getting give given gives go goes going got had has have having he her here him his how \
    i if important in into is it its itself just keep keeps kept know let like ll m made make makes many may me might \
    more most much must my need needed needs note notes now of off often on once one ones only onto or other otherwise \
    our out over own per please put quite rather re really remember roughly s same see seems set sets shall she should since \
    so some someone something still such sure t take takes than that the their them then there these they thing things \
    this those though through to today too under until up upon us use used uses using usually ve very via want wants \
    was way we well were what when whenever where whether which while who whole whom whose why will with within would \
    yet you your \
    che di è het il na się van w z в и на с al auf aus avec bei ce con dans das dass de del dem den der des die du ein eine einem einen einer el en es est et \
    für im ist la las le les los mit oder ou par para por pour que qui se sind sont sur um un una und une von werden \
    wird y zu zum zur à";
/// People capitalise these without naming anything in particular.
const ABBREVIATIONS: &str =
    "API APIs CD CI CLI DB FAQ FYI ID IDs OK PR PRs README TODO UI URL URLs";
const NEGATIONS: &str = "cannot neither never no nobody none nor not nothing \
    jamais geen niet не kein keine keinen nicht nie niemals non nunca não pas";
/// A negation may be reworded as one of these.
const LIKE_NEGATIONS: &str = "avoid avoids ban banned barred blocked disabled dislikes except exclude excluded excludes \
    fail fails forbidden ignore ignored ignores impossible instead lack lacks leave missing most off only separately optional outside \
    prefer prefers prohibited rather refuse refused refuses rejected rejects skip skips stop unable unless unsupported until without";
const IDEOGRAPHIC_NEGATIONS: &str = "不没无未禁勿别";
const IDEOGRAPHIC_FILLERS: &str =
    "的了是在和与及要都就也把被会为另外需从来看我们这那个而且并什么有很还说";
/// With one of these, a quote says that something no longer holds.
const RETRACTIONS: &str = "anymore dead deleted deprecated dropped fixed gone left longer obsolete removed replaced retired stopped";
/// A new clause starts at one of these.
const CONJUNCTIONS: &str =
    "although and because but except or otherwise since so unless until when whereas which while";

/// Each word is followed by its opposite. Most are fillers, yet exchanging the two reverses a sentence.
const OPPOSITES: [&str; 22] = [
    "before",
    "after",
    "above",
    "below",
    "over",
    "under",
    "most",
    "least",
    "more",
    "less",
    "with",
    "without",
    "including",
    "excluding",
    "maximum",
    "minimum",
    "<",
    ">",
    "==",
    "!=",
    "✅",
    "❌",
];

/// A set of words that have an opposite, with a bit for each.
pub type Poles = u32;

pub fn pole(word: &str) -> Poles {
    let word = if word == "max" { "most" } else { word };
    OPPOSITES.iter().position(|known| *known == word).map_or(0, |at| 1 << at)
}

pub fn opposites(poles: Poles) -> Poles {
    const FIRST_OF_EACH_PAIR: Poles = 0x5555_5555;
    (poles & FIRST_OF_EACH_PAIR) << 1 | (poles >> 1) & FIRST_OF_EACH_PAIR
}

fn set(words: &'static str) -> HashSet<&'static str> {
    words.split_whitespace().collect()
}

/// The word is in lower case, as for the rest of these.
pub fn is_filler(word: &str) -> bool {
    static ALL: LazyLock<HashSet<&str>> = LazyLock::new(|| set(FILLERS));
    ALL.contains(word) || (word.len() == 3 && IDEOGRAPHIC_FILLERS.contains(word))
}

pub fn is_negation(word: &str) -> bool {
    static ALL: LazyLock<HashSet<&str>> = LazyLock::new(|| set(NEGATIONS));
    ALL.contains(word)
        || word.ends_with("n't")
        || (word.len() == 3 && IDEOGRAPHIC_NEGATIONS.contains(word))
}

pub fn is_like_negation(word: &str) -> bool {
    static ALL: LazyLock<HashSet<&str>> = LazyLock::new(|| set(LIKE_NEGATIONS));
    ALL.contains(word)
}

/// This one takes the word as it is written.
pub fn is_german(word: &str) -> bool {
    [
        "Bei", "Das", "Der", "Die", "ab", "bei", "das", "der", "für", "ist", "mit", "nicht",
        "sind", "und", "werden", "wird",
    ]
    .contains(&word)
}

pub fn is_retraction(word: &str) -> bool {
    static ALL: LazyLock<HashSet<&str>> = LazyLock::new(|| set(RETRACTIONS));
    ALL.contains(word)
}

pub fn is_conjunction(word: &str) -> bool {
    static ALL: LazyLock<HashSet<&str>> = LazyLock::new(|| set(CONJUNCTIONS));
    ALL.contains(word)
}

/// This one takes the word as it is written.
pub fn is_common_abbreviation(word: &str) -> bool {
    static ALL: LazyLock<HashSet<&str>> = LazyLock::new(|| set(ABBREVIATIONS));
    ALL.contains(word)
}

/// The span of time in a word such as `weekly`.
pub fn period(word: &str) -> Option<&'static str> {
    Some(match word {
        "hourly" => "hour",
        "daily" => "day",
        "nightly" => "night",
        "weekly" => "week",
        "monthly" => "month",
        "quarterly" => "quarter",
        "yearly" | "annual" | "annually" => "year",
        _ => return None,
    })
}

/// One name for each unit, whichever way it is written.
pub fn unit(word: &str) -> Option<&'static str> {
    Some(match word.strip_suffix('s').filter(|word| word.len() > 1).unwrap_or(word) {
        "ms" | "millisecond" => "millisecond",
        "s" | "sec" | "second" | "秒" => "second",
        "min" | "minute" | "分" => "minute",
        "h" | "hr" | "hour" => "hour",
        "d" | "day" | "天" => "day",
        "wk" | "week" | "周" => "week",
        "mo" | "month" => "month",
        "yr" | "year" => "year",
        "kb" | "kib" | "kilobyte" => "kilobyte",
        "mb" | "mib" | "mi" | "megabyte" => "megabyte",
        "gb" | "gib" | "gi" | "gigabyte" => "gigabyte",
        "tb" | "tib" | "terabyte" => "terabyte",
        "mg" | "milligram" => "milligram",
        "g" | "gram" => "gram",
        "kg" | "kilogram" => "kilogram",
        "ml" | "millilitre" | "milliliter" => "millilitre",
        "µl" | "ul" | "microlitre" | "microliter" => "microlitre",
        "mm" | "millimetre" | "millimeter" => "millimetre",
        "cm" | "centimetre" | "centimeter" => "centimetre",
        "km" | "kilometre" | "kilometer" => "kilometre",
        "%" | "percent" => "percent",
        "€" | "eur" | "euro" => "euro",
        "$" | "usd" | "dollar" => "dollar",
        "£" | "gbp" | "pound" => "pound",
        _ => return None,
    })
}

/// `one` is left out, since it is more often a pronoun.
pub fn number(word: &str) -> Option<u32> {
    static ALL: LazyLock<HashMap<&str, u32>> = LazyLock::new(|| {
        let small = "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen \
            seventeen eighteen nineteen";
        let tens = "twenty thirty forty fifty sixty seventy eighty ninety";
        let counted = small.split(' ').zip(2..).chain(tens.split(' ').zip((20..).step_by(10)));
        counted.chain([("zero", 0), ("twice", 2)]).collect()
    });
    ALL.get(word).copied()
}

/// The number of zeros that a word or a suffix adds to a number. It is as written, since `m` is no million.
pub fn magnitude(word: &str) -> Option<i32> {
    Some(match word {
        "hundred" => 2,
        "k" | "K" | "thousand" => 3,
        "万" => 4,
        "M" | "million" => 6,
        "bn" | "billion" => 9,
        _ => return None,
    })
}

/// The word is as written, and may be shortened to three letters or more.
pub fn month(word: &str) -> Option<u32> {
    static ALL: LazyLock<HashMap<&str, u32>> = LazyLock::new(|| {
        let english =
            "January February March April May June July August September October November December";
        let others = [
            "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
            "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
            "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        ];
        let starts = |(name, number): (&'static str, u32)| {
            (3..=name.len()).map(move |end| (&name[..end], number))
        };
        let others = others.into_iter().flat_map(|all| all.split(' ').zip(1..));
        english.split(' ').zip(1..).flat_map(starts).chain(others).collect()
    });
    ALL.get(word).copied()
}

/// The full name of a day of the week, for a word that is written as for [`month`].
pub fn weekday(word: &str) -> Option<&'static str> {
    let days = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
    let word = word.strip_suffix('s').filter(|word| word.ends_with("day")).unwrap_or(word);
    days.into_iter().find(|day| word.len() >= 3 && day.starts_with(word))
}

/// The other units of a unit's kind, each with its size in the smallest. A gigabyte is taken both ways.
pub fn scales(unit: &str) -> impl Iterator<Item = &'static [(&'static str, f64)]> {
    const ALL: [&[(&str, f64)]; 4] = [
        &[
            ("millisecond", 1.0),
            ("second", 1e3),
            ("minute", 6e4),
            ("hour", 36e5),
            ("day", 864e5),
            ("week", 6048e5),
        ],
        &[("month", 1.0), ("year", 12.0)],
        &[("kilobyte", 1.0), ("megabyte", 1e3), ("gigabyte", 1e6), ("terabyte", 1e9)],
        &[("kilobyte", 1.0), ("megabyte", 1024.0), ("gigabyte", 1048576.0)],
    ];
    ALL.into_iter().filter(move |scale| scale.iter().any(|(name, _)| *name == unit))
}
