#include "tui/requests/pending.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "tui/core/feedback.h"
#include "tui/core/key_hints.h"
#include "tui/remote/remote_client.h"
#include "tui/requests/held_write.h"
#include "tui/requests/passphrase_prompt.h"
#include "tui/term/term.h"

/* A request that takes another's place unasked cannot be answered until it could have been read. */
enum { NO_REQUEST = -1, SETTLE_MS = 800 };
enum { QUEUE_COLS = 12 };

struct pending {
	int64_t current;  /* Stays in the bar for as long as it is pending. */
	int64_t shown;    /* What the last frame had. */
	int64_t aimed;    /* What was shown when the prefix was pressed. */
	int64_t answered; /* The last that was answered from here. */
	int64_t settled_at;
	json_t *known; /* The requests before the latest change. */
	bool alerted;
	bool whole; /* The last frame had all of a held write's change. */
};

static const struct answer {
	enum action action;
	const char *op, *scope, *label, *brief, *outcome;
} answers[] = {
	{ ACTION_ALLOW, "approve", "session", "this session", "session", "for this session" },
	{ ACTION_ALLOW_ONCE, "approve", "once", "once", "once", "once" },
	{ ACTION_ALLOW_ALWAYS, "approve", "always", "always", "always", "always in this project" },
	{ ACTION_DENY, "deny", "session", "deny", "deny", "for this session" },
	{ ACTION_DENY_ALWAYS, "deny", "always", NULL, NULL, "always in this project" },
};

void pending_open(struct app *app)
{
	struct pending none = { .current = NO_REQUEST,
				.shown = NO_REQUEST,
				.aimed = NO_REQUEST,
				.answered = NO_REQUEST };

	app->pending = xmemdup(&none, sizeof none);
}

void pending_close(struct app *app)
{
	json_decref(app->pending->known);
	mem_drop(&app->pending);
}

json_t *pending_current(const struct app *app)
{
	return item_by_id(app->topics[TOPIC_PENDING], app->pending->current);
}

static void alert(struct app *app, const json_t *request)
{
	AUTO_FREE char *text =
		xasprintf("%s: %s", client_name(app->client), js_str(request, "text", ""));

	if (settings_bool(app->settings, "ui.alert"))
		term_notify(app->paint.term, text);
	app->pending->alerted = true;
}

void pending_changed(struct app *app)
{
	struct pending *r = app->pending;
	json_t *pending = app->topics[TOPIC_PENDING];

	if (!pending_current(app)) {
		if (r->current != NO_REQUEST && r->current != r->answered)
			r->settled_at = clock_ms() + SETTLE_MS;
		r->current = js_int(item_at(pending, 0), "id", NO_REQUEST);
	}
	if (!count_of(pending))
		r->alerted = false;
	for (int i = 0; i < count_of(pending) && !r->alerted; i++)
		if (index_of(r->known, number_of(item_at(pending, i), "id")) < 0)
			alert(app, item_at(pending, i));
	item_keep(&r->known, pending);
}

void pending_attended(struct app *app)
{
	app->pending->alerted = false;
}

void pending_hide(struct app *app)
{
	app->pending->shown = NO_REQUEST;
}

void pending_aim(struct app *app)
{
	app->pending->aimed = app->pending->shown;
}

static const struct answer *answer_to(enum action action)
{
	return &answers[action - ACTION_ALLOW];
}

static bool applies(const json_t *row, const struct answer *a)
{
	const json_t *scopes = json_object_get(row, "scopes");

	for (int i = 0; i < count_of(scopes); i++)
		if (json_is_string(item_at(scopes, i)) &&
		    strcmp(a->scope, json_string_value(item_at(scopes, i))) == 0)
			return true;
	return !scopes || strcmp(a->op, "deny") == 0;
}

/* Some requests can only be allowed there and then. The usual key does that too. */
static bool is_yes_or_no(const json_t *row)
{
	return count_of(json_object_get(row, "scopes")) == 1 &&
	       applies(row, answer_to(ACTION_ALLOW_ONCE));
}

