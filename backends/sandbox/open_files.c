/* Asks a sandbox with a kernel of its own which files its programs have open. */
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/query.h"
#include "base/mem.h"

enum { PATIENCE_MS = 3000, FILES_MAX = 2048, PROGRAM_MAX = 64, PATH_SIZE_MAX = 4096 };

int sandbox_open_files(struct sandbox *box, const char *dir, json_t *out, struct err *e)
{
	AUTO_QUERY struct query survey = { 0 };

	if (box->watched)
		return 0;
	query_ask(&survey, LOOK_OPEN, dir);
	if (query_run(&survey, box, PATIENCE_MS, e) < 0)
		return -1;
	const struct finding *found = &survey.items[0];
	struct reader r = { .at = (const uint8_t *)buf_text(&found->seen),
			    .left = found->seen.len };

	for (size_t i = 0; r.left && i < FILES_MAX; i++) {
		json_int_t pid = reader_u32(&r);
		struct reader program = reader_field(&r, 4, PROGRAM_MAX);
		struct reader path = reader_field(&r, 4, PATH_SIZE_MAX);

		if (r.bad)
			return err_set(e, 0, "the sandbox's answer is malformed");
		json_array_append_new(
			out, json_pack("{so so sI sb}", "path",
				       js_textn((const char *)path.at, path.left), "program",
				       js_textn((const char *)program.at, program.left), "pid", pid,
				       "inside", true));
	}
	return found->error ? err_set(e, found->error, "look inside the sandbox") : 0;
}
