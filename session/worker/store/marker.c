#include "session/worker/store/marker.h"

#include <errno.h>
#include <sys/random.h>

#include "base/js.h"
#include "base/mem.h"
#include "secrets/seal.h"

#define MARKER "bellglass.json"

enum { STORE_VERSION = 2 };

int marker_load(struct store *s, struct err *e)
{
	AUTO_JSON json_t *stored = js_load(s->dir, MARKER, STORE_VERSION, e);
	struct marker *m = &s->marker;

	if (!stored)
		return -1;
	m->has_mark = js_int(stored, "version", 0) > 1;
	m->has_plain_secrets = !m->has_mark || js_bool(stored, "plain_secrets");
	if (m->has_mark && !seal_decode(js_str(stored, "mark", NULL), m->mark, sizeof m->mark))
		return err_set(e, 0, MARKER " is damaged: it has no mark");
	return 0;
}

static int save(struct store *s, struct err *e)
{
	AUTO_FREE char *mark = seal_encode(s->marker.mark, sizeof s->marker.mark);
	AUTO_JSON json_t *stored = json_pack("{si ss sb}", "version", STORE_VERSION, "mark", mark,
					     "plain_secrets", s->marker.has_plain_secrets);
	AUTO_BUF struct buf text = { 0 };

	js_line(&text, stored);
	return store_write_file(s, MARKER, text.data, text.len, true, e);
}

int marker_create(struct store *s, struct err *e)
{
	if (getrandom(s->marker.mark, sizeof s->marker.mark, 0) != sizeof s->marker.mark)
		return err_set(e, errno, "make a mark for the checkpoint store");
	s->marker.has_mark = save(s, e) == 0;
	return s->marker.has_mark ? 0 : -1;
}

int marker_upgrade(struct store *s, struct err *e)
{
	if (s->marker.has_mark)
		return 0;
	bool failed = store_begin(s, e) < 0 || marker_load(s, e) < 0 ||
		      (!s->marker.has_mark && marker_create(s, e) < 0);

	store_end(s);
	return failed ? -1 : 0;
}

int marker_all_sealed(struct store *s, struct err *e)
{
	s->marker.has_plain_secrets = false;
	return save(s, e);
}
