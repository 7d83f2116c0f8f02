/* The settings of the row whose sandbox is a pod. */
#include <string.h>
#include <strings.h>

#include "backends/image/image.h"
#include "backends/plan/pod_options.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/grants/grants.h"
#include "session/supervisor/core/session.h"

/* A config file may set a key for other rows, but an option that would do nothing is a mistake. */
static int refuse_idle_options(const struct session *s, struct err *e)
{
	for (const struct setting *it = NULL; (it = settings_next(s->settings, NULL, it));)
		if (it->source == FROM_OPTION && it->spec->option &&
		    text_starts(it->key, "kubernetes."))
			return err_set(e, 0, "--%s does nothing on the row %s", it->spec->option,
				       backend_name(s->row));
	return 0;
}

/* The stronger source wins, and within one source the pod's own key. */
static int choose_image(const struct settings *settings, struct pod_options *o, struct err *e)
{
	static const char *const keys[] = { "sandbox.image", "kubernetes.image" };
	const struct setting *best = NULL;

	for (size_t i = 0; i < COUNT(keys); i++)
		for (const struct setting *it = NULL; (it = settings_next(settings, keys[i], it));)
			best = !best || it->source >= best->source ? it : best;
	if (best && !image_is_reference(best->value))
		return err_set(
			e, 0,
			"%s: a cluster cannot pull %s; push the image to a registry, and give "
			"its reference",
			best->origin, best->value);
	o->image = best ? best->value : NULL;
	return 0;
}

static void add_port(struct pod_options *o, long port)
{
	for (size_t i = 0; i < o->port_count; i++)
		if (o->ports[i] == port)
			return;
	if (port > 0 && port <= UINT16_MAX && o->port_count < POD_PORTS_MAX)
		o->ports[o->port_count++] = (uint16_t)port;
}

/* Rules, routes and URLs all put a port after a colon. One too many costs only a listener. */
static void add_ports(struct pod_options *o, const char *text)
{
	for (const char *at = text; (at = strchr(at, ':'));) {
		char *end;
		long port = strtol(++at, &end, 10);

		if (strchr(":/ ", *end))
			add_port(o, port);
	}
}

static void choose_ports(const struct session *s, struct pod_options *o)
{
	add_ports(o, ":443:80:22");
	for (const struct setting *it = NULL; (it = settings_next(s->settings, NULL, it));)
		if (!strcmp(it->key, "egress.allow") || text_ends(it->key, ".host") ||
		    text_ends(it->key, ".grant"))
			add_ports(o, it->value);
	for (size_t i = 0; i < s->plan.env.count; i++)
		if (strstr(s->plan.env.items[i], "://" HOST_ALIAS ":"))
			add_ports(o, s->plan.env.items[i]);
}

static void on_placed(void *arg, const char *context, const char *namespace)
{
	json_object_set_new(
		((struct session *)arg)->record, "cluster",
		json_pack("{so so}", "context", js_text(context), "namespace", js_text(namespace)));
}

/* A session that wakes must not follow the user's current context into another cluster. */
static const char *choose_place(const struct session *s, const char *key, const char *member)
{
	const char *had = js_str(json_object_get(s->earlier, "cluster"), member, "");

	return s->waking && *had ? had : settings_text(s->settings, key);
}

static int prepare(struct session *s, struct err *e)
{
	const char *wish = settings_text(s->settings, "kubernetes.user-namespace");

	if (!backend_elsewhere(s->row))
		return refuse_idle_options(s, e);
	struct pod_options *o = xcalloc(1, sizeof *o);

	*o = (struct pod_options){
		.context = choose_place(s, "kubernetes.context", "context"),
		.namespace = choose_place(s, "kubernetes.namespace", "namespace"),
		.runtime_class = settings_text(s->settings, "kubernetes.runtime-class"),
		.user_namespace = !strcasecmp(wish, "always")  ? USER_NAMESPACE_ALWAYS
				  : !strcasecmp(wish, "never") ? USER_NAMESPACE_NEVER
							       : USER_NAMESPACE_AUTO,
		.start_ms = settings_number(s->settings, "kubernetes.start-timeout"),
		.linger_ms = settings_number(s->settings, "kubernetes.linger"),
		.placed = on_placed,
		.arg = s,
	};
	s->plan.pod = o;
	choose_ports(s, o);
	return choose_image(s->settings, o, e);
}

static void close_module(struct session *s)
{
	free(mem_take(&s->plan.pod));
}

const struct module pod_module = { .prepare = prepare, .close = close_module };
