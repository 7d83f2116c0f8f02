/* Rules and URLs. A rule must read back from its own text as itself, since grants are stored so. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "session/policy/url.h"
#include "session/supervisor/modules/approvals/hints.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_round_trip(const struct rule *rule)
{
	struct rule again;
	struct err e;

	if (rule_parse(rule_show(rule).text, &again, &e) < 0 ||
	    strcmp(rule->host, again.host) != 0 || strcmp(rule->method, again.method) != 0 ||
	    strcmp(rule->path, again.path) != 0 || rule->port != again.port ||
	    rule->exact != again.exact)
		abort();
}

/* The input is a rule, a newline and a URL. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	char *second = strchr(text, '\n');
	struct rule rule;
	struct url url;
	struct err e;

	if (second)
		*second++ = '\0';
	if (rule_parse(text, &rule, &e) < 0)
		return 0;
	check_round_trip(&rule);
	if (!second || url_parse(second, &url, &e) < 0)
		return 0;
	struct target t = { url.at.host, url.at.port, "GET", url.rest, false, false };
	hints_domain(t.host);
	/* Whatever a rule would allow, it would deny. */
	if ((rule_names_host(&rule, &t, false) && !rule_names_host(&rule, &t, true)) ||
	    (rule_covers_request(&rule, &t, false) && !rule_covers_request(&rule, &t, true)))
		abort();
	return 0;
}
