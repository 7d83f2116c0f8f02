#include "session/supervisor/modules/sshagent/ssh_write.h"

#include <string.h>

static void put(struct buf *out, struct bytes b)
{
	buf_number(out, b.size, SSH_LENGTH_SIZE);
	if (b.size)
		buf_add(out, b.data, b.size);
}

static void put_text(struct buf *out, const char *text)
{
	put(out, (struct bytes){ text, strlen(text) });
}

static void put_signed(struct buf *out, const struct ssh_request *r)
{
	AUTO_BUF struct buf data = { 0 };

	if (r->kind == SSH_SIGN_FILE) {
		buf_puts(&data, "SSHSIG");
		put_text(&data, r->name);
		put_text(&data, "");
		put_text(&data, r->algorithm);
		put(&data, r->data);
	} else if (r->kind == SSH_SIGN_LOGIN) {
		put(&data, r->data);
		buf_putc(&data, SSH_MSG_USERAUTH_REQUEST);
		put_text(&data, r->name);
		put_text(&data, "ssh-connection");
		put_text(&data, r->host_key.size ? SSH_HOST_BOUND : "publickey");
		buf_putc(&data, 1);
		put_text(&data, r->algorithm);
		put(&data, r->login_key);
		if (r->host_key.size)
			put(&data, r->host_key);
	}
	put(out, r->kind == SSH_SIGN_OTHER ? r->data : (struct bytes){ data.data, data.len });
}

bool ssh_write(const struct ssh_request *r, struct buf *out)
{
	AUTO_BUF struct buf body = { 0 };

	if (r->kind > SSH_SIGN_OTHER)
		return false;
	if (r->kind == SSH_LIST_KEYS) {
		buf_putc(&body, SSH_AGENTC_REQUEST_IDENTITIES);
	} else if (r->kind == SSH_BIND_SESSION) {
		buf_putc(&body, SSH_AGENTC_EXTENSION);
		put_text(&body, SSH_SESSION_BIND);
		put(&body, r->host_key);
		put(&body, r->data);
		put(&body, r->host_signature);
		buf_number(&body, r->flags, 1);
	} else {
		buf_putc(&body, SSH_AGENTC_SIGN_REQUEST);
		put(&body, r->key);
		put_signed(&body, r);
		buf_number(&body, r->flags, 4);
	}
	put(out, (struct bytes){ body.data, body.len });
	return true;
}
