/*
 * The user's configs for ssh, package tools, agents and MCP servers, and a project's
 * devcontainer.json, pyvenv.cfg and alternates. The first byte says which the rest is. No file of
 * this machine's is read, and no setting is kept.
 */
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "secrets/secret.h"
#include "session/config/devcontainer.h"
#include "session/supervisor/modules/agent/copier.h"
#include "session/supervisor/modules/agent/mcp.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

#define TOKEN "ghp_Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5Jy1Ps0Ga2Ue4"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct {
	const char *text, *names; /* What the files have whose paths end in one of these. */
	unsigned reads;
	int json; /* An agent's config, which is opened by its path. */
} files;

char *dotfiles_read(UNUSED struct mount_plan *v, const char *path, char **real)
{
	if (!strstr(files.names, strrchr(path, '/') + 1) || files.reads++ >= 3)
		return NULL;
	*real = xstrdup(path);
	return xstrdup(files.text);
}

static int read_pointer(struct buf *out)
{
	if (files.reads++ >= 3)
		return -1;
	buf_puts(out, files.text);
	return 0;
}

/* Every folder is there, and has the input for each of its files. */
#define open(path, flags) ((void)(path), open("/", flags))
#define realpath(path, resolved) xstrdup(path)
#define file_read_beneath(dir, path, max, out, e) ((void)(path), read_pointer(out))
#include "session/supervisor/modules/mounts/pointers.c" /* NOLINT: its readers are static. */
#undef open
#undef realpath
#undef file_read_beneath

/* Each pattern finds itself. */
int glob(const char *pattern, UNUSED int flags, UNUSED int (*errfunc)(const char *, int),
	 glob_t *pglob)
{
	char *path = xasprintf("/%s", pattern);

	*pglob = (glob_t){ .gl_pathc = 1, .gl_pathv = xmemdup(&path, sizeof path) };
	return 0;
}

void globfree(glob_t *pglob)
{
	free(pglob->gl_pathv[0]);
	free(pglob->gl_pathv);
}

/* The ssh inside must be led to no file but the copies, and to no socket of the host's. */
static void check_ssh_config(const char *text)
{
	AUTO_STRV struct strv lines = { 0 };

	strv_split(&lines, text, "\n");
	for (size_t i = 0; i < lines.count; i++) {
		const char *line = lines.items[i] + strspn(lines.items[i], " \t");

		if (*line == '#' || strncasecmp(line, "IdentityAgent ", 14) == 0 ||
		    (strncasecmp(line, "Include ", 8) == 0 &&
		     !text_starts(line + 8, DOTFILES_FOLDER)))
			abort();
	}
}

int dotfiles_link(UNUSED struct mount_plan *v, const char *below, const char *text,
		  UNUSED struct err *e)
{
	if (text && strcmp(below, ".ssh/config") == 0)
		check_ssh_config(text);
	return 0;
}

char *dotfiles_put(UNUSED struct mount_plan *v, const char *name, const char *text,
		   UNUSED struct err *e)
{
	check_ssh_config(text);
	return xstrdup(name);
}

char *dotfiles_expand(UNUSED const struct mount_plan *v, const char *path)
{
	return *path == '~' ? xasprintf("/nonexistent%s", path + 1) : NULL;
}

/* The target `mask` has what this would do. */
char *dotfiles_mask(UNUSED struct mount_plan *v, UNUSED const char *path, UNUSED unsigned formats,
		    const char *text)
{
	return xstrdup(text);
}

/* clang-format off */
void dotfiles_miss(UNUSED struct mount_plan *v, UNUSED const char *fmt, ...) {}
void session_notice(UNUSED struct session *s, UNUSED const char *fmt, ...) {}
void dotfiles_command(UNUSED struct mount_plan *v, UNUSED const char *origin,
		      UNUSED const char *command) {}
bool dotfiles_path(UNUSED struct mount_plan *v, UNUSED const char *origin, UNUSED const char *key,
		   UNUSED const char *value) { return true; }
bool mount_plan_credential(UNUSED const struct mount_plan *v, UNUSED const char *real)
{ return false; }
bool mount_plan_exposed(UNUSED const struct mount_plan *v, UNUSED const char *real)
{ return false; }
int mount_plan_write(UNUSED struct mount_plan *v, UNUSED const char *target,
		     UNUSED const char *text, UNUSED struct err *e) { return 0; }
struct account backend_account(UNUSED const struct backend_ops *row)
{ return (struct account){ .uid = getuid() }; }

bool mount_plan_writable(UNUSED const struct mount_plan *v, UNUSED const char *path)
{ return false; }
char *mount_plan_outside(UNUSED const struct mount_plan *v, const char *path)
{ return xstrdup(path); }
char *mount_plan_resolve(UNUSED const struct mount_plan *v, UNUSED const char *path,
			 UNUSED struct err *e)
{ return xasprintf("/proc/self/fd/%d", files.json); }
int mcp_host(UNUSED const struct mount_plan *v, UNUSED const char *name, UNUSED json_t *server,
	     UNUSED struct err *e) { return 0; }

bool mount_plan_shows(UNUSED const struct mount_plan *v, UNUSED const char *real) { return false; }
bool dotfiles_predates(UNUSED struct mount_plan *v, UNUSED const char *pointer) { return true; }
void copier_follow(UNUSED struct copier *c, UNUSED const char *text, UNUSED bool is_command) {}

void seed_put_escaped(struct buf *out, const char *text) { buf_puts(out, text); }

