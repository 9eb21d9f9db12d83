//! The limits on input, queues and replies, in one place so that the daemon and its clients agree.
//!
//! `docs/reference.md` lists the ones that users meet. None of those is ever lowered, since stored
//! data and running programs rely on them. Code that enforces a limit calls [`check`], so that
//! every such refusal reads alike.

use std::time::Duration;

use crate::{Reason, Refusal};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const PAGE_BYTES: usize = MIB;
pub const PATH_BYTES: usize = 1024;
pub const PATH_SEGMENTS: usize = 32;
pub const SEGMENT_BYTES: usize = 255;
pub const SESSION_BYTES: usize = 255;
pub const REQUEST_ID_BYTES: usize = 128;
pub const MESSAGE_BYTES: usize = 4 * KIB;
pub const HEADING_BYTES: usize = KIB;
/// A mark of a quote, a list or a footnote that stands this far into its line is read as text.
pub const NESTING_COLUMNS: usize = 128;
/// Once a page's tables lack this many cells in their rows, its later tables are read as text.
pub const PADDED_CELLS: usize = 65_536;

pub const COMMIT_CHANGES: usize = 1000;
/// The text and paths that one commit carries.
pub const COMMIT_BYTES: usize = 3 * MIB;
/// The pages that one commit edits or appends to, counted once per change. A small change to a
/// large page still costs a pass over that page.
pub const COMMIT_REWRITE_BYTES: usize = 64 * MIB;
/// The assignments that one call can take from beneath a folder.
pub const TAKEN_ASSIGNMENTS: usize = 50_000;
/// The rows that one call may read if it assigns the same folder more than once.
pub const REASSIGNED_SCAN_ROWS: usize = 200_000;
/// The assignments that one record of a retirement hands over.
pub const RETIRED_ASSIGNMENTS: usize = 10_000;
/// The grants that a retirement looks at, over all the agents that it gives a new parent.
pub const ADOPTED_GRANTS: usize = 40_000;
/// The paths that the preview of a retirement names.
pub const PREVIEWED_PATHS: usize = 1000;
/// The paths that one call offers, withdraws or assigns.
pub const BULK_PATHS: usize = 1000;
pub const POOL_ATTEMPTS_DEFAULT: u32 = 3;
pub const POOL_ATTEMPTS_MAX: usize = 1000;

pub const PROMOTED_LINE_BYTES: usize = 512;
pub const PROMOTIONS: usize = 10_000;
pub const BRIEF_LINES_DEFAULT: usize = 200;
pub const BRIEF_BYTES_DEFAULT: usize = 25_000;
pub const BRIEF_LINES_MAX: usize = 10_000;
pub const BRIEF_BYTES_MAX: usize = MIB;

/// This bounds a search's query, and the text to grep for.
pub const QUERY_BYTES: usize = 4 * KIB;
pub const HITS_DEFAULT: usize = 10;
pub const HITS_MAX: usize = 1000;
/// The text of a search's passages, over all of its hits.
pub const PASSAGE_BYTES_DEFAULT: usize = 4000;
pub const PASSAGE_BYTES_MAX: usize = MIB;
/// An outline of more headings than this would not fit in a reply.
pub const OUTLINE_HEADINGS: usize = 100_000;
/// JSON can take six bytes for one of a page's.
pub const MCP_BODY_BYTES: usize = 7 * PAGE_BYTES;
/// An agent's further calls of tools wait for one of these to end.
pub const AGENT_TOOL_CALLS: usize = 32;
pub const SEARCH_TAGS: usize = 16;
/// The memory that a regular expression may take once it is compiled.
pub const PATTERN_BYTES: usize = 2 * MIB;
pub const FRONT_MATTER_BYTES: usize = 64 * KIB;
/// A page's links past this many are not read.
pub const PAGE_LINKS: usize = 10_000;
/// The text that one reply may read through before it returns what it has with a continuation.
pub const REPLY_SCAN_BYTES: usize = 64 * MIB;

