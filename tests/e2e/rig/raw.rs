//! Calls made of bytes, for what no generated client would send.

use memhold_client::Token;
use prost::bytes::{Buf, BufMut};
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};

use super::Home;

#[derive(Clone)]
pub struct Raw {
    grpc: tonic::client::Grpc<Channel>,
    token: Option<Token>,
}

impl Raw {
    pub async fn new(home: &Home, token: Option<&Token>) -> Self {
        Self { grpc: tonic::client::Grpc::new(home.channel().await), token: token.cloned() }
    }

    pub async fn open(
        &mut self,
        path: &str,
        message: Vec<u8>,
    ) -> Result<Streaming<Vec<u8>>, Status> {
        let mut request = Request::new(message);
        if let Some(token) = &self.token {
            request
                .metadata_mut()
                .insert("authorization", format!("Bearer {}", token.expose()).parse().unwrap());
        }
        self.grpc.ready().await.unwrap();
        Ok(self.grpc.server_streaming(request, path.parse().unwrap(), Bytes).await?.into_inner())
    }

    /// The first reply.
    pub async fn call(&mut self, path: &str, message: Vec<u8>) -> Result<Vec<u8>, Status> {
        Ok(self.open(path, message).await?.message().await?.unwrap())
    }
}

struct Bytes;

impl Codec for Bytes {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Bytes {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Bytes {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining()).into()))
    }
}
