/** A private certificate authority for tests. Its certificates are encoded here, so that no `openssl` is needed. */

import { Buffer } from "node:buffer";
import { generateKeyPairSync, randomBytes, sign, X509Certificate } from "node:crypto";

/** Both in PEM, as `Deno.serve` and `Deno.createHttpClient` take them. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface ObjectReference {
  /** To an API server, the user's name. */
  readonly commonName?: string;
  /** To an API server, the user's group. */
  readonly organization?: string;
  /** DNS names, IPv4 addresses or `::1`. By default, every name of loopback. */
  readonly hosts?: readonly string[];
}

export interface Authority {
  /** What a peer has to trust, in PEM. */
  readonly cert: string;
  /** Its own certificate, for 127.0.0.1, and its key. */
  readonly own?: KeyPair;
  /** A certificate that is good for a server and for a client. */
  issue(subject?: ObjectReference): KeyPair;
}

const DAY_MS = 86_400_000;

function der(tag: number, ...parts: Uint8Array[]): Buffer {
  const body = Buffer.concat(parts);
  const size = body.length;
  const length = size < 128 ? [size] : size < 256 ? [0x81, size] : [0x82, size >> 8, size & 0xff];
  return Buffer.concat([Buffer.from([tag, ...length]), body]);
}

const hex = (digits: string) => Buffer.from(digits, "hex");
const sequence = (...parts: Uint8Array[]) => der(0x30, ...parts);
const oid = (digits: string) => der(0x06, hex(digits));
const utcTime = (ms: number) =>
  der(0x17, Buffer.from(new Date(ms).toISOString().replace(/\D/g, "").slice(2, 14) + "Z"));

const TRUE = hex("0101ff");
const VERSION_3 = hex("a003020102");
const ECDSA_WITH_SHA256 = sequence(oid("2a8648ce3d040302"));
const COMMON_NAME = oid("550403");
const ORGANIZATION = oid("55040a");
const BASIC_CONSTRAINTS = oid("551d13");
const ALTERNATIVE_NAMES = oid("551d11");

function distinguishedName({ commonName = "test", organization }: ObjectReference): Buffer {
  const attribute = (id: Buffer, value: string) => der(0x31, sequence(id, der(0x0c, Buffer.from(value))));
  return sequence(...organization ? [attribute(ORGANIZATION, organization)] : [], attribute(COMMON_NAME, commonName));
}

function alternativeName(host: string): Buffer {
  if (host === "::1") return der(0x87, hex("1".padStart(32, "0")));
  return /^[\d.]+$/.test(host) ? der(0x87, Buffer.from(host.split(".").map(Number))) : der(0x82, Buffer.from(host));
}

/** A server's certificate that is its own CA, as `openssl req -x509` makes one. */
export const selfSigned = (): KeyPair => createAuthority().own!;

export function createAuthority(): Authority {
  const newKeys = () => generateKeyPairSync("ec", { namedCurve: "P-256" });
  const own = newKeys();
  const issuer = distinguishedName({ commonName: `test-ca-${randomBytes(4).toString("hex")}` });

  function certify(name: Buffer, keys: typeof own, extension: Buffer): string {
    const signed = sequence(
      VERSION_3,
      der(0x02, hex("01"), randomBytes(8)),
      ECDSA_WITH_SHA256,
      issuer,
      sequence(utcTime(Date.now() - DAY_MS), utcTime(Date.now() + 30 * DAY_MS)),
      name,
      keys.publicKey.export({ type: "spki", format: "der" }),
      der(0xa3, sequence(extension)),
    );
    const signature = der(0x03, hex("00"), sign("sha256", signed, own.privateKey));
    return new X509Certificate(sequence(signed, ECDSA_WITH_SHA256, signature)).toString();
  }

  const isCa = sequence(BASIC_CONSTRAINTS, TRUE, der(0x04, sequence(TRUE)));
  const forLoopback = sequence(ALTERNATIVE_NAMES, der(0x04, sequence(alternativeName("127.0.0.1"))));
  const key = own.privateKey.export({ type: "pkcs8", format: "pem" }).toString();
  return {
    cert: certify(issuer, own, isCa),
    own: { cert: certify(issuer, own, Buffer.concat([isCa, forLoopback])), key },
    issue(subject = {}) {
      const keys = newKeys();
      const names = (subject.hosts ?? ["localhost", "127.0.0.1", "::1"]).map(alternativeName);
      return {
        cert: certify(distinguishedName(subject), keys, sequence(ALTERNATIVE_NAMES, der(0x04, sequence(...names)))),
        key: keys.privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
      };
    },
  };
}
