//! The terms of a sentence: its telling words, and its facts. Each has a key that is the same for the
//! usual ways of writing it.

use std::borrow::Cow;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use rust_stemmers::{Algorithm, Stemmer};

use super::value::{self, Value};
use super::{FactKind, vocabulary};
use crate::fold;
use crate::markdown::cut;

/// A word's key is the start of its stem, which also joins `deploy` with `deployment`.
const KEY_CHARACTERS: usize = 6;
/// The parts of a longer path or address are not looked for by themselves.
const IMPLIED_PARTS: usize = 12;
const LABEL_TERMS: usize = 2;

#[derive(Clone)]
pub struct Term {
    pub key: String,
    /// A plain word has no kind, and no text.
    pub kind: Option<FactKind>,
    pub text: String,
    /// What tells it from others with its key: a number's unit, or the whole word. It may be empty.
    pub variant: String,
    /// The number of its clause in the sentence.
    pub clause: usize,
    /// A negation in the sentence is about this term.
    pub is_denied: bool,
    /// It is part of a label such as `Cause:`, which a rewrite makes up freely.
    pub is_label: bool,
}

fn stem(word: &str) -> Cow<'_, str> {
    static STEMMER: LazyLock<Stemmer> = LazyLock::new(|| Stemmer::create(Algorithm::English));
    STEMMER.stem(word)
}

impl Term {
    /// Whether something with its key and this variant is the same. For a plain word the key is enough. A
    /// long name may be cut short, as `PostgreSQL` is to `Postgres`.
    pub fn fits(&self, variant: &str) -> bool {
        let (own, shorter) = (&*self.variant, variant.len().min(self.variant.len()));
        let is_cut_short = shorter >= 8 && (own.starts_with(variant) || variant.starts_with(own));
        self.kind.is_none()
            || shorter == 0
            || own == variant
            || is_cut_short
            || stem(own) == stem(variant)
    }

    /// Whether it is unlikely to stand in another sentence by chance, as a small number or a name may.
    pub fn is_distinctive(&self) -> bool {
        match self.kind {
            Some(FactKind::Link) => true,
            Some(FactKind::Number) => self.key.len() >= 4,
            Some(_) => !self.key.chars().all(char::is_alphabetic),
            None => false,
        }
    }
}

