/* Judging the content that a change would give a file, and putting the real values into it. */
#include <errno.h>
#include <string.h>

#include "base/mem.h"
#include "secrets/placeholder.h"
#include "session/guard/masks/private.h"

/*
 * Whether a value that the agent writes is masked tells it whether the user has the same one. So it
 * gets only so many tries at values that are short enough to be guessed.
 */
enum { GUESSABLE_MAX = 24, GUESSES_MAX = 8192 };

int masks_refuse(struct masks *m, const char *path, enum masks_reason why, const char *name)
{
	channel_send(m->context->channel, MESSAGE(masks_refusal, path, name, why));
	return EPERM;
}

/* Each line counts, since one that is short can be compared alone, or padded with others. */
static size_t count_guesses(const struct masked *f, const struct mask_value *v)
{
	size_t count = 0;

	for (size_t p = v->first_span; p < v->first_span + v->span_count; p++) {
		size_t length = 0;

		for (size_t i = f->found.spans[p].from; i < f->found.spans[p].to; i++)
			length += f->bytes[i] != 0;
		count += length <= GUESSABLE_MAX;
	}
	return count;
}

bool masks_may_guess(struct masks *m, const struct masked *f, size_t value)
{
	const unsigned char *digest = f->states[value].digest;
	size_t count = count_guesses(f, &f->found.values[value]);

	if (!count || f->states[value].own ||
	    marks_get(&m->marks, MARK_GUESS, digest, LOCAL_KEY_HASH_SIZE))
		return true;
	if (m->guesses + count > GUESSES_MAX)
		return false;
	m->guesses += count;
	marks_add(&m->marks, MARK_GUESS, digest, LOCAL_KEY_HASH_SIZE, 0);
	return true;
}

/* Or the user's own git or npm would send the value wherever the agent likes. */
static bool stays_with_host(void *arg, const char *bytes, const struct mask_found *found,
			    size_t value)
{
	unsigned char digest[LOCAL_KEY_HASH_SIZE];

	if (!found->values[value].bound)
		return true;
	masks_digest(arg, bytes, found, value, digest);
	return masks_pairing(arg, MARK_HOST, &found->values[value], digest, 0);
}

static struct mask_known known_of(const struct known_value *v, bool here)
{
	return (struct mask_known){ v->bytes, v->bytes + v->size, v->size, here };
}

/* The file's own values are added last, so that nothing has pushed them out when they are used. */
void masks_merge(struct masks *m, const struct masked *old, struct mask_merge *merge, char *bytes,
		 size_t size, struct mask_known **known)
{
	const char *path = old->file->path;
	const struct known_value *v;
	size_t count = 0, room = 0;

	values_refresh(&m->values);
	for (size_t i = 0; i < old->found.span_count; i++) {
		if (old->states[old->found.spans[i].value].own)
			continue;
		*known = xgrow(*known, &room, count, sizeof **known);
		(*known)[count++] = known_of(masked_add_span(m, old, i), true);
	}
	size_t own = count;

	TAILQ_FOREACH (v, &m->values.all, link) {
		/* The file may have been emptied a moment ago, or be in another encoding now. */
		bool was_here = path && v->path && strcmp(v->path, path) == 0 &&
				v->size >= PLACEHOLDER_MIN &&
				(!own || memchr(old->bytes, 0, old->size));

		*known = xgrow(*known, &room, count, sizeof **known);
		(*known)[count++] = known_of(v, was_here);
	}
	merge->policy = &m->policy;
	merge->known = *known;
	merge->known_count = count;
	mask_merge(merge, bytes, size);
}

/* `real` gets a mark at the start of each value that is put back. */
static int swap(struct masks *m, struct rewrite *r, unsigned formats, bool *real)
{
	struct masked *now = r->now;
	AUTO_FREE struct mask_known *known = NULL;
	AUTO_MERGE struct mask_merge merge = { .formats = now->size > MASK_SIZE_MAX ? 0 : formats,
					       .allows = stays_with_host,
					       .arg = m };

	masks_merge(m, r->old, &merge, now->bytes, now->size, &known);

	const struct mask_swap *lost =
		mask_merge_loss(&merge, now->bytes, r->old->bytes, r->old->size);

	if (lost) {
		const struct mask_value *v =
			mask_merge_value(&r->old->found, r->old->bytes, lost->known);

		return masks_refuse(m, now->file->path, REFUSED_LOST, v ? v->name : NULL);
	}
	for (size_t i = 0; i < merge.swap_count; i++) {
		real[merge.swaps[i].at] = merge.swaps[i].made;
		r->swapped |= merge.swaps[i].made;
	}
	return GUARD_GO;
}

/* What was hidden in the source must be hidden in the same way afterwards, unless it is cut off. */
static int check_source(struct masks *m, const struct rewrite *r, bool *real)
{
	const struct masked *source = r->source, *now = r->now;

	for (size_t i = 0; i < source->found.span_count; i++) {
		const struct mask_span *was = &source->found.spans[i];
		const struct mask_span *is = mask_span_at(&now->found, was->from);
		const char *name = source->found.values[was->value].name;

		if (source->states[was->value].own || was->from >= now->size)
			continue;

		/* Another reading may hide more than the value, which in place the agent could
		 * choose. */
		if (!is && !r->in_place)
			is = mask_span_over(&now->found, was->from);
		if (!is || is->to < was->to || (r->in_place && is->to != was->to) ||
		    memcmp(source->bytes + was->from, now->bytes + was->from,
			   was->to - was->from) != 0)
			return masks_refuse(m, now->file->path, REFUSED_BARED, name);
		if (!stays_with_host(m, now->bytes, &now->found, is->value))
			return masks_refuse(m, now->file->path, REFUSED_LOST, name);
		real[is->from] = true;
	}
	return GUARD_GO;
}

