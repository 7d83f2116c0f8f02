#include "tui/core/topics.h"

#include "base/child.h"
#include "base/clock.h"

enum { SAMPLE_MS = 2000 };

/* Asking starts the supervisor's sampling, which stops by itself. The figures come as events. */
void topics_sample_usage(struct app *app)
{
	if (clock_ms() - app->usage_asked < SAMPLE_MS)
		return;
	app->usage_asked = clock_ms();
	client_send(app->client, "get", json_pack("{ss}", "topic", "usage"), NULL, NULL);
}

void topics_host_environment(const struct app *app, struct strv *env)
{
	topics_environment_of(app->topics[TOPIC_SESSION], env);
}

void topics_environment_of(const json_t *session, struct strv *env)
{
	AUTO_FREE char *workspace = js_bytes(json_object_get(session, "workspace"));
	AUTO_STRV struct strv writable = { 0 };

	/* Until the supervisor has spoken, nothing is safe. */
	strv_add(&writable, workspace ? workspace : "/");
	js_to_strv(json_object_get(session, "writable"), &writable);
	child_environment(&writable, env);
}

bool topics_workspace_is_bare(const struct app *app)
{
	return js_is(json_object_get(app->topics[TOPIC_ISOLATION], "filesystem"), "transport",
		     "bare");
}