void pending_add_subject(struct line *out, enum tone tone, const json_t *row, int width)
{
	struct line subject = { 0 };

	line_add_member(&subject, tone, row, "subject");
	(js_str(row, "host", NULL) ? line_clip_start : line_clip)(&subject, width);
	line_join(out, &subject);
}

enum tone pending_add_verdict(struct line *out, const json_t *row)
{
	static const struct {
		const char *verdict, *sign;
		enum tone tone;
	} signs[] = {
		{ "allowed", "✓", TONE_GOOD }, { "denied", "✗", TONE_BAD },
		{ "pending", "?", TONE_WARN }, { "bypassed", "!", TONE_ALARM },
		{ "", "·", TONE_DIM },
	};
	size_t i = 0;

	while (i < COUNT(signs) - 1 && !js_is(row, "verdict", signs[i].verdict))
		i++;

	enum tone tone = js_bool(row, "quiet") ? TONE_DIM : signs[i].tone;

	line_add(out, tone, signs[i].sign);
	line_add(out, TONE_PLAIN, " ");
	return tone;
}

static void add_keys(const struct app *app, const json_t *request, bool brief, struct line *out)
{
	struct hint hints[COUNT(answers) + 1] = { 0 };
	size_t count = 0;

	for (const struct answer *a = answers; a < answers + COUNT(answers); a++)
		if (a->label && applies(request, a))
			hints[count++] = (struct hint){ a->action, brief ? a->brief : a->label };
	if (is_yes_or_no(request))
		hints[0] = (struct hint){ ACTION_ALLOW, "allow" };
	if (held_write_is(request) && !app->pending->whole &&
	    !write_is_shown(app, number_of(request, "id")))
		hints[0] = (struct hint){ ACTION_INSPECT, brief ? "read" : "read the change" };
	if (!brief)
		key_hints_prefix(app, out);
	key_hints_add(app, hints, INT_MAX, out);
}

/* The text gives way before the subject does, and the subject gives way from its start. */
static void add_question(const json_t *request, int width, struct line *out)
{
	AUTO_FREE char *text = js_bytes(json_object_get(request, "text"));
	AUTO_FREE char *subject = js_bytes(json_object_get(request, "subject"));
	AUTO_LINE struct line lead = { 0 }, middle = { 0 }, tail = { 0 };
	const char *at = NULL;

	/* What this machine is about to do comes first, whatever the other machine has to say. */
	if (js_str(request, "here", NULL) && text) {
		line_add(&lead, TONE_BOLD, text);
		line_clip(&lead, width);
		line_join(out, &lead);
		return;
	}
	for (const char *p = text; p && subject && *subject && (p = strstr(p, subject)); p++)
		at = p;
	if (at) {
		line_addn(&lead, TONE_PLAIN, text, (size_t)(at - text));
		line_add(&tail, TONE_PLAIN, at + strlen(subject));
	} else {
		line_addf(&lead, TONE_PLAIN, "%s", text ? text : "");
		if (lead.count && lead.width <= width) {
			line_join(out, &lead);
			return;
		}
		line_add(&lead, TONE_PLAIN, subject ? ": " : "");
	}

	int vital = (int)strlen(js_str(request, "domain", "")) + (int)sizeof "…:65535";

	pending_add_subject(
		&middle, TONE_BOLD, request,
		MIN(width, MAX(vital, width - MIN(lead.width + tail.width, width / 2))));
	line_clip(&tail, MAX(width - middle.width - lead.width, 0));
	if (lead.width + middle.width > width) {
		line_clip(&lead, width - middle.width - 1);
		line_add(&lead, TONE_PLAIN, lead.count ? " " : "");
	}
	line_join(out, &lead);
	line_join(out, &middle);
	line_join(out, &tail);
}

/* The request's own text is too long for the bar. The border above says what the write does. */
static void add_write_question(const json_t *request, int width, struct line *out)
{
	static const char danger[] = "? It could make git run code on your host";
	static const char brief[] = "? Git could run code";
	int end = out->width + width;

	line_add(out, TONE_PLAIN, "Write ");
	pending_add_subject(out, TONE_BOLD, request,
			    MAX(end - out->width - (int)strlen(brief), width / 2));
	line_add(out, TONE_PLAIN, out->width + (int)strlen(danger) <= end ? danger : brief);
}

