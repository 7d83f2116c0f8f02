#include "session/grants/suggest.h"

#include <string.h>

#include "session/grants/grants.h"
#include "session/records/journal_reader.h"

static void add_program(json_t *draft, const char *program)
{
	json_t *programs = json_object_get(draft, "programs");
	AUTO_STRV struct strv known = { 0 };

	js_to_strv(programs, &known);
	if (program && known.count < 8 && !strv_has(&known, program))
		json_array_append_new(programs, json_string(program));
}

static json_t *draft_for(json_t *drafts, const json_t *entry)
{
	const char *host = js_str(entry, "host", "");
	int port = (int)js_int(entry, "port", 0);
	struct rule_text text = rule_endpoint(host, port);
	struct rule rule;
	struct err e;

	/* A base URL's alias is allowed by its variable, and means nothing without it. */
	if (!strcmp(host, HOST_ALIAS) || *host == '*' || rule_parse(text.text, &rule, &e) < 0)
		return NULL;
	if (!json_object_get(drafts, text.text))
		json_object_set_new(drafts, text.text,
				    json_pack("{sssssis[]}", "rule", text.text, "verdict", "missed",
					      "count", 0, "programs"));
	return json_object_get(drafts, text.text);
}

static bool take_entry(void *drafts, json_t *entry)
{
	const char *method = js_str(entry, "method", NULL);
	bool connection = js_is(entry, "type", "net") && !method && !js_bool(entry, "refused");
	bool request = method && (js_is(entry, "type", "http") || js_is(entry, "type", "secret"));
	json_t *draft = connection || request ? draft_for(drafts, entry) : NULL;

	if (draft && request)
		js_set_bool(draft,
			    !strcmp(method, "GET") || !strcmp(method, "HEAD") ? "read" : "wrote",
			    true);
	if (draft && connection) {
		js_set_int(draft, "count", js_int(draft, "count", 0) + js_int(entry, "count", 1));
		js_set_text(draft, "verdict", js_str(entry, "verdict", "missed"));
		add_program(draft, js_str(entry, "program", NULL));
	}
	return true;
}

json_t *suggest_rules(int dir, struct err *e)
{
	AUTO_JSON json_t *drafts = json_object();
	AUTO_STRV struct strv order = { 0 };
	const char *key;
	json_t *draft;

	if (journal_read(dir, take_entry, drafts, e) < 0)
		return NULL;
	json_object_foreach (drafts, key, draft)
		strv_add(&order, key);
	strv_sort(&order);
	json_t *list = json_array();
	for (size_t i = 0; i < order.count; i++) {
		draft = json_object_get(drafts, order.items[i]);
		if (js_bool(draft, "read") && !js_bool(draft, "wrote"))
			json_object_set_new(draft, "rule", json_sprintf("GET %s", order.items[i]));
		json_object_del(draft, "read");
		json_object_del(draft, "wrote");
		json_array_append(list, draft);
	}
	return list;
}
