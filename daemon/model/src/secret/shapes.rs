//! The kinds of key that the scan knows.
//!
//! Each has markers, which are fixed texts that the scanner in `mod.rs` looks for, and a form that
//! says what must stand around a marker. Most markers are an issuer's prefix. The scanner calls
//! [`Shape::read`] at each marker that it finds.

use std::ops::Range;

use self::Form::{
    Base64, Capitals, Dotted, Hex, Jwt, Labelled, Plain, PrivateKey, QueryPassword, Telegram, Url,
    UrlPassword, Webhook,
};
use super::placeholder::is_placeholder;
use super::{REACH_BYTES, is_base64, password, private_key, run_length};

/// Below this length a prefix also turns up inside words, so it must start one.
const DISTINCT_PREFIX_BYTES: usize = 6;

#[derive(Clone, Copy)]
enum Form {
    /// At least this many letters and digits follow.
    Plain(usize),
    /// At least this many letters, digits, `-` and `_` follow.
    Url(usize),
    /// At least this many characters of Base64 follow.
    Base64(usize),
    /// Exactly this many capitals and digits follow.
    Capitals(usize),
    /// This many hexadecimal digits follow.
    Hex(usize),
    /// Two parts of at least these lengths follow, joined by a dot.
    Dotted(usize, usize),
    /// The rest of a URL's path follows, and its last segment is at least this long.
    Webhook(usize),
    /// The marker names a setting, whose value is exactly this many characters of Base64.
    Labelled(usize),
    /// The marker starts the second of three parts that are joined by dots.
    Jwt,
    /// A bot's number comes before the marker, and its token after.
    Telegram,
    /// The rest of a private key's first line follows, and its body.
    PrivateKey,
    /// `USER:PASSWORD@HOST` follows.
    UrlPassword,
    /// The value of a URL's parameter follows.
    QueryPassword,
}

pub struct Shape {
    pub kind: &'static str,
    pub markers: &'static [&'static str],
    form: Form,
}

