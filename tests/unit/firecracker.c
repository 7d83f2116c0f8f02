/*
 * The requests that bellglass sends are those that the real Firecracker accepted. The fixture is
 * that program's own log of a session, which `make test-kvm` checks again.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>

#include <cmocka.h>
#include <fcntl.h>

#include "backends/rows/vm/firecracker.h"
#include "base/fd.h"
#include "base/mem.h"

#define ACCEPTED "tests/fixtures/firecracker/accepted.json"
#define DONE "HTTP/1.1 204 \r\n\r\n"

struct rig {
	struct launch plan;
	struct sandbox box;
	struct vm vm;
	int peer;
};

/* Each answer is a packet, queued before its request is made. */
static void rig_up(struct rig *r, const char *answer, int count)
{
	int pair[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair), 0);
	*r = (struct rig){
		.plan.network = true,
		.box.plan = &r->plan,
		.vm = { .box = &r->box,
			.monitor = &firecracker_monitor,
			.kvm = true,
			.memory = 256,
			.cpus = 1,
			.patience_ms = 50,
			.control = pair[0] },
		.peer = pair[1],
	};
	while (count--)
		assert_int_equal(fd_write_all(r->peer, answer, strlen(answer)), 0);
}

static void rig_down(struct rig *r)
{
	fd_drop(&r->vm.control);
	fd_drop(&r->peer);
}

static json_t *next_request(const struct rig *r)
{
	char text[4096] = "";

	assert_true(read(r->peer, text, sizeof text - 1) > 0);
	json_t *body = json_loads(strstr(text, "\r\n\r\n"), 0, NULL);

	*strstr(text, " HTTP/") = '\0';
	return json_pack("{ss so}", "request", text, "body", body);
}

static void requests_are_the_accepted_ones(UNUSED void **state)
{
	struct err e;
	struct rig r;
	AUTO_JSON json_t *fixture = js_load(AT_FDCWD, ACCEPTED, 1, &e);
	json_t *accepted = json_object_get(fixture, "accepted"), *wanted;
	size_t i;

	assert_non_null(accepted);
	rig_up(&r, DONE, (int)json_array_size(accepted));
	assert_true(firecracker_configure(&r.vm, &e) == 0 &&
		    firecracker_pause(&r.vm, true, &e) == 0 &&
		    firecracker_snapshot(&r.vm, &e) == 0 && firecracker_load(&r.vm, &e) == 0 &&
		    firecracker_pause(&r.vm, false, &e) == 0);
	json_array_foreach (accepted, i, wanted) {
		AUTO_JSON json_t *sent = next_request(&r);
		AUTO_FREE char *ours = json_dumps(sent, JSON_SORT_KEYS);
		AUTO_FREE char *theirs = json_dumps(wanted, JSON_SORT_KEYS);

		assert_string_equal(ours, theirs);
	}
	rig_down(&r);
}

static void assert_fails(const char *answer, const char *words)
{
	struct err e;
	struct rig r;

	rig_up(&r, answer, *answer != 0);
	assert_int_equal(firecracker_load(&r.vm, &e), -1);
	assert_non_null(strstr(e.text, words));
	rig_down(&r);
}

static void refusal_nonsense_and_silence_are_told_apart(UNUSED void **state)
{
	assert_fails("HTTP/1.1 400 \r\nContent-Length: 24\r\n\r\n{\"fault_message\":\"huh?\"}",
		     "refused PUT /snapshot/load: huh?");
	assert_fails("\x01\x02\x03", "nonsense");
	assert_fails("", "timed out");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_are_the_accepted_ones),
		cmocka_unit_test(refusal_nonsense_and_silence_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
