/* The variables that the agent gets. */
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "secrets/dotenv.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/terminals/terminals.h"

/* What describes the user's terminal, locale and habits, and cannot be a credential. */
static const char personal[] =
	"TERM COLORTERM COLORFGBG NO_COLOR FORCE_COLOR CLICOLOR TZ CI LANG LANGUAGE LC_ALL "
	"LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME EDITOR VISUAL PAGER LESS "
	"LC_ADDRESS LC_IDENTIFICATION LC_MEASUREMENT LC_NAME LC_PAPER LC_TELEPHONE CLICOLOR_FORCE "
	"LS_COLORS GREP_COLORS GCC_COLORS TIME_STYLE QUOTING_STYLE BLOCK_SIZE MANPAGER MANWIDTH "
	"GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_PAGER SOURCE_DATE_EPOCH DO_NOT_TRACK "
	"EMAIL GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL";

/* What locates the host's programs. An image has its own. */
static const char tooling[] =
	"PATH SHELL ASDF_DIR ASDF_DATA_DIR CONDA_PREFIX CONDA_DEFAULT_ENV GOROOT JAVA_HOME "
	"MISE_DATA_DIR MISE_GLOBAL_CONFIG_FILE NVM_DIR NVM_BIN PYENV_ROOT PYENV_VERSION RBENV_ROOT "
	"RBENV_VERSION RUSTUP_HOME RUSTUP_TOOLCHAIN VIRTUAL_ENV VOLTA_HOME CPATH C_INCLUDE_PATH "
	"CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH MANPATH "
	"LOCPATH LOCALE_ARCHIVE TERMINFO TERMINFO_DIRS TZDIR PYTHONPATH NODE_PATH PERL5LIB "
	"CLASSPATH";

/* How the user builds and runs programs with those. Any text can be in one, so each is checked. */
static const char building[] =
	"CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS CMAKE_GENERATOR CMAKE_BUILD_TYPE "
	"CMAKE_BUILD_PARALLEL_LEVEL ASAN_OPTIONS UBSAN_OPTIONS OMP_NUM_THREADS PYTHONUNBUFFERED "
	"PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONUTF8 PYTHONIOENCODING PYTHONWARNINGS "
	"PYTEST_ADDOPTS NODE_ENV NODE_OPTIONS RUSTFLAGS RUSTDOCFLAGS RUST_BACKTRACE RUST_LOG "
	"GOFLAGS GOOS GOARCH GOTOOLCHAIN GOEXPERIMENT "
	"GOMAXPROCS "
	"CGO_ENABLED CGO_CFLAGS CGO_LDFLAGS RAILS_ENV";

static void pass(struct session *s, const struct setting *it)
{
	const char *equals = strchr(it->value, '=');
	AUTO_FREE char *name = xstrndup(it->value, strcspn(it->value, "="));
	const char *value = equals ? equals + 1 : getenv(name);

	if (value)
		strv_setenv(&s->plan.env, name, value);
	else if (it->source == FROM_OPTION)
		session_notice(s, "--env %s: no such variable is set, so none is passed", name);
}

static void inherit(struct strv *env, const char *list)
{
	AUTO_STRV struct strv names = { 0 };

	strv_split(&names, list, " ");
	for (size_t i = 0; i < names.count; i++)
		if (getenv(names.items[i]))
			strv_setenv(env, names.items[i], getenv(names.items[i]));
}

/* Why a variable is not passed, or NULL. */
static const char *objection(const char *name, const char *value)
{
	size_t from, to;

	/* No Node program starts, the agent included, if a file that it must load is not there. */
	if (strcmp(name, "NODE_OPTIONS") == 0 && strchr(value, '/'))
		return "names a file";
	return dotenv_secret_part("", value, strlen(value), &from, &to) ? "may hold a secret"
									: NULL;
}

static void inherit_checked(struct session *s, const char *list)
{
	AUTO_STRV struct strv names = { 0 };

	strv_split(&names, list, " ");
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i], *value = getenv(name);

		if (!value || strv_getenv(&s->plan.env, name))
			continue;

		const char *why = objection(name, value);

		if (why)
			session_notice(s, "%s %s, so it is not passed; to pass it, add --env %s",
				       name, why, name);
		else
			strv_setenv(&s->plan.env, name, value);
	}
}

void environment_plan(struct session *s)
{
	struct strv *env = &s->plan.env;
	const struct strv *of_image = &s->setup->image.env;
	bool contains = backend_contains(s->row);

	if (!contains)
		strv_add_all(env, environ);
	for (size_t i = 0; i < of_image->count; i++)
		if (strchr(of_image->items[i], '='))
			strv_add(env, of_image->items[i]);
	inherit(env, personal);
	if (!s->plan.image)
		inherit(env, tooling);
	if (!strv_getenv(env, "PATH"))
		strv_setenv(env, "PATH", LAUNCH_USUAL_PATH);
	strv_setenv(env, "HOME", s->plan.home);
	strv_setenv(env, "PWD", s->workspace);
	strv_setenv(env, "BELLGLASS_SESSION", s->name);
	strv_setenv(env, "BELLGLASS_PASSPHRASE_FILE", NULL);
	if (s->terminal)
		screen_environment(env);

	/* A profile's variables suit the agent to a sandbox, and may turn its own one off. */
	for (const struct setting *it = NULL; (it = settings_next(s->settings, "sandbox.env", it));)
		if (contains || it->source != FROM_PROFILE)
			pass(s, it);
	if (!s->plan.image)
		inherit_checked(s, building);
}
