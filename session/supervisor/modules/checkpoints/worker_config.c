#include "session/supervisor/modules/checkpoints/worker_config.h"

#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/supervisor/modules/checkpoints/staged.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/masks/module.h"
#include "session/worker/store/sealing.h"

/* A glob may also be given as an absolute path, as a shell completes it. */
static json_t *globs_of(const struct session *s, const char *key)
{
	json_t *globs = json_array();

	for (const struct setting *at = NULL; (at = settings_next(s->settings, key, at));) {
		size_t cut = paths_within(at->value, s->workspace) ? strlen(s->workspace) : 0;

		json_array_append_new(globs, js_text(at->value + cut));
	}
	return globs;
}

/* A store that held itself would grow with every checkpoint, and a recording with every frame. */
static json_t *own_paths(const struct session *s)
{
	const char *recording = settings_text(s->settings, "terminal.record");
	json_t *own = json_array();

	for (int kind = 0; kind < PATHS_KINDS; kind++) {
		AUTO_FREE char *path = paths_of((enum paths_kind)kind, NULL, &(struct err){ 0 });
		AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

		if (real && paths_within(real, s->workspace) && real[strlen(s->workspace)])
			json_array_append_new(own, js_text(real + strlen(s->workspace) + 1));
	}
	if (recording && paths_within(recording, s->workspace) && recording[strlen(s->workspace)])
		json_array_append_new(own, js_text(recording + strlen(s->workspace) + 1));
	return own;
}

json_t *workspace_config(struct session *s, const char *store, const char *key, bool running,
			 struct err *e)
{
	json_t *sealing = sealing_config(e);

	if (!sealing)
		return NULL;
	json_t *config = json_pack("{ss ss sb so so so}", "name", s->name, "key", key, "watch",
				   running, "skip", globs_of(s, "checkpoint.skip"), "cover",
				   globs_of(s, "checkpoint.cover"), "own", own_paths(s));
	AUTO_FREE char *copy = staged_root(s);

	js_set_text(config, "root", copy ? copy : s->workspace);
	if (copy)
		js_set_text(config, "real", s->workspace);
	json_object_set_new(sealing, "masks", masks_settings(s, s->workspace, true));
	json_object_set_new(config, "sealing", sealing);
	js_set_bool(config, "logged", s->files->recording.dir >= 0);
	js_set_text(config, "store", store);
	js_set_text(config, "session", s->path);
	js_set_int(config, "max_size", settings_number(s->settings, "checkpoint.max-file"));
	js_set_int(config, "quiet", settings_number(s->settings, "checkpoint.quiet"));
	js_set_int(config, "keep", settings_number(s->settings, "checkpoint.keep"));
	js_set_int(config, "store_size", settings_number(s->settings, "checkpoint.max-store"));
	return config;
}