#[derive(Default)]
pub struct Terms {
    pub all: Vec<Term>,
    /// The keys of what the terms also state, such as the parts of a path.
    pub implied: Vec<String>,
    /// Where each clause but the first starts in the sentence.
    pub clause_starts: Vec<usize>,
    /// Each amount in the other units of its kind.
    pub converted: Vec<(String, &'static str)>,
    /// It has a negation, or a word by which one may have been reworded.
    pub may_be_negated: bool,
    /// It has a word such as `gone`.
    pub retracts: bool,
    pub poles: vocabulary::Poles,
}

pub fn is_ideograph(c: char) -> bool {
    c.is_alphanumeric() && ('\u{2e80}'..'\u{ff00}').contains(&c)
}

/// A word without its case, and under the one name that a unit or a span of time has.
fn plain_word(word: &str) -> String {
    let word = fold(word);
    let known = vocabulary::period(&word).or(vocabulary::unit(&word).filter(|_| word.len() > 1));
    known.map_or(word, str::to_owned)
}

fn word_key(word: &str) -> String {
    stem(&plain_word(word)).chars().take(KEY_CHARACTERS).collect()
}

/// A page is known by its name alone, whatever way leads to it and however that is encoded.
pub fn link_key(target: &str) -> String {
    let path =
        percent_decode_str(target.split(['#', '?']).next().unwrap_or_default()).decode_utf8_lossy();
    let name = fold(path.rsplit('/').next().unwrap_or_default());
    let letters = name.trim_end_matches(".md").chars().filter(|c| c.is_alphanumeric());
    "[".chars().chain(letters).collect()
}

fn is_identifier(token: &str) -> bool {
    let is_abbreviation = token.split('.').all(|part| part.len() == 1);
    let is_marked = token.contains(['_', '@', ':', '.']) || token.starts_with(['-', '/', '~']);
    let is_camel_case = token.starts_with(char::is_lowercase) && token.contains(char::is_uppercase);
    token.contains(|c: char| c.is_ascii_digit()) || (is_marked && !is_abbreviation) || is_camel_case
}

/// Words, numbers, paths and addresses are tokens, and so is each ideograph and each mark that matters.
fn tokens(text: &str) -> Vec<&str> {
    let is_part =
        |c: char| (c.is_alphanumeric() && !is_ideograph(c)) || "_./:@-,%?&#~+'’".contains(c);
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let length = if is_part(first) {
            rest.find(|c| !is_part(c)).unwrap_or(rest.len())
        } else {
            first.len_utf8()
        };
        let run;
        (run, rest) = rest.split_at(length);
        // A comma is part only of a number or an address.
        let is_whole = run.contains("://") || run.starts_with(|c: char| c.is_ascii_digit());
        for piece in run.split_inclusive(|c| c == ',' && !is_whole) {
            let start = piece.trim_end_matches(|c| "_.:,?-#&~+'’".contains(c));
            let token = start.trim_start_matches(|c| "_:,?#&+'’".contains(c));
            let token =
                token.strip_prefix('~').filter(|rest| !rest.starts_with('/')).unwrap_or(token);
            // `30-day`, `10-20` and `25/s` are numbers with their neighbours, unless they are a date.
            let is_counted =
                token.starts_with(|c: char| c.is_ascii_digit()) && value::date(&[token]).is_none();
            let is_plain = |part: &str| {
                value::amount(&[part]).is_some() || part.chars().all(char::is_alphabetic)
            };
            let has_count = |part: &str| vocabulary::number(&part.to_lowercase()).is_some();
            let is_rate =
                token.rsplit_once('/').is_some_and(|(_, last)| vocabulary::unit(last).is_some());
            let splits = (is_counted || is_rate || token.split('-').any(has_count))
                && token.split(['-', '/']).all(is_plain);
            tokens.extend(token.split(|c| splits && "-/".contains(c)));
            tokens.extend(piece[start.len()..].matches([',', ':']));
        }
    }
    tokens.retain(|token| !token.trim().is_empty());
    tokens
}

/// Reads the parts of one sentence in order.
struct Reader<'a> {
    sentence: &'a str,
    terms: Terms,
    /// No word has come since the sentence or a table's cell began, so a capital says nothing.
    is_at_start: bool,
    /// Every word may have a capital here, as in a heading or a label.
    is_title: bool,
    /// A negation has come, and its term has not.
    denies: bool,
    is_past_label: bool,
    is_conditional: bool,
}

