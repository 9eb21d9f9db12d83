//! `memhold join`: spends an invitation, and saves the member's profile.

use memhold_client::{Builder, Invitation, Profile, Reason};
use serde_json::json;

use super::agent;
use crate::context::variable;
use crate::{Context, Error, Result, input, output};

const CODE_BYTES: usize = 1 << 20;

/// Join a team with the code from `memhold invite`; later commands and clients then need no flag
#[derive(clap::Args)]
pub struct Args {
    /// The code, or - to read it from stdin, where other users of this machine cannot see it
    code: String,
    /// Replace the profile that you already have
    #[arg(long)]
    replace: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let code = if args.code == "-" { input::document(None, CODE_BYTES)? } else { args.code };
    let invitation = Invitation::parse(&code)?;
    let file = Profile::file().ok_or_else(|| {
        Error::usage(
            "there is no home folder to keep a profile in",
            "name a file with MEMHOLD_PROFILE",
        )
    })?;
    if !args.replace
        && let Some(old) = Profile::load(&file)?
    {
        let message =
            format!("you have already joined {} as {}", old.addresses.join(", "), old.agent);
        let hint = "give --replace, or keep both by naming another file with MEMHOLD_PROFILE";
        return Err(Error::refused(Reason::Exists, message, hint));
    }

    // The token is on disk before the code is spent, so after any failure the same command can go on.
    let pending = file.with_extension("joining");
    let is_same =
        |it: &Profile| it.agent == invitation.agent() && it.addresses == invitation.addresses();
    let mut profile = invitation.new_profile()?;
    if let Some(earlier) = Profile::load(&pending).ok().flatten().filter(is_same) {
        profile.token = earlier.token;
    }
    profile.save(&pending)?;
    invitation.join(&profile, context.retry_for()).await?;
    std::fs::rename(&pending, &file).map_err(Error::io(&format!("write {}", file.display())))?;

    let status = Builder::default().profile(&profile).build()?.status().await?;
    let (name, rights) = (&status.agent.name, agent::rights(&status.agent));
    let fields = json!({
        "name": name, "addresses": profile.addresses, "rights": status.agent.rights,
        "profile": file.to_string_lossy(),
    });
    let lines = [
        format!("You are {name} at {}, with {rights}.", profile.addresses.join(", ")),
        format!("Your private folder is agents/{name}/, and your profile is {}.", file.display()),
    ];
    output::result_in_lines(context.json, &fields, &lines)?;
    if status.agent.tokens > 1 {
        let others = output::counted(status.agent.tokens as usize - 1, "other token");
        output::remark(
            context.json,
            &format!("{name} has {others}. If that is news to you, tell admin."),
        );
    }
    for name in ["MEMHOLD_ADDR", "MEMHOLD_DATA", "MEMHOLD_TOKEN"] {
        if variable(name).is_some() {
            output::remark(
                context.json,
                &format!("{name} is set, and goes before the profile. Unset it."),
            );
        }
    }
    Ok(())
}