static bool has_real(const struct masked *f, size_t value, const bool *real)
{
	const struct mask_value *v = &f->found.values[value];

	for (size_t i = v->first_span; i < v->first_span + v->span_count; i++)
		if (real[f->found.spans[i].from])
			return true;
	return false;
}

/* A value with none of the user's bytes in it is the agent's own, unless the user had it first. */
static int settle_owners(struct masks *m, struct masked *now, const bool *real)
{
	for (size_t i = 0; i < now->found.count; i++)
		if (!has_real(now, i, real) && !masks_may_guess(m, now, i))
			return masks_refuse(m, now->file->path, REFUSED_GUESSES, NULL);
	for (size_t i = 0; i < now->found.count; i++) {
		const struct mask_value *v = &now->found.values[i];
		struct value_state *state = &now->states[i];

		if (!has_real(now, i, real) &&
		    !marks_get(&m->marks, MARK_KNOWN, state->digest, sizeof state->digest)) {
			marks_add(&m->marks, MARK_OWN, state->digest, sizeof state->digest,
				  MARK_LASTING);
			now->hidden -= state->hidden;
			state->hidden = false;
			state->own = true;
		} else if (!state->own && !masks_pairing(m, MARK_PAIRING, v, state->digest, 0)) {
			masks_pairing(m, MARK_MOVED, v, state->digest, MARK_SET | MARK_LASTING);
		}
	}
	return GUARD_GO;
}

static bool has_digest(const struct masked *f, const unsigned char *digest)
{
	for (size_t i = 0; f && i < f->found.count; i++)
		if (memcmp(f->states[i].digest, digest, LOCAL_KEY_HASH_SIZE) == 0)
			return true;
	return false;
}

/*
 * The placeholder may reach the real file behind the guard's back, in a stash that the host
 * applies. It is then shown as it is, so that saving the file inside brings the value back.
 */
static void disown_placeholder(struct masks *m, const struct masked *f, size_t value, char *shown)
{
	const struct mask_value *v = &f->found.values[value];
	unsigned char digest[LOCAL_KEY_HASH_SIZE];

	if (v->to - v->from < PLACEHOLDER_MIN)
		return;
	for (size_t p = v->first_span; p < v->first_span + v->span_count; p++)
		masked_placeholder(f, p, shown + f->found.spans[p].from);
	masks_digest(m, shown, &f->found, value, digest);
	marks_add(&m->marks, MARK_OWN, digest, sizeof digest, 0);
}

int masks_keep(struct masks *m, const struct masked *old, const struct masked *now)
{
	if (!old->found.count || old->fleeting)
		return 0;

	AUTO_FREE char *shown = xcalloc(old->size, 1);
	int error = 0;

	values_refresh(&m->values);
	for (size_t i = 0; i < old->found.count; i++) {
		const struct mask_value *v = &old->found.values[i];

		if (old->states[i].own || has_digest(now, old->states[i].digest))
			continue;
		disown_placeholder(m, old, i, shown);
		for (size_t p = v->first_span; !error && p < v->first_span + v->span_count; p++)
			error = values_keep(&m->values, masked_add_span(m, old, p));
	}
	return error;
}

int masks_rewrite(struct masks *m, struct rewrite *r)
{
	struct masked *now = r->now;
	const char *path = now->file->path;
	bool carried = r->source && masked_evidence(r->source) >= 0;
	unsigned formats = r->formats | r->old->formats | masks_named(m, path) |
			   masks_remembered(m, now->file) | (carried ? r->source->formats : 0);
	AUTO_FREE bool *real = NULL;
	int verdict = GUARD_GO;

	if (formats && !masks_skip(m, path) && mask_has_filler(now->bytes, now->size))
		return masks_refuse(m, path, REFUSED_LARGE, NULL);
	if (formats && !r->in_place && !masks_skip(m, path))
		verdict = swap(m, r, formats, real = xcalloc(now->size + 1, sizeof *real));
	if (verdict != GUARD_GO)
		return verdict;
	now->cut = now->size > MASK_SIZE_MAX;
	if (r->swapped || carried)
		masked_scan(m, now, now->cut || masks_skip(m, path) ? 0 : formats);
	else
		masked_judge(m, now);
	if (!now->formats && !carried)
		return masks_keep(m, r->old, NULL);
	real = real ? real : xcalloc(now->size + 1, sizeof *real);
	if (carried)
		verdict = check_source(m, r, real);
	if (verdict == GUARD_GO)
		verdict = settle_owners(m, now, real);
	if (verdict != GUARD_GO)
		return verdict;
	masked_mark(m, now, now->fleeting ? 0 : MARK_LASTING);
	return masks_keep(m, r->old, now);
}