static void add_fact(struct line *out, enum tone tone, const json_t *request, const char *key)
{
	if (!*js_str(request, key, ""))
		return;
	line_add(out, TONE_DIM, out->count ? " · " : "");
	line_add_member(out, tone, request, key);
}

static void add_facts(const json_t *request, struct line *out)
{
	if (js_str(request, "warning", NULL)) {
		line_add(out, TONE_ALARM, "! ");
		line_add_member(out, TONE_ALARM, request, "warning");
	}
	add_fact(out, TONE_BOLD, request, "action");
	add_fact(out, TONE_PLAIN, request, "method");
	if (js_str(request, "path", NULL)) {
		struct line path = { 0 };

		line_add(&path, TONE_PLAIN, " ");
		line_add_member(&path, TONE_PLAIN, request, "path");
		line_clip(&path, 48);
		line_join(out, &path);
	}
	if (number_of(request, "sent"))
		line_addf(out, TONE_DIM, "%s%s sent", out->count ? " · " : "",
			  units_show_size(number_of(request, "sent")).text);
	if (number_of(request, "offered"))
		line_addf(out, TONE_DIM, "%s%s held", out->count ? " · " : "",
			  units_show_size(number_of(request, "offered")).text);
	add_fact(out, TONE_DIM, request, "command");
}

static void add_queue(const struct app *app, struct line *out)
{
	static const struct hint more[] = { { ACTION_INSPECT, "details" }, { 0 } };
	static const struct hint next[] = { { ACTION_NEXT_REQUEST, "next" }, { 0 } };
	int count = count_of(app->topics[TOPIC_PENDING]);

	if (count > 1)
		line_addf(out, TONE_WARN, "%d of %d%s",
			  index_of(app->topics[TOPIC_PENDING], app->pending->current) + 1, count,
			  app->prefixed ? "  " : "");
	if (app->prefixed)
		key_hints_add(app, count > 1 ? next : more, INT_MAX, out);
}

/* The room is the same whether or not the prefix is down, which adds a hint to the border. */
static void add_change(struct app *app, const json_t *request, int width, struct request_lines *out)
{
	AUTO_LINE struct line text = { 0 };
	int room = width - QUEUE_COLS;

	line_add_member(&text, TONE_PLAIN, request, "subject");
	app->pending->whole = held_write_brief(request, room, &out->above) &&
			      text.width <= width / 2 - 4 && !js_str(request, "warning", NULL);
	line_clip(&out->queue, width - out->above.width - 3);
}

void pending_render(struct app *app, int width, struct request_lines *out)
{
	const json_t *request = pending_current(app);

	app->pending->shown = app->pending->current;
	add_queue(app, &out->queue);
	if (held_write_is(request))
		add_change(app, request, width, out);
	else
		add_facts(request, &out->above);
	line_add(&out->question, TONE_ASK, " ? ");
	line_add(&out->question, TONE_PLAIN, " ");
	(held_write_is(request) ? add_write_question : add_question)(
		request, width - out->question.width, &out->question);
	add_keys(app, request, false, &out->keys);
	if (out->question.width + 2 + out->keys.width <= width) {
		line_spread(&out->question, &out->keys, width);
	} else if (out->keys.width > width) {
		line_free(&out->keys);
		add_keys(app, request, true, &out->keys);
	}
}

/* Reads "[TIME] [METHOD] [/PATH]" into the arguments of `approve`. */
static int add_limits(json_t *args, const char *limits, struct err *e)
{
	int64_t ms;

	if (isdigit((unsigned char)*limits)) {
		AUTO_FREE char *time = xstrndup(limits, strcspn(limits, " "));

		if (units_time(time, &ms, e) < 0)
			return -1;
		js_set_int(args, "for", ms);
		limits += strlen(time);
		limits += strspn(limits, " ");
	}
	if (*limits)
		js_set_text(args, "only", limits);
	return 0;
}

