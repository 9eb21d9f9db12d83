//! Inviting a person, and joining with the code that the invitation gives.

use std::time::Duration;

use memhold_model::{Level, Reason, Refusal};
use memhold_proto::invitation::{self, Fields};
use memhold_proto::v1::agent_service_client::AgentServiceClient;
use memhold_proto::v1::{self, join_service_client::JoinServiceClient};

use crate::agent::new_token;
use crate::connection::{self, Trust};
use crate::retry::call;
use crate::{Builder, Client, Profile, Result, wire};

/// A person to invite. By default they get `propose` on the root, and seven days to join.
#[derive(Clone, Debug)]
pub struct NewMember {
    request: v1::InviteRequest,
    addresses: Vec<String>,
}

impl NewMember {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            request: v1::InviteRequest { name: name.into(), ..Default::default() },
            addresses: Vec::new(),
        }
    }

    pub fn grant(mut self, folder: impl Into<String>, level: Level) -> Self {
        self.request.grants.push(v1::Grant { folder: folder.into(), level: level.to_wire() });
        self
    }

    /// How long the invitation lasts.
    pub fn ttl(mut self, ttl: impl Into<Option<Duration>>) -> Self {
        self.request.ttl = ttl.into().and_then(wire::duration);
        self
    }

    /// Adds a URL at which the member reaches a daemon. With none, they are the inviter's own or, if
    /// those are on its machine, the ones that the daemon knows.
    pub fn address(mut self, url: impl Into<String>) -> Self {
        self.addresses.push(url.into());
        self
    }
}

/// All that a person needs in order to join. It works once.
#[derive(Clone, Debug)]
pub struct Invitation(Profile);

impl Invitation {
    /// Reads a code as mail and chat leave it: wrapped over lines, or in quotes.
    pub fn parse(code: &str) -> Result<Self> {
        let read =
            invitation::decode(code).map(|(token, Fields { agent, addresses, authority })| {
                Self(Profile { agent, addresses, authority, token })
            });
        read.ok_or_else(|| {
            Refusal::invalid(
                "that is not an invitation's code, or a part of it is missing or changed",
            )
            .with_hint("copy all that `memhold invite` printed")
        })
    }

    /// The secret text to hand to the member.
    pub fn code(&self) -> String {
        let Profile { agent, addresses, authority, token } = self.0.clone();
        invitation::encode(&token, &Fields { agent, addresses, authority })
    }

    pub fn agent(&self) -> &str {
        &self.0.agent
    }

    pub fn addresses(&self) -> &[String] {
        &self.0.addresses
    }

    /// Makes the member's own token, which works once [`Self::join`] has been given it.
    pub fn new_profile(&self) -> Result<Profile> {
        Ok(Profile { token: new_token()?, ..self.0.clone() })
    }

    /// Spends the invitation on a profile's token. It is safe to repeat with the same profile.
    pub async fn join(&self, profile: &Profile, retry_for: Duration) -> Result<()> {
        let client = |profile| {
            Builder::default().profile(profile).build().map(|it| it.with_retry_for(retry_for))
        };
        let (invited, member) = (client(&self.0)?, client(profile)?);
        let request =
            v1::JoinRequest { token_sha256: profile.token.sha256().to_string(), request_id: None };
        match call!(invited, write JoinServiceClient::join(request)) {
            // An earlier try may have spent the invitation, and then the token works.
            Err(why) if matches!(why.reason, Reason::Unauthenticated | Reason::OutcomeUnknown) => {
                member.status().await.map(drop).map_err(|_| why)
            }
            joined => joined.map(drop),
        }
    }
}

impl Client {
    /// Adds a member with a private scratchpad, which needs `manage`. A member that exists gets a new
    /// invitation in place of its last, as it needs for a second machine.
    pub async fn invite(&self, member: NewMember) -> Result<Invitation> {
        let given = member.addresses.iter().map(|url| connection::parse_address(url));
        let mut urls = given.collect::<Result<Vec<_>>>()?;
        if urls.is_empty() {
            urls.clone_from(&self.connection.addresses);
            urls.retain(|url| !matches!(url.host(), Some("localhost" | "127.0.0.1" | "[::1]")));
        }
        let trusted = match &self.connection.trust {
            Trust::System => None,
            Trust::Pem(pem) => Some(pem.clone()),
            Trust::File(file) => {
                Some(memhold_proto::tls::certificates_in(file).map_err(Refusal::invalid)?)
            }
        };
        let (agent, token) = (member.request.name.clone(), new_token()?);
        let request =
            v1::InviteRequest { invitation_sha256: token.sha256().to_string(), ..member.request };
        let reply = call!(self, write AgentServiceClient::invite(request))?;
        let addresses = if urls.is_empty() {
            reply.addresses
        } else {
            urls.iter().map(connection::display).collect()
        };
        let authority = trusted.or(Some(reply.authority).filter(|pem| !pem.is_empty()));
        Ok(Invitation(Profile { agent, addresses, authority, token }))
    }
}
