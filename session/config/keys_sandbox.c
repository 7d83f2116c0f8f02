/* The keys that choose a row, limit it and weaken it. */
#include <string.h>
#include <strings.h>

#include "backends/sandbox/sandbox.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "session/config/schema.h"

#define WORDS "host-network|home|docker-socket|host-pid|privileged|workspace|nesting"

static const struct {
	const char *word;
	enum weaken value;
} weakenings[] = {
	{ "host-network", WEAKEN_HOST_NETWORK },
	{ "home", WEAKEN_HOME },
	{ "docker-socket", WEAKEN_DOCKER_SOCKET },
	{ "host-pid", WEAKEN_HOST_PID },
	{ "privileged", WEAKEN_PRIVILEGED },
	{ "workspace", WEAKEN_WORKSPACE },
	{ "nesting", WEAKEN_NESTING },
};

unsigned weaken_named(const char *word)
{
	for (size_t i = 0; i < COUNT(weakenings); i++)
		if (strcasecmp(weakenings[i].word, word) == 0)
			return weakenings[i].value;
	return 0;
}

int weaken_check(const char *word, struct err *e)
{
	return weaken_named(word) ? 0 : err_set(e, 0, "'%.60s' is not one of " WORDS, word);
}

json_t *weaken_words(unsigned weaken)
{
	json_t *words = json_array();

	for (size_t i = 0; i < COUNT(weakenings); i++)
		if (weaken & weakenings[i].value)
			json_array_append_new(words, json_string(weakenings[i].word));
	return words;
}

static int check_row(const char *name, struct err *e)
{
	return backend_find(name, e) ? 0 : -1;
}

/* In thousandths; 0 if it is no such number. */
static int64_t parse_cpus(const char *text)
{
	size_t whole = strspn(text, "0123456789");
	const char *rest = text + whole + (text[whole] == '.');
	int64_t amount = whole && whole <= 4 ? strtol(text, NULL, 10) * 1000 : 0;

	if (whole > 4 || rest[strspn(rest, "0123456789")])
		return 0;
	for (int64_t scale = 100; *rest && scale; scale /= 10)
		amount += (*rest++ - '0') * scale;
	return amount;
}

static int check_cpus(const char *text, struct err *e)
{
	if (parse_cpus(text) >= 10)
		return 0;
	return err_set(e, 0, "'%.40s' is not a number of CPUs from 0.01 up, such as 2 or 0.5",
		       text);
}

static int check_size(const char *text, int64_t least, int64_t *out, struct err *e)
{
	if (units_size(text, out, e) < 0)
		return -1;
	if (*out < least)
		return err_set(e, 0, "%.40s is too little; give at least %s", text,
			       units_show_size(least).text);
	return 0;
}

static int check_memory(const char *text, struct err *e)
{
	return check_size(text, 8 << 20, &(int64_t){ 0 }, e);
}

static int check_pids(const char *text, struct err *e)
{
	return units_number(text, 2, 4 << 20, &(int64_t){ 0 }, e);
}

static int check_share(const char *text, struct err *e)
{
	return units_number(text, 1, 100, &(int64_t){ 0 }, e);
}

static int parse_rate(const char *text, int64_t *out, struct err *e)
{
	AUTO_FREE char *size = xstrndup(text, strlen(text) - (text_ends(text, "/s") ? 2 : 0));

	return check_size(size, 4 << 10, out, e);
}

static int check_rate(const char *text, struct err *e)
{
	return parse_rate(text, &(int64_t){ 0 }, e);
}

int limits_from_settings(const struct settings *from, struct limits *out, struct err *e)
{
	const char *cpus = settings_text(from, "limit.cpus"), *io = settings_text(from, "limit.io");

	out->memory = settings_number(from, "limit.memory");
	out->pids = settings_number(from, "limit.pids");
	out->millicores = cpus ? parse_cpus(cpus) : 0;
	return io ? parse_rate(io, &out->io, e) : 0;
}

const struct setting_spec sandbox_keys[] = {
	{ "sandbox.row", "row", "ROW", "The kind of sandbox; `bellglass matrix` compares them",
	  .fallback = "confined", .check = check_row },
	{ "sandbox.network", "network", "gated|none", "With none, there is no network path at all",
	  .fallback = "gated" },
	{ "limit.memory", "memory", "SIZE", "Limit its memory", SETTING_SIZE,
	  .check = check_memory },
	{ "limit.cpus", "cpus", "N", "Limit it to this many CPUs' time, such as 0.5",
	  .check = check_cpus },
	{ "limit.pids", "pids", "N", "Limit its processes and threads", SETTING_NUMBER,
	  .check = check_pids },
	{ "limit.io", "io", "RATE", "Limit its bytes a second, each way, on the workspace's disk",
	  .check = check_rate },
	{ "limit.share", NULL, "PERCENT",
	  "Its share of the machine, by default; 100 lifts the limits", SETTING_NUMBER,
	  .fallback = "75", .check = check_share },
	{ "limit.disk-floor", NULL, "SIZE", "The room that it must leave on each disk",
	  .type = SETTING_SIZE },
	{ "sandbox.weaken", "weaken", WORDS, "Delete a cell of the matrix on purpose",
	  .many = true },
	{ "sandbox.transport", "transport", "auto|served|synced",
	  "Serve the workspace with FUSE, or keep a copy in step", .fallback = "auto" },
	{ 0 },
};
