//! A refusal as a gRPC status, or as a message inside a reply.
//!
//! Many reasons share one status code, so the reason itself travels in the status's details.

use memhold_model::{Reason, Refusal};
use memhold_proto::{ERROR_DOMAIN, v1};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

pub fn status(refusal: Refusal) -> Status {
    tracing::debug!(reason = %refusal.reason, path = refusal.path, "refused");
    let code = match refusal.reason {
        Reason::Unauthenticated => Code::Unauthenticated,
        Reason::Forbidden | Reason::NotOwner => Code::PermissionDenied,
        Reason::LeaseHeld | Reason::Conflict => Code::Aborted,
        Reason::LeaseLost | Reason::LeaseRequired | Reason::NoMatch | Reason::ManyMatches => {
            Code::FailedPrecondition
        }
        Reason::Exists => Code::AlreadyExists,
        Reason::NotFound | Reason::Erased | Reason::PoolEmpty => Code::NotFound,
        Reason::Invalid | Reason::TooLarge | Reason::Secret | Reason::BadEvidence => {
            Code::InvalidArgument
        }
        Reason::StoreFull | Reason::Busy => Code::ResourceExhausted,
        Reason::Resync => Code::OutOfRange,
        Reason::Damaged => Code::DataLoss,
        Reason::Unavailable => Code::Unavailable,
        Reason::OutcomeUnknown => Code::Unknown,
        _ => Code::Internal,
    };
    let details =
        ErrorDetails::with_error_info(refusal.reason.as_str(), ERROR_DOMAIN, refusal.to_metadata());
    Status::with_error_details(code, &refusal.message, details)
}

pub fn with_code(code: Code, status: &Status) -> Status {
    Status::with_details(code, status.message(), status.details().to_vec().into())
}

pub fn message(refusal: &Refusal) -> v1::Refusal {
    v1::Refusal {
        reason: refusal.reason.to_string(),
        message: refusal.message.clone(),
        metadata: refusal.to_metadata(),
    }
}
