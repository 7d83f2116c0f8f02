#include "session/fileserver/fuse_requests.h"

#include <linux/fuse.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/fileserver/files.h"
#include "session/fileserver/threads.h"

enum { SLOTS = 256, SPARE_SLOTS = 64, TRIES_MAX = 2, INIT_SIZE = 256 };
enum { RETRY_MS = 5000, DROP_MS = 1000 };

/* A slot is free while the length in its header is 0. */
union slot {
	struct fuse_in_header header;
	char bytes[TRANSFER_MAX + 4096];
};

struct memory {
	struct handover handover;
	union {
		struct fuse_in_header header;
		char bytes[INIT_SIZE];
	} init;
	uint32_t used;         /* No slot from here on has ever been. */
	uint8_t deaths[SLOTS]; /* How many servers have died with it. */
	uint8_t reason[SLOTS]; /* An enum wait_reason. */
	_Alignas(4096) union slot slots[SLOTS];
};

/* A thread that was answered with ESTALE, and has opened nothing since. */
struct retrier {
	uint32_t thread;
	int64_t until; /* Its system call may have been no open. */
};

struct requests {
	struct memory *memory;
	size_t present, parked;
	size_t told; /* How many the supervisor believes to wait for the user. */
	bool kept;   /* The present one has not been answered. */
	bool impatient;
	enum wait_reason waited;
	struct retrier retriers[SLOTS];
	size_t retrier_count;
};

int requests_open(struct server *s, int memory, struct err *e)
{
	void *shared = ftruncate(memory, sizeof(struct memory)) < 0
			       ? MAP_FAILED
			       : mmap(NULL, sizeof(struct memory), PROT_READ | PROT_WRITE,
				      MAP_SHARED, memory, 0);

	if (shared == MAP_FAILED)
		return err_set(e, errno, "map the file server's requests");
	s->requests = xmemdup(&(struct requests){ .memory = shared }, sizeof *s->requests);
	return 0;
}

struct handover *requests_handover(const struct server *s)
{
	return &s->requests->memory->handover;
}

static int answer_raw(const struct server *s, uint64_t unique, int error)
{
	struct fuse_out_header out = { .len = sizeof out, .error = -error, .unique = unique };

	return write(s->device, &out, sizeof out) < 0 ? -1 : 0;
}

static void set_reason(struct requests *r, size_t slot, enum wait_reason why)
{
	r->parked -= r->memory->reason[slot] != WAIT_NONE;
	r->parked += why != WAIT_NONE;
	r->memory->reason[slot] = (uint8_t)why;
}

size_t requests_waiting(const struct server *s, enum wait_reason why)
{
	const struct requests *r = s->requests;
	size_t count = 0;

	for (size_t i = 0; r->parked && i < r->memory->used; i++)
		count += r->memory->reason[i] == why;
	return count;
}

static void report_waiting(struct server *s)
{
	size_t count = requests_waiting(s, WAIT_USER);

	if (count != s->requests->told)
		channel_send(s->channel, MESSAGE(fileserver_waiting, count));
	s->requests->told = count;
}

static void fail(struct server *s, size_t slot, int error)
{
	struct fuse_in_header *in = &s->requests->memory->slots[slot].header;

	if (in->opcode == FUSE_FLUSH)
		drafts_give_up(s, in->nodeid, error);
	answer_raw(s, in->unique, error);
	set_reason(s->requests, slot, WAIT_NONE);
	in->len = 0;
}

/* Takes out those whose time has passed, too. */
static void forget_retrier(struct requests *r, uint32_t thread)
{
	for (size_t i = r->retrier_count; i--;)
		if (r->retriers[i].thread == thread || !clock_left(r->retriers[i].until))
			r->retriers[i] = r->retriers[--r->retrier_count];
}

static void note_retrier(struct requests *r)
{
	uint32_t thread = r->memory->slots[r->present].header.pid;

	forget_retrier(r, thread);
	size_t at = r->retrier_count < SLOTS ? r->retrier_count++ : thread % SLOTS;

	r->retriers[at] = (struct retrier){ thread, clock_ms() + RETRY_MS };
}

bool requests_retrying(const struct server *s)
{
	const struct requests *r = s->requests;

	for (size_t i = 0; i < r->retrier_count; i++)
		if (r->retriers[i].thread == r->memory->slots[r->present].header.pid)
			return clock_left(r->retriers[i].until) > 0;
	return false;
}

void requests_end_retry(struct server *s)
{
	forget_retrier(s->requests, s->requests->memory->slots[s->requests->present].header.pid);
}

static void run(struct server *s, size_t slot)
{
	struct requests *r = s->requests;
	struct fuse_in_header *in = &r->memory->slots[slot].header;

	r->waited = r->memory->reason[slot];
	set_reason(r, slot, WAIT_NONE);
	r->present = slot;
	r->kept = false;
	fuse_session_process_buf(s->fuse, &(struct fuse_buf){ .mem = in, .size = in->len });
	if (!r->kept)
		in->len = 0;
	report_waiting(s);
}

/* Any other request has been answered by now, or is about to be. */
static void interrupt(struct server *s, struct fuse_in_header *in)
{
	const struct memory *m = s->requests->memory;
	uint64_t unique = ((const struct fuse_interrupt_in *)(in + 1))->unique;

	in->len = 0;
	for (size_t i = 0; i < m->used; i++)
		if ((m->reason[i] == WAIT_USER || m->reason[i] == WAIT_LOCK) &&
		    m->slots[i].header.unique == unique)
			fail(s, i, EINTR);
	report_waiting(s);
}

