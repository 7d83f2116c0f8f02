#include "backends/filesync/setup.h"

#include <string.h>

#include "base/mem.h"

void places_add(struct places *places, enum place_kind kind, const char *target, const char *source)
{
	places->items = xgrow(places->items, &places->room, places->count, sizeof *places->items);
	places->items[places->count++] =
		(struct place){ kind, xstrdup(target), xstrdup(source ? source : "") };
}

static const struct place *find(const struct places *places, const char *path,
				int (*compare)(const char *, const char *, size_t))
{
	const struct place *best = NULL;
	size_t longest = 0;

	for (size_t i = 0; i < places->count; i++) {
		const struct place *p = &places->items[i];
		size_t size = strlen(p->target);

		if (size >= longest && compare(path, p->target, size) == 0 &&
		    (!path[size] || path[size] == '/')) {
			best = p;
			longest = size;
		}
	}
	return best;
}

const struct place *places_find(const struct places *places, const char *path)
{
	return find(places, path, strncmp);
}

bool places_open_to_guest(const struct places *places, const char *path)
{
	const struct place *exact = find(places, path, strncmp);

	return exact && exact->kind == PLACE_SHARED &&
	       find(places, path, strncasecmp)->kind == PLACE_SHARED;
}

void setup_write(const struct machine_setup *setup, struct buf *out)
{
	wire_number(out, setup->disks);
	wire_number(out, setup->pids);
	wire_text(out, setup->hostname);
	for (size_t i = 0; i < COUNT(setup->routers); i++)
		wire_text(out, setup->routers[i]);
	for (size_t i = 0; i < setup->places.count; i++) {
		const struct place *p = &setup->places.items[i];

		wire_number(out, p->kind);
		wire_text(out, p->target);
		wire_text(out, p->kind == PLACE_LINK ? p->source : "");
	}
}

bool setup_read(struct machine_setup *setup, struct reader *r)
{
	setup->disks = reader_u32(r);
	setup->pids = reader_u32(r);
	setup->hostname = wire_take_text(r);
	for (size_t i = 0; i < COUNT(setup->routers); i++)
		setup->routers[i] = wire_take_text(r);
	while (r->left && !r->bad) {
		enum place_kind kind = reader_u32(r);
		AUTO_FREE char *target = wire_take_text(r);
		AUTO_FREE char *source = wire_take_text(r);

		places_add(&setup->places, kind, target, source);
	}
	return !r->bad;
}

void setup_free(struct machine_setup *setup)
{
	for (size_t i = 0; i < setup->places.count; i++) {
		free(setup->places.items[i].target);
		free(setup->places.items[i].source);
	}
	free(setup->places.items);
	free(setup->hostname);
	free(setup->routers[0]);
	free(setup->routers[1]);
	*setup = (struct machine_setup){ 0 };
}
