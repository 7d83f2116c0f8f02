/*
 * bellglass-git STEP REQUEST: does one step of session/hostgit/hostgit.h for the supervisor, which
 * cannot wait for git. It prints the result, or {error}. It has no jail, because your git has none.
 */
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "session/hostgit/hostgit.h"

static json_t *run(const char *name, const json_t *request, struct err *e)
{
	static const struct {
		const char *name;
		hostgit_step *run;
	} steps[] = { { "entries", hostgit_entries },
		      { "update", hostgit_update },
		      { "reset", hostgit_reset },
		      { "status", hostgit_status },
		      { "commit", hostgit_commit } };
	AUTO_HOSTGIT struct hostgit git = HOSTGIT_INIT;

	for (size_t i = 0; i < COUNT(steps); i++)
		if (strcmp(name, steps[i].name) == 0)
			return hostgit_open(&git, request, e) < 0 ? NULL
								  : steps[i].run(&git, request, e);
	err_set(e, 0, "bellglass-git is started by bellglass, and is of no use alone");
	return NULL;
}

int main(int argc, char **argv)
{
	AUTO_JSON json_t *request = argc == 3 ? json_loads(argv[2], 0, NULL) : NULL;
	struct err e = { 0 };
	AUTO_JSON json_t *result = run(request ? argv[1] : "", request, &e);

	if (!result)
		result = json_pack("{so}", "error", js_text(e.text));
	return json_dumpf(result, stdout, JSON_ENSURE_ASCII) < 0 || js_str(result, "error", NULL);
}