static char *outcome_of(const json_t *row, const struct answer *a, const char *limits)
{
	struct buf text = { 0 };

	buf_puts(&text, strcmp(a->op, "deny") == 0 ? "Denied " : "Allowed ");
	if (js_str(row, "secret", NULL) && js_str(row, "host", NULL))
		buf_printf(&text, "%s on ", js_str(row, "secret", ""));
	buf_puts(&text, js_str(row, "subject", ""));
	if (limits)
		buf_printf(&text, " for %s", limits);
	else if (!is_yes_or_no(row))
		buf_printf(&text, " %s", a->outcome);
	return buf_take(&text);
}

static int publish_here(struct client *asker, const json_t *row, struct err *e)
{
	unsigned short port = remote_client_port(row);

	return port ? remote_client_publish(asker, &(unsigned short){ port }, port, true, e) : 0;
}

static void send_answer(struct app *app, struct client *to, const json_t *row, enum action answer,
			const char *limits)
{
	const struct answer *a =
		answer_to(answer == ACTION_ALLOW && is_yes_or_no(row) ? ACTION_ALLOW_ONCE : answer);
	AUTO_JSON json_t *args = json_pack("{sIss}", "id", number_of(row, "id"), "scope", a->scope);
	struct err e;

	if (!applies(row, a)) {
		feedback_fail(app, "This cannot be allowed %s", a->outcome);
		return;
	}
	if (limits && add_limits(args, limits, &e) < 0) {
		feedback_fail(app, "%s", e.text);
		return;
	}
	if (strcmp(a->op, "approve") == 0 && publish_here(to ? to : app->client, row, &e) < 0) {
		feedback_fail(app, "%s", e.text);
		return;
	}
	if (!to)
		app->pending->answered = number_of(row, "id");
	passphrase_prompt_call(app, RPC(a->op, .client = to, .args = json_incref(args),
					.about = json_deep_copy(row),
					.success = outcome_of(row, a, limits)));
}

void pending_send(struct app *app, const json_t *row, enum action answer, const char *limits)
{
	send_answer(app, NULL, row, answer, limits);
}

void pending_send_to(struct app *app, struct client *to, const json_t *row, enum action answer)
{
	send_answer(app, to, row, answer, NULL);
}

static bool allows_write(const json_t *row, enum action answer)
{
	return held_write_is(row) && (answer == ACTION_ALLOW || answer == ACTION_ALLOW_ONCE);
}

void pending_answer(struct app *app, const json_t *row, enum action answer, const char *limits)
{
	if (!allows_write(row, answer))
		pending_send(app, row, answer, limits);
	else if (index_of(app->topics[TOPIC_PENDING], number_of(row, "id")) < 0)
		feedback_fail(app, "That write no longer waits; the agent has to make it again");
	else
		write_allow(app, number_of(row, "id"));
}

static const char *objection(const struct app *app)
{
	const struct pending *r = app->pending;

	if (r->current == NO_REQUEST)
		return "No request is waiting";
	if (app->layout.cramped)
		return "Enlarge the window to see the request";
	if (r->aimed != r->current || clock_ms() < r->settled_at)
		return "Not answered: the request has just changed. Read it, and answer again";
	return NULL;
}

static void show_next(struct app *app)
{
	const json_t *pending = app->topics[TOPIC_PENDING];
	struct pending *r = app->pending;

	if (count_of(pending) < 2) {
		feedback_fail(app, "No other request is waiting");
		return;
	}
	r->current = number_of(
		item_at(pending, (index_of(pending, r->current) + 1) % count_of(pending)), "id");
}

bool pending_act(struct app *app, enum action action, const char *argument)
{
	if (action == ACTION_NEXT_REQUEST)
		show_next(app);
	else if (action < ACTION_ALLOW || action > ACTION_DENY_ALWAYS)
		return false;
	else if (objection(app))
		feedback_fail(app, "%s", objection(app));
	else if (allows_write(pending_current(app), action) && app->pending->whole && !app->dialog)
		pending_send(app, pending_current(app), action, argument);
	else
		pending_answer(app, pending_current(app), action, argument);
	return true;
}
