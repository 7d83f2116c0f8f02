/* The rules for git's files. A file's leads must say the same when read again; folding keeps
 * slashes. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "session/policy/hold_files.h"
#include "session/policy/hold_settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static size_t slashes(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += *text == '/';
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf text = { 0 }, folded = { 0 };
	AUTO_STRV struct strv commands = { 0 };

	buf_add(&text, data, size);

	AUTO_FREE char *leads = hold_settings_leads(text.data, text.len);
	AUTO_FREE char *again = hold_settings_leads(leads, strlen(leads));

	hold_settings_judge(&(struct gitconfig_entry){ .key = "remote.o.url", .value = text.data });
	free(hold_settings_local_path(text.data));
	hold_files_commands(&text, &commands);
	hold_files_fold(text.data, &folded);
	if (strcmp(leads, again) != 0 || slashes(text.data) != slashes(folded.data) ||
	    *hold_files_rest(text.data, text.data))
		abort();
	return 0;
}
