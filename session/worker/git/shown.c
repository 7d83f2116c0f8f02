#include "session/worker/git/shown.h"

enum { BYTES_MAX = 2 << 20 };

static json_t *add(struct shown *s, const char *path, unsigned old_mode, unsigned mode)
{
	json_t *file = json_pack("{so ss s[]}", "path", tree_view_brief(path), "status",
				 !old_mode ? "A"
				 : !mode   ? "D"
					   : "M",
				 "hunks");

	if (old_mode && mode && old_mode != mode)
		json_object_set_new(file, "old_mode", json_sprintf("%06o", old_mode));
	if (mode && mode != (old_mode ? old_mode : 0100644))
		json_object_set_new(file, "mode", json_sprintf("%06o", mode));
	json_array_append_new(s->files, file);
	return file;
}

void shown_add_note(struct shown *s, const char *path, unsigned old_mode, unsigned mode,
		    const char *note)
{
	js_set_text(add(s, path, old_mode, mode), "note", note);
	s->cut = true;
}

int shown_add(struct shown *s, const char *path, unsigned old_mode, unsigned mode, struct delta *d,
	      struct err *e)
{
	if (s->bytes > BYTES_MAX || d->before.len > DELTA_SHOWN_MAX ||
	    d->after.len > DELTA_SHOWN_MAX) {
		shown_add_note(s, path, old_mode, mode,
			       "its lines are not shown: there is too much");
		return 0;
	}
	buf_resize(&d->before, d->before.len);
	buf_resize(&d->after, d->after.len);
	if (delta_compare(d, 0, e) < 0)
		return -1;
	AUTO_JSON json_t *hunks = delta_hunks(d);
	json_t *file = add(s, path, old_mode, mode);

	json_object_set(file, "hunks", json_object_get(hunks, "hunks"));
	if (json_object_get(hunks, "note")) {
		json_object_set(file, "note", json_object_get(hunks, "note"));
		s->cut = true;
	}
	s->bytes += json_dumpb(file, NULL, 0, JSON_COMPACT);
	return 0;
}
