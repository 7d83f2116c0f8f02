/* Messages to an ssh agent, and known_hosts. Nothing but three kinds of message may get through. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "session/supervisor/modules/broker/sshwire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Of the key in the seeds. */
	const struct sshwire_fingerprint key = {
		"SHA256:R0CuY0ewFywBJU/1W65a/1GZ9ERuf21kPUAYWz9HUUU"
	};
	struct sshwire_request r = sshwire_read(data, size);
	AUTO_FREE char *text = xstrndup((const char *)data, size);

	free(sshwire_known_host(text, &key, &(struct strv){ (char *[]){ "a.test" }, 1, 1 }));
	if ((r.kind == SSHWIRE_HARMLESS && data[0] != 11 && data[0] != 27) ||
	    (r.kind == SSHWIRE_SIGN && data[0] != 13) || (*r.user && *r.space) ||
	    strpbrk(r.user, " \n\033") || strpbrk(r.space, " \n\033"))
		abort();
	return 0;
}
