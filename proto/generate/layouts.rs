//! The layout of each record: which message it copies, and what its released fields are called.
//!
//! A new field needs no entry here. One that is not listed comes last, is `None` or empty when the
//! daemon sends nothing, and is then left out of the JSON. That suits a field which an older daemon
//! lacks. The entries exist because names, order and `null`s that were released must not change.
//!
//! | Entry | Meaning |
//! |---|---|
//! | `path` | The field is always there. |
//! | `owner?` | The field is an `Option`, and is `null` in JSON when it is empty. |
//! | `added=add_time` | The record says `added` where the protocol says `add_time`. |
//! | `..page` | In JSON, the fields of `page` stand among the record's own. |
//! | `-digest` | The field is not in the JSON. |
//! | after `;` | The fields are treated as unlisted ones are, but keep this order. |

/// Every record derives `Clone`, `Debug` and `PartialEq`. These are the sets of further traits.
const JSON: &str = "Eq, Serialize";
const JSON_COPY_DEFAULT: &str = "Eq, Serialize, Copy, Default";
const NO_JSON: &str = "Eq";

/// Each record's name (`Record=Message` if the two differ), further traits and fields.
pub const LAYOUTS: &[(&str, &str, &str)] = &[
    ("About", "Eq, Serialize, Default", "; name description kind=type"),
    ("Adoption", JSON, "name parent"),
    (
        "Agent",
        JSON,
        "name added_by? added=add_time grants tokens expires=expire_time?
         last_seen=last_seen_time? retired_to?",
    ),
    ("Assignment", JSON, "path owner? revision"),
    (
        "Brief=GetBriefResponse",
        JSON,
        "text revision left_out_promotions left_out_pages left_out_folders",
    ),
    ("Check", JSON, "name passed output"),
    ("Committed=CommitResponse", NO_JSON, "revision results"),
    ("Daemon", JSON, "address leader answering live revision lag last_seen=last_seen_time"),
    ("Decision", JSON, "proposal state? path reviewer? revision time message?"),
    ("Decisions", NO_JSON, "items more text reached"),
    (
        "Event",
        JSON,
        "revision kind path? agent? session? time; via message page_id sha256 size
         previous_revision from_path reverted_to act proposal proposal_state author author_session
         sources fence holder holder_session ttl max_hold lease_end owner previous_owner
         reason=refusal action count refusal last_repeat=last_repeat_time subject level settings
         torn_bytes attempt max_attempts",
    ),
    ("Evidence", JSON, "source source_name? turn kind? also_in quote?"),
    ("Excerpt=GetExcerptResponse", JSON, "..page line last_line text"),
    ("Fact", JSON, "kind? text"),
    ("Filed=ProposeResponse", JSON, "..proposal duplicate"),
    ("Folder=GetFolderResponse", JSON, "folder owner? ..effective own"),
    ("FolderSettings", JSON_COPY_DEFAULT, "require_leases? max_page_bytes? allow_secrets?"),
    ("Found=SearchResponse", "", "hits warning? matching"),
    ("Heading", JSON, "level title line last_line size"),
    ("Hit", "Serialize", "..page score snippet line changed=change_time passages"),
    ("Jump", "Eq, Serialize, Copy", "restored_revision revision time"),
    (
        "Lease",
        JSON,
        "path fence agent session? granted=grant_time ttl max_hold? time_left waiters waiting",
    ),
    ("Link", JSON, "from line target to? wiki"),
    ("Load", JSON_COPY_DEFAULT, "work steps calls queued memory_bytes busy"),
    ("Match", NO_JSON, "path revision line text event? may_be_older"),
    ("Page=GetPageResponse", JSON, "..info=page content"),
    ("PageInfo=Page", JSON, "path revision owner? size sha256 id ..about"),
    ("PageResult", JSON, "path revision sha256? previous_revision? changed"),
    ("Passage", JSON, "line last_line heading text"),
    ("Promotion", JSON, "..page line promoted_revision needs_review owner_only agent time"),
    (
        "Proposal",
        JSON,
        "id state? agent session? time reason headline refused? paths path_count
         supporting_sessions examined_sessions failed_checks needs_manager reviewer? revision?
         message?",
    ),
    ("ProposedPage", JSON, "path action? to? base=base_revision? merged removed added diff"),
    ("Reader", JSON, "agent session? revision read_by? time wrote"),
    (
        "Retirement=PreviewRetirementResponse",
        JSON,
        "paths more_paths private_folders leases tokens adopted",
    ),
    (
        "Review=GetProposalResponse",
        JSON,
        "..proposal pages lost lost_count unsupported unsupported_count evidence checks digest
         as_filed",
    ),
    ("Source", JSON, "id name uploader format session? turns size -digest readers public purged"),
    ("SourceTurn", JSON, "source number ..turn -digest"),
    (
        "Status=GetStatusResponse",
        NO_JSON,
        "version revision started=start_time agent jump? log_bytes? quota_bytes? full proposals
         decisions log? daemons",
    ),
    ("Trace=TraceResponse", NO_JSON, "page readers truncated"),
    ("Usage", NO_JSON, "path unchanged_for sessions unread_for"),
    ("Waiter", JSON, "agent session? since=start_time"),
    (
        "Work",
        JSON,
        "path state attempt max_attempts offered_revision manager worker? session? fence?
         lease_end?",
    ),
    ("WorkCounts=CountWorkResponse", JSON_COPY_DEFAULT, "waiting held done failed"),
];
