#include "session/supervisor/modules/approvals/hints.h"

#include <libpsl.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

const char *hints_domain(const char *host)
{
	const char *domain = psl_registrable_domain(psl_builtin(), host);

	return !domain || address_is_literal(host) ? host : domain;
}

static bool resembles(const char *host, const char *known)
{
	const char *domain = hints_domain(host);
	struct text_guess guess = { .typed = domain };

	if (!strcmp(domain, known) || strlen(known) < 8)
		return false;
	text_guess_offer(&guess, known);
	return strstr(host, known) || (guess.best && guess.distance <= 2);
}

char *hints_warning(const char *host, const struct grants *g)
{
	const char *likeness = NULL;
	union address address;

	if (address_parse(host, 0, &address)) {
		const char *kind = address_private(&address);

		return kind ? xasprintf("a private address (%s)", kind) : NULL;
	}
	if (text_starts(host, "xn--") || strstr(host, ".xn--"))
		return xstrdup("an international name, which may imitate another");
	for (const struct grant *grant = NULL; (grant = grants_next(g, grant));) {
		const char *known = hints_domain(grant->rule.host);

		if (grant->verdict != VERDICT_ALLOW)
			continue;
		if (!strcmp(known, hints_domain(host)))
			return NULL;
		if (resembles(host, known))
			likeness = known;
	}
	return likeness
		       ? xasprintf("looks like %s, but belongs to %s", likeness, hints_domain(host))
		       : NULL;
}

static bool mentions(const char *path, const char *query, const char *command, const char *service)
{
	if (path)
		return text_ends(path, service) ||
		       (query && text_ends(path, "/info/refs") && strstr(query, service));
	return command && strstr(command, service);
}

const char *hints_action(const char *path, const char *query, const char *command)
{
	if (mentions(path, query, command, "git-receive-pack"))
		return "git push";
	return mentions(path, query, command, "git-upload-pack") ? "git fetch" : NULL;
}
