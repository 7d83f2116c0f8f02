#include "tui/app/window.h"

#include <string.h>

#include "base/units.h"
#include "tui/remote/remote_client.h"

/* In a narrow window segments go in this order. What warns stays to the last. */
enum rank {
	RANK_BRAND,
	RANK_TIME,
	RANK_USAGE,
	RANK_WORD,
	RANK_CELL,
	RANK_BRANCH,
	RANK_NAME,
	RANK_ROW,
	RANK_ALARM,
};
enum group { GROUP_SESSION, GROUP_CELLS, GROUP_ALARMS, GROUP_RIGHT };
enum { SEGMENTS_MAX = 24, NAME_COLS_MAX = 24, REVEALED_COLS_MAX = 30 };

struct segment {
	struct line text;
	enum rank rank;
	enum group group;
	const char *stub; /* Stands for it, once dropped, before the next segment. May be NULL. */
	bool attached;    /* To the segment before it, with no gap. */
};

struct segments {
	struct segment at[SEGMENTS_MAX];
	size_t count;
};

static struct line *begin(struct segments *p, enum group group, enum rank rank)
{
	p->at[p->count] = (struct segment){ .group = group, .rank = rank };
	return &p->at[p->count++].text;
}

static struct line *attach(struct segments *p, enum rank rank)
{
	struct line *l = begin(p, p->at[p->count - 1].group, rank);

	p->at[p->count - 1].attached = true;
	return l;
}

static struct line *begin_alarm(struct segments *p, const char *text)
{
	struct line *l = begin(p, GROUP_ALARMS, RANK_ALARM);

	line_addf(l, TONE_ALARM, "!%s", text);
	return l;
}

static void add_cell(struct segments *p, const json_t *cell, const char *label, const char *verdict)
{
	bool weak = js_bool(cell, "weak") || !cell;
	struct line *l = begin(p, GROUP_CELLS, weak ? RANK_ALARM : RANK_CELL);

	line_addf(l, weak ? TONE_ALARM : TONE_DIM, "%s%s%s", weak ? "!" : "", label,
		  *label ? " " : "");
	line_add(l, weak ? TONE_ALARM : TONE_PLAIN,
		 verdict ? verdict : js_str(cell, "verdict", "unknown"));
}

static void add_isolation(struct segments *p, const json_t *isolation)
{
	const json_t *network = json_object_get(isolation, "network");
	const json_t *privilege = json_object_get(isolation, "privilege");
	long long inside = number_of(isolation, "uid");
	/* A bare 0 would read as the host's root. */
	AUTO_FREE char *uid = xasprintf("%lld%s", inside, inside ? "" : " unprivileged");

	if (!json_is_object(isolation)) {
		line_add(begin(p, GROUP_CELLS, RANK_CELL), TONE_DIM, "not measured");
		return;
	}
	add_cell(p, json_object_get(isolation, "filesystem"), "fs", NULL);
	add_cell(p, network, "net",
		 js_is(network, "verdict", "own")      ? "gated"
		 : js_is(network, "verdict", "caller") ? "not enforced"
						       : NULL);
	add_cell(p, json_object_get(isolation, "kernel"), "kernel", NULL);
	add_cell(p, privilege, "uid", js_is(privilege, "verdict", "unprivileged") ? uid : NULL);
	if (js_bool(isolation, "emulated"))
		line_add(begin(p, GROUP_CELLS, RANK_NAME), TONE_WARN, "emulated");
}

static void add_names(struct segments *p, const char *label, const json_t *names)
{
	if (!count_of(names))
		return;

	struct line *l = begin_alarm(p, label);

	for (int i = 0; i < count_of(names); i++) {
		line_add(l, TONE_ALARM, i ? "," : " ");
		line_add_json(l, TONE_ALARM, item_at(names, i));
	}
}

/* Those that the agent can run outside the sandbox without asking. */
static void add_host_programs(struct segments *p, const json_t *programs)
{
	AUTO_JSON json_t *names = json_array();

	for (int i = 0; i < count_of(programs); i++)
		if (!js_bool(item_at(programs, i), "ask"))
			json_array_append(names, json_object_get(item_at(programs, i), "name"));
	add_names(p, "on host", names);
}

static void add_revealed(struct segments *p, const json_t *masks)
{
	const json_t *first = NULL;
	int count = 0;

	for (int i = 0; i < count_of(masks); i++)
		if (js_bool(item_at(masks, i), "revealed") && count++ == 0)
			first = item_at(masks, i);
	if (!count)
		return;

	struct line *l = begin_alarm(p, "revealed ");

	line_add_member(l, TONE_ALARM, first, "name");
	line_clip(l, REVEALED_COLS_MAX);
	if (count > 1)
		line_addf(l, TONE_ALARM, " +%d", count - 1);
}

static void add_alarms(const struct app *app, struct segments *p)
{
	const json_t *egress = app->topics[TOPIC_EGRESS];
	const struct remote *remote = remote_client_host(app->client);

	if (remote && remote_state(remote) != REMOTE_UP)
		begin_alarm(p, remote_was_up(remote) ? "reconnecting" : "connecting");
	if (js_is(egress, "unanswered", "allow"))
		begin_alarm(p, "unanswered allow");
	add_names(p, "exposed", json_object_get(egress, "exposed"));
	add_names(p, "weakened", json_object_get(app->topics[TOPIC_ISOLATION], "weakened"));
	add_host_programs(p, app->topics[TOPIC_HOST]);
	add_revealed(p, app->topics[TOPIC_MASKS]);
	if (js_bool(app->topics[TOPIC_CHANGES], "staged"))
		line_add(begin(p, GROUP_ALARMS, RANK_ROW), TONE_BADGE, " staged ");
}

