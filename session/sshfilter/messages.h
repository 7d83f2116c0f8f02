/*
 * What the supervisor and the ssh filter say to each other. The filter reads the sandbox's messages
 * to an ssh agent (draft-miller-ssh-agent), and has no way to the agent. The supervisor writes its
 * own message from an ssh_request's members, so what is signed is what the user was asked about.
 */
#pragma once

#include <event2/buffer.h>

#include "base/ipc/channel.h"

enum { SSH_MESSAGE_MAX = 256 << 10, SSH_LENGTH_SIZE = 4, SSH_WORD_SIZE = 64 };
enum {
	SSH_AGENTC_REQUEST_IDENTITIES = 11,
	SSH_AGENTC_SIGN_REQUEST = 13,
	SSH_AGENTC_EXTENSION = 27
};
enum { SSH_AGENT_SUCCESS = 6, SSH_MSG_USERAUTH_REQUEST = 50 };

#define SSH_AGENT_FAILURE "\0\0\0\1\5"
#define SSH_SESSION_BIND "session-bind@openssh.com"
#define SSH_HOST_BOUND "publickey-hostbound-v00@openssh.com"

/* To the filter: a new client. */
struct ssh_caller {
	uint64_t caller;
	struct descriptor socket;
};
LAYOUT(ssh_caller, FIELD(caller), FIELD(socket))

enum ssh_kind {
	SSH_LIST_KEYS,
	SSH_BIND_SESSION, /* Tells the agent which host is being talked to. */
	SSH_SIGN_LOGIN,   /* RFC 4252, section 7. */
	SSH_SIGN_FILE,    /* OpenSSH's PROTOCOL.sshsig. */
	SSH_SIGN_OTHER,
};

/* From the filter. A caller has one at a time, until its ssh_reply. */
struct ssh_request {
	uint64_t caller;
	enum ssh_kind kind;
	uint32_t flags;    /* Of a signature. For a binding, whether the agent is forwarded. */
	struct bytes key;  /* The one that is to sign. */
	struct bytes data; /* A session's id, a file's hash, or all that is to be signed. */
	char name[SSH_WORD_SIZE];      /* A login's user, or a file's namespace. */
	char algorithm[SSH_WORD_SIZE]; /* Of a login's signature, or a file's hash. */
	struct bytes login_key;        /* `key`, or a certificate for it. */
	struct bytes host_key;         /* Of a binding, and of a login that is bound to its host. */
	struct bytes host_signature;   /* Of a binding. */
};
LAYOUT(ssh_request, FIELD(caller), FIELD(kind), FIELD(flags), FIELD_MAX(key, SSH_MESSAGE_MAX),
       FIELD_MAX(data, SSH_MESSAGE_MAX), FIELD(name), FIELD(algorithm),
       FIELD_MAX(login_key, SSH_MESSAGE_MAX), FIELD_MAX(host_key, SSH_MESSAGE_MAX),
       FIELD_MAX(host_signature, SSH_MESSAGE_MAX))

/* To the filter: what to write to the client. */
struct ssh_reply {
	uint64_t caller;
	struct bytes message;
};
LAYOUT(ssh_reply, FIELD(caller), FIELD(message))

/* Either way: that caller has ended. */
struct ssh_gone {
	uint64_t caller;
};
LAYOUT(ssh_gone, FIELD(caller))

/* The size of a stream's first message: 0 if some has yet to arrive, -1 if it is too long. */
static inline ssize_t ssh_message_size(struct evbuffer *in)
{
	struct reader r = { .at = evbuffer_pullup(in, SSH_LENGTH_SIZE), .left = SSH_LENGTH_SIZE };
	size_t size = SSH_LENGTH_SIZE + (r.at ? (size_t)reader_u32(&r) : 0);

	if (size > SSH_LENGTH_SIZE + SSH_MESSAGE_MAX)
		return -1;
	return evbuffer_get_length(in) < size ? 0 : (ssize_t)size;
}
