#include "session/supervisor/modules/review/comments.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"
#include "session/records/lasting.h"
#include "session/supervisor/core/control.h"

#define FILE_NAME "comments.json"
#define LOCK_NAME "comments.lock"

enum { VERSION = 1 };

/* Only supervisors without a sandbox can meet at the lock, and they hold it for one write. */
int comments_open(struct comments *c, struct session *s, struct err *e)
{
	*c = (struct comments){ .session = s, .lock = -1 };
	if (!s->box) {
		c->lock = openat(s->dir, LOCK_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
		if (c->lock < 0 || flock(c->lock, LOCK_EX) < 0)
			return err_set(e, errno, "lock the comments of %s", s->name);
	}
	c->saved = js_load(s->dir, FILE_NAME, VERSION, e);
	if (!c->saved && e->code != ENOENT)
		return -1;
	*e = (struct err){ 0 };
	if (!c->saved)
		c->saved = json_pack("{si si s[]}", "version", VERSION, "last", 0, "comments");
	c->list = json_object_get(c->saved, "comments");
	return json_is_array(c->list)
		       ? 0
		       : err_set(e, 0, "%s/" FILE_NAME " is damaged; move it away", s->path);
}

int comments_save(struct comments *c, struct err *e)
{
	control_changed(c->session, "comments");
	return lasting_save(c->session->dir, FILE_NAME, c->saved, e);
}

void comments_close(struct comments *c)
{
	js_drop(&c->saved);
	fd_drop(&c->lock);
}

void comments_add(struct comments *c, json_t *comment)
{
	int64_t id = js_int(c->saved, "last", 0) + 1;

	js_set_int(c->saved, "last", id);
	js_set_int(comment, "id", id);
	json_array_append(c->list, comment);
}

int comments_find(const struct comments *c, int64_t id, struct err *e)
{
	for (size_t i = 0; i < json_array_size(c->list); i++)
		if (js_int(json_array_get(c->list, i), "id", 0) == id)
			return (int)i;
	return err_set(e, 0, "there is no such comment; `bellglass comments` lists their numbers");
}

json_t *comments_describe(const struct comments *c, bool quotes)
{
	json_t *out = json_array(), *comment;
	size_t i;

	json_array_foreach (c->list, i, comment) {
		json_t *shown = json_copy(comment);

		json_object_del(shown, "anchor");
		json_object_del(shown, "saved");
		if (!quotes)
			json_object_del(shown, "quote");
		json_array_append_new(out, shown);
	}
	return out;
}