const char *settings_text(UNUSED const struct settings *s, UNUSED const char *key) { return NULL; }
bool settings_bool(UNUSED const struct settings *s, UNUSED const char *key) { return true; }
bool settings_has(UNUSED const struct settings *s, const char *key, const char *value)
{ return strcmp(key, "home.follow") == 0 && strcmp(value, "read") == 0; }
void settings_values(UNUSED const struct settings *s, UNUSED const char *key,
		     UNUSED struct strv *out) {}
/* clang-format on */

/* Alternates may bring in nothing but a store of objects. */
char *mount_plan_offer(UNUSED struct mount_plan *v, UNUSED enum mount_role role, const char *path)
{
	if (!text_ends(path, "/objects"))
		abort();
	return xstrdup(path);
}

static void keep_token_out(const char *text)
{
	if (text && strstr(text, TOKEN))
		abort();
}

int settings_add(UNUSED struct settings *s, const char *key, const char *value,
		 UNUSED enum setting_source source, UNUSED const char *origin, UNUSED struct err *e)
{
	if (text_starts(key, "file."))
		keep_token_out(value);
	return 0;
}

const struct setting *settings_next(UNUSED const struct settings *s, const char *key,
				    const struct setting *previous)
{
	static const struct setting from = { .value = "agent.json mcpServers", .origin = "a:1" };
	static const struct setting variable = { .value = "OPENAI_API_KEY",
						 .source = FROM_PROFILE };

	if (!previous && strcmp(key, "secret.*.env") == 0)
		return &variable;
	return !previous && strcmp(key, "mcp.from") == 0 ? &from : NULL;
}

static void forget_servers(struct session *s)
{
	for (size_t i = 0; i < s->setup->server_env.count; i++)
		keep_token_out(s->setup->server_env.items[i]);
	mcp_free(s);
	*s->setup = (struct setup){ 0 };
}

static void as_mcp_json(struct mount_plan *v, const struct buf *input)
{
	AUTO_FD int fd = files.json = memfd_create("config", MFD_CLOEXEC);
	struct err e;

	if (fd_write_all(fd, input->data, input->len) == 0 && mcp_plan(v, &e) == 0)
		mcp_seed(v->session, &e);
	strv_free(&v->programs);
	forget_servers(v->session);
}

/* A variable's token must reach neither the copy nor the sandbox's variables. */
static void as_mcp_servers(struct session *s, const char *text, bool expands)
{
	AUTO_JSON json_t *servers = mcp_toml_outline(text, "mcp_servers", &(struct err){ 0 });
	const char *name;
	json_t *server;

	json_object_foreach (servers, name, server) {
		struct mcp_masking masking = { s, name,
					       js_str(server, "url", NULL) ? "mcp.test" : NULL,
					       expands, false };
		struct seed_table table = { 0 };

		strv_add(&table.key, "mcp_servers");
		strv_add(&table.key, name);
		mcp_toml_copy(text, &masking, &table);
		keep_token_out(table.top);
		keep_token_out(table.tables);
		strv_free(&table.key);
		free(table.top);
		free(table.tables);
	}
	forget_servers(s);
}

/* No text that follows a key may keep it from being masked. */
static void as_agent_settings(struct mount_plan *v, const char *rest, bool is_env)
{
	struct copier c = { .v = v, .file = is_env ? ".env" : ".aider.conf.yml" };
	AUTO_FREE char *text =
		xasprintf("%s" TOKEN "\n%s", is_env ? "OPENAI_API_KEY=" : "openai-api-key: ", rest);
	AUTO_FREE char *masked = copier_mask_text(&c, text);

	keep_token_out(masked);
	strv_free(&v->session->setup->aliases);
	*v->session->setup = (struct setup){ 0 };
}

static void as_pointers(struct mount_plan *v)
{
	static char git_dir[] = "/nonexistent/shop/.git";

	free(python_home("/nonexistent/shop/.venv"));
	v->project.common_dir = git_dir;
	show_alternates(v);
}

static void as_devcontainer(const struct buf *input)
{
	AUTO_STRV struct strv ignored = { 0 }, env = { 0 };

	strv_add(&env, "PATH=/bin");
	devcontainer_add(NULL, "/nonexistent/shop", "devcontainer.json", input, &ignored,
			 &(struct err){ 0 });
	free(devcontainer_expand(input->data, &env));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct setup setup;
	static struct mount writable = { .kind = MOUNT_RW, .target = "/x" };
	static struct session s = { .setup = &setup,
				    .plan = { .mounts = &writable, .mount_count = 1 } };
	struct mount_plan v = { .session = &s, .plan = &s.plan, .home = "/nonexistent" };
	AUTO_BUF struct buf input = { 0 };
	struct err e;

	/* The fuzzer sees what is compared, and so could come to write the token itself. */
	if (size < 2 || memmem(data, size, &TOKEN[8], 8))
		return 0;
	buf_add(&input, data + 1, size - 1);
	setenv("SHOP_TOKEN", TOKEN, 0);
	files.text = input.data;
	files.names = data[0] == 'S' ? "config id_rsa.pub" : ".npmrc .yarnrc";
	files.reads = 0;
	if (data[0] == 'S')
		ssh_config_plan(&v, &e);
	else if (data[0] == 'N')
		package_config_plan(&v, &e);
	else if (data[0] == 'D')
		as_devcontainer(&input);
	else if (data[0] == 'P')
		as_pointers(&v);
	else if (data[0] == 'Y' || data[0] == 'E')
		as_agent_settings(&v, input.data, data[0] == 'E');
	else if (data[0] == 'J')
		as_mcp_json(&v, &input);
	else
		as_mcp_servers(&s, input.data, data[0] & 1);
	strv_free(&s.plan.env);
	return 0;
}