impl Reader<'_> {
    fn push(&mut self, key: String, kind: Option<FactKind>, text: &str, variant: &str) {
        let (variant, is_denied) = (variant.to_owned(), std::mem::take(&mut self.denies));
        let (text, clause) = (kind.map_or("", |_| text).to_owned(), self.terms.clause_starts.len());
        self.terms.all.push(Term { key, kind, text, variant, clause, is_denied, is_label: false });
        self.is_at_start = false;
    }

    fn end_label(&mut self) {
        if !std::mem::replace(&mut self.is_past_label, true) && self.terms.all.len() <= LABEL_TERMS
        {
            self.terms.all.iter_mut().for_each(|term| term.is_label = true);
            self.is_title = self.is_title && !self.sentence.starts_with("**");
        }
    }

    fn offset(&self, part: &str) -> usize {
        part.as_ptr() as usize - self.sentence.as_ptr() as usize
    }

    fn imply_parts(&mut self, whole: &str) {
        let implied = &mut self.terms.implied;
        for (at, _) in whole.match_indices(['/', ':', '@']).take(IMPLIED_PARTS) {
            implied.extend([&whole[..at], &whole[at..], &whole[at + 1..]].map(fold));
        }
        // A path may be followed by a line's number.
        let path = whole.rsplit_once(':').map_or("", |(path, _)| {
            path.trim_end_matches(|c: char| c == ':' || c.is_ascii_digit())
        });
        implied.extend(
            path.match_indices('/').take(IMPLIED_PARTS).map(|(at, _)| fold(&path[at + 1..])),
        );
        implied.extend(whole.split(['/', ':', '@']).take(IMPLIED_PARTS).map(fold));
        let words = whole.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        implied.extend(words.take(IMPLIED_PARTS).map(word_key));
    }

    fn link(&mut self, target: &str) {
        if target.contains("://") {
            self.push(fold(target.trim_end_matches('/')), Some(FactKind::Link), target, "");
        } else if !target.is_empty() && !target.starts_with('#') {
            self.push(link_key(target), Some(FactKind::Link), target, "");
        }
        self.imply_parts(&percent_decode_str(target).decode_utf8_lossy());
    }

    fn word(&mut self, word: &str, whole: &str, code: Option<&str>) {
        let lower = word.to_lowercase().replace('’', "'");
        let is_negation = vocabulary::is_negation(&lower);
        // A condition that is negated is often reworded as a rule that is not.
        self.is_conditional |= lower == "if";
        self.denies |= is_negation && code.is_none() && !self.is_conditional;
        self.terms.retracts |= vocabulary::is_retraction(&lower);
        self.terms.poles |= vocabulary::pole(&lower);
        self.terms.may_be_negated |= is_negation || vocabulary::is_like_negation(&lower);
        if vocabulary::is_conjunction(&lower) {
            self.terms.clause_starts.push(self.offset(word));
        }
        if ["one", "once", "single", "first"].contains(&&*lower) {
            self.terms.implied.push("1".into());
        }
        let bare = word.split(['\'', '’']).next().unwrap_or_default();
        let is_shouted = bare.len() > 1 && bare.chars().skip(1).any(char::is_uppercase);
        let bare = bare
            .strip_suffix('s')
            .filter(|it| is_shouted && it.ends_with(char::is_uppercase))
            .unwrap_or(bare);
        self.terms.implied.extend(vocabulary::month(bare).map(|month| format!("-{month}-")));
        let is_filler =
            vocabulary::is_filler(&bare.to_lowercase()) && !(is_shouted && bare.len() == 2);
        if bare.is_empty() || is_negation || (is_filler && code.is_none()) {
            self.terms.implied.push(word_key(bare));
            self.is_at_start = false;
            return;
        }
        let is_capital =
            bare.starts_with(char::is_uppercase) && !self.is_at_start && !self.is_title;
        let (key, kind) =
            match (vocabulary::weekday(bare), vocabulary::month(bare).filter(|_| is_capital)) {
                _ if code.is_some() => (word_key(bare), Some(FactKind::Identifier)),
                (Some(day), _) => (word_key(day), Some(FactKind::Date)),
                (_, Some(month)) => (format!("-{month}-"), Some(FactKind::Date)),
                _ if vocabulary::period(&lower).is_some() => (word_key(bare), Some(FactKind::Date)),
                _ if vocabulary::is_common_abbreviation(bare)
                    || vocabulary::unit(&lower).is_some() =>
                {
                    (word_key(bare), None)
                }
                _ if is_shouted || whole.contains('/') => {
                    (word_key(bare), Some(FactKind::Identifier))
                }
                _ => (word_key(bare), is_capital.then_some(FactKind::Name)),
            };
        let variant = vocabulary::weekday(bare).map_or(plain_word(bare), fold);
        let variant = if key.starts_with('-') { "" } else { &variant };
        self.push(
            key,
            kind,
            code.unwrap_or(if whole.contains('/') { whole } else { bare }),
            variant,
        );
    }

    fn token(&mut self, token: &str, code: Option<&str>) {
        if token.contains("://") {
            self.link(token);
        } else if !token.contains(char::is_alphanumeric) {
            self.terms.implied.extend(vocabulary::unit(token).map(word_key));
            self.is_at_start |= token == "|";
            let rest = &self.sentence[self.offset(token)..];
            self.terms.poles |= vocabulary::pole(token) | vocabulary::pole(cut(rest, 2));
            if [",", "(", ")", "—", "|", "，", "（"].contains(&token) {
                self.terms.clause_starts.push(self.offset(token) + token.len());
            }
        } else if is_identifier(token) || (code.is_some() && token.contains(['-', '/'])) {
            let version = token
                .strip_prefix('v')
                .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
            let key = fold(version.unwrap_or(token).trim_start_matches("./").trim_end_matches('/'));
            self.push(key, Some(FactKind::Identifier), token, "");
            self.imply_parts(token);
            self.terms.implied.extend(token.ends_with(".md").then(|| link_key(token)));
        } else {
            if token.contains(['-', '/']) {
                self.terms
                    .implied
                    .extend([fold(token.trim_end_matches('/')), word_key(&token.replace('-', ""))]);
            }
            token
                .split(['-', '/', '.', '&', '+', '%', '#', '?', '~'])
                .for_each(|word| self.word(word, token, code));
        }
    }

    /// `code` is the whole code span, if the text is one.
    fn text(&mut self, text: &str, code: Option<&str>) {
        let (tokens, mut at) = (tokens(text), 0);
        while let Some(token) = tokens.get(at) {
            let date = value::date(&tokens[at..]).map(|date| (FactKind::Date, date));
            let value = date.or_else(|| Some((FactKind::Number, value::amount(&tokens[at..])?)));
            let Some((kind, Value { key, implied, unit, length })) = value else {
                self.token(token, code);
                if [":", "|"].contains(token) && !self.terms.all.is_empty() {
                    self.end_label();
                }
                at += 1;
                continue;
            };
            let last = tokens[at + length - 1];
            let written = &self.sentence[self.offset(token)..self.offset(last) + last.len()];
            let currency = at.checked_sub(1).map(|before| tokens[before].to_lowercase());
            let currency =
                currency.filter(|it| ["€", "$", "£", "eur", "usd", "gbp"].contains(&&**it));
            self.terms
                .converted
                .extend(unit.into_iter().flat_map(|unit| value::conversions(&key, unit)));
            let variant = currency.and_then(|it| vocabulary::unit(&it)).or(unit);
            self.push(key, Some(kind), written, variant.unwrap_or_default());
            self.terms.implied.extend(unit.map(word_key).into_iter().chain(implied));
            at += length;
        }
    }
}

