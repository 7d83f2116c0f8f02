/*
 * Messages to an ssh agent, and known_hosts. Nothing but three kinds of message may get through,
 * and the supervisor writes each again as it came.
 */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "session/sshfilter/ssh_read.h"
#include "session/supervisor/modules/sshagent/known_hosts.h"
#include "session/supervisor/modules/sshagent/ssh_write.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Of the key in the seeds. */
	const struct fingerprint key = { "SHA256:R0CuY0ewFywBJU/1W65a/1GZ9ERuf21kPUAYWz9HUUU" };
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	AUTO_BUF struct buf again = { 0 };
	struct ssh_request r;

	free(known_hosts_name(text, &key, &(struct strv){ (char *[]){ "a.test" }, 1, 1 }));
	if (!ssh_read((struct reader){ .at = data, .left = size }, &r))
		return 0;
	if (!strchr("\13\15\33", data[0]) || !ssh_write(&r, &again) ||
	    again.len != SSH_LENGTH_SIZE + size ||
	    memcmp(again.data + SSH_LENGTH_SIZE, data, size) != 0)
		abort();
	return 0;
}
