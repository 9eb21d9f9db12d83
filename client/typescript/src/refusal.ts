/**
 * The errors of failed calls, with one class for each of the daemon's reasons. Every class but
 * `OutcomeUnknown` means that no page changed.
 * @module
 */

/** What a refusal may say beside its message. */
export interface RefusalDetails {
  /** What to do next. */
  hint?: string;
  path?: string;
  owner?: string;
  /** This agent's lease is in the way. */
  holder?: string;
  holderSession?: string;
  /** That lease lapses in this time. */
  timeLeftMs?: number;
  /** The page is now at this revision. */
  revision?: number;
  limit?: number;
  /** This many paths may yet come back to an empty pool. */
  held?: number;
  /** The refused change was kept as the proposal with this id. */
  proposal?: number;
  /** If the outcome is unknown, sending the same change with this id within ten minutes settles it. */
  requestId?: string;
}

const WithDetails = Error as new (message: string) => Error & Readonly<RefusalDetails>;

/** A failed call. A reason that this version does not know is thrown as this class itself. */
export class Refusal extends WithDetails {
  /** The reason is what to branch on, such as `NOT_OWNER`. The message's wording may change. */
  readonly reason: string = "OTHER";
  readonly outcome: "not_applied" | "unknown" = "not_applied";

  constructor(message: string, details: RefusalDetails = {}) {
    super(message);
    Object.assign(this, { name: new.target.name }, details);
  }
}

/** The token is missing, unknown, expired or revoked. */
export class Unauthenticated extends Refusal {
  override readonly reason = "UNAUTHENTICATED";
}

/** The caller's grants do not allow it. */
export class Forbidden extends Refusal {
  override readonly reason = "FORBIDDEN";
}

/** The page belongs to another agent, or to nobody. */
export class NotOwner extends Refusal {
  override readonly reason = "NOT_OWNER";
}

/** The path has a live lease, and its fence was not presented. */
export class LeaseHeld extends Refusal {
  override readonly reason = "LEASE_HELD";
}

/** The fence that was presented is not that of the path's live lease. */
export class LeaseLost extends Refusal {
  override readonly reason = "LEASE_LOST";
}

/** The folder accepts changes only under a lease. */
export class LeaseRequired extends Refusal {
  override readonly reason = "LEASE_REQUIRED";
}

/** The base or the expected owner is stale. */
export class Conflict extends Refusal {
  override readonly reason = "CONFLICT";
}

/** The name is taken. */
export class Exists extends Refusal {
  override readonly reason = "EXISTS";
}

/** There is no such page, agent, lease, source or proposal. */
export class NotFound extends Refusal {
  override readonly reason = "NOT_FOUND";
}

/** An edit's old text is not in the page. */
export class NoMatch extends Refusal {
  override readonly reason = "NO_MATCH";
}

/** An edit's old text is in the page more than once. */
export class ManyMatches extends Refusal {
  override readonly reason = "MANY_MATCHES";
}

/** The request or a setting is malformed. */
export class Invalid extends Refusal {
  override readonly reason = "INVALID";
}

/** Something is over its limit. */
export class TooLarge extends Refusal {
  override readonly reason = "TOO_LARGE";
}

/** The text holds what looks like a key. */
export class Secret extends Refusal {
  override readonly reason = "SECRET";
}

/** A quote is not in its source, or is only memory that was read back. */
export class BadEvidence extends Refusal {
  override readonly reason = "BAD_EVIDENCE";
}

/** The daemon's disk has no room. */
export class StoreFull extends Refusal {
  override readonly reason = "STORE_FULL";
}

/** The daemon is overloaded, or the caller has too much queued. */
export class Busy extends Refusal {
  override readonly reason = "BUSY";
}

/** A cursor is not from this store's history. */
export class Resync extends Refusal {
  override readonly reason = "RESYNC";
}

/** The text was erased on purpose. */
export class Erased extends Refusal {
  override readonly reason = "ERASED";
}

/** Stored data cannot be read, or fails its checksum. */
export class Damaged extends Refusal {
  override readonly reason = "DAMAGED";
}

/** No path is waiting to be claimed. */
export class PoolEmpty extends Refusal {
  override readonly reason = "POOL_EMPTY";
}

/** No daemon took the call. */
export class Unavailable extends Refusal {
  override readonly reason = "UNAVAILABLE";
}

/** The change may or may not have been applied. */
export class OutcomeUnknown extends Refusal {
  override readonly reason = "OUTCOME_UNKNOWN";
  override readonly outcome = "unknown";
}
