#include "session/worker/review/caution.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/paths.h"

enum { LINE_MAX_SEARCHED = 4096, RANDOM_MIN = 20 };

/* Each matches the end of a path, from the start of one of its parts. */
static const char host_files[] =
	".git .git/config .git/hooks .git/hooks/* .gitmodules .gitattributes .husky/* "
	".githooks/* .pre-commit-config.yaml lefthook.yml .envrc .bellglass mise.toml .mise.toml "
	".vscode/tasks.json .vscode/settings.json .vscode/launch.json .vscode/mcp.json "
	"*.code-workspace .idea/*.xml .zed/* .dir-locals.el .exrc .nvim.lua .gdbinit "
	".devcontainer/* .github/workflows/* .github/actions/* .gitlab-ci.yml .circleci/* .ci/* "
	"Jenkinsfile package.json .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs Makefile GNUmakefile "
	"*.mk justfile Taskfile.yml CMakeLists.txt meson.build configure setup.py pyproject.toml "
	"conftest.py tox.ini noxfile.py sitecustomize.py build.rs .cargo/config* Rakefile "
	"Gemfile build.gradle* gradlew pom.xml mvnw flake.nix shell.nix Dockerfile "
	"docker-compose.y*ml compose.y*ml Vagrantfile .mcp.json .claude/settings*.json "
	".claude/hooks/* .claude/commands/* .claude/skills/* .claude/agents/* .codex/* "
	".gemini/settings.json .cursor/*.json .aider.conf.yml opencode.json "
	".travis.yml .drone.yml .woodpecker* .buildkite/* .gitea/workflows/* .forgejo/workflows/* "
	".gitlab/ci/* azure-pipelines.yml bitbucket-pipelines.yml cloudbuild.y*ml .lintstagedrc* "
	"*.config.js *.config.[cm]js *.config.ts *.config.[cm]ts .eslintrc.*js .prettierrc.*js "
	"gulpfile.* Gruntfile.* binding.gyp deno.json* bunfig.toml pnpm-workspace.yaml "
	".yarn/releases/* .yarn/plugins/* composer.json *.gemspec setup.cfg pip.conf uv.toml "
	"usercustomize.py rust-toolchain* .tool-versions settings.gradle* *.csproj *.bzl "
	"gradle-wrapper.properties configure.ac Makefile.am Containerfile Dockerfile.* Procfile "
	".vimrc .lazy.lua .helix/* .run/*.xml *.sublime-project .devcontainer.json";

static bool ends_like(const char *path, const char *glob)
{
	if (*glob == '*')
		return fnmatch(glob, paths_last(path), FNM_CASEFOLD) == 0;
	for (const char *tail = path; tail; tail = strchr(tail, '/')) {
		tail += *tail == '/';
		if (tolower(*glob) == tolower((unsigned char)*tail) &&
		    fnmatch(glob, tail, FNM_CASEFOLD) == 0)
			return true;
	}
	return false;
}

bool caution_host_runs(const char *path)
{
	int last = *path ? tolower((unsigned char)path[strlen(path) - 1]) : 0;
	char glob[64];

	for (const char *at = host_files, *end; *at; at = end + (*end == ' ')) {
		end = strchrnul(at, ' ');
		/* This is asked of every changed file, and the last letter rules out most globs. */
		if (end[-1] != '*' && tolower(end[-1]) != last)
			continue;
		*(char *)mempcpy(glob, at, (size_t)(end - at)) = '\0';
		if (ends_like(path, glob))
			return true;
	}
	return false;
}

bool caution_hides(const char *path)
{
	return strcmp(paths_last(path), ".gitignore") == 0;
}

static bool in_token(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '-';
}

/* The length of the token at text, if it has both letters and digits. */
static size_t random_length(const char *text)
{
	bool letter = false, digit = false;
	size_t length = 0;

	for (; in_token(text[length]) || text[length] == '+' || text[length] == '/'; length++) {
		letter |= isalpha((unsigned char)text[length]) != 0;
		digit |= isdigit((unsigned char)text[length]) != 0;
	}
	return letter && digit ? length : 0;
}

static bool has_issued_token(const char *line)
{
	static const char *const prefixes[] = { "AKIA", "ASIA",        "AIza",   "ghp_",  "gho_",
						"ghs_", "github_pat_", "glpat-", "npm_",  "pypi-",
						"sk-",  "sk_live_",    "xoxb-",  "xoxp-", "hf_" };

	for (size_t i = 0; i < COUNT(prefixes); i++)
		for (const char *at = line; (at = strstr(at, prefixes[i])); at++)
			if ((at == line || !in_token(at[-1])) && random_length(at) >= RANDOM_MIN)
				return true;
	return false;
}

static bool assigns_secret(const char *line)
{
	static const char *const names[] = { "password", "secret", "token", "api_key", "apikey" };

	for (size_t i = 0; i < COUNT(names); i++) {
		const char *at = strcasestr(line, names[i]);

		while (at && in_token(*at))
			at++;
		size_t gap = at ? strspn(at, "\"' \t:=") : 0;

		if (gap && strcspn(at, ":=") < gap && random_length(at + gap) >= RANDOM_MIN &&
		    !strchr("(/", at[gap]) && at[gap + random_length(at + gap)] != '(')
			return true;
	}
	return false;
}

bool caution_credential(const char *line, size_t length)
{
	if (length < RANDOM_MIN)
		return false;
	AUTO_FREE char *text = xstrndup(line, MIN(length, LINE_MAX_SEARCHED));

	return (strstr(text, "-----BEGIN ") && strstr(text, "PRIVATE KEY")) ||
	       has_issued_token(text) || assigns_secret(text);
}
