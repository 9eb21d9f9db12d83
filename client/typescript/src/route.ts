/**
 * Decides where to connect, and with which token, from the options, the environment and the user's profile.
 *
 * A data folder's admin token is sent only to the daemon that is serving that folder at that moment.
 * @module
 */

import { closeSync, constants, existsSync, openSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { Invalid, Unauthenticated, Unavailable } from "./refusal.js";
import { text } from "./wire.js";

/** Where the daemon is, and who calls. Each option has a variable that stands in for it. */
export interface RouteOptions {
  /** The daemon's URL, or several that share a log. `MEMHOLD_ADDR` separates them by commas. */
  address?: string | readonly string[];
  /** The data folder of a daemon on this machine, or `MEMHOLD_DATA`. */
  data?: string;
  /** A file of the authorities to trust for `https://`, or `MEMHOLD_CA_FILE`. */
  caFile?: string;
  /** The agent's token, or `MEMHOLD_TOKEN`. An empty or undefined one is an error, so that a slip never runs as admin. */
  token?: string;
  tokenFile?: string;
}

const DEFAULT_ADDRESS = "http://127.0.0.1:7411";
const PROFILE_FORMAT = 1;
/** macOS's flag for taking a shared lock while opening a file. */
const O_SHLOCK = 0x10;

export function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

function readText(file: string, Kind: typeof Invalid | typeof Unauthenticated): string {
  try {
    const bytes = readFileSync(file);
    return new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);
  } catch (error) {
    throw new Kind(`cannot read ${file}: ${(error as NodeJS.ErrnoException).code}`);
  }
}

export function parseAddress(given: string): string {
  const written = text("address", given).trim();
  const whole = written.includes("://") ? written : `http://${written}`;
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  const hasPort = url?.protocol === "https:" || (url?.protocol === "http:" && /:\d+\/?$/.test(written));
  if (url && hasPort && url.href === `${url.origin}/`) {
    return `${url.protocol}//${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`;
  }
  const hint = "write it as HOST:PORT, http://HOST:PORT or https://HOST:PORT";
  throw new Invalid(`${JSON.stringify(given)} is not a daemon's address`, { hint });
}

/** An error from here names where a token came from, and never shows the token. */
function parseToken(given: string | undefined, origin: string): string {
  const token = text(origin, given ?? "").trim();
  if (!token) throw new Unauthenticated(`${origin} is empty`);
  if (!/^[!-~]+$/.test(token)) throw new Unauthenticated(`${origin} is not one word of ASCII`);
  if (statSync(token.slice(0, 255), { throwIfNoEntry: false })?.isFile()) {
    throw new Unauthenticated(`${origin} names a file`, {
      hint: "it must hold the token itself; give a file as tokenFile",
    });
  }
  return token;
}

function readToken(file: string): string {
  return parseToken(readText(file, Unauthenticated), `the token in ${file}`);
}

function chooseToken(options: RouteOptions): string | undefined {
  if ("token" in options && "tokenFile" in options) throw new TypeError("give token or tokenFile, not both");
  if ("token" in options) return parseToken(options.token, "the token");
  if ("tokenFile" in options) return readToken(text("tokenFile", options.tokenFile));
  return process.env.MEMHOLD_TOKEN === undefined ? undefined : parseToken(process.env.MEMHOLD_TOKEN, "MEMHOLD_TOKEN");
}

/** Keeps only the certificates, since the same file often holds a private key. */
function readAuthorities(file: string): string {
  const found = readText(file, Invalid).match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  if (found) return `${found.join("\n")}\n`;
  const hint = "name the file with the certificate of the daemon's authority";
  throw new Invalid(`cannot use ${file}: it holds no certificate in PEM form`, { hint });
}

function ownFolder(name: string, usual: string): string {
  const chosen = variable(name) ?? "";
  return join(isAbsolute(chosen) ? chosen : join(homedir(), usual), "memhold");
}

function defaultData(): string {
  if (process.platform === "darwin") return join(homedir(), "Library/Application Support/memhold");
  return ownFolder("XDG_DATA_HOME", ".local/share");
}

