//! Gets that are made at the same time, which share a call.
//!
//! A get that finds no other under way has a call of its own. The rest are gathered while other tasks
//! are ready to run, and so never wait for an earlier call. A get joins only a call that has yet to be
//! sent, so it sees every write that was acknowledged before it began.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use memhold_model::limits;
use memhold_proto::v1;
use memhold_proto::v1::page_service_client::PageServiceClient;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tonic::Code;

use crate::connection::Service;
use crate::retry::Failed;
use crate::{Result, wire};

/// A get whose sender is dropped makes a call of its own.
type Answer = oneshot::Sender<Result<v1::GetPageResponse, Failed>>;

/// The gets of one call, which belongs to the task that will send it.
struct Gathering {
    service: Service,
    /// This is `None` once the call has been sent.
    gets: Mutex<Option<Vec<(String, Answer)>>>,
}

#[derive(Default)]
pub(crate) struct Gets {
    under_way: AtomicUsize,
    latest: Mutex<Weak<Gathering>>,
}

/// Counts a get as under way until it is dropped.
struct UnderWay<'a>(&'a AtomicUsize);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Gets {
    pub async fn get(&self, service: Service, path: &str) -> Result<v1::GetPageResponse, Failed> {
        let has_company = self.under_way.fetch_add(1, Relaxed) > 0;
        let _counted = UnderWay(&self.under_way);
        // A huge path could make the call too large, and so fail the others.
        if has_company
            && path.len() <= limits::PATH_BYTES
            && !service.transport.lacks_sharing.load(Relaxed)
            && let Ok(answer) = self.join(&service, path).await
        {
            return answer;
        }
        let request = v1::GetPageRequest { path: path.to_owned(), at: None };
        let mut stub = PageServiceClient::new(service.channel());
        // The future is boxed, since it is large and a get that shares a call would carry it.
        Ok(Box::pin(stub.get_page(request)).await?.into_inner())
    }

    fn join(
        &self,
        service: &Service,
        path: &str,
    ) -> oneshot::Receiver<Result<v1::GetPageResponse, Failed>> {
        let (answer, answered) = oneshot::channel();
        let get = (path.to_owned(), answer);
        let mut latest = self.latest.lock();
        if let Some(call) = latest.upgrade()
            && Arc::ptr_eq(&call.service.transport, &service.transport)
            && let Some(gets) = call.gets.lock().as_mut()
            && gets.len() < limits::SHARED_GETS
        {
            gets.push(get);
            return answered;
        }
        let call = Arc::new(Gathering { service: service.clone(), gets: Some(vec![get]).into() });
        *latest = Arc::downgrade(&call);
        tokio::spawn(send(call));
        answered
    }
}

async fn send(call: Arc<Gathering>) {
    tokio::task::yield_now().await;
    let gets = call.gets.lock().take().unwrap_or_default();
    let awaited = gets.into_iter().filter(|(_, answer)| !answer.is_closed());
    let (paths, mut answers): (_, Vec<_>) = awaited.unzip();
    let mut stub = PageServiceClient::new(call.service.clone().channel());
    let all_have_gone = async {
        for answer in &mut answers {
            answer.closed().await;
        }
    };
    let reply = tokio::select! {
        biased;
        () = all_have_gone => return,
        reply = stub.get_pages(v1::GetPagesRequest { paths, at: None }) => reply,
    };
    match reply {
        // The pages that did not fit in the reply are left without an answer.
        Ok(reply) => {
            for (outcome, answer) in reply.into_inner().outcomes.into_iter().zip(answers) {
                let _ = answer.send(wire::page(outcome).map_err(Failed::from));
            }
        }
        Err(status) if status.code() == Code::Unimplemented => {
            call.service.transport.lacks_sharing.store(true, Relaxed);
        }
        Err(status) => {
            let failed = Failed::from(status);
            for answer in answers {
                let _ = answer.send(Err(failed.clone()));
            }
        }
    }
}