pub const OPEN_PROPOSALS_PER_AGENT: usize = 200;
pub const OPEN_PROPOSALS: usize = 10_000;
/// An open proposal's paths are in memory, and `status` goes through them. So it counts once for each
/// time that they have this many bytes, where a path counts as `PROPOSAL_PATH_BYTES` longer than it is.
pub const PROPOSAL_BYTES: usize = 8 * KIB;
pub const PROPOSAL_PATH_BYTES: usize = 128;
/// This bounds one proposal's quotes, and the citations of one commit.
pub const QUOTES: usize = 100;
pub const QUOTE_BYTES: usize = 16 * KIB;
pub const EXAMINED_SOURCES: usize = 10_000;
pub const CHECKS: usize = 16;
pub const CHECK_BYTES: usize = 16 * KIB;
/// How long an author is reminded of a decision on its proposal, once it has been active since.
pub const DECISION_REMINDER: Duration = Duration::from_secs(7 * 24 * 3600);

/// A longer text is sent as several turns, each continuing the last.
pub const TURN_BYTES: usize = 256 * KIB;
/// This bounds one upload to a source.
pub const CHUNK_BYTES: usize = MIB;
pub const CHUNK_TURNS: usize = 1000;
pub const SOURCE_BYTES: usize = 1024 * MIB;
/// This bounds a source's name, format and session, and a turn's tool, call and time.
pub const LABEL_BYTES: usize = 512;
pub const SOURCE_READERS: usize = 256;

/// The changes that one undo selects.
pub const UNDO_CHANGES: usize = 200_000;
/// Read receipts are kept in two generations of this many.
pub const RECEIPTS: usize = 100_000;
/// The events that one trace looks through.
pub const TRACE_SCAN_ROWS: usize = 2_000_000;

pub const LEASE_TTL_MIN: Duration = Duration::from_secs(1);
pub const LEASE_TTL_DEFAULT: Duration = Duration::from_secs(30);
pub const LEASE_TTL_MAX: Duration = Duration::from_secs(24 * 3600);
pub const LEASE_HOLD_MAX: Duration = Duration::from_secs(365 * 24 * 3600);
pub const WAIT_MAX: Duration = Duration::from_secs(24 * 3600);
pub const TOKEN_TTL_MAX: Duration = Duration::from_secs(3650 * 24 * 3600);
pub const INVITATION_TTL_DEFAULT: Duration = Duration::from_secs(7 * 24 * 3600);

pub const AGENT_GRANTS: usize = 256;
pub const AGENT_TOKENS: usize = 1024;
/// How many agents can stand between admin and an agent. Each access check walks that chain.
pub const AGENT_DEPTH: usize = 8;

/// How long a request id is remembered, at least.
pub const REQUEST_WINDOW: Duration = Duration::from_secs(600);
/// How long repeats of one refusal are counted before the count is logged.
pub const REFUSAL_WINDOW: Duration = Duration::from_secs(10);
/// The distinct refusals of one agent that are told apart within a window.
pub const REFUSALS_PER_AGENT: usize = 1000;
/// The refused retries of one agent that are remembered within a window.
pub const REFUSED_RETRIES_PER_AGENT: u32 = 1000;
/// The refusals, and the renewals of a token, that a full store logs for one agent before it slows
/// them.
pub const RECORDS_WHEN_FULL: u32 = 100;