const fn shape(kind: &'static str, markers: &'static [&'static str], form: Form) -> Shape {
    Shape { kind, markers, form }
}

/// These are refused in paths, names and labels too. Every read parses its path, so nothing may be
/// added here: a stored page whose path had the new shape could no longer be reached.
pub const EVERYWHERE: &[Shape; 18] = &[
    shape("a memhold token", &["memhold_"], Hex(64)),
    shape("a private key", &["-----BEGIN "], PrivateKey),
    shape("a private key", &["AGE-SECRET-KEY-1"], Plain(40)),
    shape("an Anthropic API key", &["sk-ant-"], Url(24)),
    shape("an OpenAI API key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], Url(24)),
    shape("an API key", &["sk-", "sk-or-v1-", "gsk_", "xai-"], Plain(32)),
    shape("an AWS access key", &["AKIA", "ASIA"], Capitals(16)),
    shape("a Google API key", &["AIza"], Url(35)),
    shape("a Google client secret", &["GOCSPX-"], Url(24)),
    shape("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], Plain(30)),
    shape("a GitHub token", &["github_pat_"], Url(50)),
    shape("a GitLab token", &["glpat-"], Url(20)),
    shape("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xapp-"], Url(24)),
    shape("a Stripe key", &["sk_live_", "rk_live_"], Plain(20)),
    shape("a Hugging Face token", &["hf_"], Plain(34)),
    shape("an npm token", &["npm_"], Plain(36)),
    shape("a PyPI token", &["pypi-AgE"], Url(50)),
    shape("a SendGrid key", &["SG."], Dotted(20, 40)),
];

/// A new shape goes here, where it cannot make a stored path invalid.
pub const IN_TEXT_ONLY: &[Shape] = &[
    shape("a password in a URL", &["://"], UrlPassword),
    shape("a password in a URL", &["?password=", "&password="], QueryPassword),
    shape("a JSON Web Token", &[".eyJ"], Jwt),
    // Chat services.
    shape("a Slack webhook", &["hooks.slack.com/"], Webhook(20)),
    shape("a Slack token", &["xoxc-", "xoxe-"], Url(40)),
    shape("a Discord webhook", &["discord.com/api/webhooks/"], Webhook(40)),
    shape("a Discord webhook", &["discordapp.com/api/webhooks/"], Webhook(40)),
    shape("a Teams webhook", &["webhook.office.com/webhookb2/"], Webhook(32)),
    shape("a Telegram bot token", &[":AA"], Telegram),
    // Models and their tools.
    shape("an NVIDIA API key", &["nvapi-"], Url(40)),
    shape("a Perplexity API key", &["pplx-"], Plain(40)),
    shape("a Replicate token", &["r8_"], Plain(37)),
    shape("a Cerebras API key", &["csk-"], Plain(40)),
    shape("an ElevenLabs API key", &["sk_"], Hex(48)),
    shape("a Tavily API key", &["tvly-"], Url(32)),
    shape("a Pinecone API key", &["pcsk_"], Url(50)),
    shape("a LangSmith API key", &["lsv2_pt_", "lsv2_sk_"], Url(40)),
    shape("a Langfuse key", &["sk-lf-"], Url(36)),
    shape("a Hugging Face token", &["api_org_"], Plain(34)),
    // Clouds and databases.
    shape("an AWS secret key", &["aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"], Labelled(40)),
    shape("an AWS secret key", &["SecretAccessKey", "secretAccessKey"], Labelled(40)),
    shape("an Amazon Bedrock key", &["ABSKQmVkcm9ja0FQSUtleS", "bedrock-api-key-"], Base64(60)),
    shape("an Azure storage key", &["AccountKey"], Labelled(88)),
    shape("a Google access token", &["ya29.", "ya29.c."], Url(50)),
    shape("a DigitalOcean token", &["dop_v1_", "doo_v1_", "dor_v1_"], Hex(64)),
    shape("a Fly.io token", &["fm2_", "fm1a_", "fm1r_"], Base64(100)),
    shape("a Heroku API key", &["HRKU-"], Url(36)),
    shape("a Netlify token", &["nfp_"], Plain(36)),
    shape("a Databricks token", &["dapi"], Hex(32)),
    shape("a Supabase key", &["sbp_"], Hex(40)),
    shape("a Supabase key", &["sb_secret_"], Url(30)),
    shape("a PlanetScale key", &["pscale_tkn_", "pscale_oauth_", "pscale_pw_"], Url(32)),
    shape("an OpenShift token", &["sha256~"], Url(43)),
    shape("a Tailscale key", &["tskey-"], Url(30)),
    // Stores of secrets.
    shape("a Vault token", &["hvs.", "hvb."], Url(24)),
    shape("a Doppler token", &["dp.pt."], Plain(40)),
    shape("a 1Password token", &["ops_eyJ"], Base64(100)),
    // Building, shipping and monitoring. Markdown editors escape an underscore.
    shape("a GitHub token", &[r"ghp\_", r"gho\_", r"ghu\_", r"ghs\_", r"ghr\_"], Plain(30)),
    shape("a GitLab token", &["gldt-", "glrt-", "glptt-", "gloas-", "glagent-"], Url(20)),
    shape("a Docker Hub token", &["dckr_pat_", "dckr_oat_"], Url(24)),
    shape("a RubyGems key", &["rubygems_"], Hex(48)),
    shape("a Terraform token", &["atlasv1."], Url(60)),
    shape("a Pulumi token", &["pul-"], Hex(40)),
    shape("a Postman key", &["PMAK-"], Url(59)),
    shape("a Grafana token", &["glsa_"], Url(41)),
    shape("a Grafana token", &["glc_"], Base64(32)),
    shape("a Sentry token", &["sntryu_"], Hex(64)),
    shape("a Sentry token", &["sntrys_"], Base64(60)),
    // Other services.
    shape("an Atlassian token", &["ATATT3"], Base64(100)),
    shape("a Linear API key", &["lin_api_"], Plain(40)),
    shape("a Notion token", &["ntn_"], Plain(46)),
    shape("a Figma token", &["figd_"], Url(40)),
    shape("a Stripe key", &["sk_test_", "rk_test_"], Plain(24)),
    shape("a webhook's signing secret", &["whsec_"], Base64(32)),
    shape("a Shopify token", &["shpat_", "shpca_", "shppa_", "shpss_"], Hex(32)),
    shape("a Square token", &["sq0atp-", "sq0csp-"], Url(22)),
    shape("a Brevo API key", &["xkeysib-"], Url(64)),
];

/// What stands at a marker.
pub enum AtMarker {
    Nothing,
    /// The scan goes on from its end, so that a long one is read only once.
    Placeholder {
        end: usize,
    },
    Key(Range<usize>),
}

fn is_url(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(&byte)
}

/// Returns the length of the run of allowed bytes at the end.
fn run_length_at_end(bytes: &[u8], allows: impl Fn(u8) -> bool) -> usize {
    bytes.iter().rev().take(REACH_BYTES).take_while(|byte| allows(**byte)).count()
}

/// Whether a word starts after these bytes. One also starts after an escape such as `\n`, `\u201c`,
/// `%20` or a terminal's colour code.
fn starts_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'u', _, _, _, _] | [.., b'\\', b'x', _, _] => true,
        [.., b'\\', _] | [.., b'%', _, _] | [] => true,
        [code @ .., b'm' | b'K'] => {
            code.iter().rev().take(40).find(|it| !b"0123456789;".contains(it)) == Some(&b'[')
        }
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

impl Form {
    /// Returns the place in `rest`, which follows the marker, of the part that only the key's
    /// holder knows.
    fn secret_part(self, rest: &[u8]) -> Option<Range<usize>> {
        let near = &rest[..rest.len().min(REACH_BYTES)];
        let at_least = |least, len| (len >= least).then_some(0..len);
        let plain = |bytes| run_length(bytes, |byte| byte.is_ascii_alphanumeric());
        match self {
            Plain(least) => at_least(least, plain(rest)),
            Url(least) => at_least(least, run_length(rest, is_url)),
            Base64(least) => at_least(least, run_length(rest, |it| is_base64(it) || is_url(it))),
            Capitals(len) if plain(near) != len => None,
            Capitals(len) => (!near[..len].iter().any(u8::is_ascii_lowercase)).then_some(0..len),
            Hex(len) => (run_length(near, |it| it.is_ascii_hexdigit()) >= len).then_some(0..len),
            Dotted(first_least, second_least) => {
                let first = run_length(near, is_url);
                let second = run_length(near[first..].strip_prefix(b".")?, is_url);
                (first >= first_least && second >= second_least).then_some(0..first + 1 + second)
            }
            Webhook(least) => {
                let path = &near[..run_length(near, |byte| is_url(byte) || b"/@".contains(&byte))];
                let end = path.iter().rposition(|byte| *byte != b'/')? + 1;
                let start = path[..end].iter().rposition(|byte| *byte == b'/')? + 1;
                (end - start >= least).then_some(start..end)
            }
            Labelled(len) => {
                let start = run_length(near, |byte| b" \t=:\"'`\\".contains(&byte));
                let value = &near[start..near.len().min(start + len + 1)];
                (start > 0 && run_length(value, is_base64) == len).then_some(start..start + len)
            }
            Jwt => {
                let claims = run_length(rest, is_url);
                let signature = run_length(rest[claims..].strip_prefix(b".")?, is_url);
                (signature >= 20).then_some(claims + 1..claims + 1 + signature)
            }
            Telegram => {
                let len = run_length(near, is_url);
                (30..=40).contains(&len).then_some(0..len)
            }
            PrivateKey => private_key::length(rest).map(|len| 0..len),
            UrlPassword => password::before_host(near),
            QueryPassword => password::in_query(near),
        }
    }

    /// Returns where the form starts, unless what comes before the marker shows that this is no
    /// key.
    fn start(self, before: &[u8], marker_bytes: usize) -> Option<usize> {
        match self {
            Jwt => (before.len() - run_length_at_end(before, is_url)..before.len())
                .find(|at| before[*at..].starts_with(b"eyJ")),
            Telegram => {
                let digits = run_length_at_end(before, |byte| byte.is_ascii_digit());
                (digits >= 8).then(|| before.len() - digits.min(12))
            }
            UrlPassword => Some(before.len()),
            _ => (marker_bytes >= DISTINCT_PREFIX_BYTES || starts_word(before))
                .then_some(before.len()),
        }
    }
}

impl Shape {
    pub fn read(&self, text: &[u8], marker: Range<usize>) -> AtMarker {
        let rest = &text[marker.end..];
        let Some(start) = self.form.start(&text[..marker.start], marker.len()) else {
            return AtMarker::Nothing;
        };
        let Some(secret) = self.form.secret_part(rest) else { return AtMarker::Nothing };
        let (secret_start, end) = (marker.end + secret.start, marker.end + secret.end);
        match self.form {
            // These forms have ruled out their own placeholders already.
            PrivateKey => AtMarker::Key(start..end),
            UrlPassword | QueryPassword => AtMarker::Key(secret_start..end),
            _ if is_placeholder(&rest[secret]) => AtMarker::Placeholder { end },
            Labelled(_) => AtMarker::Key(secret_start..end),
            _ => AtMarker::Key(start..end),
        }
    }
}