bool requests_take(struct server *s)
{
	struct memory *m = s->requests->memory;
	uint32_t slot = 0;

	while (slot < SLOTS && __atomic_load_n(&m->slots[slot].header.len, __ATOMIC_ACQUIRE))
		slot++;
	if (slot == SLOTS)
		return false;
	struct fuse_in_header *in = &m->slots[slot].header;

	if (slot == m->used)
		m->used++;
	m->deaths[slot] = 0;
	if (read(s->device, in, sizeof *m->slots) < 0) {
		s->closed |= errno == ENODEV;
		in->len = 0;
		return false;
	}
	if (in->opcode == FUSE_INIT && in->len <= INIT_SIZE)
		memcpy(&m->init, in, in->len);
	if (in->opcode == FUSE_INTERRUPT)
		interrupt(s, in);
	else
		run(s, slot);
	return true;
}

bool requests_resume(struct server *s)
{
	struct fuse_in_header *init = &s->requests->memory->init.header;

	if (init->len)
		fuse_session_process_buf(s->fuse,
					 &(struct fuse_buf){ .mem = init, .size = init->len });
	return init->len != 0;
}

/* The kernel refuses an answer to the interrupt of a request that it no longer has. */
static bool is_unanswered(const struct server *s, const struct fuse_in_header *in)
{
	return in->len && !(in->unique & 1) && answer_raw(s, in->unique | 1, 0) == 0;
}

void requests_finish_old(struct server *s)
{
	struct memory *m = s->requests->memory;

	for (size_t i = 0; i < m->used; i++) {
		if (m->reason[i] == WAIT_NONE)
			m->deaths[i]++;
		m->reason[i] = WAIT_NONE;
	}
	for (size_t i = 0; i < m->used; i++) {
		if (!is_unanswered(s, &m->slots[i].header))
			m->slots[i].header.len = 0;
		else if (m->deaths[i] > TRIES_MAX)
			fail(s, i, EIO);
		else
			run(s, i);
	}
}

enum wait_reason requests_waited(const struct server *s)
{
	return s->requests->waited;
}

bool requests_repeated(const struct server *s)
{
	return s->requests->memory->deaths[s->requests->present] > 0;
}

bool requests_may_park(const struct server *s)
{
	return s->requests->parked < SLOTS - SPARE_SLOTS;
}

void requests_park(fuse_req_t req, enum wait_reason why)
{
	struct requests *r = server_of(req)->requests;

	if (!requests_may_park(server_of(req))) {
		fuse_reply_err(req, why == WAIT_USER ? EBUSY : ENOLCK);
	} else if (r->impatient && why == WAIT_USER) {
		fuse_reply_err(req, EPERM);
	} else {
		fuse_reply_none(req);
		set_reason(r, r->present, why);
		r->kept = true;
	}
}

void requests_answer(fuse_req_t req, int verdict)
{
	if (verdict == ESTALE)
		note_retrier(server_of(req)->requests);
	if (verdict == GUARD_WAIT)
		requests_park(req, WAIT_USER);
	else
		fuse_reply_err(req, verdict);
}

uint32_t *requests_defer(struct server *s)
{
	s->requests->kept = true;
	return &s->requests->memory->slots[s->requests->present].header.len;
}

void requests_retry(struct server *s, enum wait_reason why)
{
	for (size_t i = 0; s->requests->parked && i < s->requests->memory->used; i++)
		if (s->requests->memory->reason[i] == why)
			run(s, i);
}

void requests_fail(struct server *s, enum wait_reason why, int error)
{
	for (size_t i = 0; i < s->requests->memory->used; i++)
		if (s->requests->memory->reason[i] == why)
			fail(s, i, error);
	report_waiting(s);
}

void requests_stop_waiting(struct server *s)
{
	s->requests->impatient = true;
	requests_fail(s, WAIT_USER, EPERM);
}

/*
 * The kernel keeps a request's node locked, and the second directory of a rename. A program that
 * waits for one of those may hold any other, which shows only in a drop that does not end.
 */
static bool is_locked(void *arg, uint64_t node, int64_t since)
{
	const struct memory *m = arg;
	bool overdue = !clock_left(since + DROP_MS);

	for (size_t i = 0; i < m->used; i++) {
		const struct fuse_in_header *in = &m->slots[i].header;
		bool renames = in->opcode == FUSE_RENAME || in->opcode == FUSE_RENAME2;

		if (m->reason[i] == WAIT_USER &&
		    (overdue || in->nodeid == node ||
		     (renames && ((const struct fuse_rename_in *)(in + 1))->newdir == node)))
			return true;
	}
	return false;
}

bool requests_cache_busy(struct server *s, uint64_t node)
{
	return threads_busy(s->threads, node, is_locked, s->requests->memory);
}

void requests_retry_opens(struct server *s)
{
	const struct memory *m = s->requests->memory;

	for (size_t i = 0; s->requests->parked && i < m->used; i++)
		if (m->reason[i] == WAIT_CACHE && m->slots[i].header.opcode == FUSE_OPEN &&
		    !requests_cache_busy(s, m->slots[i].header.nodeid))
			run(s, i);
}
