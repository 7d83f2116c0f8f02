#include "session/sshfilter/ssh_read.h"

#include <string.h>

static struct bytes field(struct reader *r)
{
	struct reader body = reader_field(r, SSH_LENGTH_SIZE, SSH_MESSAGE_MAX);

	return (struct bytes){ body.bad ? "" : (const void *)body.at, body.left };
}

static bool says(struct bytes b, const char *text)
{
	return b.size == strlen(text) && !memcmp(b.data, text, b.size);
}

static void word(struct reader *r, char out[SSH_WORD_SIZE])
{
	struct bytes b = field(r);

	r->bad |= b.size >= SSH_WORD_SIZE || memchr(b.data, 0, b.size);
	if (!r->bad)
		memcpy(out, b.data, b.size);
}

static bool read_file(struct reader r, struct ssh_request *out)
{
	const uint8_t *magic = reader_take(&r, 6);

	out->kind = SSH_SIGN_FILE;
	word(&r, out->name);
	bool plain = field(&r).size == 0;

	word(&r, out->algorithm);
	out->data = field(&r);
	return plain && !r.bad && !r.left && !memcmp(magic, "SSHSIG", 6);
}

static bool read_login(struct reader r, struct ssh_request *out)
{
	out->kind = SSH_SIGN_LOGIN;
	out->data = field(&r);
	bool known = reader_u8(&r) == SSH_MSG_USERAUTH_REQUEST;

	word(&r, out->name);
	known &= says(field(&r), "ssh-connection");
	struct bytes method = field(&r);

	known &= reader_u8(&r) == 1;
	word(&r, out->algorithm);
	out->login_key = field(&r);
	if (r.left)
		out->host_key = field(&r);
	return known && !r.bad && !r.left &&
	       (out->host_key.data ? out->host_key.size && says(method, SSH_HOST_BOUND)
				   : says(method, "publickey"));
}

static void read_signing(struct reader *r, struct ssh_request *out)
{
	out->kind = SSH_SIGN_OTHER;
	out->key = field(r);
	out->data = field(r);
	out->flags = reader_u32(r);
	struct reader data = { .at = out->data.data, .left = out->data.size };
	struct ssh_request file = *out, login = *out;

	if (read_file(data, &file))
		*out = file;
	else if (read_login(data, &login))
		*out = login;
}

bool ssh_read(struct reader message, struct ssh_request *out)
{
	uint8_t type = reader_u8(&message);

	*out = (struct ssh_request){ .kind = SSH_LIST_KEYS };
	if (type == SSH_AGENTC_SIGN_REQUEST) {
		read_signing(&message, out);
	} else if (type == SSH_AGENTC_EXTENSION && says(field(&message), SSH_SESSION_BIND)) {
		out->kind = SSH_BIND_SESSION;
		out->host_key = field(&message);
		out->data = field(&message);
		out->host_signature = field(&message);
		out->flags = reader_u8(&message);
	} else if (type != SSH_AGENTC_REQUEST_IDENTITIES) {
		return false;
	}
	return !message.bad && !message.left;
}