/** A profile that cannot be read is an error, so that notes never go to another store by a slip. */
function readProfile(): { addresses: string[]; token: string; authority?: string } | undefined {
  const file = variable("MEMHOLD_PROFILE") ?? join(ownFolder("XDG_CONFIG_HOME", ".config"), "profile.json");
  if (!existsSync(file)) return undefined;
  try {
    const { format, addresses, token, authority } = JSON.parse(readText(file, Invalid));
    if (format !== PROFILE_FORMAT)
      throw new Error(format > PROFILE_FORMAT ? "a later memhold wrote it" : "it has no format");
    return {
      addresses: addresses.map(parseAddress),
      token: parseToken(token, "its token"),
      authority: authority ?? undefined,
    };
  } catch (error) {
    // The parser's own message would quote the file, and with it the token.
    const why = error instanceof SyntaxError ? "it is not JSON" : (error as Error).message;
    throw new Invalid(`the profile ${file} is unreadable: ${why}`, {
      hint: "correct the file, or delete it and join again",
    });
  }
}

/** Node cannot try a lock, so this asks the system who holds one. */
function isLocked(file: string): boolean {
  if (process.platform === "linux") {
    const { ino } = statSync(file, { bigint: true });
    return new RegExp(`^\\d+: FLOCK +\\w+ +WRITE +\\S+ +\\w+:\\w+:${ino} `, "m").test(
      readFileSync("/proc/locks", "utf8"),
    );
  }
  try {
    closeSync(openSync(file, constants.O_RDONLY | constants.O_NONBLOCK | O_SHLOCK));
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EAGAIN";
  }
}

/** The daemon locks its address file. An unlocked one is stale, and its port may be anyone's. */
function servedAddress(data: string): string | undefined {
  try {
    const file = join(data, "address");
    return isLocked(file) ? parseAddress(readFileSync(file, "utf8")) : undefined;
  } catch {
    return undefined;
  }
}

export class Route {
  readonly addresses: readonly string[];
  /** These certificates, in PEM form, are trusted in place of Node's own list. */
  readonly authorities: string | undefined;
  readonly #data: string | undefined;
  readonly #token: string | undefined;

  constructor(options: RouteOptions) {
    const given = options.address ?? variable("MEMHOLD_ADDR") ?? [];
    const addresses = (typeof given === "string" ? given.split(",") : given).map(parseAddress);
    const data = options.data || variable("MEMHOLD_DATA");
    const caFile = options.caFile || variable("MEMHOLD_CA_FILE");
    const profile = addresses.length || data ? undefined : readProfile();
    this.addresses = profile?.addresses ?? addresses;
    this.authorities = caFile ? readAuthorities(caFile) : profile?.authority;
    this.#data = data && resolve(data);
    this.#token = chooseToken(options) ?? profile?.token;
  }

  /** Returns the addresses that may be sent the token now. A daemon on port 0 comes back on another. */
  find(): readonly string[] {
    if (this.#token && this.addresses.length) return this.addresses;
    const data = this.#data ?? defaultData();
    const own = servedAddress(data);
    const isOwn = (given: string) => [own, own?.replace(/127\.0\.0\.1|\[::1\]/, "localhost")].includes(given);
    if (own && (!this.addresses.length || this.addresses.some(isOwn))) return [own];
    if (!own && this.#token && !this.#data) return [DEFAULT_ADDRESS];
    if (!own && (!this.addresses.length || existsSync(join(data, "admin.token")))) {
      const hint = "start one with `memhold serve`, or give another's address and a token";
      throw new Unavailable(`no daemon is serving ${data}`, { hint });
    }
    throw new Unauthenticated(`no token was given, and the admin token in ${data} is only for that folder's daemon`, {
      hint: "give a token for this address, or name this daemon's data folder",
    });
  }

  token(): string {
    return this.#token ?? readToken(join(this.#data ?? defaultData(), "admin.token"));
  }
}
