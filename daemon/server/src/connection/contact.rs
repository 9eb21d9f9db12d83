//! How a machine that has never met this daemon reaches and trusts it. An invitation carries that.

use memhold_engine::Engine;

pub struct Contact {
    pub url: String,
    /// The certificate of the daemon's own authority, in PEM.
    pub authority: Option<String>,
}

impl Contact {
    /// Returns this daemon's URL, or those of all that share its log.
    pub fn addresses(&self, engine: &Engine) -> Vec<String> {
        let live = engine.membership().peers().into_iter().filter(|peer| peer.is_live);
        let all = Vec::from_iter(live.map(|peer| peer.address));
        if all.is_empty() { vec![self.url.clone()] } else { all }
    }
}