static void add_usage(struct segments *p, const json_t *usage)
{
	if (!json_object_get(usage, "memory"))
		return;

	struct line *l = begin(p, GROUP_RIGHT, RANK_USAGE);

	line_add(l, TONE_DIM, "cpu ");
	line_addf(l, TONE_PLAIN, "%.0f%%", json_number_value(json_object_get(usage, "cpu")));
	line_add(l, TONE_DIM, " mem ");
	line_add(l, TONE_PLAIN, units_show_size(number_of(usage, "memory")).text);
}

/* The time of day rather than an age, which would need a timer to stay true. */
static void add_checkpoint(struct segments *p, const json_t *topic)
{
	const json_t *all = json_object_get(topic, "checkpoints");
	const json_t *last = item_at(all, count_of(all) - 1);

	if (js_str(topic, "error", NULL)) {
		line_add(begin(p, GROUP_RIGHT, RANK_ALARM), TONE_ALARM, "!checkpoint failed");
	} else if (last) {
		line_add(begin(p, GROUP_RIGHT, RANK_WORD), TONE_PLAIN, "checkpoint ");
		p->at[p->count - 1].stub = "#";
		line_addf(attach(p, RANK_ROW), TONE_PLAIN, "%lld", number_of(last, "id"));

		struct line *time = attach(p, RANK_TIME);

		line_add(time, TONE_DIM, ", ");
		line_add_time(time, TONE_DIM, js_str(last, "time", NULL));
	}
}

static void add_branch(struct segments *p, const json_t *git)
{
	long long commits = number_of(git, "commit_count");

	if (!js_str(git, "branch", NULL) && !js_str(git, "head", NULL))
		return;

	struct line *l = begin(p, GROUP_SESSION, RANK_BRANCH);

	if (js_str(git, "branch", NULL))
		line_add_member(l, TONE_PLAIN, git, "branch");
	else
		line_addf(l, TONE_WARN, "detached %.7s", js_str(git, "head", ""));
	line_clip(l, NAME_COLS_MAX);
	if (commits && js_bool(git, "partial"))
		line_add(l, TONE_GOOD, " +? commits");
	else if (commits)
		line_addf(l, TONE_GOOD, " +%lld commit%s", commits, units_plural(commits));
}

static void gather(const struct app *app, struct segments *p)
{
	line_add(begin(p, GROUP_SESSION, RANK_BRAND), TONE_KEY, "bellglass");

	struct line *name = begin(p, GROUP_SESSION, RANK_NAME);

	line_add(name, TONE_BOLD, client_name(app->client));
	line_clip(name, NAME_COLS_MAX);
	line_add_member(begin(p, GROUP_SESSION, RANK_ROW), TONE_ACCENT, app->topics[TOPIC_SESSION],
			"row");
	add_branch(p, app->topics[TOPIC_GIT]);
	add_isolation(p, app->topics[TOPIC_ISOLATION]);
	add_alarms(app, p);
	add_usage(p, app->topics[TOPIC_USAGE]);
	add_checkpoint(p, app->topics[TOPIC_CHECKPOINTS]);
}

static const char *gap_between(const struct segment *previous, const struct segment *next)
{
	if (!previous || next->attached)
		return "";
	if (previous->group != GROUP_CELLS || next->group != GROUP_CELLS)
		return "  ";
	return previous->rank == RANK_ALARM || next->rank == RANK_ALARM ? " " : " · ";
}

/* Strings together the segments that are not yet dropped. */
static void assemble(const struct segments *p, const bool *dropped, struct line sides[2])
{
	const struct segment *previous[2] = { 0 };

	for (size_t i = 0; i < p->count; i++) {
		const struct segment *segment = &p->at[i];
		int side = segment->group == GROUP_RIGHT;

		if (dropped[i] && (!segment->stub || dropped[i + 1]))
			continue;
		line_add(&sides[side], TONE_DIM, gap_between(previous[side], segment));
		if (dropped[i])
			line_add(&sides[side], TONE_PLAIN, segment->stub);
		else
			line_append(&sides[side], &segment->text);
		previous[side] = segment;
	}
}

static bool drop_least(const struct segments *p, bool *dropped)
{
	size_t least = p->count;

	for (size_t i = 0; i < p->count; i++)
		if (!dropped[i] && p->at[i].rank < RANK_ALARM &&
		    (least == p->count || p->at[i].rank <= p->at[least].rank))
			least = i;
	if (least < p->count)
		dropped[least] = true;
	return least < p->count;
}

void header_draw(struct app *app, int cols)
{
	struct segments p = { 0 };
	bool dropped[SEGMENTS_MAX] = { 0 };
	struct line sides[2] = { 0 };
	int width = cols - 2;

	gather(app, &p);
	do {
		line_free(&sides[0]);
		line_free(&sides[1]);
		assemble(&p, dropped, sides);
	} while (sides[0].width + 2 + sides[1].width > width && drop_least(&p, dropped));
	line_spread(&sides[0], &sides[1], width);
	paint_line(&app->paint, 0, 1, width, &sides[0]);
	for (size_t i = 0; i < p.count; i++)
		line_free(&p.at[i].text);
}
