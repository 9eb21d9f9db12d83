//! Forwards the common flags to another process, so that it reaches the same daemon as the same
//! caller. That process is a child, or one that an editor starts later from what `setup` wrote.

use std::path::PathBuf;

use memhold_client::{Profile, Token, default_data_folder};

use super::{Context, RESTART_ALLOWANCE, path_in};
use crate::{Error, Result};

impl Context {
    /// The flags that [`Self::portable_flags`] writes, each of which takes a value.
    pub const PORTABLE_FLAGS: [&str; 5] = ["--data", "--addr", "--ca-file", "--token-file", "--as"];

    /// Takes the daemon and the caller from the flags in `words`, where this command line names
    /// none.
    pub fn or_flags(&self, words: &[String]) -> Self {
        let [data, addr, ca_file, token_file, act_as] = Self::PORTABLE_FLAGS
            .map(|flag| words.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].clone()));
        Self {
            data: self.data.clone().or(data.map(PathBuf::from)),
            addr: self.addr.clone().or(addr),
            ca_file: self.ca_file.clone().or(ca_file.map(PathBuf::from)),
            token_file: self.token_file.clone().or(token_file.map(PathBuf::from)),
            act_as: self.act_as.clone().or(act_as),
            ..self.clone()
        }
    }

    /// Returns flags that name the same daemon and caller from any folder and shell. No token is
    /// among them.
    pub fn portable_flags(&self) -> Result<Vec<String>> {
        let absolute = |path: Option<PathBuf>| -> Result<Option<String>> {
            let Some(path) = path else { return Ok(None) };
            let path = std::path::absolute(path).map_err(Error::io("find a file"))?;
            Ok(Some(path.to_string_lossy().into_owned()))
        };
        // The default folder has to be named only to pass over a profile.
        let passes_over =
            self.profile()?.is_none() && Profile::file().is_some_and(|it| it.exists());
        let is_needed = |data: &PathBuf| passes_over || default_data_folder().as_ref() != Ok(data);
        let data = Some(self.data()?).filter(is_needed);
        let values = [
            absolute(data)?,
            self.address(),
            absolute(self.ca_file.clone().or_else(|| path_in("MEMHOLD_CA_FILE")))?,
            absolute(self.token_file.clone())?,
            self.acts_as(),
        ];
        let flags = Self::PORTABLE_FLAGS.into_iter().zip(values);
        Ok(flags.filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect())
    }

    /// Puts the flags into a command's environment, so that `memhold` inside it is the same caller.
    pub fn forward_to(&self, command: &mut tokio::process::Command) -> Result<()> {
        for (name, given) in [("MEMHOLD_DATA", &self.data), ("MEMHOLD_CA_FILE", &self.ca_file)] {
            // The command may change its working directory.
            let path =
                given.clone().or_else(|| path_in(name)).and_then(|it| std::path::absolute(it).ok());
            command.envs(path.map(|path| (name, path)));
        }
        let retry_for =
            humantime::format_duration(self.retry_for.unwrap_or(RESTART_ALLOWANCE)).to_string();
        let values = [
            ("MEMHOLD_ADDR", self.addr.as_deref()),
            ("MEMHOLD_TOKEN", self.token()?.map(Token::expose)),
            ("MEMHOLD_SESSION", self.session.as_deref()),
            ("MEMHOLD_AS", self.act_as.as_deref()),
            ("MEMHOLD_RETRY_FOR", Some(&retry_for)),
        ];
        command.envs(values.into_iter().filter_map(|(name, value)| Some((name, value?))));
        Ok(())
    }
}
