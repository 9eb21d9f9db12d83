//! The call that makes a sign-in link for the web console, so that no token need reach a browser.

use memhold_proto::v1::{self, console_service_client::ConsoleServiceClient};

use crate::retry::call;
use crate::{Client, Result};

impl Client {
    /// A URL that signs one browser in as the caller. It works once, within five minutes.
    pub async fn console_link(&self) -> Result<String> {
        let reply =
            call!(self, read ConsoleServiceClient::create_sign_in(v1::CreateSignInRequest {}))?;
        Ok(self.address().await? + &reply.path)
    }
}