/// gRPC's default limit on a message, which requests and replies both stay under.
pub const WIRE_MESSAGE_BYTES: usize = 4 * MIB;
/// A request in JSON may be larger, since escapes make a letter outside ASCII up to three times as long.
pub const JSON_REQUEST_BYTES: usize = 3 * WIRE_MESSAGE_BYTES;
pub const JSON_VALUES: usize = 100_000;
/// A paged reply stops at this many items or bytes, whichever comes first.
pub const REPLY_ITEMS: usize = 1000;
pub const REPLY_BYTES: usize = 3 * MIB;
/// The rows that one reply may pass over before it returns what it has with a continuation.
pub const REPLY_SCAN_ROWS: usize = 50_000;
/// How often an idle stream gets a progress mark.
pub const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// The memory budget, unless the operator sets another. The limits below that are "at the default"
/// grow and shrink with it.
pub const MEMORY_BYTES_DEFAULT: u64 = 1 << 30;
pub const MEMORY_BYTES_MIN: u64 = 1 << 28;
/// A message or a text up to this size is handled where it is. A larger one goes to a worker.
pub const SMALL_BYTES: usize = 16 * KIB;
/// These bound the requests that are queued or waiting, in all and for one agent, at the default.
pub const QUEUED_BYTES: usize = 256 * MIB;
pub const QUEUED_BYTES_PER_AGENT: usize = 64 * MIB;
/// What a request counts as on top of its own bytes, so that empty ones are bounded too.
pub const QUEUED_REQUEST_BYTES: usize = 4 * KIB;
/// What each change or path after its first counts as, for the records that it becomes.
pub const QUEUED_ITEM_BYTES: usize = 512;
/// These bound the requests that wait for a lease or for work, at the default. They are fewer than
/// the calls, so that a holder can still write.
pub const WAITERS: usize = 16_384;
pub const WAITERS_PER_AGENT: usize = 4096;
/// A request counts as one waiter for each time that it takes up this much of the queue.
pub const WAITER_BYTES: usize = 12 * KIB;
/// These bound the text that is held for requests while they are prepared, at the default.
pub const PREPARING_BYTES: usize = 96 * MIB;
pub const PREPARING_BYTES_PER_AGENT: usize = 32 * MIB;
/// These bound the replies that their clients have yet to take, at the default.
pub const UNSENT_BYTES: usize = 96 * MIB;
pub const UNSENT_BYTES_PER_AGENT: usize = 16 * MIB;
/// This bounds the unanswered commits on one commit stream.
pub const STREAM_COMMITS: usize = 1024;
/// This bounds the commits of one `CommitEach`. They may have `COMMIT_CHANGES` between them.
pub const CALL_COMMITS: usize = 128;
/// A client puts up to this many concurrent gets in one call, which the daemon can answer at once.
pub const SHARED_GETS: usize = 32;
/// These bound the open calls and streams, in all and for one agent, at the default.
pub const CALLS: usize = 32_768;
pub const CALLS_PER_AGENT: usize = 5120;
/// The same for the control lane, which has calls of its own.
pub const CONTROL_CALLS: usize = 8192;
pub const CONTROL_CALLS_PER_AGENT: usize = 4096;
/// This bounds the calls for health and reflection.
pub const CALLS_WITHOUT_TOKEN: usize = 256;
/// These bound the large requests that have begun to arrive, at the default.
pub const ARRIVING_BYTES: usize = 128 * MIB;
pub const ARRIVING_BYTES_PER_AGENT: usize = 32 * MIB;
/// An agent may have this many calls open, however full the daemon is.
pub const ASSURED_CALLS: usize = 16;
/// One agent may run this many lists, histories and blames at once. More wait their turn.
pub const READS_PER_AGENT: usize = 8;
pub const LEASES_PER_AGENT: usize = 16_384;
/// The disk space that is held back for ending leases and tokens when the disk is full.
pub const RESERVE_BYTES: usize = 4 * MIB;
pub const CONNECTION_STREAMS: u32 = 16_384;
/// The `h2` crate counts each small unread message as 256 bytes, and closes a connection on which
/// they come to half its window. This leaves room for one on every stream.
pub const CONNECTION_WINDOW_BYTES: u32 = 2 * 256 * CONNECTION_STREAMS;

/// These bound one batch of the log. Recovery skips `BATCH_RECORDS` revisions after a torn batch,
/// which another release may have written, so that limit is part of the format.
pub const BATCH_RECORDS: usize = 4096;
pub const BATCH_BYTES: usize = 4 * MIB;

/// Refuses `what` as `TOO_LARGE` if it has more `unit`s than `limit`.
pub fn check(what: &str, size: usize, limit: usize, unit: &str) -> Result<(), Refusal> {
    if size <= limit {
        return Ok(());
    }
    let message = format!("{what} has {size} {unit}; the limit is {limit}");
    Err(Refusal::new(Reason::TooLarge, message).with_limit(limit as u64))
}