/// Finds the first link or code span, and gives the text before it, its opening mark, its inside and the rest.
fn first_span<'a>(text: &'a str, unclosed: &mut Vec<&'static str>) -> Option<[&'a str; 4]> {
    text.match_indices(['[', ']', '`']).find_map(|(at, _)| {
        let marks = [("[[", "]]"), ("](", ")"), ("`", "`")];
        let (open, close) = marks
            .into_iter()
            .find(|(open, _)| text[at..].starts_with(open) && !unclosed.contains(open))?;
        let found = text[at + open.len()..].split_once(close);
        // Looking for its end again from each later mark would take quadratic time.
        unclosed.extend(found.is_none().then_some(open));
        found.map(|(inside, rest)| [&text[..at], open, inside, rest])
    })
}

pub fn read(sentence: &str, is_heading: bool) -> Terms {
    let has_label =
        sentence.split_once(':').is_some_and(|(label, _)| label.split(' ').count() <= 4)
            && sentence.starts_with("**");
    // German gives every noun a capital.
    let is_title = is_heading || has_label || sentence.split(' ').any(vocabulary::is_german);
    let mut reader = Reader {
        sentence,
        terms: Terms::default(),
        is_at_start: true,
        is_title,
        denies: false,
        is_past_label: false,
        is_conditional: false,
    };
    let (mut rest, mut unclosed) = (sentence, Vec::new());
    while let Some([before, open, inside, after]) = first_span(rest, &mut unclosed) {
        // A link's label is a title, and says only where the link leads.
        let (before, label) =
            before.rsplit_once('[').filter(|_| open == "](").unwrap_or((before, ""));
        reader.text(before, None);
        match open {
            "`" if inside.ends_with(".md")
                && inside.contains('/')
                && !inside.split('/').next().is_some_and(|it| it.contains(' ')) =>
            {
                reader.token(inside, Some(inside))
            }
            "`" => reader.text(inside, Some(inside)),
            "[[" => reader.link(inside.split('|').next().unwrap_or_default().trim()),
            _ => reader
                .link(inside.split(" \"").next().unwrap_or_default().trim_matches(['<', '>', ' '])),
        }
        let label = if open == "[[" { inside } else { label };
        reader
            .terms
            .implied
            .extend(tokens(label).into_iter().flat_map(|it| [word_key(it), fold(it)]));
        rest = after;
    }
    reader.text(rest, None);
    // In `tyres are not`, the negation comes after its term.
    if let Some(last) = reader.terms.all.last_mut() {
        last.is_denied |= reader.denies;
    }
    reader.terms
}
