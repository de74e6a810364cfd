/** Connects through a SOCKS5 proxy. The `socks` package is loaded on first use, to save memory. */

import { Buffer, isUtf8 } from "node:buffer";
import { addAbortListener } from "node:events";
import type { Socket } from "node:net";
import type { Endpoint } from "../base/host_list.ts";
import { SendError } from "./message.ts";

/** The credentials in a URL, percent-decoded. */
export interface Login {
  readonly username: Buffer;
  readonly password: Buffer;
}

/** SOCKS5 gives the length of a user name or a password in one byte. */
const MAX_LOGIN_BYTES = 255;

/**
 * Performs the handshake on `socket`, which is already connected to `proxy`. Afterwards the socket carries data to and
 * from `destination`. The proxy resolves the destination's name.
 */
export async function socksConnect(
  socket: Socket,
  proxy: Endpoint,
  destination: Endpoint,
  login: Login | undefined,
  signal: AbortSignal,
): Promise<void> {
  const [userId, password] = [login?.username.toString() ?? "", login?.password.toString() ?? ""];
  if (login && !(isUtf8(login.username) && isUtf8(login.password))) {
    throw new SendError("the SOCKS5 proxy's user name and password must be valid UTF-8");
  }
  // The package would throw inside a socket listener, which would end the process.
  if (Math.max(Buffer.byteLength(userId), Buffer.byteLength(password)) > MAX_LOGIN_BYTES) {
    throw new SendError("the proxy's user name or password is too long for SOCKS5");
  }
  const { SocksClient, SocksClientError } = (await import("socks")).default;
  // The package waits for the socket's close event, which may have fired while the package was loading.
  if (socket.destroyed) throw new SendError("the SOCKS5 handshake with the proxy failed (Socket closed)");
  // The package takes no signal, but it rejects when the socket closes.
  using _ = addAbortListener(signal, () => socket.destroy());
  try {
    await SocksClient.createConnection({
      command: "connect",
      existing_socket: socket,
      proxy: { ...proxy, type: 5, userId, password },
      destination,
    });
  } catch (error) {
    // The package's messages are fixed texts, but it also passes on a socket error's message, which may name a host.
    if (socket.errored) throw socket.errored;
    if (signal.aborted || !(error instanceof SocksClientError)) throw error;
    throw new SendError(`the SOCKS5 handshake with the proxy failed (${error.message})`);
  }
}
